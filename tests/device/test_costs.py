import os
from dataclasses import replace
from pathlib import Path

import pytest

from npubench.device.sim.chips import load_chip
from npubench.device.sim.constants import Constants
from npubench.device.sim.costs import cost, tile
from npubench.device.sim.costs.fitting import Measurement, fit, median_and_p90, percentage_errors
from npubench.device.sim.costs.observed import observed_kernel
from npubench.device.sim.kernel import Kernel, Operand

CHIP = load_chip("910B3")


def kernel(type, inputs, output, dtype="fp16", in_l2=False, **attributes):
    operands = [Operand(shape, dtype, in_l2=in_l2) for shape in (*inputs, output)]
    return Kernel("k", type, tuple(operands[:-1]), (operands[-1],), attributes)


def matmul(m, n, k, **options):
    return kernel("MatMulV2", [(m, k), (k, n)], (m, n), **options)


def ns(kernel, chip=CHIP):
    return cost(kernel, chip).duration_ns


def test_a_product_is_padded_to_the_cube_and_its_tiles_cover_it():
    tiling = tile(matmul(1000, 17, 33), CHIP)
    assert tiling.padded == (1, 1008, 32, 48)
    assert tiling.blocks <= CHIP.cube_cores
    assert tiling.blocks * tiling.waves * tiling.tile[0] * tiling.tile[1] >= 1008 * 32
    assert cost(matmul(1000, 17, 33), CHIP).flops == 2 * 1000 * 17 * 33
    assert cost(matmul(1, 512, 512), CHIP).pipes_ns["mac"] == cost(matmul(16, 512, 512), CHIP).pipes_ns["mac"]


@pytest.mark.parametrize("name", ["310B1", "310P3", "910A", "910B3", "950PR"])
def test_no_kernel_beats_the_peak_or_its_own_pipes(name):
    chip = load_chip(name)
    priced = cost(matmul(8192, 8192, 8192), chip)
    assert priced.flops / priced.duration_ns * 1e9 < chip.fp16_flops_per_second
    assert max(priced.pipes_ns.values()) <= priced.duration_ns


def test_precisions_follow_the_cube_rates():
    unfitted = replace(CHIP, costs={})
    mac = {
        dtype: cost(matmul(4096, 4096, 4096, dtype=dtype), unfitted).pipes_ns["mac"]
        for dtype in ("fp16", "bf16", "fp32", "int8")
    }
    assert mac == pytest.approx({"fp16": (t := mac["fp16"]), "bf16": t, "fp32": 4 * t, "int8": t / 2}, abs=4)


def test_l2_saves_memory_traffic_only_while_the_operands_fit():
    def add(size, in_l2):
        return cost(kernel("Add", [(size,), (size,)], (size,), in_l2=in_l2), CHIP)

    assert (add(2**21, False).memory_bytes, add(2**21, False).l2_bytes) == (6 * 2**21, 0)
    assert add(2**21, True).l2_bytes > 0.95 * 6 * 2**21
    assert add(2**21, True).duration_ns < 0.8 * add(2**21, False).duration_ns
    assert add(2**30, True).duration_ns > 0.98 * add(2**30, False).duration_ns


def test_cores_and_pipes_are_named_as_each_chip_names_them():
    relu, attention = (
        kernel("Relu", [(9999,)], (9999,)),
        kernel("Attention", [(1, 8, 64, 64)] * 3, (1, 8, 64, 64)),
    )
    kernels = matmul(64, 64, 64), relu, attention
    assert [cost(k, CHIP).core for k in kernels] == ["AI_CORE", "AI_VECTOR_CORE", "MIX_AIC"]
    assert {cost(k, load_chip("310P3")).core for k in kernels} == {"AI_CORE"}
    assert set(cost(relu, CHIP).pipes_ns) == {"vec", "mte2", "mte3"}
    assert "fixpipe" in cost(kernels[0], CHIP).pipes_ns


def test_causal_attention_skips_about_half():
    full, causal = (
        kernel("Attention", [(1, 32, 8192, 128)] * 3, (1, 32, 8192, 128), causal=c) for c in (0, 1)
    )
    assert cost(full, CHIP).flops == 4 * 32 * 8192**2 * 128 == 2 * cost(causal, CHIP).flops
    assert 0.5 < ns(causal) / ns(full) < 0.65


def test_a_depthwise_convolution_wastes_the_cube():
    depthwise = kernel("DepthwiseConv2D", [(8, 256, 56, 56), (256, 1, 3, 3)], (8, 256, 56, 56), groups=256)
    assert cost(depthwise, CHIP).flops == 2 * 8 * 256 * 56 * 56 * 9
    assert tile(depthwise, CHIP).padded == (16, 8 * 56 * 56, 16, 16 * 9)


