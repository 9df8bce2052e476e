"""How `run` sizes, judges and shows a run on an LLM server."""

import json
import signal
import time

import pytest

import npubench

SHORT = ("--output-tokens", 8, "--input-tokens", 8, "--warmup", 0)


def test_a_verdict_with_every_token_figure(command, scripted):
    server = scripted(chunks=4)
    bounds = ("--ttft", "1min", "--tpot", "1min", "--percentile", 50)
    result = command.measure(server.url, *SHORT, "--qps", 50, "--max-queries", 20, *bounds, code=None)
    assert result["tokens"] == 160 and result["tokens_counted_by"] == "usage"
    assert result["tokens_per_second"] == pytest.approx(result["throughput"] * 160 / 19)
    assert result["input_tokens"] > 0 and result["errors_by_kind"] == {}
    assert result["token_gap_ns"]["min"] <= result["token_gap_ns"]["max"] < result["latency_ns"]["max"]
    assert result["settings"]["model"] == "scripted"
    # A starved client may find a reply already whole, and only that can fail these bounds.
    assert result["verdict"] == "VALID" or result["replies_in_one_piece"]


def test_errors_are_shown_by_kind_under_a_whole_report(command, scripted):
    server = scripted(failures=["status", "cut_off"], fail_every=4, fail_after=1)
    done = command(
        "run",
        server.url,
        *SHORT,
        "--concurrency",
        2,
        "--max-queries",
        16,
        "--latency",
        "1min",
        "--out",
        "run",
    )
    result = command.read_run("run")
    assert (done.returncode, result["verdict"], result["errors"]) == (3, "INVALID", 4)
    assert result["errors_by_kind"] == {"status": 2, "cut_off": 2}
    assert "503" in result["first_errors"]["status"]
    assert result["goodput"] == pytest.approx(12e9 / result["duration_ns"])
    assert all(word in done.stdout for word in ("Score", "2 status", "2 cut off", "TTFT", "Goodput"))


def test_a_failure_in_the_warm_up_is_told_and_does_not_end_the_run(command, scripted):
    server = scripted(failures=["status"], fail_after=2, most_failures=1)
    result = command.measure(server.url, *SHORT[:4], "--warmup", 6, "--concurrency", 2, "--max-queries", 8)
    assert result["errors"] == 0 and "In the warm-up" in result["stderr"]


def test_a_server_that_fails_the_whole_warm_up_is_not_measured(command, scripted):
    server = scripted(probes=1, failures=["status"], failure_status=400)
    result = command.measure(server.url, "--qps", 5, "--ttft", "500ms", code=3)
    assert "Every request of the warm-up failed" in result["reasons"][0]
    assert "HTTP 400: Scripted overload" in result["stderr"]
    assert len(server.truth().requests) == 4


@pytest.mark.parametrize("concurrency", ["1", "1,2"], ids=["run", "sweep"])
@pytest.mark.parametrize(("failure", "code"), [("status", 3), ("silent", 130)])
def test_first_contact_never_loses_an_earlier_run(command, forked, scripted, concurrency, failure, code):
    command.measure("null", "--max-queries", 100, "--warmup", 0, "--out", "out")
    earlier, server = command.contents(), scripted(failures=[failure])
    process = forked.start("run", server.url, "--concurrency", concurrency, "--out", "out")
    if failure == "silent":
        while not server.truth().requests:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    done = forked.finish(process)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (code, "", False)
    assert not (command.folder / "out/result.json").exists()
    assert set(command.contents().values()) == set(earlier.values())


@pytest.mark.parametrize("script", [{"delivery": "buffered"}, {"delivery": "whole", "usage": False}])
def test_replies_in_one_piece_meet_no_tpot_bound(command, scripted, script):
    server = scripted(**script)
    arguments = ("--concurrency", 4, "--max-queries", 8, "--tpot", "1s", "--percentile", 50)
    result = command.measure(server.url, *SHORT, *arguments, code=1)
    assert "8 of 8 replies arrived in one piece" in result["reasons"][0]
    assert "tpot_ns" not in result and result["goodput"] == 0
    assert result["replies_shorter_than_asked"] == 0


def test_replicas_and_sweeps(command, scripted):
    urls = [scripted().url, scripted().url]
    done = command(
        "run", *urls, *SHORT, "--concurrency", "1,4", "--max-queries", 8, "--repeat", 2, "--out", "o"
    )
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("2 replicas", "Tokens/s", "p99 TTFT", "p99 TPOT"))
    point = json.loads((command.folder / "o/concurrency-4/result.json").read_text())
    assert [(each["url"], each["requests"]) for each in point["replicas"]] == [(url, 4) for url in urls]
    rates = [run["tokens_per_second"] for run in point["runs"]]
    assert point["tokens_per_second"] == pytest.approx(sum(rates) / 2)


def test_a_counted_offline_run_warms_up_with_one_round(command, scripted):
    server = scripted()
    command.measure(server.url, *SHORT[:4], "--scenario", "offline", "--max-queries", 8)
    requests = server.truth().requests
    assert len(requests) == 1 + 8 + 8  # first contact, the warm-up and the run


@pytest.mark.filterwarnings("ignore:Prompts are")
def test_yaml_and_python_give_typed_fields(tmp_path, scripted):
    server = scripted()
    (tmp_path / "run.yaml").write_text(
        f"target: [{server.url}]\nextra-body:\n  temperature: 1e-1\n  stop: ['1', ' ']\n  ignore_eos: null\n"
    )
    npubench.run(config=tmp_path / "run.yaml", concurrency=1, max_queries=1, warmup=0, out=tmp_path / "o")
    body = server.truth().requests[-1].body
    assert (body["temperature"], body["stop"], "ignore_eos" in body) == (0.1, ["1", " "], False)


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "http://me:hunter2@127.0.0.1:1/v1"),
        ("run", "me:hunter2@127.0.0.1:1/v1"),
        ("run", "null", "HTTP://me:hunter2@127.0.0.1:1"),
        ("run", "http://127.0.0.1:1/v1?key=hunter2"),
        ("run", "http://127.0.0.1:1/v1", "--api-key-env", "sk-hunter2"),
        ("profile", "http://me:hunter2@127.0.0.1:1/v1", "--from", "x"),
    ],
)
def test_credentials_are_refused_unshown(command, arguments):
    done = command(*arguments)
    assert done.returncode == 2 and "hunter2" not in done.stdout + done.stderr
    assert not command.contents()
