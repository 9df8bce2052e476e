"""Wrong usage, failing systems, signals, and what each leaves in the run folder."""

import fcntl
import signal

import pytest

# Stops for ever on the given call, or on import for call 0, after saying so.
HANGS = """
    import os, pathlib, time
    calls = 0
    def hang_on(call):
        if call == int(os.environ["HANG_ON"]):
            pathlib.Path("hung").touch()
            time.sleep(600)
    hang_on(0)
    def f(index):
        global calls
        calls += 1
        hang_on(calls)
"""


def start_hanging(shell, call, *arguments):
    shell.write("f.py", HANGS)
    process = shell.start("run", "f.py:f", "--warmup=5", "--out=out", *arguments, env={"HANG_ON": str(call)})
    shell.wait_for("hung")
    return process


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--qsp", "5"], "did you mean --qps?"),
        (["--qps"], "requires an argument"),
        (["--latency", "15"], "--latency needs a unit, as in 15ms"),
        (["--scenario", "server"], "add --qps"),
        (["--device", "sim:999"], "no simulated chip"),
        (["missing.onnx"], "missing.onnx"),
        (["missing.py:f", "--out", "a/b/c"], "missing.py"),
        (["null", "--out", "/dev/null/x"], "as the run folder"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--conf", "missing.conf"], "missing.conf"),
        (["math:sqrt", "--ttft", "1s"], "--ttft has no effect"),
    ],
)
def test_wrong_usage_is_one_sentence_and_leaves_nothing(command, arguments, message):
    done = command("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert command.contents() == {}


def test_reusing_a_folder_touches_only_the_runs_own_files(command):
    command.write("out/notes.txt", "mine")
    command.measure("null", "--max-queries=100", "--warmup=0", "--out=out")
    before = command.contents()
    assert command("run", "missing.onnx", "--out=out").returncode == 2
    assert command.contents() == before
    assert command.measure("null", "--max-queries=200", "--warmup=0", "--out=out")["queries"] == 200
    assert command.contents().keys() == before.keys()
    assert (command.folder / "out/notes.txt").read_text() == "mine"


def test_logs_that_a_harness_holds_keep_their_result(command):
    command.measure("null", "--max-queries=100", "--warmup=0", "--out=out")
    before = command.contents()
    with open(command.folder / "out/mlperf_log_detail.txt") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert command("run", "null", "--max-queries=100", "--warmup=0", "--out=out").returncode == 2
    assert command.contents() == before


def test_a_second_run_aimed_at_a_folder_is_refused(forked):
    start_hanging(forked, 0)
    done = forked("run", "null", "--out=out")
    assert (done.returncode, "another run" in done.stderr) == (2, True)


def test_a_killed_run_leaves_no_stale_result(shell, command):
    command.measure("null", "--max-queries=100", "--warmup=0", "--out=out")
    process = start_hanging(shell, 50)
    process.kill()
    process.wait()
    assert not (shell.folder / "out/result.json").exists()


@pytest.mark.parametrize(("call", "samples"), [(0, 0), (3, 0), (50, 44)], ids=["loading", "warm-up", "test"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_partial_results(forked, command, number, call, samples):
    if samples or number == signal.SIGTERM:
        command.measure("null", "--max-queries=100", "--warmup=0", "--out=out")
    process = start_hanging(forked, call)
    process.send_signal(number)
    done = forked.finish(process)
    assert (done.returncode, "Traceback" in done.stderr) == (128 + number, False)
    result = forked.read_run("out")
    assert (result["verdict"], result["samples"]) == ("INVALID", samples)
    assert forked.detail("out").get("result_validity") != "VALID"


@pytest.mark.parametrize(
    ("call", "earlier", "later"),
    [
        (0, "run", []),
        (3, "profile", []),
        (3, "run", ["--repeat=2"]),
        (3, "run --repeat=2", ["--qps=100,200", "--repeat=2"]),
    ],
)
def test_ctrl_c_before_the_test_sets_an_earlier_run_aside(forked, command, call, earlier, later):
    command(*earlier.split(), "null", "--max-queries=100", "--warmup=0", "--out=out")

    def contents(folder):
        return {path.relative_to(folder): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}

    before = contents(forked.folder / "out")
    process = start_hanging(forked, call, *later)
    process.send_signal(signal.SIGINT)
    done = forked.finish(process)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
    assert '"INVALID"' in (forked.folder / "out/result.json").read_text()
    assert "kept in out/.npubench-earlier/1" in done.stderr
    assert contents(forked.folder / "out/.npubench-earlier/1") == before != {}


@pytest.mark.parametrize(("call", "samples"), [(1, 0), (6, 0)], ids=["warm-up", "test"])
def test_a_call_that_never_returns_times_out(forked, call, samples):
    done = forked.finish(start_hanging(forked, call, "--timeout=1s"))
    assert done.returncode == 3
    result = forked.read_run("out")
    assert (result["verdict"], result["samples"]) == ("INVALID", samples)


@pytest.mark.parametrize(("warmup", "samples"), [(0, 9), (20, 0)])
@pytest.mark.parametrize("raised", ["ValueError('[red]bad \\x1b[2J')", "SystemExit(0)"])
def test_an_exception_shows_the_users_frames(command, warmup, samples, raised):
    command.write(
        "f.py",
        f"""
        calls = []
        def f(index):
            calls.append(index)
            if len(calls) == 10:
                raise {raised}
        """,
    )
    done = command("run", "f.py:f", "--warmup", warmup, "--out=out")
    assert done.returncode == 3
    assert done.stderr.count('File "') == done.stderr.count('f.py", line 6, in f') == 1
    assert "\x1b" not in done.stdout + done.stderr
    assert ("[red]bad" in done.stdout) == raised.startswith("ValueError")
    assert command.read_run("out")["samples"] == samples


def test_a_thread_that_never_ends_does_not_hang_the_command(shell):
    shell.write(
        "f.py", "import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\nf = abs"
    )
    assert shell.measure("f.py:f", "--max-queries=100", "--warmup=0")["verdict"] == "VALID"


def test_the_measured_code_may_change_directory(shell):
    shell.write("f.py", "import os\nos.mkdir('elsewhere')\nos.chdir('elsewhere')\nf = abs")
    shell.measure("f.py:f", "--max-queries=100", "--warmup=0", "--out=out")
    assert shell.read_run("out")["verdict"] == "VALID"


@pytest.mark.parametrize(
    "code",
    ["os._exit(0)", "f = lambda index: os._exit(1)", "f = lambda index: ctypes.CDLL(None).exit(0)"],
)
def test_code_that_ends_the_process_is_a_failure(shell, code):
    shell.write("f.py", f"import ctypes, os\n{code}")
    done = shell("run", "f.py:f", "--json")
    assert (done.returncode, done.stdout) == (3, "")
    assert "error: the measured code ended the process" in done.stderr


def test_only_a_forked_child_chooses_its_exit_code(shell):
    shell.write(
        "f.py",
        """
        import atexit, ctypes, os
        for leave in (os._exit, ctypes.CDLL(None).exit):
            assert os.waitstatus_to_exitcode(os.waitpid(os.fork() or leave(7), 0)[1]) == 7
        atexit.register(os._exit, 0)
        f = abs
        """,
    )
    assert shell.measure("f.py:f", "--max-queries=5", "--warmup=0", code=1)["verdict"] == "INVALID"
