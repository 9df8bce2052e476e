"""--workers on a model or a function: one test over copies of it in several processes."""

import json
import os
import signal
import time

import numpy as np
import pytest

import npubench
from npubench.errors import UsageError
from npubench.loadgen.targets.workers import crew
from npubench.records.events import read_records

pytestmark = pytest.mark.usefixtures("functions")
MS = 10**6


def samples_of(folder):
    return np.sort(np.concatenate(list(read_records(folder / "events.bin", "sample"))), order="seq")


def schedule_of(folder):
    samples = samples_of(folder)
    return samples["index"].tolist(), (samples["scheduled_ns"] - samples["scheduled_ns"][0]).tolist()


def test_the_schedule_is_the_same_for_any_number_and_the_run_reads_as_any_other(command):
    load = ("--qps", 400, "--min-queries", 120, "--max-queries", 120, "--seed", 5, "--warmup", 0)
    command.measure("f.py:nap", *load, "--streams", 3, "--out", "one", code=None)
    result = command.measure("f.py:nap", *load, "--workers", 3, "--out", "three", code=None)
    assert schedule_of(command.folder / "three") == schedule_of(command.folder / "one")
    rows = [(each["host"], each["queries"], each["clock_uncertainty_ns"]) for each in result["workers"]]
    assert rows == [("localhost", 40, 0)] * 3
    assert len({each["pid"] for each in result["workers"]} - {os.getpid()}) == 3
    latencies = np.sort(samples_of(command.folder / "three")["latency_ns"])
    assert (result["latency_ns"]["p50"], result["latency_ns"]["max"]) == (latencies[60], latencies[-1])
    assert max(each["latency_max_ns"] for each in result["workers"]) == latencies[-1]
    assert latencies[0] >= 2 * MS

    assert json.loads(command("profile", "--from", "three", "--json").stdout)["workers"] == result["workers"]
    assert "3 localhost" in command("profile", "--from", "three").stdout
    assert "workers" in command("compare", "one", "three").stdout
    assert command("trace-export", "three", "-o", "t.json").returncode == 0
    assert "Worker 3 on localhost" in (command.folder / "t.json").read_text()


def test_a_wait_behind_another_call_is_part_of_a_latency(command):
    load = ("--scenario", "multi-stream", "--duration", "100ms", "--max-queries", 20)
    assert command.measure("f.py:nap", "--workers", 1, *load, code=None)["query_latency_ns"]["min"] > 16 * MS
    burst = ("--qps", 10**5, "--min-queries", 10, "--max-queries", 10)
    assert command.measure("f.py:nap", "--workers", 1, *burst, code=None)["latency_ns"]["max"] > 19 * MS


@pytest.mark.parametrize("load", [("--scenario", "multi-stream"), ("--scenario", "offline")])
def test_batches_arrive_whole(command, load):
    command.measure("f.py:batched", "--workers", 2, "--batch", 8, *load, "--duration", "300ms", code=None)
    sizes = (command.folder / "batches").read_text().split()
    assert len(sizes) > 20 and sum(size != "8" for size in sizes) <= 1  # Offline's last


def test_a_closed_loop_keeps_its_batches_full(command):
    load = ("--concurrency", 8, "--batch", 4, "--duration", "300ms", "--warmup", 0, "--clock", "real")
    result = command.measure("resnet18", "--workers", 2, *load)
    assert all(each["queries"] % 4 == 0 for each in result["workers"])


