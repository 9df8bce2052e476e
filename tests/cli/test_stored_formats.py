"""Files that releases 0.1.0 and 0.2.0 wrote, read by today's commands. Never write the fixtures again."""

import json
import shutil
import zlib
from pathlib import Path

import pytest

from npubench import UsageError
from npubench.device.sim.chips import load_chip
from npubench.native.log.reader import read_blobs
from npubench.profiler import Profile

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"
ACCURACY_RUN = "run words.py:scores --mode accuracy --samples 4 --reference accuracy"
OPERATORS = [
    ("TransData", 46, 193248),
    ("Cast", 46, 72129),
    ("MatMulV2", 23, 65550),
    ("SoftmaxV2", 23, 50008),
]


@pytest.fixture
def stored(command):
    """`stored(line)` gives the JSON of a command that ran among copies of the fixtures."""
    shutil.copytree(FORMAT_1, command.folder, dirs_exist_ok=True)
    shutil.unpack_archive("runs.tar.xz")

    def ask(line, code=0):
        done = command(*line.split(), "--json")
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    return ask


def operators_of(report):
    return [(each["type"], each["count"], each["total_ns"]) for each in report["operators"]]


@pytest.mark.parametrize("source", ["profiled", "profiled/events.bin"])
def test_profile_reads_a_profiled_run(stored, source):
    report = stored(f"profile --from {source}")
    assert (report["verdict"], report["simulated"], report["level"]) == ("VALID", True, "1")
    assert report["warnings"] == []
    assert report["result"] == json.loads(Path("profiled/result.json").read_text())
    slowest = report["slowest"][0]
    assert (slowest["query"], slowest["latency_ns"], slowest["behind"]) == (8, 176_168, [15])
    assert (slowest["parts_ns"]["queue"], slowest["parts_ns"]["compute"]) == (84_606, 16_562)
    assert operators_of(report) == OPERATORS


def test_profile_reads_the_tables_alone_and_the_costs_alone(stored):
    assert operators_of(stored("profile --from profiled/profile")) == OPERATORS
    shutil.rmtree("profiled/profile")
    assert operators_of(stored("profile --from profiled")) == OPERATORS


def test_allocator_stats_reads_a_run(stored):
    report = stored("allocator-stats profiled")
    assert (report["allocations"], report["peak_live_bytes"], report["recorded_policy"]) == (14, 3200, "ge")
    assert report["recorded_peak_reserved_bytes"] == 526_336
    assert report["policies"]["ge"]["peak_reserved_bytes"] == 526_336


def test_trace_export_reads_runs(stored):
    (source,) = stored("trace-export profiled -o t.json")["sources"]
    assert source["counts"].items() >= {"samples": 24, "batches": 23, "operators": 138}.items()
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert sum(event.get("name") == "MatMulV2" for event in events) == 23
    assert source["end_ns"] == 3_890_004
    (source,) = stored("trace-export tokens -o t.pftrace")["sources"]
    assert (source["counts"]["samples"], source["end_ns"], source["simulated"]) == (64, 2_058_270, False)


def test_a_token_run(stored):
    report = stored("profile --from tokens")
    assert (report["result"]["tokens"], report["warnings"]) == (186, [])
    slowest = [(each["latency_ns"], each["tokens"]) for each in report["slowest"][:2]]
    assert slowest == [(16_865, 2), (1_723, 3)]
    (metric,) = stored("compare tokens tokens/result.json --metric ttft.p50")["metrics"]
    assert (metric["base"], metric["new"]) == (381, 381)


def test_a_run_against_an_llm_server(stored):
    shutil.unpack_archive("llm-run.tar.xz")
    report = stored("profile --from llm")
    assert (report["errors_by_kind"], report["warnings"]) == ({"status": 1}, [])
    expected = {"query": 11, "ttft_ns": 10_279_268, "tpot_ns": 2_789_395, "tokens": 4, "input_tokens": 8}
    assert report["slowest"][0].items() >= expected.items()
    (source,) = stored("trace-export llm -o t.json")["sources"]
    assert (source["counts"], source["end_ns"]) == ({"samples": 16, "text_chunks": 60}, 177_753_475)
    (metric,) = stored("compare llm llm --metric ttft.p90", code=4)["metrics"]
    assert (metric["base"], metric["new"]) == (14_396_732, 14_396_732)


