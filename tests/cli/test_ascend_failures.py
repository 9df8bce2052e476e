"""Any AscendCL call may fail. npubench then names it, keeps its results and gives everything back."""

import json
import os
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from npubench.native.sim.stand_in import StandIn, Tensor

CODE = 507899


def model(shape, **options):
    inputs = [Tensor("x", "float32", shape), Tensor("mask", "uint8", (shape[0], 3))]
    return StandIn(inputs, [Tensor("y", "float16", shape[:2])], **options)


CASES = {
    "static": (model((1, 4)), ["--device", "ascend"]),
    "batch": (model(("n", 4), gears=[1, 2]), ["--device", "ascend:0,1", "--scenario", "multi-stream"]),
    "image": (model((1, 3, "h", "w"), gears=[(2, 2), (4, 4)], varies="image"), ["--shape", "x:1,3,4,4"]),
    "dims": (model((1, "s"), gears=[4, 8], varies="dims"), ["--shape", "x:1,8"]),
    "shape": (model((1, "s"), gears=[16], varies="shape"), ["--shape", "x:1,8"]),
}
# What these give is only shown, or asked for after the results are final. A run does without it.
DISPENSABLE = {"aclsysGetVersionStr", "aclrtGetVersion", "aclFinalize"}
# How often an event is polled depends on the machine.
POLL, MOST_POLLS = "aclrtQueryEventStatus", 8


class Runs:
    def __init__(self, shell, fake_cann):
        self.shell, self.cann = shell, fake_cann
        self.numbers = count()

    def __call__(self, case, *arguments, **settings):
        """The exit code, the printed text, the library's report and the result, if there is a run folder."""
        stand_in, options = CASES[case]
        path, folder = self.shell.folder / "model.om", self.shell.folder / f"run-{next(self.numbers)}"
        path.write_bytes(stand_in.to_bytes())
        brief = ["--samples", 4, "--warmup", 1, "--duration", "1ms", "--max-queries", 3, "--out", folder]
        done = self.shell("run", path, *options, *brief, *arguments, env=self.cann.env(**settings))
        code = done.returncode
        assert code >= 0, f"{settings} ended in signal {-code}"
        result = self.shell.read_run(folder) if folder.exists() else None
        return code, " ".join((done.stdout + done.stderr).split()), self.cann.report(), result


@pytest.fixture
def runs(forked, fake_cann):
    return Runs(forked, fake_cann)


def failable_calls(runs, case):
    code, text, report, _ = runs(case)
    assert code in (0, 1), text  # so short a run may be INVALID
    assert (report.refused, report.left) == ([], 0)
    calls = Counter(report.failable)
    calls[POLL] = min(calls[POLL], MOST_POLLS)
    return calls


def fault_after_failing(runs, case, name, number):
    """What went wrong, or None."""
    code, text, report, result = runs(case, fail=f"{name}:{number}:{CODE}")
    if report.refused or report.left != 0:
        return f"left {report.left} after {report.refused[:2]}"
    if not report.injected or name in DISPENSABLE:  # batches form by chance, so a late call may not come
        return None if code in (0, 1) and (report.injected or number > 1) else f"exit {code}: {text}"
    has_no_card = name in ("aclInit", "aclrtGetDeviceCount")
    if code != (2 if has_no_card else 3) or name not in text or "Traceback" in text:
        return f"exit {code}: {text}"
    return None if result or has_no_card else "there is no run folder"


def assert_survives(runs, case, failures):
    faults = {failure: fault_after_failing(runs, case, *failure) for failure in failures}
    found = [f"{name}:{number} {fault}" for (name, number), fault in faults.items() if fault]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("which", ["first", pytest.param("last", marks=pytest.mark.slow)])
def test_each_function_may_fail(runs, which):
    calls = failable_calls(runs, "batch")
    assert len(calls) > 30
    if which == "first":
        assert_survives(runs, "batch", [(name, 1) for name in calls])
    else:
        assert_survives(runs, "batch", [(name, last) for name, last in calls.items() if last > 1])


@pytest.mark.outside
@pytest.mark.parametrize("case", ["static", "batch"])
def test_every_call_may_fail(runs, case):
    calls = failable_calls(runs, case)
    assert_survives(runs, case, [(name, n + 1) for name, last in calls.items() for n in range(last)])