def test_a_short_stall_is_named_though_it_is_in_no_latency(forked, timing):
    process = forked.start("run", "f.py:nap", "--workers", 2, "--duration", "3s", "--out", "run")
    pid = timing(forked.folder / "run")[0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    time.sleep(1)
    os.kill(pid, signal.SIGCONT)
    assert forked.finish(process).returncode == 1
    assert forked.read_run("run")["reasons"][0].startswith("Worker 1 on localhost stalled")


def test_in_offline_a_quicker_worker_takes_more(command):
    result = command.measure("f.py:uneven", "--workers", 2, "--scenario", "offline", "--duration", "500ms")
    fewer, more = sorted(each["queries"] for each in result["workers"])
    assert fewer + more == result["samples"] and more > 2 * fewer


def test_outputs_come_back_whole_though_each_worker_saw_one_shape(command):
    checked = ("--mode", "accuracy", "--samples", 2)
    command.measure("f.py:nap", *checked, "--out", "alone")
    result = command.measure("f.py:nap", *checked, "--workers", 3, "--reference", "alone")
    assert result["verdict"] == "VALID"
    assert [each["queries"] for each in result["workers"]] == [1, 1, 0]


def test_tokens_are_timed_in_the_worker(command):
    result = command.measure("f.py:words", "--workers", 2, "--duration", "100ms")
    assert result["tokens"] == 2 * result["queries"]
    assert MS <= result["ttft_ns"]["min"] <= result["latency_ns"]["min"] - MS


def test_each_worker_opens_its_own_cards(forked, fake_cann):
    arguments = ("resnet18", "--device", "ascend", "--workers", 2, "--scenario", "offline", "--batch", 4)
    done = forked("run", *arguments, "--duration", "200ms", "--json", env=fake_cann.env())
    result = json.loads(done.stdout)
    assert result["errors"] == 0 and all(each["queries"] for each in result["workers"]), done.stderr
    report = fake_cann.report()
    assert report.calls.count("aclFinalize") == 2 and not report.refused


@pytest.mark.parametrize(
    ("target", "code", "message"),
    [
        ("f.py:failing", 3, "worker 1 on localhost: the system raised ValueError: no such picture"),
        ("f.py:absent", 2, "worker 1 on localhost: "),
    ],
)
def test_a_workers_failure_is_told_with_its_name(command, target, code, message):
    done = command("run", target, "--workers", 1)
    assert done.returncode == code and message in done.stderr
    assert code == 2 or 'f.py", line' in done.stderr


@pytest.mark.parametrize(
    ("sent", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "stalled")], ids=["dies", "stalls"]
)
def test_a_lost_worker_makes_the_run_invalid_by_name_and_keeps_its_figures(
    forked, timing, ended, sent, words
):
    process = forked.start(
        "run", "f.py:nap", "--workers", 2, "--qps", 100, "--duration", "60s", "--out", "run"
    )
    workers = timing(forked.folder / "run")
    os.kill(workers[1]["pid"], sent)
    assert forked.finish(process).returncode == 3
    result = forked.read_run("run")
    assert result["verdict"] == "INVALID" and result["reasons"][0].startswith(
        f"Worker 2 on localhost {words}"
    )
    assert result["samples"] >= 10 and result["latency_ns"]["min"] >= 2 * MS
    assert [each["lost"] for each in result["workers"]] == [False, True]
    ended([each["pid"] for each in workers])


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_no_process_outlives_the_command(forked, timing, ended, sent):
    load = ("--qps", 100, "--duration", "60s", "--out", "run")
    process = forked.start("run", "f.py:spawning", "--workers", 2, *load)
    pids = [each["pid"] for each in timing(forked.folder / "run")]
    pids += [int((forked.folder / f"child-{pid}").read_text()) for pid in pids]
    process.send_signal(sent)
    forked.finish(process)
    ended(pids)
    if sent == signal.SIGINT:
        result = forked.read_run("run")
        assert "interrupted" in result["reasons"][0] and not any(each["lost"] for each in result["workers"])


def test_the_python_call_sends_a_lambda_and_leaves_no_process(command, ended):
    result = npubench.run(lambda index: index, workers=2, duration="50ms")
    assert result.verdict == "VALID" and sum(each["queries"] for each in result.workers) == result.queries
    ended([each["pid"] for each in result.workers])


@pytest.mark.parametrize(("name", "ours"), [("VERSION", "9.9"), ("build", lambda: "another")])
def test_another_npubench_is_refused_before_it_is_told_anything(command, monkeypatch, name, ours):
    monkeypatch.setattr(crew, name, ours)
    with pytest.raises(UsageError, match=r"worker 1 on localhost has .*npubench.*install this one"):
        npubench.run("f.py:noting", workers=1)
    assert not (command.folder / "calls").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run resnet18 --workers 2", "add --clock real"),
        ("run f.py:nap --workers 2 --concurrency 3", "add --streams"),
        ("run null --workers 2", "--workers has no effect"),
        ("run f.py:nap --workers 2 --power", "--power has no effect with --workers"),
        ("run f.py:nap --ray ray://head:10001", "--ray takes local, auto, or the HOST:PORT"),
        ("profile f.py:nap --workers 2", "give its folder to profile --from"),
        ("ab f.py:nap f.py:nap --workers 2", "--workers"),
    ],
)
def test_what_workers_cannot_do_is_refused(command, arguments, message):
    done = command(*arguments.split())
    assert done.returncode == 2 and message in " ".join(done.stderr.split())