def test_compare_reads_a_profiled_run(stored):
    (metric,) = stored("compare profiled profiled --metric p99")["metrics"]
    assert (metric["base"], metric["new"]) == (176_168, 176_168)


def test_a_sweep(stored, command):
    report = stored("compare sweep sweep/qps-1000")
    assert (report["verdict"], report["metrics"][0]["base"]) == ("same", 101_563)
    assert "1000 QPS" in report["notes"][0]
    assert stored("profile --from sweep/qps-2000")["result"]["settings"]["qps"] == 2000
    assert "such as sweep/qps-2000" in command("allocator-stats", "sweep").stderr
    memory = stored("allocator-stats sweep/qps-1000")
    assert (memory["allocations"], memory["peak_live_bytes"]) == (8, 2528)
    (source,) = stored("trace-export sweep/qps-1000 -o t.json")["sources"]
    assert source["counts"] == {"samples": 24, "batches": 24, "operators": 144}


@pytest.mark.parametrize("folder", ["sweep", "profiled"])
def test_a_new_run_replaces_an_old_folder_whole(stored, folder):
    stored(f"run null --max-queries 64 --out {folder}")
    assert [path for path in Path(folder).iterdir() if path.is_dir()] == []


def test_trace_export_reads_an_accuracy_run(stored):
    (source,) = stored("trace-export accuracy -o t.json")["sources"]
    assert (source["counts"], source["end_ns"], source["repairs"]) == ({"samples": 4}, 8_060_862, {})


def test_an_accuracy_run_is_a_reference(stored):
    agreement = stored(ACCURACY_RUN)["accuracy"]["reference"]
    assert (agreement["largest_error"], agreement["mismatched_samples"]) == (0, 0)


@pytest.mark.parametrize("command_name", ["run", "profile"])
def test_a_config_and_its_chip_file(stored, command_name):
    result = stored(f"{command_name} --config run.yaml")
    result = result.get("result", result)
    expected = {"target": "resnet18", "qps": 400, "latency_ns": 15_000_000, "percentile": 90, "batch": 4}
    expected |= {"batch_wait_ns": 1_000_000, "duration_ns": 250_000_000, "seed": 7}
    assert result["settings"].items() >= expected.items()
    assert (result["scenario"], result["queries"], result["system"]["chip"]) == ("Server", 105, "small-910")


def test_chip_files(stored):
    chip = load_chip("chip.yaml")
    assert (chip.cube_cores, chip.memory_bytes, chip.memory_bytes_per_second) == (4, 2**35, 8 * 10**11)
    assert (chip.costs["matmul"].mac, chip.vector_cores) == (1.2, 40)
    fitted = load_chip("calibrated.yaml")
    assert (fitted.clock_hz, fitted.split_cores, fitted.accuracy.p90_percent) == (1_800_000_000, True, 0.9)
    assert (fitted.costs["elementwise"].floor, fitted.costs["softmax"].step) == (7.04, 5924)
    assert stored("compile resnet18 --device sim:calibrated.yaml")["chip"] == "calibrated"
    assert stored("calibrate profiled/profile --chip calibrated.yaml")["rows"] == 138


def test_a_chip_file_without_a_format_is_of_format_1(stored):
    Path("bare.yaml").write_text(Path("chip.yaml").read_text().replace("format: 1\n", ""))
    assert load_chip("bare.yaml") == load_chip("chip.yaml")


