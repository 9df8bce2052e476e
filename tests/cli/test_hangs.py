"""Every kind of target hangs at every stage, and the command still ends: with its code, its results so far,
and no process left. A stage's rows run side by side, since each mostly waits out a grace period."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest

from npubench.native.sim.stand_in import StandIn, Tensor

STAGES = ("loading", "warm-up", "test", "exit")
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
TIMEOUT = "timeout"
AT_ONCE = 24
ANSWERED = 20  # calls before a function hangs in its test

# Its children ignore SIGTERM, and one has left the session and lost its parent.
THEIR_CODE = """
import asyncio, atexit, ctypes, itertools, os, signal, subprocess, time
subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600 & echo >started"], start_new_session=True).wait()
subprocess.Popen(["sleep", "600"])

def say_hung():
    open("hung", "w").close()
def in_python():
    say_hung(); time.sleep(600)
def in_c(library=ctypes.CDLL):
    lock, libc = ctypes.create_string_buffer(64), library(None)
    libc.pthread_mutex_lock(lock); say_hung(); libc.pthread_mutex_lock(lock)
def with_the_gil():
    in_c(ctypes.PyDLL)
def deaf():
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    in_python()

hang, stage, calls = globals()[os.environ["HOW"]], os.environ["STAGE"], itertools.count()
if stage == "loading":
    hang()
if stage == "exit":
    atexit.register(hang)
def f(sample):
    if next(calls) == {"warm-up": 0, "test": int(os.environ["ANSWERED"])}.get(stage):
        hang()
async def g(sample):
    f(sample)
if __name__ == "__main__":
    from npubench.profiler import span
    for sample in range(100):
        with span("work"):
            f(sample)
"""
# Stands in for a library's exit hook, where the target has no code of the user's.
EXIT_HOOK = "import atexit, time\natexit.register(lambda: (open('hung', 'w').close(), time.sleep(600)))"
SHORT_EXIT = "from npubench.cli import keeper\nkeeper._EXIT_GRACE_S = keeper._HURRIED_EXIT_GRACE_S = 2\n"


@dataclass
class Case:
    arguments: list
    env: dict = field(default_factory=dict)
    shows: str | None = None
    """What the terminal says once it is at the stage. Without it, the file `hung` appears."""
    endings: tuple = SIGNALS
    samples: int | None = None
    prelude: str = ""


def length_for(stage, warm_up=1):
    if stage == "exit":
        return ["--warmup=0", "--duration=0", "--min-queries=64", "--max-queries=64"]
    return ["--duration=10min", f"--warmup={0 if stage == 'test' else warm_up}"]


def function(how, *options, command="run", name="f", counts=True):
    def case(stage, _request, folder):
        (folder / "f.py").write_text(THEIR_CODE)
        env = {"HOW": how, "STAGE": stage, "ANSWERED": str(ANSWERED)}
        arguments = [command, f"{folder}/f.py:{name}", *length_for(stage), *options]
        samples = ANSWERED if counts and stage == "test" else None
        return Case(arguments, env, endings=(*SIGNALS, TIMEOUT), samples=samples)

    return case


def side_of_ab(how):
    def case(stage, request, folder):
        env = function(how)(stage, request, folder).env
        length = ["--max-queries=100", f"--warmup={int(stage == 'warm-up')}"]
        return Case(
            ["ab", "null", f"{folder}/f.py:f", *length], env, endings=(signal.SIGTERM, signal.SIGINT, TIMEOUT)
        )

    return case


def script(how):
    def case(stage, request, folder):
        return Case(["profile", "--", folder / "f.py"], function(how)(stage, request, folder).env)

    return case


def built_in(make_arguments):
    """npubench's own systems hang on an input that never comes, and otherwise are just given no end."""

    def case(stage, request, folder):
        arguments, env = make_arguments(stage, request, folder)
        arguments = ["run", *arguments, *length_for(stage, warm_up="10min")]
        if stage == "exit":
            return Case(arguments, env, prelude=EXIT_HOOK)
        shows = {"loading": "Loading", "warm-up": "Warming up", "test": "Performance"}[stage]
        return Case(arguments, env, shows, (*SIGNALS, TIMEOUT) if stage == "loading" else SIGNALS)

    return case


