"""Inputs that a reader once got wrong, each with the right answer."""

import json
import math
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from npubench.allocator.sources import open_trace
from npubench.device.models import open_model
from npubench.device.serving.llm.config_file import read_model
from npubench.errors import NpubenchError, UsageError
from npubench.loadgen.compare.sources import read_source
from npubench.loadgen.datasets.base import Fingerprint
from npubench.loadgen.datasets.prompts.entries import read_entries
from npubench.loadgen.targets.http.failures import RequestError, message_in_body
from npubench.loadgen.targets.http.kserve.metadata import declared_tensors
from npubench.loadgen.targets.http.kserve.reply import TensorsReply
from npubench.loadgen.targets.http.metrics.dialects import Interpreter, Reading
from npubench.loadgen.trial.accuracy.label_file import read_labels
from npubench.loadgen.trial.accuracy.reference import RunReference
from npubench.native.log import Log, LogPaths
from npubench.profiler.operators.analysis import analyse_operators
from npubench.profiler.report import analyse
from npubench.profiler.run_log import RunLog
from npubench.profiler.timeline.export import export
from npubench.profiler.timeline.foreign import open_foreign
from npubench.profiler.timeline.source import Window
from npubench.records import accuracy_log
from npubench.records.chrome_events import read_events
from npubench.records.events import read_records
from npubench.records.kernel_costs import read_kernel_costs
from npubench.records.msprof_timeline import Timeline
from npubench.records.traffic.reading import read_trace

DEVICE_LANE = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Ascend Hardware"}}
KERNEL = {"ph": "X", "name": "Add", "pid": 1, "ts": 1, "dur": 2, "args": {"Task Type": "AI_CORE"}}
MEMORY = {"name": "[memory]", "ts": 1, "args": {"Addr": 512, "Device Type": 1, "Device Id": 0, "Bytes": 512}}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.json"):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("shift", range(40))
def test_a_trace_may_hold_pythons_nan_and_infinity_wherever_a_piece_ends(saved, shift):
    text = 'a "NaN" \\'
    event = {"pad": "x" * (2**16 - 15 - shift), "a": [text, -math.inf, math.nan, math.inf, text]}
    (read,) = read_events(saved([event]))
    assert read["a"] == [text, "-Infinity", "NaN", "Infinity", text]


def test_nan_is_refused_only_where_a_number_is_needed(saved):
    assert open_trace(saved([MEMORY | {"loss": math.nan}])).slots == 1
    with pytest.raises(UsageError, match="'NaN' is not a time"):
        open_trace(saved([MEMORY | {"ts": math.nan}]))
    with pytest.raises(UsageError, match="'Infinity' for a time"):
        list(Timeline(saved([DEVICE_LANE, KERNEL | {"dur": math.inf}])).tasks())


def test_null_reads_as_a_missing_member(saved, tmp_path):
    def exported(events):
        export(open_foreign(saved(events)), tmp_path / "out.json", Window())
        return json.loads((tmp_path / "out.json").read_text())["traceEvents"]

    bare, nulls = {"ph": "X", "ts": 1, "dur": 2}, dict.fromkeys(["name", "cat", "pid", "tid", "args"])
    title = {"ph": "M", "name": "thread_name", "args": {}}
    assert exported([bare | nulls, title | {"args": {"name": None}}]) == exported([bare, title])
    (task,) = Timeline(saved([DEVICE_LANE, KERNEL | {"name": None}])).tasks()
    assert task.name == ""


def test_an_accuracy_log_has_a_limit_on_its_lines(saved, monkeypatch):
    line = '{"qsl_idx": 0, "data": "ff00"}\n'
    monkeypatch.setattr(accuracy_log, "LONGEST_LINE", len(line))
    assert list(accuracy_log.read_accuracy_log(saved("[\n" + line), 1)) == [
        (2, {"qsl_idx": 0, "data": b"\xff\0"})
    ]
    with pytest.raises(UsageError, match="the line at byte 2, is too large: over 31 B"):
        list(accuracy_log.read_accuracy_log(saved("[\n " + line), 1))


@pytest.mark.parametrize(
    "change",
    [{"qsl_idx": -1}, {"qsl_idx": True}, {"qsl_idx": [0]}, {"data": "f"}, {"data": None}, {"a": [0] * 200}],
)
def test_a_damaged_entry_of_an_accuracy_log(saved, change):
    with pytest.raises(NpubenchError, match="damaged or cut short at byte 0"):
        list(accuracy_log.read_accuracy_log(saved({"qsl_idx": 0, "data": "ff"} | change), 2))


@pytest.mark.parametrize(("text", "limit"), [("[" * 200, "100 levels"), (f"[{'9' * 200}]", "100 digits")])
def test_a_list_of_prompts_has_the_limits_of_json(saved, text, limit):
    with pytest.raises(UsageError, match=limit):
        list(read_entries(saved(text)))


def test_half_a_surrogate_pair_in_a_trace_is_named(saved):
    with pytest.raises(UsageError, match="half a surrogate pair"):
        list(read_events(saved([{"name": "\udc80"}])))