def test_programs_resume_from_any_stage(stored):
    times = set()
    for name in ("batch2-00-graph.json", "batch2-05-precision.json", "program.json"):
        (program,) = stored(f"compile --resume {name}")["programs"]
        sizes = [program[key] for key in ("batch", "kernels", "weight_bytes", "workspace_bytes")]
        assert sizes == [2, 6, 512, 1536]
        times.add(program["predicted_ns"])
    assert len(times) == 1


def test_a_refitted_chip_is_told_from_a_users_own_of_that_name(stored, command):
    assert "figures of 310P3 have changed" in stored("compile --resume program.json")["warnings"][0]
    command.write("310P3.yaml", "base: 310P3\ncube_cores: 4")
    stored("compile resnet18 --device sim:310P3.yaml --dump mine")
    assert "name its file" in command("compile", "--resume", "mine/batch1-00-graph.json").stderr


def only_a_format(path):
    """A newer file may share nothing else with today's."""
    path.write_text('{"format": 12, "kind": "npubench program"}')


def newer_events(path):
    path.write_bytes(b"NPUBEVT\n\x0c" + path.read_bytes()[9:])


def newer_costs(path):
    data = path.read_bytes()
    for _, blob in read_blobs(path, "kernel_costs"):  # padded, so that the record keeps its length
        data = data.replace(blob, zlib.compress(b'{"format": 12}').ljust(len(blob), b"\0"))
    path.write_bytes(data)


def newer_inner_program(path):
    document = json.loads(path.read_text())
    del document["checksum"]
    path.write_text(json.dumps(document | {"program": {"format": 12}}))


PROFILE, MEMORY, TRACE = "profile --from {}", "allocator-stats {}", "trace-export {} -o t.json"
COMPARE, REPLACE = "compare {0} {0}", "run null --max-queries 64 --out {}"
CHIP_READERS = ["run --device sim:{}", "profile --device sim:{}", "compile resnet18 --device sim:{}"]
NEWER = [
    ("profiled/events.bin", newer_events, "profiled", [PROFILE, MEMORY, TRACE, COMPARE]),
    ("tokens/events.bin", newer_events, "tokens", [COMPARE]),
    ("profiled/events.bin", newer_costs, "profiled", [TRACE, COMPARE]),
    ("sweep/qps-1000/events.bin", newer_costs, "sweep/qps-1000", [TRACE]),
    ("profiled/result.json", only_a_format, "profiled", [PROFILE, COMPARE]),
    ("accuracy/result.json", only_a_format, "", [ACCURACY_RUN]),
    ("sweep/result.json", only_a_format, "sweep", [PROFILE, MEMORY, TRACE, COMPARE]),
    ("sweep/.npubench-runs.json", only_a_format, "sweep", [PROFILE, MEMORY, TRACE, REPLACE]),
    ("profiled/profile/session.json", only_a_format, "profiled", [PROFILE, TRACE, REPLACE]),
    ("profiled/profile/session.json", only_a_format, "profiled/profile", [PROFILE]),
    ("chip.yaml", only_a_format, "chip.yaml", [*CHIP_READERS, "calibrate profiled/profile --chip {}"]),
    ("program.json", only_a_format, "program.json", ["compile --resume {}"]),
    ("batch2-00-graph.json", newer_inner_program, "batch2-00-graph.json", ["compile --resume {}"]),
]


@pytest.mark.parametrize(
    ("name", "make_newer", "line"),
    [(name, change, line.format(source)) for name, change, source, lines in NEWER for line in lines],
)
def test_a_newer_format_is_refused_by_its_number(stored, command, name, make_newer, line):
    make_newer(Path(name))
    before = command.contents()
    done = command(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert name in message
    assert message.endswith("has format 12, from a newer npubench; this one reads format 1")
    assert command.contents() == before


def test_a_newer_profile_is_not_replaced_from_python(stored, command):
    only_a_format(Path("profiled/profile/session.json"))
    Path("profiled/result.json").unlink()
    before = command.contents()
    with pytest.raises(UsageError, match="has format 12"), Profile("profiled", device="cpu"):
        pass
    assert command.contents() == before