def test_a_softmax_over_an_outer_axis_uses_every_core():
    assert tile(kernel("SoftmaxV2", [(64, 4096)], (64, 4096), axis=0), CHIP).blocks == CHIP.vector_cores


def test_a_gather_reads_only_what_it_returns():
    assert cost(kernel("GatherV2", [(30000, 768), (8,)], (8, 768)), CHIP).memory_bytes == 2 * (
        2 * 8 * 768 + 8
    )


def test_an_unknown_operator_is_priced_by_its_bytes():
    small, large = (cost(kernel("LSTM", [(size,)], (size,)), CHIP) for size in (2**24, 2**26))
    assert not small.has_rule
    assert 3 < large.duration_ns / small.duration_ns < 4


@pytest.mark.parametrize(
    "type",
    ["MatMulV2", "Conv2D", "Conv2DTranspose", "Attention", "Add", "SoftmaxV2", "Transpose", "GroupNorm"],
)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (4, 0), (0, 4, 4, 4), (2, 3, 5)])
def test_scalars_and_empty_tensors_have_a_price(type, shape):
    for inputs in ([], [shape], [shape, shape], [(4, 4), shape]):
        assert ns(kernel(type, inputs, shape)) > 0


def test_recorded_layouts_give_back_the_logical_shapes():
    image, weights = ((32, 4, 56, 56, 16), "fp16", "NC1HWC0"), ((36, 8, 16, 16), "fp16", "FRACTAL_Z")
    conv = observed_kernel("Conv2D", [image, weights], [((32, 8, 28, 28, 16), "fp16", "NC1HWC0")])
    assert cost(conv, CHIP).flops == 2 * 32 * 128 * 28 * 28 * 64 * 9
    left, right, result = ((shape, "bf16", "ND") for shape in ((4096, 1024), (4096, 2048), (1024, 2048)))
    assert cost(observed_kernel("MatMulV3", [left, right], [result]), CHIP).flops == 2 * 4096 * 1024 * 2048


def test_a_fit_recovers_a_chip_and_extrapolates_despite_an_outlier():
    truth = replace(CHIP, costs={"matmul": Constants(floor=2, mac=2, memory=1.8)})
    sizes = [16, 256, 1024, 4096]  # the cube and the memory must each limit some, or the fit cannot see them
    seen = [Measurement(k := matmul(m, n, d), ns(k, truth)) for m in sizes for n in sizes for d in sizes]
    seen[9] = replace(seen[9], duration_ns=50 * seen[9].duration_ns)
    larger = [Measurement(k := matmul(m, 8192, 8192), ns(k, truth)) for m in (16, 8192)]
    start = replace(CHIP, costs={})
    assert min(percentage_errors(start, larger)) > 20
    assert max(percentage_errors(fit(start, seen), larger)) < 6


def test_a_fit_leaves_a_chip_alone_when_it_is_already_right():
    chip = replace(CHIP, costs={"conv": Constants(memory=0.5, mac=1)})
    seen = [Measurement(k := matmul(size, size, size), ns(k, chip)) for size in (16, 256, 4096)]
    assert fit(chip, seen).costs["conv"] == pytest.approx(chip.costs["conv"], rel=0.01)


@pytest.fixture(scope="module")
def real():
    """The benchmark's module, and the operators timed on real chips."""
    if not (samples := os.environ.get("NPUBENCH_SAMPLES")):
        pytest.skip("NPUBENCH_SAMPLES is not set")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2])
        from benchmarks import operators
    return operators, operators.read_rows(Path(samples))


def shipped_error(rows, chip, source, family=None):
    chosen = [r.measurement for r in rows if r.is_test and r.chip == source and family in (None, r.family)]
    return median_and_p90(percentage_errors(chip, chosen))


@pytest.mark.parametrize("name", ["910B2", "950PR"])
def test_a_chip_file_states_the_error_that_its_constants_have(real, name):
    chip = load_chip(name)
    assert shipped_error(real[1], chip, name) == (chip.accuracy.median_percent, chip.accuracy.p90_percent)


def test_borrowed_constants_fit_the_chips_that_they_came_from(real):
    operators, rows = real
    median, p90 = shipped_error(rows, operators.first_generation(load_chip("910A")), "910B-gen1")
    assert median < 12 and p90 < 48
    median, p90 = shipped_error(rows, load_chip("910B2"), "910B-A2class", "matmul")
    assert median < 12 and p90 < 38


def test_the_arithmetic_of_every_real_operator_matches_the_table(real):
    for row in real[1]:
        assert cost(row.measurement.kernel, CHIP).flops == pytest.approx(row.flops, rel=0.02)
