"""--workers on a server: one client, whose requests leave from several processes."""

import json
import os
import signal
from collections import Counter

import numpy as np
import pytest

from npubench.loadgen.targets.http.spread import staffing
from npubench.records.events import read_records

MS = 10**6


def rows_of(folder, kind):
    return np.sort(np.concatenate(list(read_records(folder / "events.bin", kind))), order="seq")


def test_a_seed_sends_the_same_requests_at_the_same_times_for_any_number(forked, scripted):
    def sent_by(workers):
        server = scripted(numbered=True, probes=1)
        load = ("--qps", 100, "--min-queries", 60, "--max-queries", 60, "--seed", 3, "--warmup", 0)
        lengths = ("--input-tokens", "20..60", "--output-tokens", "2..6")
        result = forked.measure(
            server.url, *load, *lengths, "--workers", workers, "--out", workers, code=None
        )
        assert [each["queries"] for each in result["workers"]] == [60 // workers] * workers
        folder, served = (
            forked.folder / str(workers),
            {1000 + it.number: it for it in server.truth().requests},
        )
        due_ns = rows_of(folder, "token_sample")["scheduled_ns"]
        truths = [served[number] for number in rows_of(folder, "request")["input_tokens"]]
        assert all(each.received_ns >= ns for each, ns in zip(truths, due_ns, strict=True))
        return (due_ns - due_ns[0]).tolist(), [each.body for each in truths]

    assert sent_by(1) == sent_by(3)


def test_each_worker_meets_each_replica(command, scripted):
    load = ("--qps", 100, "--min-queries", 16, "--max-queries", 16, "--output-tokens", 2, "--out", "run")
    command.measure(scripted().url, scripted().url, *load, "--workers", 2, code=None)
    folder = command.folder / "run"
    pairs = Counter(
        zip(rows_of(folder, "dispatch")["worker"], rows_of(folder, "request")["replica"], strict=True)
    )
    assert list(pairs.values()) == [4] * 4


def test_conversations_go_on_from_replies_that_other_workers_read(command, scripted):
    server = scripted()
    load = ("--concurrency", 4, "--turns", 3, "--output-tokens", 2, "--duration", "200ms")
    result = command.measure(server.url, *load, "--workers", 2)
    assert [each["requests"] for each in result["turns"]] == [result["conversations"]] * 3
    assert sum(each["queries"] for each in result["workers"]) == result["samples"]
    assert all(0 < each["cpu_share"] <= result["client"]["cpu_share"] for each in result["workers"])
    longest = max((each.body["messages"] for each in server.truth().requests), key=len)
    assert [each["content"] for each in longest[1::2]] == [" tok tok"] * 2


def test_failures_keep_their_kinds_and_the_key_stays_out_of_them(command, scripted, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sk-0123456789abcdef")
    server = scripted(key="sk-0123456789abcdef", probes=1, failures=["status", "cut_off"], fail_every=5)
    load = ("--min-queries", 20, "--max-queries", 20, "--warmup", 0, "--output-tokens", 4)
    result = command.measure(server.url, *load, "--workers", 2, "--api-key-env", "THE_KEY", code=None)
    assert result["verdict"] == "INVALID" and result["errors_by_kind"] == {"status": 2, "cut_off": 2}
    assert sum(each["errors"] for each in result["workers"]) == 4
    assert "(seen by worker" in result["first_errors"]["status"] and "0123456789" not in json.dumps(result)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core gets one client")
def test_by_default_it_takes_as_many_as_the_load_needs(command, scripted, monkeypatch):
    load = (scripted().url, "--qps", 50, "--output-tokens", 4, "--min-queries", 10, "--max-queries", 10)
    assert [each["pid"] for each in command.measure(*load, code=None)["workers"]] == [os.getpid()]
    monkeypatch.setattr(staffing, "_REQUEST_S", 0.012)
    result = command.measure(*load, code=None)
    assert [each["queries"] for each in result["workers"]] == [5, 5] and "2 workers" in result["stderr"]
    assert len(command.measure(*load, "--workers", 1, code=None)["workers"]) == 1


@pytest.mark.parametrize(
    ("sent", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "stalled")], ids=["dies", "stalls"]
)
def test_a_lost_client_makes_the_run_invalid_by_name(forked, scripted, timing, ended, sent, words):
    load = ("--qps", 50, "--output-tokens", 4, "--duration", "60s", "--out", "run")
    process = forked.start("run", scripted().url, *load, "--workers", 2)
    workers = timing(forked.folder / "run")
    os.kill(workers[0]["pid"], sent)
    assert forked.finish(process).returncode == 3
    result = forked.read_run("run")
    assert result["verdict"] == "INVALID" and result["reasons"][0].startswith(
        f"Worker 1 on localhost {words}"
    )
    assert result["samples"] >= 10 and result["ttft_ns"]["min"] >= 10 * MS
    ended([each["pid"] for each in workers])
