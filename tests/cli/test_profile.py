"""Planted causes that the report must find, and the command's own rules."""

import json
import signal
import subprocess
import sys

import pytest

SLOW_INPUT = """
    import asyncio, time

    def cost(index):
        return 0.2 if index == 7 else 0.002

    def plain(index):
        time.sleep(cost(index))

    def batched(indices):
        time.sleep(max(map(cost, indices)))

    async def awaited(index):
        await asyncio.sleep(cost(index))

    def tokens(index):
        yield 1
        time.sleep(cost(index))
        yield 2
"""
SHORT = ("--max-queries", 100, "--duration", "20s", "--warmup", 0)


def profile(command, *arguments, codes=(0, 1)):
    done = command("profile", *arguments, "--json")
    assert done.returncode in codes, done.stderr
    report = json.loads(done.stdout)
    for query in report["slowest"]:
        assert sum(query["parts_ns"].values()) == query["latency_ns"]
        assert min(query["parts_ns"].values()) >= 0
    return report


@pytest.mark.parametrize(
    "arguments",
    [
        ("f.py:plain",),
        ("f.py:tokens",),
        ("f.py:plain", "--qps", 100),
        ("f.py:batched", "--qps", 100, "--batch", 2, "--streams", 2),
        ("f.py:awaited", "--qps", 100, "--streams", 1),
    ],
    ids=str,
)
def test_a_slow_input_is_named_on_each_path_of_a_function(command, arguments):
    command.write("f.py", SLOW_INPUT)
    report = profile(command, *arguments, "--samples", 16, *SHORT)
    assert report["tail"]["slow_inputs"][0]["sample"] == 7
    assert any(7 in (query["sample"], *query["behind"]) for query in report["slowest"])


def test_a_query_behind_an_inline_call_is_queued_not_late(command):
    command.write("f.py", SLOW_INPUT)
    report = profile(command, "f.py:plain", "--qps", 100, "--samples", 16, "--top", 100, *SHORT)
    assert any(each["behind"][:1] == [7] and each["parts_ns"]["queue"] > 10**8 for each in report["slowest"])


def test_an_overlong_batch_wait_is_found_and_the_advice_cures_it(command):
    load = ("resnet18", "--qps", 100, "--batch", 8, "--duration", "5s")
    report = profile(command, *load, "--batch-wait", "50ms")
    assert report["cause"]["kind"] == "batch_wait"
    assert report["slowest"][0]["parts_ns"]["batch"] > 49_000_000
    assert 0.5 < report["batches"]["fill"] < 0.9
    cured = profile(command, *load, *report["cause"]["advice"].replace(",", "").split()[1:3])
    assert cured["slowest"][0]["latency_ns"] < report["slowest"][0]["latency_ns"] / 5


@pytest.mark.parametrize(
    "load", [(), ("--qps", 100), ("--scenario", "offline"), ("--scenario", "multi-stream")]
)
def test_a_slow_copy_is_found(command, load):
    command.write("slow.yaml", "format: 1\nbase: 310P3\nhost_link_bytes_per_second: 100MB/s\n")
    report = profile(command, "resnet18", "--device", "sim:slow.yaml", "--duration", "2s", *load)
    assert report["cause"]["kind"] == "copy"
    assert (
        report["slowest"][0]["parts_ns"]["copy_in"] > 3_000_000
    )  # 224 x 224 x 3 values of two bytes or more


def test_a_pause_in_the_host_is_found(command):
    command.write(
        "f.py",
        """
        import itertools, time
        calls = itertools.count()
        def f(index):
            time.sleep(1 if next(calls) == 50 else 0.001)
        """,
    )
    report = profile(command, "f.py:f", "--qps", 100, "--samples", 4, *SHORT)
    assert report["cause"]["kind"] == "host_pause"


def test_the_slowest_is_the_runs_maximum_and_from_says_the_same(command):
    report = profile(
        command, "resnet18", "--qps", 3000, "--duration", "1s", "--latency", "1us", "--out", "o", codes=[1]
    )
    assert (report["verdict"], report["simulated"], report["cause"]["kind"]) == ("INVALID", True, "load")
    assert report["slowest"][0]["latency_ns"] == report["result"]["latency_ns"]["max"]
    again = profile(command, "--from", report["source"], codes=[0])
    assert again == report


def test_an_accuracy_run_with_no_verdict_is_not_taken_for_damaged(command):
    report = profile(command, "resnet18", "--mode", "accuracy", "--samples", 2, codes=[0])
    assert (report["verdict"], report["result"]["mode"]) == (None, "accuracy")


def test_a_killed_run_is_explained(shell):
    shell.write(
        "f.py",
        """
        import itertools, pathlib, time
        calls = itertools.count()
        def f(index):
            if next(calls) == 20:
                while b"Sample" not in pathlib.Path("o/mlperf_log_trace.json").read_bytes():
                    time.sleep(0.01)
                time.sleep(0.5)
                pathlib.Path("ready").touch()
        """,
    )
    process = shell.start("run", "f.py:f", "--qps", 200, "--duration", "60s", "--warmup", 0, "--out", "o")
    shell.wait_for("ready")
    process.send_signal(signal.SIGKILL)
    shell.finish(process)
    report = profile(shell, "--from", "o", codes=[0])
    assert (report["verdict"], report["result"]) == (None, None)
    assert report["slowest"]
    assert report["tail"]["sees_inside"]
    assert "cut short" in report["warnings"][0]