def inputs_for(stage, folder):
    if stage != "loading":
        return ["--samples=4"]
    os.mkfifo(folder / "never.npy")
    return ["--inputs", folder / "never.npy"]


def null(_stage, _request, _folder):
    return ["null", "--qps=1000"], {}


def simulated(stage, _request, folder):
    return ["resnet18", "--clock=real", *inputs_for(stage, folder)], {}


def cpu(stage, _request, folder):
    onnx = pytest.importorskip("onnx")
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [1, 4]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", "x", "y")], "g", [x], [y])
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets), folder / "m.onnx")
    return [folder / "m.onnx", "--device=cpu", *inputs_for(stage, folder)], {}


def card(stage, request, folder):
    model = StandIn([Tensor("x", "float32", (1, 4))], [Tensor("y", "float16", (1, 4))])
    (folder / "m.om").write_bytes(model.to_bytes())
    env = request.getfixturevalue("fake_cann").env(**{} if stage == "exit" else {"hang": 1})
    return [folder / "m.om", *inputs_for(stage, folder)], env


def server(stage, request, _folder):
    silence = {} if stage == "exit" else {"failures": ["silent"]}
    # Each ending's first contact is answered, unless that is what hangs.
    urls = (
        request.getfixturevalue("scripted")(probes=int(stage != "loading"), ttft_ms=1, **silence).url
        for _ in range(len(SIGNALS) + 1)
    )
    return [urls, "--output-tokens=2"], {}


TARGETS = {
    "function": (function("in_python"), STAGES),
    "function in C": (function("in_c"), STAGES[:3]),
    "function with the GIL": (function("with_the_gil"), STAGES),
    "function that ignores signals": (function("deaf"), STAGES[:3]),
    "streams": (function("with_the_gil", "--streams=2", "--concurrency=1"), STAGES[1:3]),
    "async": (function("in_c", name="g"), STAGES[1:3]),
    "sweep": (function("with_the_gil", "--qps=200,400", counts=False), STAGES[:3]),
    "find-peak": (function("with_the_gil", "--mode=find-peak", "--latency=1s", counts=False), STAGES[1:3]),
    "profile": (function("with_the_gil", "--python", command="profile"), ["test"]),
    "ab": (side_of_ab("in_python"), STAGES[:3]),
    "ab with the GIL": (side_of_ab("with_the_gil"), STAGES[:3]),
    "script": (script("in_python"), ["test", "exit"]),
    "script with the GIL": (script("with_the_gil"), ["test"]),
    "null": (built_in(null), STAGES[1:]),
    "simulated": (built_in(simulated), STAGES),
    "cpu": (built_in(cpu), STAGES),
    "card": (built_in(card), STAGES),
    "server": (built_in(server), STAGES),
}
QUICK_TARGETS = ["function with the GIL", "card", "server"]


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [int(link.parent.name)] * link.readlink().is_relative_to(folder)
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def heed_signals():
    for number in SIGNALS:  # the tests may run in the background, or under nohup
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    def __init__(self, cleanup):
        self.ours, self.theirs = pty.openpty()
        cleanup.callback(os.close, self.ours)
        cleanup.callback(os.close, self.theirs)
        self.text = ""

    def shows(self, text):
        while select.select([self.ours], [], [], 0)[0]:
            self.text += os.read(self.ours, 65536).decode(errors="replace")
        return text in self.text

    def wait_for(self, process, or_else=lambda: False):
        """Until the process ends. It reads meanwhile, since a full terminal would block the writer."""
        wait_until(lambda: self.shows("") and (process.poll() is not None or or_else()))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "targets",
    [
        pytest.param(QUICK_TARGETS, id="quick"),
        pytest.param(
            [name for name in TARGETS if name not in QUICK_TARGETS], id="rest", marks=pytest.mark.slow
        ),
    ],
)
def test_a_hang_ends(forked, request, targets, stage):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        rows = {}
        for target in (name for name in targets if stage in TARGETS[name][1]):
            shell = forked.within(target.replace(" ", "-"))
            case = TARGETS[target][0](stage, request, shell.folder)
            for ending in case.endings:
                # A folder of its own tells its processes from all others.
                own = shell.within(str(ending))
                words = [next(each) if hasattr(each, "send") else each for each in case.arguments]
                rows[target, ending] = pool.submit(check_row, own, words, case, target, stage, ending)
    failures = [(row, each.exception()) for row, each in rows.items() if each.exception()]
    assert not failures, "\n".join(f"{row}: {error!r}" for row, error in failures)


