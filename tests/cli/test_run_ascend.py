"""`run` on cards, through dlopen, against the simulated AscendCL."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

from npubench.native.sim.stand_in import StandIn, Tensor
from npubench.records.events import read_records

BRIEF = ("--duration", "0", "--min-queries", 64, "--max-queries", 64, "--warmup", 4)
OFFLINE = ("--scenario", "offline", *BRIEF)
ACCURACY = ("--scenario", "offline", "--mode", "accuracy", "--save-outputs", "saved")


def model(inputs, outputs, **settings):
    return StandIn(*([Tensor(*each) for each in tensors] for tensors in (inputs, outputs)), **settings)


BATCHED = model(
    [("x", "float32", ["n", 3, 5]), ("ids", "int64", ["n", 7])],
    [("Softmax_9:0:prob", "float16", ["n", 10]), ("top/1", "int32", ["n"])],
    gears=[1, 2, 8],
)
STATIC = model([("x", "uint8", [4, 65536])], [("y", "float32", [4, 3])])
IMAGES = model(
    [("x", "float32", [2, 3, "h", "w"])],
    [("y", "int8", [2, "h", "w"])],
    gears=[(4, 6), (8, 8)],
    varies="image",
)
DIMS = model(
    [("ids", "int32", ["n", "s"]), ("mask", "bool", ["n", "s"])],
    [("y", "float32", ["n", "s", 2])],
    gears=[(1, 8), (4, 8), (1, 16), (2, 16)],
    varies="dims",
)
FREE = model(
    [("x", "float16", ["n", "s"])], [("y", "int64", ["n", "s", 3])], gears=[(16, 64)], varies="shape"
)


class Card:
    def __init__(self, shell, cann):
        self.shell, self.cann, self.folder = shell, cann, shell.folder

    def __call__(self, om, *arguments, code=0, **settings):
        """The finished process. `result` is then its result.json, if it wrote one."""
        if isinstance(om, StandIn):
            (self.folder / "a model;.om").write_bytes(om.to_bytes())
            om = "a model;.om"
        done = self.shell("run", om, *arguments, "--out", "run", env=self.cann.env(**settings))
        assert done.returncode == code, done.stdout + done.stderr
        self.result = None if code == 2 else self.shell.read_run("run")
        self.report = self.cann.report()
        # AscendCL allows a second aclInit, and answers it with a code.
        misuses = [line for line in self.report.refused if not line.startswith("aclInit 100002")]
        assert misuses == [] or code != 0
        return done

    def records(self, kind):
        chunks = list(read_records(self.folder / "run/events.bin", kind))
        return np.concatenate(chunks) if chunks else []


@pytest.fixture
def card(forked, fake_cann):
    return Card(forked, fake_cann)


@pytest.mark.parametrize("layout", ["old", "new"])
def test_an_om_runs_on_two_cards_and_is_marked_simulated(card, layout):
    done = card(BATCHED, "--device", "ascend:0,1", "--streams", 2, *OFFLINE, layout=layout, soc="Ascend910B3")
    result, system = card.result, card.result["system"]
    assert (result["verdict"], result["samples"], result["settings"]["batch"]) == ("VALID", 64, 8)
    assert (system["kind"], system["chip"], system["devices"]) == ("ascend", "910B3", [0, 1])
    assert system["model_hash"] == hashlib.sha256(BATCHED.to_bytes()).hexdigest()
    assert {"cann_version", "driver_version"} <= system.keys()
    assert all(result[key]["max"] > 0 for key in ("copy_in_ns", "compute_ns", "copy_out_ns"))
    assert all(text in done.stdout for text in ("SIMULATED", "Copy in", "Copy out"))
    assert (
        result["simulated"]
        and "simulated" in (card.folder / "run/mlperf_log_summary.txt").read_text().lower()
    )
    assert card.report.left == 0


@pytest.mark.parametrize(
    ("om", "shapes", "flags", "batch", "files", "settings"),
    [
        (BATCHED, [(1, 3, 5), (1, 7)], [], 8, ["prob", "top_1"], {}),
        (BATCHED, [(1, 3, 5), (1, 7)], ["--batch", 3], 3, ["prob", "top_1"], {"run_mode": 0}),
        (STATIC, [(1, 65536)], [], 4, ["y"], {"run_mode": 0}),
        (IMAGES, [(1, 3, 4, 6)], ["--shape", "x:1,3,4,6"], 2, ["y"], {}),
        (DIMS, [(1, 8), (1, 8)], ["--shape", "ids:1,8"], 4, ["y"], {}),
        (DIMS, [(1, 16), (1, 16)], ["--shape", "mask:1,16"], 2, ["y"], {}),
        (FREE, [(1, 9)], ["--shape", "x:1,9", "--batch", 4], 4, ["y"], {}),
        (FREE, [(1, 9)], ["--shape", "x:1,9", "--output-size", "4KiB"], 1, ["y"], {}),
    ],
)
def test_each_sample_gets_its_own_outputs(card, om, shapes, flags, batch, files, settings):
    random = np.random.default_rng(1)
    inputs = {
        tensor.name: random.integers(0, 2 if tensor.dtype == "bool" else 99, (11, *shape[1:])).astype(
            tensor.dtype
        )
        for tensor, shape in zip(om.inputs, shapes, strict=True)
    }
    np.savez(card.folder / "inputs.npz", **inputs)
    card(om, "--inputs", "inputs.npz", *flags, *ACCURACY, **settings)
    assert (card.result["settings"]["batch"], card.report.left) == (batch, 0)
    rows = {"batch": 11} if om is STATIC or om is IMAGES else {}
    outputs = [Tensor(t.name, t.dtype, ["batch", *t.shape[1:]]) if rows else t for t in om.outputs]
    expected = StandIn(om.inputs, outputs).outputs_for(list(inputs.values()), **rows)
    for name, array in zip(files, expected, strict=True):
        np.testing.assert_array_equal(np.load(card.folder / f"saved/{name}.npy"), array, strict=True)


@pytest.mark.parametrize(("is_yuv420", "side"), [(True, 8), (True, 16), (False, 8)])
def test_static_aipp_with_image_gears_takes_the_bytes_of_the_chosen_size(card, is_yuv420, side):
    image = ("x", "uint8", [2, "h", "w", 3], is_yuv420)
    om = model([image], [("y", "int8", [2, 4])], gears=[(8, 8), (16, 16)], varies="image")
    pixels = np.random.default_rng(0).integers(256, size=(1, side * side * 3 // (1 + is_yuv420)), dtype="u1")
    pixels.tofile(card.folder / "image.bin")
    card(om, "--shape", f"x:1,{side},{side},3", "--inputs", "image.bin", *ACCURACY)
    flat = model([("x", "uint8", [1, pixels.size])], [("y", "int8", [1, 4])])
    np.testing.assert_array_equal(np.load(card.folder / "saved/y.npy"), flat.outputs_for([pixels])[0])


def test_an_output_without_a_batch_axis_is_given_whole(card):
    om = model([("x", "float32", ["n", 4])], [("total", "float32", [3, 2])], gears=[1, 4])
    done = card(om, "--samples", 5, *ACCURACY, code=2)
    assert "'total' of a model;.om has no batch axis" in done.stderr
    card(om, "--samples", 5, *ACCURACY, "--batch", 1)
    assert np.load(card.folder / "saved/total.npy").shape == (5, 3, 2)


def test_generated_inputs_of_any_type_and_bfloat16_outputs(card):
    inputs = [("x", "bfloat16", [2, 4]), ("index", "int64", [])]
    card(model(inputs, [("y", "bfloat16", [3])]), "--samples", 2, *ACCURACY)
    saved = np.load(card.folder / "saved/y.npy")
    assert (saved.shape, saved.dtype) == ((2, 3), np.float32)
    assert set(saved.flat) <= set(range(128)) and saved.any()  # as the stand-in's checksums are


def test_single_stream_says_when_it_pads(card):
    assert "the card computes a batch of 4" in card(STATIC, *BRIEF).stderr
    assert card.result["samples"] == 64


@pytest.mark.parametrize(
    ("om", "flags", "message"),
    [
        ("missing.om", [], "cannot read missing.om: no such file"),
        (BATCHED, ["--device", "ascend:2"], "there is no Ascend card 2"),
        (BATCHED, ["--batch", 9], "takes batches of up to 8, not 9"),
        (BATCHED, ["--shape", "ascend_mbatch_shape_data:1"], "are x, ids\n"),
        (BATCHED, ["--output-size", "1MiB"], "--output-size has no effect"),
        (IMAGES, [], "add --shape x:1,3,4,6 or --shape x:1,3,8,8"),
        (DIMS, ["--shape", "ids:1,9"], "one sample takes --shape ids:1,8 --shape mask:1,8 or"),
        (FREE, [], "add --shape x:1,N"),
    ],
)
def test_refusals(card, om, flags, message):
    assert message in card(om, *flags, *OFFLINE, code=2).stderr
    assert card.report.left == 0 and not (card.folder / "run").exists()


def test_too_little_room_for_an_output_names_the_option(card):
    done = card(FREE, "--shape", "x:1,64", "--output-size", "64B", *BRIEF, code=3)
    assert "raise --output-size" in done.stderr


def test_a_file_that_is_no_model_fails_as_simulated(card):
    (card.folder / "bad.om").write_text("not a model")
    assert "aclmdlLoadFromFile failed on device 0 with error 100013" in card("bad.om", code=3).stderr
    assert card.result["simulated"] and card.report.left == 0


def test_a_failed_call_keeps_partial_results(card):
    done = card(BATCHED, "--warmup", 0, "--json", code=3, fail="aclmdlExecuteAsync:21:507015")
    assert "aclmdlExecuteAsync failed on device 0 with error 507015 (AI Core exception): " in done.stderr
    assert json.loads(done.stdout) == card.result
    assert (card.result["verdict"], card.result["samples"], card.report.left) == ("INVALID", 20, 0)


@pytest.mark.parametrize("scenario", ["single-stream", "offline"])
def test_a_model_that_fails_on_the_card_is_never_valid(card, scenario):
    flags = ("--scenario", scenario, "--duration", "0", "--min-queries", 64, "--warmup", 0)
    assert "507011 (model execution failed)" in card(STATIC, *flags, code=3, crash=5).stderr
    assert card.result["verdict"] == "INVALID"
    assert scenario == "offline" or card.result["samples"] == 4


def test_a_hung_stream_times_out_and_is_left_alone(card):
    card(BATCHED, "--warmup", 0, "--timeout", "2s", code=3, hang=6)
    assert (card.result["verdict"], card.result["samples"]) == ("INVALID", 5)
    assert "507046" in card.result["reasons"][1]
    assert card.report.left is None  # it left without running CANN's exit handlers


def test_device_times_are_on_the_hosts_clock(card):
    card(BATCHED, *BRIEF)
    batches, starts = card.records("batch"), card.records("stage_starts")
    assert list(starts["first_sample_seq"]) == list(batches["first_sample_seq"]) and len(starts) == 64
    end_ns = batches["start_ns"] + sum(
        batches[f"{stage}_ns"] for stage in ("copy_in", "device_wait", "compute", "copy_out")
    )
    assert (batches["start_ns"] <= starts["copy_in_ns"]).all()
    assert (starts["copy_in_ns"] < starts["compute_ns"]).all()
    rounding_ns = 2000  # a timestamp is in whole microseconds
    assert (starts["compute_ns"] + batches["compute_ns"] <= starts["copy_out_ns"] + rounding_ns).all()
    assert (starts["copy_out_ns"] + batches["copy_out_ns"] <= end_ns + rounding_ns).all()


def test_a_card_without_timestamps_still_runs(card):
    card(BATCHED, *BRIEF, fail="aclrtEventGetTimestamp:0:207000")
    assert (card.result["verdict"], len(card.records("stage_starts"))) == ("VALID", 0)


def test_the_report_names_the_card(card):
    row = card(STATIC, *OFFLINE).stdout.partition("  Card ")[2]
    assert row.split()[0] == card.result["system"]["chip"] + ","
    assert "a stand-in library, not a card" in " ".join(row.split())


LENGTHS = [3, 8, 5, 12, 16, 7]


@pytest.fixture
def mixed(forked):
    lines = [
        json.dumps({"ids": [length] * length, "x": [length] * length, "mask": [1] * length})
        for length in LENGTHS
    ]
    forked.write("s.jsonl", "\n".join(lines))


def padded(value, length, bucket, dtype):
    return np.pad(np.full((1, length), value, dtype), [(0, 0), (0, bucket - length)])


def saved_by_sample(card):
    return list(np.load(card.folder / "saved/y.npz").values())


def buckets_taken(card, batch, offered):
    """By sample: the first that holds the longest of its batch."""
    log = json.loads((card.folder / "run/mlperf_log_accuracy.json").read_text())
    order = [entry["qsl_idx"] for entry in sorted(log, key=lambda entry: entry["seq_id"])]
    longest = {
        index: max(LENGTHS[mate] for mate in order[at - at % batch :][:batch])
        for at, index in enumerate(order)
    }
    return [min(each for each in offered if each >= longest[index]) for index in sorted(longest)]


@pytest.mark.parametrize("batch", [1, 2])
def test_gears_are_buckets(card, mixed, batch):
    card(DIMS, "--inputs=s.jsonl", f"--batch={batch}", *ACCURACY)
    buckets = buckets_taken(card, batch, [8, 16])
    for found, length, bucket in zip(saved_by_sample(card), LENGTHS, buckets, strict=True):
        inputs = [padded(length, length, bucket, "int32"), padded(1, length, bucket, "bool")]
        np.testing.assert_array_equal(found, DIMS.outputs_for(inputs)[0][0, :length])
    empty_rows = 8 * buckets.count(8) * (batch == 2)  # the gear for two samples of 8 takes four
    assert card.result["padding_share"] == pytest.approx(1 - sum(LENGTHS) / (sum(buckets) + empty_rows))
    assert card.result["system"]["padded_to"] == [8, 16]


@pytest.mark.parametrize(
    ("options", "batch", "offered"),
    [([], 1, LENGTHS), (["--buckets=8,32"], 1, [8, 32]), (["--batch=2"], 2, LENGTHS)],
)
def test_free_shapes_are_padded_only_for_a_batch_or_a_bucket(card, mixed, options, batch, offered):
    om = replace(DIMS, gears=[(16, 64)], varies="shape")
    card(om, "--inputs=s.jsonl", *options, *ACCURACY)
    buckets = buckets_taken(card, batch, offered)
    for found, length, bucket in zip(saved_by_sample(card), LENGTHS, buckets, strict=True):
        [whole] = om.outputs_for([padded(length, length, bucket, "int32"), padded(1, length, bucket, "bool")])
        np.testing.assert_array_equal(found, whole[0, :length])
    assert card.result["padding_share"] == pytest.approx(1 - sum(LENGTHS) / sum(buckets))


def test_one_range_settles_the_axes_that_gears_change_together(card):
    card(DIMS, "--shape=ids:1,2..16", *OFFLINE)
    assert card.result["system"]["inputs"]["shapes"] == [[1, "2..16"]] * 2
    assert (card.result["verdict"], card.result["system"]["gears"]) == ("VALID", [1, 2, 4])


@pytest.mark.parametrize(
    ("om", "options", "message"),
    [
        (DIMS, ["--shape=ids:1,2..17"], "largest gear takes [1, 16]"),
        (DIMS, ["--inputs=s.jsonl", "--buckets=8"], "whose gears are its buckets"),
        (IMAGES, ["--shape=x:1,3,2..8,2..8", *ACCURACY], "takes no mask or length"),
    ],
)
def test_refusals_of_many_sizes(card, mixed, om, options, message):
    assert message in " ".join(card(om, *options, code=2).stderr.split())


def test_an_onnx_file_is_compiled_with_a_gear_for_each_bucket_and_batch(card, mixed):
    import onnx

    text = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[batch, length] x, float[batch, length] mask)
        => (float[batch, length] y) { y = Mul(x, mask) }"""
    onnx.save(onnx.parser.parse_model(text), card.folder / "m.onnx")
    log = card.folder / "atc.jsonl"
    options = ("m.onnx", "--device=ascend", "--inputs=s.jsonl", "--batch=2", "--buckets=8,16,64", *ACCURACY)
    done = card.shell("run", *options, env=card.cann.env() | {"STAND_IN_ATC_LOG": str(log)})
    assert done.returncode == 0, done.stderr
    call = json.loads(log.read_text())
    assert call["input_shape"] == "x:-1,-1;mask:-1,-1"
    assert call["dynamic_dims"] == "1,8,1,8;2,8,2,8;1,16,1,16;2,16,2,16"
    assert list(map(len, saved_by_sample(card))) == LENGTHS
