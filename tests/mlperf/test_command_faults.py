"""The faults that can also reach `npubench run`, and its use of LoadGen's config files."""

import codecs
import json
import signal
import textwrap
from pathlib import Path

import pytest
from harness_kit import Logs

MAIN = (
    "import signal; signal.signal(2, signal.default_int_handler); from npubench.cli.main import main; main()"
)
SHORT = ("--duration", "0", "--min-queries", "100", "--warmup", "0")


@pytest.fixture
def run(python):
    return lambda *arguments: python("-c", MAIN, "run", *arguments, "--out", "out", "--json")


def function_that(does_at_query_50):
    Path("target.py").write_text(
        textwrap.dedent(f"""
            import itertools, os, time
            calls = itertools.count()

            def infer(sample):
                if next(calls) == 50:
                    {does_at_query_50}
        """)
    )
    return "target.py:infer"


def assert_invalid(done, code, cause):
    assert done.returncode == code, done.stderr
    result = json.loads(done.stdout)
    assert result["verdict"] == "INVALID"
    assert cause.lower() in " ".join(result["reasons"]).lower()
    Logs("out").assert_invalid(cause)


def test_a_query_that_never_answers(run):
    """mlcommons/inference#2389"""
    done = run(function_that("time.sleep(600)"), *SHORT, "--timeout", "500ms").finish()
    assert_invalid(done, 3, "query 50")


def test_an_exception(run):
    assert_invalid(run(function_that("raise KeyError('lost')"), *SHORT).finish(), 3, "lost")


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_a_signal(number, cause, run):
    target = function_that(f"os.kill(os.getpid(), {number:d}); time.sleep(600)")
    assert_invalid(run(target, *SHORT).finish(), 128 + number, cause)
    assert len(Logs("out").traced) >= 50


def test_a_fork(run):
    done = run(function_that("os.wait() if os.fork() else exit()"), *SHORT).finish()
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "VALID")
    assert "Traceback" not in done.stderr
    Logs("out").assert_valid()


def test_a_full_disk(run):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    done = run(function_that(limit), "--duration", "10min", "--warmup", "0").finish()
    assert_invalid(done, 3, "too large")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ("--qps", "5", "--conf", "typo.conf"),
            "line 1: unknown key 'target_qsp'; did you mean 'target_qps'?",
        ),
        (("--audit", "typo.conf"), "did you mean 'target_qps'?"),
        (("--conf", "missing.conf"), "missing.conf"),
        (("--latency", "15"), "needs a unit"),
    ],
)
def test_config_mistakes_stop_it_before_it_runs(arguments, cause, run):
    """mlcommons/inference#493"""
    Path("typo.conf").write_text("*.Server.target_qsp=500\n")
    done = run("null", *arguments).finish()
    assert done.returncode == 2
    assert cause in " ".join(done.stderr.split())
    assert not Path("out").exists()


def test_a_conf_file_saved_on_windows(run):
    lines = (
        "*.Server.target_qps=2e4 # fast\r\n*.Server.min_duration = 50\r\n*.Server.target_latency = 6e4\r\n"
    )
    Path("user.conf").write_bytes(codecs.BOM_UTF8 + lines.encode())
    done = run("null", "--scenario", "server", "--conf", "user.conf", "--conf-model", "bert").finish()
    assert done.returncode == 0, done.stderr
    logs = Logs("out")
    assert (logs["effective_target_qps"], logs["effective_min_duration_ms"]) == (20_000, 50)
    assert logs["requested_performance_sample_count_override"] == 10_833
