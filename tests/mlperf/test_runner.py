"""`python -m npubench.loadgen.mlperf harness.py`"""

import os
import re
import textwrap
from pathlib import Path

import pytest
from harness_kit import FOUR_FILES, Logs

RUNNER = ("-m", "npubench.loadgen.mlperf")
EXAMPLE = Path(__file__).parents[2] / "examples" / "harness.py"


def script(code, name="app/harness.py"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(code))
    return path


@pytest.mark.parametrize(
    "code",
    [
        "print(__name__, __file__, __package__, __spec__, sys.argv, sys.path[0], os.getcwd() in sys.path)",
        "print(sorted(name for name in globals() if name != '__annotations__'))",
        "import neighbour; print(neighbour.__file__)",
        "mine = 1; atexit.register(lambda: print(sys.modules['__main__'].mine))",
        "sys.exit(7)",
        "sys.exit('a message')",
        "def fail(): raise KeyError(1)\nfail()",
        "raise KeyboardInterrupt",
        "def (",
    ],
)
def test_a_script_runs_as_python_would_run_it(code, python):
    script("", "app/neighbour.py")
    arguments = (script(f"import atexit, os, sys\n{code}\n"), "--help", "-m", "a b")
    ours, pythons = python(*RUNNER, *arguments).finish(), python(*arguments).finish()
    assert (ours.returncode, ours.stdout, ours.stderr) == (pythons.returncode, pythons.stdout, pythons.stderr)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_other_modules_and_child_processes_get_the_drop_in(method, python):
    script(
        """
        from mlperf_loadgen import QuerySample, QuerySampleResponse, StartTest

        def answer(sample):
            assert type(sample) is QuerySample and StartTest.__module__.startswith("npubench")
            return QuerySampleResponse(sample.id, 0, 0)
        """,
        "app/backend.py",
    )
    harness = script("""
        import multiprocessing, subprocess, sys
        import mlperf_loadgen as lg
        import backend

        def work(sample):
            return backend.answer(sample)

        if __name__ == "__main__":
            subprocess.run([sys.executable, "-c", "import mlperf_loadgen as m; print(m.__name__)"])
            settings = lg.TestSettings()
            settings.scenario, settings.min_duration_ms = lg.TestScenario.Offline, 0
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                sut = lg.ConstructSUT(lambda samples: lg.QuerySamplesComplete(pool.map(work, samples)), None)
                lg.StartTest(sut, lg.ConstructQSL(4, 4, None, None), settings)
    """)
    done = python(*RUNNER, harness, method).finish()
    assert (done.returncode, done.stdout, done.stderr) == (0, "npubench.loadgen.mlperf\n", "")
    Logs().assert_valid()


def test_wrong_usage(python):
    missing = python(*RUNNER, "nowhere.py").finish()
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)
    assert "nowhere.py" in missing.stderr
    assert python(*RUNNER).finish().returncode == 2
    assert "usage:" in python(*RUNNER, "--help").finish().stdout


def test_the_example_gives_the_same_answers_on_both(python):
    for runner, folder in ((RUNNER, "ours"), ((), "theirs")):
        done = python(*runner, EXAMPLE, "--scenario", "Offline", "--accuracy", "--out", folder).finish()
        assert (done.returncode, done.stderr) == (0, "")
    assert sorted(os.listdir("ours")) == FOUR_FILES
    assert len(Logs("ours").accuracy) == 256
    assert Logs("ours").accuracy == Logs("theirs", has_trace=False).accuracy


@pytest.mark.parametrize(("mode", "lines"), [("SubmissionRun", 5), ("AccuracyOnly", 0)])
def test_print_timestamps_prints_the_same_lines_on_both(mode, lines, python):
    harness = script(f"""
        import time
        import mlperf_loadgen as lg

        def issue(samples):
            time.sleep(0.01)
            lg.QuerySamplesComplete([lg.QuerySampleResponse(sample.id, 0, 0) for sample in samples])

        settings = lg.TestSettings()
        settings.scenario, settings.mode = lg.TestScenario.Offline, lg.TestMode.{mode}
        settings.min_duration_ms, settings.print_timestamps = 0, True
        lg.StartTest(lg.ConstructSUT(issue, lambda: None), lg.ConstructQSL(4, 4, len, len), settings)
    """)
    ours, theirs = (re.sub(r"\d+", "0", python(*runner, harness).finish().stdout) for runner in (RUNNER, ()))
    assert ours == theirs
    assert ours.count("\n") == lines
