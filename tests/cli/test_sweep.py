"""Sweeps and repeats, through the command and the Python call."""

import json
import statistics
import time

import pytest

import npubench
from npubench.loadgen.targets.model.on_simulator import ModelOnSimulator
from npubench.native.sim.stand_in import StandIn, Tensor

SHORT = ("resnet18", "--duration", "1s")
FEW = ("--max-queries", "70", "--warmup", "0")


def series(command, *arguments, code=0):
    done = command("run", *arguments, "--out", "out", "--json")
    assert done.returncode == code, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result == saved(command)
    return result


def saved(command):
    return json.loads((command.folder / "out/result.json").read_text())


def listing(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_every_combination_runs_and_the_best_meets_the_bound(command):
    result = series(command, *SHORT, "--qps", "500,4000,90000", "--batch", "1,8", "--latency", "15ms")
    points = [(run["settings"]["batch"], run["settings"]["qps"]) for run in result["runs"]]
    assert points == [(batch, qps) for batch in (1, 8) for qps in (500, 4000, 90000)]
    assert [command.read_run(run["folder"]) for run in result["runs"]] == result["runs"]
    best, overloaded = result["runs"][result["best"]], result["runs"][-1]
    assert points[result["best"]] == (8, 4000)
    assert (result["verdict"], result["latency_ns"]) == ("VALID", best["latency_ns"])
    assert overloaded["throughput"] > best["throughput"] == best["goodput"] > 10 * overloaded["goodput"]


def test_the_table_marks_the_best(command):
    shown = command("run", *SHORT, "--qps", "500,1000,90000", "--latency", "15ms").stdout
    (marked,) = [line for line in shown.splitlines() if "<- best" in line]
    assert marked.split()[0] == "1,000"
    assert "Goodput" in shown
    assert "SIMULATED" in shown


def test_no_valid_point_exits_1(command):
    result = series(command, *SHORT, "--qps", "500,1000", "--latency", "1us", code=1)
    assert (result["verdict"], result["best"], len(result["reasons"])) == ("INVALID", None, 2)


@pytest.mark.parametrize("noise", [(), ("--jitter", "5%")])
def test_repeats_differ_and_each_can_be_run_again_alone(command, noise):
    options = (*SHORT, "--qps", "2000", *noise)
    result = series(command, *options, "--repeat", "3")
    tails = [run["latency_ns"]["p99"] for run in result["runs"]]
    assert len(set(tails)) == 3
    assert result["latency_ns"]["p99"] == statistics.median(tails) == tails[result["best"]]
    assert result["throughput"] == statistics.median(run["throughput"] for run in result["runs"])
    first, _, last = result["runs"]
    assert command.measure(*options)["latency_ns"] == first["latency_ns"]
    assert command.measure(*options, "--seed", last["settings"]["seed"])["latency_ns"] == last["latency_ns"]


def test_one_invalid_repeat_is_enough(command):
    options = (*SHORT, "--scenario", "multi-stream", "--jitter", "20%", "--repeat", "3")
    runs = series(command, *options, "--latency", "1s")["runs"]
    middle = statistics.median(run["query_latency_ns"]["p99"] for run in runs)
    result = series(command, *options, "--latency", f"{middle}ns", code=1)
    assert sorted(run["verdict"] for run in result["runs"]) == ["INVALID", "VALID", "VALID"]


def test_identical_repeats_are_pointed_out(command):
    assert "--jitter" in series(command, *SHORT, "--repeat", "2")["warnings"][0]
    assert series(command, *SHORT, "--repeat", "2", "--jitter", "2%")["warnings"] == []


def test_lists_in_yaml_and_python_and_one_opening_for_each_batch(command, monkeypatch):
    opened, open_system = [], ModelOnSimulator.open
    monkeypatch.setattr(
        ModelOnSimulator, "open", lambda self, *use: opened.append(self.batch) or open_system(self, *use)
    )
    command.write("run.yaml", "qps: [100, 200]\nbatch: 1,2\nbatch-wait: 1ms\nrepeat: 2\n")
    from_file = series(command, *SHORT, "--config", "run.yaml")
    assert opened == [1, 2]
    assert [point["settings"]["batch_wait_ns"] for point in from_file["runs"]] == [0, 0, 10**6, 10**6]
    called = npubench.run(
        "resnet18", duration="1s", qps=[100, 200], batch=range(1, 3), batch_wait="1ms", repeat=2
    )
    assert [point.latency_ns for point in called.runs] == [point["latency_ns"] for point in from_file["runs"]]
    assert called.runs[3].runs[1].folder == called.folder / "batch-2_qps-200/run-2"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("resnet18 --batch 1,4", "single-stream"),
        ("resnet18 --scenario offline --streams 1,60000", "--streams must be"),
        ("math:sqrt --scenario offline --streams 1,60000", "--streams must be"),
        ("null --qps 100,fast", "each value of --qps"),
        ("null --qps 100,100", "twice"),
        ("null --qps 1,000", "thousands"),
        ("null --qps 1,2 --repeat 1000", "2,000 runs"),
        ("null --mode accuracy --repeat 2", "accuracy mode"),
        ("missing.py:f --qps 1,2 --repeat 2", "missing.py"),
        ("math:sqrt --qps 1,2 --ttft 1s", "no tokens"),
    ],
)
def test_a_bad_point_leaves_the_earlier_sweep_alone(command, arguments, words):
    series(command, "null", *FEW, "--repeat", "2")
    before = command.contents()
    done = command("run", *arguments.split(), "--out", "out")
    assert (done.returncode, command.contents()) == (2, before)
    assert words in done.stderr