@pytest.mark.parametrize("case", ["image", "dims", "shape"])
def test_every_call_that_only_a_dynamic_model_makes_may_fail(runs, case):
    usual = failable_calls(runs, "batch")
    calls = {name: last for name, last in failable_calls(runs, case).items() if name not in usual}
    assert calls
    assert_survives(runs, case, [(name, n + 1) for name, last in calls.items() for n in range(last)])


@pytest.mark.parametrize("name", ["aclrtGetMemInfo", "aclrtEventGetTimestamp"])
def test_a_run_does_without_what_the_runtime_does_not_support(runs, name):
    code, text, report, _ = runs("static", fail=f"{name}:0:207000")
    assert code in (0, 1), text
    assert (set(report.injected), report.left) == ({name}, 0)


@pytest.mark.parametrize("status", [145000, 545000])
def test_a_run_does_without_the_size_of_a_model(runs, status):
    code, text, report, _ = runs("shape", fail=f"aclmdlQuerySize:0:{status}")
    assert code in (0, 1), text
    assert (set(report.injected), report.left) == ({"aclmdlQuerySize"}, 0)


@pytest.mark.parametrize("status", [207001, 207018, 245000])
def test_a_model_that_is_too_large_to_load_is_called_so(runs, status):
    code, text, report, _ = runs("static", fail=f"aclmdlLoadFromFile:1:{status}")
    assert (code, report.left) == (3, 0)
    assert "does not fit in the card's free memory" in text


def test_a_context_that_never_binds_is_not_cleaned_up_from_another(runs):
    code, text, report, result = runs("batch", fail="aclrtSetCurrentContext")
    assert (code, report.refused) == (3, [])
    assert "aclrtSetCurrentContext" in text
    assert result


@pytest.mark.parametrize("execution", [1, 3])
def test_a_crash_that_only_a_later_wait_tells_fails_the_run(runs, execution):
    code, text, report, result = runs("static", crash=f"{execution}:507015")
    assert (code, report.left) == (3, 0)
    assert "507015 (AI Core exception)" in text
    assert result


def test_a_hung_stream_times_out_and_nothing_in_use_is_released(runs):
    code, text, report, result = runs("static", "--timeout", "1s", hang=3)
    assert code == 3, text
    assert result
    assert all("507046" in line for line in report.refused)


@pytest.mark.parametrize("settings", [{"layout": "old"}, {"run_mode": 0, "soc": "Ascend310B1"}])
def test_the_old_layout_and_a_board_are_used_by_the_rules(runs, settings):
    code, text, report, result = runs("batch", **settings)
    assert (report.refused, report.left) == ([], 0)
    assert code in (0, 1), text
    assert result["system"]["simulated"]


THREE_RUNS = """
import threading, npubench

def run(number, device):
    try:
        npubench.run("model.om", device=device, warmup=1, max_queries=5, timeout="1s", out=f"run-{number}")
        print("returned")
    except Exception as error:
        print(" ".join(str(error).split()))

run(0, "ascend:0")
thread = threading.Thread(target=run, args=(1, "ascend:1"))
thread.start()
thread.join()
run(2, "ascend:0")
"""


def three_runs(shell, fake_cann, **settings):
    (shell.folder / "model.om").write_bytes(CASES["batch"][0].to_bytes())
    command, env = [sys.executable, "-c", THREE_RUNS], os.environ | fake_cann.env(**settings)
    done = subprocess.run(command, cwd=shell.folder, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_one_process_runs_several_times_from_any_thread(shell, fake_cann):
    assert three_runs(shell, fake_cann) == ["returned"] * 3
    report = fake_cann.report()
    assert report.refused == []
    assert (report.left, Counter(report.failable)["aclFinalize"]) == (0, 1)


def test_a_failed_run_does_not_spoil_the_next(shell, fake_cann):
    assert three_runs(shell, fake_cann, fail="aclmdlExecuteAsync:4") == ["returned"] * 3
    results = [json.dumps(shell.read_run(f"run-{number}")) for number in range(3)]
    assert ["aclmdlExecuteAsync failed" in result for result in results] == [True, False, False]
    assert fake_cann.report().left == 0


def test_no_run_follows_a_hang_in_one_process(shell, fake_cann):
    _, *later = three_runs(shell, fake_cann, hang=4)
    assert later == ["a card hung in an earlier run of this process: start a new process"] * 2