def test_an_error_page_with_an_endless_character_reference():
    assert message_in_body(b"<p>a &#" + b"9" * 5000 + b"; &#66;</p>") == "a \ufffd B"


@pytest.mark.parametrize("dtype", ["i4,i4", "V4"])
def test_a_matrix_of_records_is_not_labels(tmp_path, dtype):
    np.save(tmp_path / "labels.npy", np.zeros((2, 2), dtype))
    with pytest.raises(UsageError, match="labels are one number or one-hot row each"):
        read_labels(tmp_path / "labels.npy")


def test_a_metric_near_infinity_counts_as_missing(saved):
    def operators(ratio):
        table = f"Name,Type,Duration(us),mac_ratio\na,Add,100,{ratio}\nb,Add,100,0.5\n"
        return analyse_operators(saved(table, "op_summary.csv")).by_type

    assert operators("1e308") == operators("N/A") != operators("1")


@pytest.fixture
def logged(tmp_path):
    def log(write):
        paths = LogPaths.in_folder(tmp_path)
        with Log(paths, virtual_clock=True, trace_samples=0) as opened:
            write(opened)
        return paths.events

    return log


@pytest.mark.parametrize("latency_ns", [2**60, -(2**63)])
def test_a_time_that_would_overflow_is_damage(logged, latency_ns):
    events = logged(lambda log: log.record("sample", [0, 0, 0, 0, latency_ns]))
    with pytest.raises(UsageError, match="a sample record has an impossible latency_ns"):
        list(read_records(events, "sample"))


def test_a_harness_may_number_its_samples_as_it_likes(logged):
    (rows,) = read_records(logged(lambda log: log.record("sample", [0, 2**63 - 1, 0, 0, 5])), "sample")
    assert rows["index"].tolist() == [2**63 - 1]


@pytest.mark.parametrize("change", [{"pipes_ns": {"mac": "x"}}, {"duration_ns": -1}, {"name": None}])
def test_kernel_costs_of_the_wrong_type_are_damage(logged, change):
    kernel = {"name": "a", "type": "Add", "core": "AI_CORE", "duration_ns": 1, "pipes_ns": {}}
    blob = zlib.compress(json.dumps({"format": 1, "kernels": [kernel | change]}).encode())
    with pytest.raises(UsageError, match=r"kernel costs in .* are damaged"):
        read_kernel_costs(logged(lambda log: log.record("kernel_costs", [1], blob)))


@pytest.mark.parametrize(
    ("key", "value"), [("npubench_system", []), ("npubench_system", {"batch": 0}), ("sut_name", 3)]
)
def test_a_setup_of_the_wrong_type_is_damage(logged, key, value):
    with pytest.raises(UsageError, match=f"is damaged: Expected .*{key}"):
        RunLog(logged(lambda log: log.info(key, value)))


@pytest.fixture
def run_with(tmp_path):
    """A profiled run, with some keys of one file changed. `...` removes a key."""

    def make(name, change):
        with tarfile.open(Path(__file__).parents[1] / "stored/format-1/runs.tar.xz") as archive:
            for each in ("events.bin", "result.json", "profile/session.json"):
                (tmp_path / each).parent.mkdir(exist_ok=True)
                (tmp_path / each).write_bytes(archive.extractfile(f"profiled/{each}").read())
        document = json.loads((tmp_path / name).read_text()) | change
        (tmp_path / name).write_text(json.dumps({k: v for k, v in document.items() if v is not ...}))
        return tmp_path

    return make


@pytest.mark.parametrize(
    "change",
    [{"ttft_ns": {"p50": [], "p99": 1, "max": 1}}, {"goodput": -math.inf}, {"verdict": "\x1b[2J"}],
)
def test_a_damaged_result_costs_a_profile_only_its_verdict(run_with, change):
    report = analyse(run_with("result.json", change), count=1)
    assert (report.result, report.tail.queries) == (None, 24)
    assert "result.json is damaged" in report.warnings[0]


@pytest.mark.parametrize(
    "change", [{"window": ...}, {"window": [1]}, {"cost": ...}, {"cost": {"files_bytes": 1, "init_ns": []}}]
)
def test_a_damaged_session_is_refused_by_its_key(run_with, change):
    with pytest.raises(UsageError, match=f"session.json is damaged: .*{next(iter(change))}"):
        analyse(run_with("profile/session.json", change), count=1)


@pytest.mark.parametrize("change", [{"verdict": {}}, {"reasons": 3}])
def test_compare_refuses_a_damaged_verdict(run_with, change):
    with pytest.raises(UsageError, match=f'result.json is damaged: its "{next(iter(change))}"'):
        read_source(run_with("result.json", change))


@pytest.mark.parametrize("change", [{"shape": [[]]}, {"shape": [-2]}, {"dtype": "x"}, {"dtype": "f4"}])
def test_a_reference_with_a_damaged_output_is_refused(saved, change):
    inputs = Fingerprint("a", "a", has_fp16=False)

    def reference(output):
        accuracy = {"samples": 1, "inputs": vars(inputs), "outputs": [output]}
        return RunReference(saved({"format": 1, "accuracy": accuracy}, "result.json").parent, 1, inputs, "")

    saved({"qsl_idx": 0, "data": "0000803F"}, "mlperf_log_accuracy.json")
    sound = {"name": "y", "dtype": "float32", "shape": [1]}
    assert reference(sound).outputs(0)[0].tolist() == [1.0]
    with pytest.raises(UsageError, match="not the result of an npubench run"):
        reference(sound | change)