def test_reusing_a_folder_removes_only_what_was_written(command):
    out = command.folder / "out"
    assert command("profile", *SHORT, "--out", "out").returncode == 0
    series(command, *SHORT, "--qps", "100,200,300", "--repeat", "2")
    assert listing(out) == ["qps-100", "qps-200", "qps-300", "result.json"]
    command.write("out/qps-200/notes.txt", "mine")
    command.write("out/qps-999/result.json", "mine")
    series(command, *SHORT, "--qps", "100,400")
    assert listing(out) == ["qps-100", "qps-200", "qps-400", "qps-999", "result.json"]
    assert "run-1" not in listing(out / "qps-100")
    command.measure(*SHORT, "--out", "out")
    left = sorted(str(path.relative_to(out)) for path in out.glob("*/*"))
    assert left == ["qps-200/notes.txt", "qps-999/result.json"]


STOPPING = """
    import os
    with open("imports", "a") as file:
        file.write("x")
    def infer(sample):
        if os.path.exists("out/run-3"):
            {}
"""


@pytest.mark.parametrize(
    ("ending", "code"),
    [("raise ValueError('no')", 3)]
    + [(f"os.kill(os.getpid(), {number})", code) for number, code in ((2, 130), (15, 143), (9, 3))],
)
def test_finished_runs_outlast_any_ending(forked, ending, code):
    forked.write("f.py", STOPPING.format(ending))
    assert forked("run", "f.py:infer", *FEW, "--repeat", "4", "--out", "out").returncode == code
    result = saved(forked)
    assert [run["verdict"] for run in result["runs"][:2]] == ["VALID", "VALID"]
    assert (result["verdict"], result["complete"], result["queries"]) == ("INVALID", False, 70)
    assert "2 of 4 runs finished." in result["reasons"]
    assert (forked.folder / "imports").read_text() == "x"
    series(forked, "null", *FEW, "--repeat", "2")
    assert listing(forked.folder / "out") == ["result.json", "run-1", "run-2"]


def test_profile_explains_the_best_run_and_readers_name_it(command):
    done = command("profile", *SHORT, "--qps", "100,200", "--out", "out", "--json")
    report = json.loads(done.stdout)
    assert (report["result"]["best"], bool(report["operators"])) == (1, True)
    for arguments in (["profile", "--from"], ["allocator-stats"], ["trace-export", "-o", "trace.json"]):
        refused = command(*arguments, "out")
        assert refused.returncode == 2
        assert refused.stderr.split()[-1] == "out/qps-200"
        assert command(*arguments, "out/qps-200").returncode == 0


@pytest.mark.filterwarnings("ignore:.*overrides all")
def test_goodput_counts_a_sample_once_whichever_bounds_it_breaks(tmp_path):
    def generate(sample):
        time.sleep(0.4 * (sample in (0, 1)))
        yield "a"
        time.sleep(0.4 * (sample in (1, 2)))
        yield "b"

    conf = tmp_path / "audit.config"
    conf.write_text("*.*.performance_issue_unique = 1\n")
    result = npubench.run(
        generate,
        samples=8,
        ttft="390ms",
        tpot="390ms",
        audit=conf,
        warmup=0,
        max_queries=8,
        out=tmp_path / "out",
    )
    assert result.goodput == pytest.approx(result.throughput * 5 / 8)


def test_an_om_is_swept_on_a_card_within_its_gears(forked, fake_cann):
    om = StandIn([Tensor("x", "float32", ["n", 3])], [Tensor("y", "float32", ["n", 2])], gears=[1, 2, 8])
    (forked.folder / "m.om").write_bytes(om.to_bytes())
    options = ("run", "m.om", "--scenario", "offline", *FEW, "--repeat", "2", "--out", "out", "--batch")
    refused = forked(*options, "2,16", env=fake_cann.env())
    assert (refused.returncode, (forked.folder / "out").exists()) == (2, False)
    done = forked(*options, "2,8", env=fake_cann.env())
    assert done.returncode == 0, done.stderr
    runs = [run for point in saved(forked)["runs"] for run in point["runs"]]
    assert [(run["settings"]["batch"], run["samples"]) for run in runs] == [(2, 70)] * 2 + [(8, 70)] * 2
    assert [line for line in fake_cann.report().refused if not line.startswith("aclInit 100002")] == []


@pytest.mark.slow
def test_a_search_for_the_peak_is_swept_and_repeated(command):
    result = series(
        command,
        "resnet18",
        "--duration",
        "100ms",
        "--mode",
        "find-peak",
        "--latency",
        "10ms",
        "--batch",
        "4,1",
        "--repeat",
        "2",
    )
    assert result["best"] == 0
    assert result["peak_qps"] == statistics.median(run["peak_qps"] for run in result["runs"][0]["runs"])
