"""Chips, and the times and sizes predicted on them."""

from dataclasses import replace

import pytest

from npubench.device.graph.builder import Builder
from npubench.device.models import open_model
from npubench.device.sim.chips import load_chip
from npubench.device.sim.roofline import predict
from npubench.errors import UsageError

CHIP = load_chip("310P3")


@pytest.mark.parametrize("typed", ["310P3", "310p3", "Ascend310P3", "ascend 310p3", "ASCEND-310P3"])
def test_chip_names_match_as_people_type_them(typed):
    assert load_chip(typed).name == "310P3"


@pytest.mark.parametrize("typed", ["910B", ""])
def test_an_unknown_chip_lists_the_choices(typed):
    with pytest.raises(UsageError, match=r"choose from 310B1, 310P3, .*910B3"):
        load_chip(typed)


@pytest.mark.parametrize(
    ("name", "teraflops"), [("310B1", 10), ("310P3", 69), ("910B3", 295), ("950PR", 378)]
)
def test_peak_rates(name, teraflops):
    assert round(load_chip(name).fp16_flops_per_second / 1e12) == teraflops


@pytest.mark.parametrize(
    ("name", "batch", "published_per_second"),
    [("resnet18", 1, 2865), ("resnet50", 64, 4250), ("bert-base", 1, 484), ("bert-base", 16, 1345)],
)
def test_times_are_near_huaweis_figures_for_the_310p3(name, batch, published_per_second):
    prediction = predict(open_model(name, {}).graph(batch), CHIP)
    rate = batch * 1e9 / (prediction.compute_ns + CHIP.launch_overhead_ns)
    assert rate == pytest.approx(published_per_second, rel=0.1)
    assert not prediction.warnings


def two_layers(batch, activation=None):
    net = Builder("layers", batch)
    x = net.matmul("up", net.input("x", "float32", (1, 256)), net.weight("w1", 256, 1024))
    if activation:
        x = net.node(activation, "activation", [net.reshape("view", x, 1024)])
    return net.finish(net.matmul("down", x, net.weight("w2", 1024, 256)))


def test_memory_is_counted_at_fp16():
    prediction = predict(two_layers(8), CHIP)
    assert prediction.weight_bytes == 2 * 256 * 1024 * 2
    assert prediction.workspace_bytes == 8 * 1024 * 2
    assert predict(two_layers(8, "Softmax"), CHIP).workspace_bytes == 2 * 8 * 1024 * 2


def test_views_and_elementwise_work_are_free():
    plain, fused, separate = (predict(two_layers(8, op), CHIP).compute_ns for op in (None, "Relu", "Softmax"))
    assert fused == pytest.approx(plain, abs=1)
    assert separate > plain + CHIP.kernel_overhead_ns


def test_small_batches_wait_for_memory_and_large_ones_for_the_cubes():
    chip = replace(CHIP, kernel_overhead_ns=0)

    def speedup(batch, **change):
        graph = two_layers(batch)
        return predict(graph, chip).compute_ns / predict(graph, replace(chip, **change)).compute_ns

    assert speedup(1, memory_bytes_per_second=2 * chip.memory_bytes_per_second) == pytest.approx(2, rel=0.01)
    assert speedup(1, cube_cores=4) == 1
    assert speedup(65536, cube_cores=1) < 0.2


def test_a_lookup_does_not_read_its_whole_table():
    def time(rows):
        net = Builder("lookup", 1)
        return predict(
            net.finish(net.embedding("e", net.input("i", "int64", (1, 8)), rows, 64)), CHIP
        ).compute_ns

    assert time(100) == time(1_000_000)


def test_an_operator_without_a_rule_is_named_with_its_share():
    (warning,) = predict(two_layers(8, "LSTM"), CHIP).warnings
    assert "LSTM" in warning
    assert "21% of the predicted time" in warning