@pytest.mark.parametrize(("samples", "padded_to"), [(0, 0), (1, 0), (4, 2), (-1, 1), (1, 2**60)])
def test_a_batch_of_an_impossible_size_is_damage(logged, samples, padded_to):
    events = logged(lambda log: log.record("batch", [0, samples, padded_to, 0, 0, 0, 1, 1, 1, 1]))
    with pytest.raises(UsageError, match="a batch record has an impossible"):
        list(read_records(events, "batch"))


def test_a_member_without_a_name_is_passed_over_in_an_archive(tmp_path):
    np.savez(path := tmp_path / "labels.npz", labels=[3, 1])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("note", "text")
    path.write_bytes(path.read_bytes().replace(b"note", b"\0ote"))  # a name ends at its first NUL
    assert [label.value for label in read_labels(path)] == [3, 1]


@pytest.mark.parametrize(
    ("sound", "damaged", "cause"),
    [(b"(2,), }   ", b"(True,), }", "its shape is"), (b"7\0\0\0", b"7\0\0\x7f", "not Unicode")],
)
def test_damaged_labels_in_a_numpy_file(tmp_path, sound, damaged, cause):
    np.save(path := tmp_path / "labels.npy", ["7", "1"])
    assert [label.value for label in read_labels(path)] == [7, 1]
    path.write_bytes(path.read_bytes().replace(sound, damaged))
    with pytest.raises(UsageError, match=f"is damaged.*{cause}"):
        read_labels(path)


def test_a_kserve_value_that_its_type_cannot_hold_is_no_infinity():
    reply = TensorsReply([], keeps_output=True)
    reply.feed(b'{"outputs": [{"name": "y", "datatype": "FP16", "shape": [1], "data": [1e9]}]}', 0)
    with pytest.raises(RequestError, match="not the JSON of a KServe inference"):
        reply.end()


def test_kserve_metadata_with_broken_text_is_refused():
    with pytest.raises(UsageError, match="does not give the metadata"):
        declared_tensors("it", {"inputs": [{"name": "x", "datatype": "FP32", "shape": ["\udc80"]}]})


@pytest.mark.filterwarnings("error")
def test_an_endless_time_in_a_trace_gets_one_message(saved):
    with pytest.raises(UsageError, match="line 3: the time"):
        read_trace(saved("time_ms\n0\n" + "9" * 5000))


def test_a_vision_tower_cannot_give_memory_back(saved):
    sizes = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
    tower = {"depth": 2, "hidden_size": 64, "intermediate_size": -4096}
    config = {"model_type": "llama", "vision_config": tower} | dict.fromkeys(sizes, 8)
    with pytest.raises(UsageError, match="intermediate_size must be a whole number"):
        read_model(str(saved(config)))


def test_an_onnx_node_cannot_make_a_tensor_past_the_limit(saved):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> main (float[1, 1, 4] x) => (float[1, 1, n] y) '
        f"{{ y = MaxPool<kernel_shape = [2], pads = [0, {2**62}]>(x) }}"
    )
    with pytest.raises(UsageError, match=r"gives 'y' over 2\^48 elements"):
        open_model(str(saved(model.SerializeToString(), "model.onnx")), {}).graph(1)


def test_an_onnx_attribute_needs_its_type(saved):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> main (float[1, 1, 4] x) => (float[1, 1, 3] y) '
        "{ y = MaxPool<kernel_shape = [2]>(x) }"
    )
    model.graph.node[0].attribute[0].ClearField("type")
    with pytest.raises(
        UsageError, match=r"not a valid ONNX model.*'kernel_shape' of a MaxPool node has no type"
    ):
        open_model(str(saved(model.SerializeToString(), "model.onnx")), {})


def test_an_onnx_node_needs_its_required_inputs(saved):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> main (float[5, 1, 1] x) => (float[1, 1, 1] y) '
        "<float[1, 4, 1] gates = {1, 1, 1, 1}> { steps, y = LSTM<hidden_size = 1>(x, gates, , gates) }"
    )
    with pytest.raises(UsageError, match="LSTM node lacks its input R"):
        open_model(str(saved(model.SerializeToString(), "model.onnx")), {})


def test_a_metric_with_an_endless_timestamp_is_passed_over():
    lines = ["vllm:num_requests_waiting 3 " + "9" * 400, "vllm:num_requests_running 2"]
    assert Interpreter("m").read(lines) == Reading(running=2)


def test_an_einsum_has_latin_letters(saved):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> main (float[1, 4] x) => (float[1] y) '
        '{ y = Einsum<equation = "ij,ij->i">(x, x) }'
    )
    with pytest.raises(UsageError, match="not in Latin letters"):
        open_model(str(saved(model.SerializeToString().replace(b"->i", b"->\xa2"), "model.onnx")), {})
