"""A signal that comes at the worst moment ends the command as plainly as any other."""

import signal
import subprocess
import sys

import pytest

# Sends the signal once, as the main thread enters that function.
SIGNAL_AT = """
import atexit, gc, signal, sys
from npubench.cli import main
invoke = main.invoke
atexit.register(gc.collect)  # as Python does, and a warm start does not
def watch(frame, event, _):
    if event == "call" and f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" == PLACE:
        sys.setprofile(None)
        open("signalled", "w").close()
        signal.raise_signal(NUMBER)
main.invoke = lambda arguments: (sys.setprofile(watch), invoke(arguments))[1]
"""
# Runs BEFORE as the command begins.
BEFORE_COMMAND = """
import signal, time
from npubench.cli import main
def hang_up(*_):
    signal.raise_signal(signal.SIGHUP)
class Finalized:
    __del__ = hang_up
class Faulty:
    def __del__(self): 1 / 0
def wrapping():
    try:
        hang_up()
    except BaseException as error:
        raise ImportError("as a C extension does") from error
dispatch = main._dispatch
main._dispatch = lambda arguments: (BEFORE, dispatch(arguments))[1]
"""
SHORT = ["--warmup=0", "--duration=0", "--min-queries=64", "--max-queries=64"]


def signalled_at(forked, place, number, *arguments):
    prelude = SIGNAL_AT.replace("PLACE", repr(place)).replace("NUMBER", str(int(number)))
    done = forked("run", *arguments, "--out=out", prelude=prelude)
    assert (forked.folder / "signalled").exists()
    assert done.returncode == 128 + number, done.stderr
    return done.stderr.splitlines()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize(
    "place", ["asyncio.selector_events._make_self_pipe", "asyncio.tasks.run_coroutine_threadsafe"]
)
def test_while_the_client_starts(forked, scripted, place, number):
    assert signalled_at(forked, place, number, scripted().url) == ["error: interrupted"]


def test_while_the_command_is_imported():
    code = """if True:
        import runpy, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def watch(event, arguments):
            if event == "import" and arguments[0] == "typer":
                signal.raise_signal(signal.SIGINT)
        sys.addaudithook(watch)
        runpy.run_module("npubench", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")


def test_while_its_processes_are_forked(forked):
    prelude = """
        import signal
        from npubench.cli import supervisor
        heed = supervisor.heed_signals
        supervisor.heed_signals = lambda: (heed(), signal.raise_signal(signal.SIGINT))
    """
    done = forked("run", "null", prelude=prelude)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "error: interrupted\n")


def test_while_an_async_function_gets_its_loop(forked):
    forked.write("f.py", "async def f(sample): pass")
    said = signalled_at(forked, "asyncio.selector_events._make_self_pipe", signal.SIGTERM, "f.py:f")
    assert said == ["error: The run was interrupted by SIGTERM."]


def test_as_the_workers_are_dismissed(forked, scripted):
    load = [scripted(ttft_ms=1).url, "--output-tokens=2", "--workers=2", *SHORT]
    said = signalled_at(forked, "npubench.loadgen.targets.workers.crew.close", signal.SIGHUP, *load)
    assert said[-1] == "error: The run was interrupted by SIGHUP."
    assert not [line for line in said if "Traceback" in line]


def test_as_a_phase_ends(forked):
    prelude = """
        import signal
        from npubench.loadgen.engine import supervised
        def take_failure(real=supervised.take_failure, calls=[]):
            calls.append(1)
            if len(calls) == 2:
                signal.raise_signal(signal.SIGHUP)
            return real()
        supervised.take_failure = take_failure
    """
    assert forked("run", "null", *SHORT, prelude=prelude).returncode == 128 + signal.SIGHUP


@pytest.mark.parametrize(
    ("before", "more"),
    [
        ("(Finalized() and None, time.sleep(600))", ""),
        ("wrapping()", " (ImportError: as a C extension does)"),
    ],
)
def test_in_a_finalizer_or_under_another_exception(forked, before, more):
    done = forked("run", "null", prelude=BEFORE_COMMAND.replace("BEFORE", before))
    assert (done.returncode, done.stderr) == (128 + signal.SIGHUP, f"error: interrupted{more}\n")


def test_a_copy_that_comes_as_python_exits_is_no_crash(forked):
    again = "lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), hang_up())"
    before = f"(__import__('atexit').register({again}), hang_up())"
    done = forked("run", "null", prelude=BEFORE_COMMAND.replace("BEFORE", before))
    assert (done.returncode, done.stderr) == (128 + signal.SIGHUP, "error: interrupted\n")


def test_in_a_finalizer_of_the_measured_code(forked):
    forked.write(
        "f.py",
        """
        import itertools, signal
        calls = itertools.count(1)
        class Finalized:
            def __del__(self): signal.raise_signal(signal.SIGTERM)
        def f(sample):
            if next(calls) == 20:
                Finalized()
        """,
    )
    done = forked("run", "f.py:f", "--warmup=0", "--duration=10min", "--out=out")
    assert (done.returncode, "Traceback" in done.stderr) == (128 + signal.SIGTERM, False), done.stderr
    assert forked.read_run("out")["samples"] == 20


def test_without_a_signal_a_finalizer_s_fault_is_shown(forked):
    done = forked("run", "null", *SHORT, prelude=BEFORE_COMMAND.replace("BEFORE", "Faulty() and None"))
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (0, True)