SPANS = """
    import sys, time
    from npubench.profiler import span

    def f(index):
        with span("decode"):
            time.sleep(0.002)

    if __name__ == "__main__":
        f(0)
        print("arguments", *sys.argv[1:])
        sys.exit(7)
"""


@pytest.mark.parametrize("load", [(), ("--qps", 200), ("--qps", 200, "--streams", 2)])
def test_a_window_of_queries_is_split_by_the_users_spans(command, load):
    command.write("f.py", SPANS)
    report = profile(command, "f.py:f", *load, "--queries", "10-29", "--top", 20, *SHORT)
    assert sorted(each["query"] for each in report["slowest"]) == list(range(10, 30))
    assert report["tail"]["median"]["parts_ns"]["span:decode"] >= 1_900_000
    assert report["spans"][0]["name"] == "decode"
    assert report["host"]["wall_ns"] > 0


def test_a_script_gets_its_arguments_and_gives_its_exit_code(shell):
    shell.write("f.py", SPANS)
    done = shell("profile", "--python", "--json", "--", "f.py", "--qps", "--")
    report = json.loads(done.stdout)
    assert (done.returncode, report["slowest"]) == (7, [])
    assert "arguments --qps --" in done.stderr
    assert [(each["name"], each["count"]) for each in report["spans"]] == [("decode", 1)]
    assert any("sleep" in each["name"] or "f.py" in each["name"] for each in report["python_calls"])


def test_a_profiled_run_has_the_operators_of_the_same_run_unprofiled(command):
    load = ("resnet18", "--qps", 500, "--batch", 4, "--duration", "1s")
    command("run", *load, "--out", "plain")
    reports = profile(command, *load), profile(command, "--from", "plain")
    profiled, plain = ({each["type"]: each["count"] for each in report["operators"]} for report in reports)
    assert profiled == plain
    assert profiled["Conv2D"] == 20 * reports[0]["batches"]["count"]


def test_a_model_on_a_stand_in_card(forked, fake_cann):
    done = forked(
        "profile",
        "resnet18",
        "--device",
        "ascend",
        "--qps",
        500,
        "--batch",
        4,
        "--json",
        *SHORT,
        env=fake_cann.env(),
    )
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["slowest"][0]["latency_ns"] == report["result"]["latency_ns"]["max"]
    assert report["slowest"][0]["parts_ns"]["copy_in"] > 0


def test_the_log_of_a_loadgen_harness(forked):
    forked.write(
        "harness.py",
        """
        import os, time
        from npubench.loadgen import mlperf as lg

        def issue(samples):
            time.sleep(0.2 if samples[0].index == 7 else 0.001)
            lg.QuerySamplesComplete([lg.QuerySampleResponse(each.id, 0, 0) for each in samples])

        def keep_events(_):
            os.mkdir("kept")
            os.link("events.bin", "kept/events.bin")

        settings = lg.TestSettings()
        settings.scenario, settings.server_target_qps = lg.TestScenario.Server, 100
        settings.min_duration_ms, settings.min_query_count = 0, 100
        samples = lg.ConstructQSL(16, 16, len, keep_events)
        lg.StartTest(lg.ConstructSUT(issue, lambda: None), samples, settings)
        """,
    )
    subprocess.run([sys.executable, "harness.py"], cwd=forked.folder, check=True, capture_output=True)
    report = profile(forked, "--from", "kept", "--top", 100, codes=[0])
    assert (report["batches"], report["tail"]["sees_inside"]) == (None, False)
    assert any(each["behind"][:1] == [7] and each["parts_ns"]["queue"] > 10**8 for each in report["slowest"])
    assert "has MLPerf's logs but no events.bin" in forked("profile", "--from", ".").stderr


@pytest.mark.parametrize(("code", "arguments"), [(0, ("null", "--mode", "accuracy")), (3, ("f.py:f",))])
def test_a_run_without_timed_queries_still_reports(command, code, arguments):
    command.write("f.py", "def f(index):\n    raise ValueError('planted')\n")
    report = profile(command, *arguments, codes=[code])
    assert (report["slowest"], report["cause"]) == ([], None)
    assert command("profile", "--from", report["source"]).returncode == 0


def test_the_report_fits_80_columns_and_ascii(command, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    done = command("profile", "resnet18", "--qps", 3000, "--batch", 4, "--duration", "1s", "--out", "o")
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "\\u" not in done.stdout
    for expected in ("SIMULATED", "Why", "Slowest 1%", "behind", "Batches"):
        assert expected in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--from", "missing"), "missing does not exist"),
        (("--from", "."), "neither a run folder"),
        (("--from", ".", "--qps", 5), "--qps has no effect with --from"),
        (("--from", ".", "--level", 2), "--level has no effect with --from"),
        (("resnet18", "--from", "."), "'resnet18' has no effect with --from"),
        (("--from", ".", "--", "a.py"), "a script has no effect with --from"),
        (("--queries", "9-3"), "--queries takes the first and the last"),
        (("--qps", 5, "--", "a.py"), "--qps has no effect with a script"),
        (("--",), "name a Python file"),
        (("--top", 0), "--top"),
    ],
)
def test_wrong_usage_is_refused_with_nothing_written(command, arguments, message):
    done = command("profile", *arguments)
    assert (done.returncode, done.stdout, command.contents()) == (2, "", {})
    assert message in done.stderr