def check_row(shell, words, case, target, stage, ending):
    limit = {"loading": ["--load-timeout=3s"], "exit": []}.get(stage, ["--timeout=2s"])
    arguments = [words[0], "--out=out", "--json", *(limit if ending == TIMEOUT else []), *words[1:]]
    with ExitStack() as cleanup:
        terminal = Terminal(cleanup)
        env, prelude = case.env | {"TERM": "xterm"}, SHORT_EXIT + case.prelude
        process = shell.start(*arguments, env=env, prelude=prelude, stderr=terminal.theirs)
        if ending != TIMEOUT:
            has_hung = partial(terminal.shows, case.shows) if case.shows else (shell.folder / "hung").exists
            terminal.wait_for(process, has_hung)
            assert has_hung(), terminal.text
            process.send_signal(ending)
        terminal.wait_for(process)
        assert processes_in(shell.folder) == []
        done = shell.finish(process)
        code = 0 if stage == "exit" else 3 if ending == TIMEOUT else 128 + ending
        assert done.returncode == code, terminal.text
        # Python shows where Ctrl-C found a script.
        is_pythons = (target, stage, ending) == ("script", "test", signal.SIGINT)
        assert terminal.shows("Traceback") == is_pythons, terminal.text
        if words[0] == "ab":
            assert terminal.shows("NEW (") or ending != TIMEOUT, terminal.text
            assert {shell.read_run(f"out/{side}")["verdict"] for side in ("base", "new")} == {"INVALID"}
            return
        if (stage, ending) == ("loading", TIMEOUT):
            assert terminal.shows("did not finish within 3"), terminal.text
    if (target, stage) != ("server", "loading"):  # one that was never reached leaves no run
        check_results(case, stage, shell, json.loads(done.stdout))


def check_results(case, stage, shell, shown):
    if "--" in case.arguments:
        counts = (ANSWERED, ANSWERED + 1) if stage == "test" else (100,)  # an exception closes one more span
        assert any(f'"count": {count},' in json.dumps(shown) for count in counts)
        return
    result = json.loads((shell.folder / "out/result.json").read_text())
    assert result["verdict"] == ("VALID" if stage == "exit" else "INVALID")
    if case.samples:
        assert result["samples"] == case.samples


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
@pytest.mark.parametrize("how", ["in_python", "with_the_gil"])
@pytest.mark.parametrize("kind", [function, side_of_ab])
def test_nothing_outlives_a_killed_command(forked, request, kind, how, kill):
    case = kind(how)("test", request, forked.folder)
    process = forked.start(*case.arguments, env=case.env)
    forked.wait_for("hung")
    assert len(processes_in(forked.folder)) >= 5
    kill(process.pid, signal.SIGKILL)
    forked.finish(process)
    wait_until(lambda: not processes_in(forked.folder))


