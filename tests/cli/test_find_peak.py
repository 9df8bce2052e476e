import signal
import time

import pytest

import npubench
from npubench.loadgen.config import read_experiment
from npubench.loadgen.experiments.runner import execute
from npubench.loadgen.trial.observer import Observer

PEAK = ("--mode", "find-peak")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        pytest.param("resnet50", {"latency": "15ms"}, marks=pytest.mark.slow),
        ("resnet50", {"latency": "3ms"}),
        pytest.param("resnet50", {"latency": "10ms", "batch": 8}, marks=pytest.mark.slow),
        pytest.param(
            "resnet18",
            {"latency": "5ms", "batch": 4, "batch_wait": "1ms", "streams": 2},
            marks=pytest.mark.slow,
        ),
        pytest.param("bert-base", {"latency": "30ms", "batch": 4, "jitter": "5%"}, marks=pytest.mark.slow),
        pytest.param("vit-base", {"latency": "50ms", "percentile": 90}, marks=pytest.mark.slow),
    ],
)
def test_it_lands_within_two_percent_of_a_fine_scan(tmp_path, model, options):
    options = options | {"duration": "3s", "trace": False, "out": tmp_path}
    found = npubench.run(model, mode="find-peak", **options)
    rates = [found.peak_qps * (1 + step / 300) for step in range(30, -7, -1)]
    scanned = next(qps for qps in rates if npubench.run(model, qps=qps, **options).verdict == "VALID")
    assert found.peak_qps == pytest.approx(scanned, rel=0.02)


def test_the_logs_are_those_of_a_plain_run_at_the_peak(command):
    found = command.measure(*PEAK, "--latency", "15ms", "--duration", "2s")
    plain = command.measure("--qps", found["peak_qps"], "--latency", "15ms", "--duration", "2s")
    assert (found["mode"], found["scenario"], found["limited_by"]) == ("find-peak", "Server", "bound")
    assert (found["latency_ns"], found["queries"]) == (plain["latency_ns"], plain["queries"])
    assert command.detail(found["folder"])["effective_target_qps"] == found["peak_qps"]
    assert found["runs"][found["best"]]["latency_ns"] == plain["latency_ns"]
    low, high = found["peak_range_qps"]
    assert low == found["peak_qps"] < high < low * 1.01


def test_a_start_at_ten_times_capacity_is_cut_short_and_leaves_no_backlog(command):
    found = command.measure(*PEAK, "--latency", "15ms", "--duration", "2s", "--qps", 17_000)
    first, second = found["probes"][:2]
    assert (first["qps"], first["verdict"], first["cut_short"]) == (17_000, "INVALID", True)
    assert first["queries"] < 1_500
    plain = command.measure("--qps", second["qps"], "--latency", "15ms", "--duration", "2s")
    assert second["latency_ns"] == plain["latency_ns"]


def test_a_bound_that_an_idle_system_misses(command):
    found = command.measure(*PEAK, "--latency", "100us", code=1)
    assert (found["verdict"], found["peak_qps"], found["probes"]) == ("INVALID", None, [])
    assert found["reasons"][0].startswith("Even an idle system misses the bound")
    assert (found["settings"]["qps"], found["settings"]["duration_ns"]) == (None, 10**10)


def test_a_wait_that_only_heavy_load_shortens(command):
    found = command.measure(
        *PEAK, "--latency", "20ms", "--batch", 4, "--batch-wait", "50ms", "--duration", "2s"
    )
    assert found["peak_qps"] > found["capacity_qps"] * 0.8


def test_a_loose_bound_does_not_make_overload_stable(command):
    offline = command.measure("--scenario", "offline", "--duration", "1s")["throughput"]
    found = command.measure(*PEAK, "--latency", "60s", "--duration", "1s")
    assert offline * 0.97 < found["peak_qps"] < offline
    assert found["limited_by"] == "capacity"
    assert "unstable" in {probe["cause"] for probe in found["probes"]}


def test_npubench_names_its_own_limit(command, monkeypatch):
    monkeypatch.setattr("npubench.loadgen.experiments.peak.finder.HIGHEST_QPS", 500.0)
    found = command.measure(*PEAK, "--latency", "15ms")
    assert (found["peak_qps"], found["limited_by"]) == (500, "npubench")
    assert "npubench's own limit" in found["stderr"]


def test_the_report_shows_the_answer_and_every_probe(command):
    shown = command("run", *PEAK, "--latency", "15ms", "--duration", "1s", "--out", "run").stdout
    found = command.read_run("run")
    assert f"{found['peak_qps']:,g} QPS, confirmed by a full run" in shown
    rows = [line.split()[:2] for line in shown.splitlines()]
    for number, probe in enumerate(found["probes"], 1):
        assert [str(number), f"{probe['qps']:,g}"] in rows


def test_an_inline_function_is_cut_short_and_ctrl_c_keeps_the_probes(command):
    class Stages(Observer):
        def stage(self, name):
            self.name = name

    def infer(index):
        time.sleep(0.001)
        if stages.name.startswith("Probe 2"):
            signal.raise_signal(signal.SIGINT)

    stages = Stages()
    options = {"mode": "find-peak", "latency": "30s", "qps": 50_000, "duration": "1s", "out": "run"}
    assert execute(read_experiment({"target": infer, **options}), stages).exit_code == 130
    found = command.read_run("run")
    assert (found["verdict"], found["peak_qps"]) == ("INVALID", None)
    [probe] = found["probes"]
    assert (probe["qps"], probe["cut_short"]) == (50_000, True)
    assert probe["queries"] < 1_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "needs a bound"),
        (["run", "--latency", "5ms", "--scenario", "offline"], "server scenario"),
        (["profile", "--latency", "5ms"], "cannot be profiled"),
    ],
)
def test_wrong_usage(command, arguments, message):
    done = command(*arguments, *PEAK)
    assert (done.returncode, command.contents()) == (2, {})
    assert message in done.stderr