@pytest.mark.parametrize(
    "child",
    [
        "multiprocessing.Process(target=time.sleep, args=[600]).start()",
        "pool = futures.ProcessPoolExecutor(1); pool.submit(time.sleep, 600)",
        "pool = futures.ThreadPoolExecutor(1); pool.submit(time.sleep, 600)",
        "pool = multiprocessing.get_context('spawn').Pool(1); pool.apply_async(time.sleep, [600])",
        "subprocess.Popen(['sleep', '600'])",
    ],
)
def test_children_neither_hold_up_a_finished_run_nor_outlive_it(forked, child):
    forked.write(
        "f.py", f"import multiprocessing, subprocess, time\nfrom concurrent import futures\n{child}\nf = abs"
    )
    forked.write("g.py", "import atexit\nfrom f import f\natexit.register(print, 'their exit hook')")
    result = forked.measure("g.py:f", *length_for("exit"))
    assert result["stderr"].count("their exit hook") == 1
    assert (result["verdict"], "warning" in result["stderr"]) == ("VALID", False), result["stderr"]
    assert processes_in(forked.folder) == []


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("ctypes.CDLL(None)._exit(0)", "ended the process with exit code 0"),
        ("os.execvp('true', ['true'])", "ended the process with exit code 0"),
        ("os.abort()", "crashed (Aborted)"),
        ("ctypes.string_at(1)", "crashed (Segmentation fault)"),
        ("os.kill(os.getpid(), 9)", "killed (SIGKILL)"),
    ],
)
def test_a_native_ending_is_a_failure(forked, ending, cause):
    forked.write("f.py", f"import ctypes, os\ndef f(sample):\n    {ending}")
    done = forked("run", "f.py:f", "--out=out")
    assert done.returncode == 3
    assert cause in done.stderr.splitlines()[-1]
    assert ('f.py", line 3 in f' in done.stderr) == ("crashed" in cause)
    result = forked.read_run("out")
    assert result["verdict"] == "INVALID" and cause in result["reasons"][0]


LEAVES = """
    import ctypes, itertools, time
    from npubench.records.events import read_records
    calls = itertools.count()
    def f(sample):
        if next(calls) == 150:
            while sum(map(len, read_records("{}/events.bin", "sample"))) < 50:
                time.sleep(0.01)
            ctypes.CDLL(None)._exit(0)
"""


def test_a_native_ending_leaves_the_results_so_far(forked):
    def result_of(folder, *options):
        forked.write("f.py", LEAVES.format(folder))
        assert forked("run", "f.py:f", "--warmup=0", "--out=out", *options).returncode == 3
        result = json.loads((forked.folder / "out/result.json").read_text())
        assert result["verdict"] == "INVALID" and "exit code 0" in result["reasons"][0]
        return result

    single = result_of("out")
    assert 50 <= single["queries"] == single["samples"] <= 150
    assert forked("profile", "--from=out").returncode == 0
    repeats = result_of("out/run-2", "--repeat=3", "--max-queries=100")
    assert [run["verdict"] for run in repeats["runs"]] == ["VALID"]


STEP = """
    import ctypes, pkgutil, time
    from npubench.cli import keeper
    keeper._CPU_SAMPLE_S = 0.5
    def in_python(*_): time.sleep(600)
    def in_c(*_):
        lock, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
        libc.pthread_mutex_lock(lock); libc.pthread_mutex_lock(lock)
    def crashes(*_): ctypes.string_at(1)
    owner, _, name = "npubench.loadgen.{}".rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, {})
"""
STEPS = {
    "targets.model.cpu.CpuSystem.load": "load",
    "targets.model.cpu.CpuSystem.unload": "unload",
    "trial.accuracy.check.AccuracyCheck.finish": "checking the outputs",
    "targets.model.cpu.CpuSystem.close": "closing",
}


def test_the_steps_around_a_test_end_without_a_signal(forked, request):
    model = cpu("test", request, forked.folder)[0]
    options = ["--mode=submission", "--load-timeout=4s", "--out=out", *length_for("exit")]
    rows = []
    for step, words in STEPS.items():
        for how in ("in_python", "in_c", "crashes"):
            own = forked.within(f"{step}-{how}")
            rows.append((own, own.start("run", *model, *options, prelude=STEP.format(step, how)), words))
    for own, process, words in rows:
        done = own.finish(process)
        result = json.loads((own.folder / "out/result.json").read_text())
        assert (done.returncode, result["verdict"]) == (3, "INVALID"), done.stderr
        assert words in " ".join(result["reasons"]).lower(), own.folder
        assert "load" in words or result["samples"]
        assert processes_in(own.folder) == []


def test_timeout_bounds_a_load_that_does_nothing_but_not_one_that_works(forked):
    forked.write("idle.py", "import time\ntime.sleep(600)")
    forked.write(
        "busy.py",
        "import os, time\nwhile not os.path.exists('go'): sum(range(10**5)), time.sleep(0.02)\nf = abs",
    )
    busy = forked.start("run", "busy.py:f", "--timeout=5s", *length_for("exit"))
    idle = forked("run", "idle.py:f", "--timeout=5s")
    assert idle.returncode == 3
    assert "did nothing for 10" in idle.stderr and "idle.py, line 2" in idle.stderr
    wait_until(lambda: b"Still loading busy.py:f" in os.pread(busy.outputs[1].fileno(), 4096, 0))
    (forked.folder / "go").touch()
    assert forked.finish(busy).returncode == 0


def test_the_python_call_bounds_loading_too(shell):
    shell.write("f.py", "import time\ntime.sleep(600)")
    call = "import npubench; npubench.run('f.py:f', load_timeout='500ms')"
    done = subprocess.run([sys.executable, "-c", call], cwd=shell.folder, capture_output=True, timeout=120)
    assert b"Error: loading f.py:f did not finish within 500" in done.stderr


def test_the_python_call_ends_the_workers_that_it_gave_up_on_and_no_others(shell):
    shell.write(
        "call.py",
        """
        import concurrent.futures, time, npubench
        sound, hung = (concurrent.futures.ProcessPoolExecutor(1) for _ in range(2))
        for pool, seconds, timeout in ((sound, 0, "1min"), (hung, 600, "200ms"), (sound, 0, "1min")):
            call = lambda sample: pool.submit(time.sleep, seconds).result()
            print(npubench.run(call, timeout=timeout, warmup=0, max_queries=100).verdict)
        """,
    )
    done = subprocess.run([sys.executable, "call.py"], cwd=shell.folder, capture_output=True, timeout=120)
    assert done.stdout.split() == [b"VALID", b"INVALID", b"VALID"], done.stderr
    assert processes_in(shell.folder) == []


def test_time_in_the_queue_counts_against_the_timeout(command):
    command.write("f.py", "import time\ndef f(sample): time.sleep(0.001)")
    result = command.measure(
        "f.py:f", "--qps=100000", "--duration=200ms", "--timeout=1s", "--warmup=0", code=1
    )
    assert "in a backlog for 1 s" in result["reasons"][0]
    assert result["samples"] <= 1001


def test_a_debugger_has_the_terminal_and_its_ctrl_c(shell):
    shell.write("f.py", "breakpoint()\nf = abs")
    with ExitStack() as cleanup:
        terminal = Terminal(cleanup)
        name = os.ttyname(terminal.theirs)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
        take_terminal = lambda: (heed_signals(), os.close(os.open(name, os.O_RDWR)))  # noqa: E731
        process = shell.start(
            "run", "f.py:f", *length_for("exit"), start_new_session=True, preexec_fn=take_terminal, **streams
        )
        for shown, typed in (
            ("(Pdb)", b"p 6 * 7\n"),
            ("42\r\n(Pdb)", b"\x03"),
            ("Interrupt--", b"continue\n"),
        ):
            wait_until(partial(terminal.shows, shown))
            os.write(terminal.ours, typed)
        terminal.wait_for(process)
        assert (process.returncode, terminal.text.count("Interrupt--")) == (0, 1), terminal.text


@pytest.mark.parametrize("number", SIGNALS)
def test_a_compile_ends_while_it_waits_for_its_model(forked, number):
    os.mkfifo(forked.folder / "never.onnx")
    process = forked.start("compile", "never.onnx")
    with open(forked.folder / "never.onnx", "wb"):  # returns once the command has opened it too
        process.send_signal(number)
        assert forked.finish(process).returncode == 128 + number
    assert processes_in(forked.folder) == []


def test_a_hang_up_is_ignored_under_nohup(shell):
    shell.write("f.py", "import os, signal\nos.killpg(0, signal.SIGHUP)\nf = abs")
    ignore = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    assert (
        shell("run", "f.py:f", *length_for("exit"), start_new_session=True, preexec_fn=ignore).returncode == 0
    )
