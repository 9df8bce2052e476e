"""`npubench ab`. Exact changes come from the virtual clock; on the real one, only vast ones are asserted."""

import json
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
import pytest

import npubench
from npubench.native.sim.stand_in import StandIn, Tensor

FEW = ("--max-queries=64", "--warmup=1", "--budget=10min")
SURE = ("--warmup=1", "--budget=10min")
RECORDING = """
    import os, threading, time
    def note(what):
        with open("calls", "a") as file:
            file.write(f"{__file__.split('/')[-2]} {os.getpid()} {what}\\n")
    def tick():
        while True:
            note("tick"), time.sleep(0.001)
    def f(sample):
        if not hasattr(f, "ticks"):
            f.ticks = threading.Thread(target=tick, daemon=True).start()
        note(f"in {sample}"), time.sleep(0.004), note("out")
        return sample
"""
FUNCTIONS = """
    import ctypes, itertools, time
    calls = itertools.count()
    def quick(sample): return [sample, 1.0]
    def slow(sample): time.sleep(0.02); return [sample, 1.0]
    def wrong(sample): return [sample, 2.0]
    def silent(sample): pass
    def raises(sample):
        if next(calls) == 5: raise KeyError("late")
    def crashes(sample):
        if next(calls) == 5: ctypes.string_at(1)
    def leaves(sample): ctypes.CDLL(None)._exit(0)
"""


@pytest.fixture
def ab(command):
    command.write("f.py", FUNCTIONS)

    def ab(*arguments, code=None):
        done = command("ab", *arguments, "--out=out", "--json")
        assert done.returncode in ((0, 1, 4) if code is None else (code,)), done.stderr
        return json.loads(done.stdout)

    return ab


def save_model(path, layers):
    nodes = " ".join(f"m{at} = MatMul(x{at}, w) x{at + 1} = Relu(m{at})" for at in range(layers))
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        net (float[n, length, 64] x0) => (float[n, length, 64] x{layers}) {{ {nodes} }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f4"), "w"))
    onnx.save(model, path)


def test_a_slower_model_fails_names_its_operators_and_leaves_two_ordinary_runs(ab, command):
    save_model("a.onnx", 1), save_model("b.onnx", 8)
    np.save("x.npy", np.random.default_rng(0).random((6, 2048, 64), "f4"))
    found = ab("a.onnx", "b.onnx", "--inputs=x.npy", "--markdown=r.md", code=1)
    assert (found["verdict"], found["outputs_agree"], found["rounds"]) == ("slower", True, 4)
    assert "MatMul" in found["operators"][0]["type"]
    assert all(word in Path("r.md").read_text() for word in ("SLOWER", "Agree", "MatMul"))
    base, new = command.read_run("out/base"), command.read_run("out/new")
    assert base["verdict"] == new["verdict"] == "VALID" and base["queries"] == new["queries"]
    assert found["change"] == pytest.approx(new["latency_ns"]["p50"] / base["latency_ns"]["p50"] - 1)
    stored = json.loads(command("compare", "out/base", "out/new", "--json").stdout)
    assert stored["verdict"] == "slower" and stored.keys() < found.keys()
    assert command("profile", "--from=out/new").returncode == 0
    assert command("trace-export", "out/new", "--out=t.json").returncode == 0


@pytest.mark.parametrize(
    "load",
    [
        pytest.param("--scenario=multi-stream", marks=pytest.mark.slow),
        pytest.param("--scenario=offline", marks=pytest.mark.slow),
        pytest.param("--concurrency=4", marks=pytest.mark.slow),
        "--qps=400",
    ],
)
def test_the_joined_slices_read_like_a_run_under_each_load(ab, command, load):
    found = ab("resnet50", "resnet18", load, "--samples=1", code=0)
    assert found["verdict"] == "faster"
    joined, plain = command.read_run("out/base"), command.measure("resnet50", load, "--samples=1")
    assert (joined["verdict"], joined["scenario"]) == ("VALID", plain["scenario"])
    assert joined["score"]["value"] == pytest.approx(plain["score"]["value"], rel=0.06)


def test_run_files_differ_in_any_option_and_flags_apply_to_both(ab, command):
    for batch in (1, 8):
        command.write(f"{batch}.yaml", f"target: resnet18\nbatch: {batch}\nscenario: server")
    found = ab("1.yaml", "8.yaml", "--scenario=offline", "--samples=1", code=0)
    assert (found["verdict"], found["metric"], found["targets"]) == (
        "faster",
        "throughput",
        ["1.yaml", "8.yaml"],
    )
    assert {"name": "batch", "base": "1", "new": "8"} in found["differences"]


@pytest.mark.slow
def test_an_overloaded_side_is_invalid_though_each_slice_drains(ab, command):
    found = ab("resnet18", "resnet50", "--qps=2000", "--samples=1", code=1)
    assert (found["base"]["verdict"], found["new"]["verdict"]) == ("VALID", "INVALID")
    assert "overloaded" in found["reason"]


def test_other_work_gets_no_verdict(ab, command):
    save_model("a.onnx", 1)
    for length in (4096, 8):
        command.write(f"{length}.yaml", f"target: a.onnx\nshape: x0:1,{length},64")
    found = ab("4096.yaml", "8.yaml", code=4)
    assert "different work" in found["reason"] and found["outputs_agree"] is None


def test_the_sides_take_turns_on_the_same_samples_in_new_processes(ab, command):
    for name in ("base", "new"):
        command.write(f"{name}/f.py", RECORDING)
    found = ab("base/f.py:f", "new/f.py:f", *FEW)
    lines = [line.split() for line in Path("calls").read_text().splitlines()]
    inside = None
    for side, _, what, *_ in lines:  # not even a thread of the other side runs during a call
        assert inside in (None, side)
        inside = {"in": side, "out": None}.get(what, inside)
    calls = [line for line in lines if line[2] == "in"]
    assert len({process for _, process, *_ in calls}) == 2 * (found["rounds"] + 1)  # and one for outputs
    assert len(list(groupby(calls, lambda line: line[0]))) > found["slices"]
    base, new = ([line[3] for line in calls if line[0] == side] for side in ("base", "new"))
    assert base == new and len(set(base)) > 8


def test_a_slower_function_fails(ab):
    found = ab("f.py:quick", "f.py:slow", *SURE, code=1)
    assert (found["metric"], found["outputs_agree"]) == ("latency_ns.p50", True)


@pytest.mark.parametrize(
    ("arguments", "agree", "why"),
    [
        (["f.py:quick", "f.py:wrong"], False, "has 2.0 at element 1, not 1.0"),
        (["f.py:quick", "f.py:wrong", "--atol=1.5"], True, "samples were compared"),
        (["f.py:silent", "f.py:silent"], None, "return nothing"),
    ],
)
def test_a_spent_budget_is_inconclusive_and_still_tells_of_the_outputs(ab, arguments, agree, why):
    found = ab(*arguments, "--budget=1ms", code=4)
    assert (found["outputs_agree"], found["rounds"]) == (agree, 1)
    assert why in found["outputs_reason"] and "try --budget" in found["reason"]


def test_sides_that_do_not_fit_together_load_in_turn(ab, command):
    card = "import fcntl\ncard = open('card', 'w')\nfcntl.flock(card, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    command.write("g.py", f"{card}\nfrom f import quick, slow")
    found = ab("g.py:quick", "g.py:slow", *FEW)
    assert found["loaded_in_turn"] and found["change"] > 1 and found["outputs_agree"]


def test_two_servers_get_the_same_prompts(ab, scripted):
    quick, slow = (scripted(ttft_ms=each) for each in (1, 200))
    found = ab(quick.url, slow.url, "--output-tokens=4", "--max-queries=16", "--metric=ttft.p50")
    assert found["change"] > 1 and found["outputs_agree"] is not None


@pytest.mark.parametrize(
    ("name", "cause"),
    [("raises", "KeyError: 'late'"), ("crashes", "crashed"), ("leaves", "with exit code 0")],
)
def test_a_side_that_fails_is_named_and_leaves_no_earlier_verdict(ab, command, name, cause):
    command.measure("null", "--max-queries=100", "--warmup=0", "--out=out/new")
    done = command("ab", "f.py:quick", f"f.py:{name}", *FEW, "--out=out")
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 3 and f"NEW (f.py:{name})" in last and cause in last
    assert [command.read_run(f"out/{side}")["verdict"] for side in ("base", "new")] == ["INVALID"] * 2
    assert json.loads(Path("out/new/.npubench-earlier/1/result.json").read_text())["verdict"] == "VALID"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("f.py:quick resnet18", "NEW (resnet18) is simulated and BASE (f.py:quick) is measured"),
        ("f.py:quick f.py:absent", "NEW (f.py:absent) failed while loading: f.py has no 'absent'"),
        ("f.py:quick absent.yaml", "NEW: "),
        ("null null --qps 1,2", "takes one value in ab"),
        ("null null --budget 0", "--budget must be more than 0"),
        ("null null --metric ttft", "has no p99 TTFT"),
        ("null offline.yaml", "the scenarios differ"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(ab, command, line, message):
    command.write("offline.yaml", "target: 'null'\nscenario: offline")
    before = command.contents()
    done = command("ab", *line.split())
    assert (done.returncode, command.contents()) == (2, before) and message in done.stderr, done.stderr


def test_the_python_call_takes_callables(command):
    found = npubench.ab(lambda x: x, lambda x: time.sleep(0.02) or x, budget="10min")
    assert (found.verdict, found.outputs_agree, found.to_json()["verdict"]) == ("slower", True, "slower")
    with (
        open(__file__, "rb", buffering=0) as file,
        pytest.raises(npubench.UsageError, match="own process"),
    ):
        npubench.ab(lambda _: file, abs)


@pytest.mark.slow
def test_two_builds_on_a_card(shell, fake_cann):
    model = StandIn([Tensor("x", "float32", (1, 4))], [Tensor("y", "float16", (1, 4))])
    for name in ("a.om", "b.om"):
        (shell.folder / name).write_bytes(model.to_bytes())
    done = shell("ab", "a.om", "b.om", *FEW, "--out=out", "--json", env=fake_cann.env())
    assert json.loads(done.stdout)["outputs_agree"], done.stderr
    assert shell.read_run("out/new")["compute_ns"]["p50"] > 0


def test_a_function_that_yields_tokens_is_judged_by_them_too(ab, command):
    command.write(
        "g.py",
        """
        import time
        def quick(sample): yield from "abc"
        def slow(sample):
            for token in "abc":
                yield token
                time.sleep(0.01)
        """,
    )
    found = ab("g.py:quick", "g.py:slow", *FEW)
    assert {each["metric"] for each in found["metrics"]} >= {
        "ttft_ns.p50",
        "tpot_ns.p50",
        "tokens_per_second",
    }


@pytest.mark.parametrize(
    ("package", "on_path", "base", "new"),
    [
        ("python/lib", "python", "base/bench/go.py:f", "bench/go.py:f"),
        pytest.param(
            "src/lib", ".venv/site-packages", "base/bench/go.py:f", "bench/go.py:f", marks=pytest.mark.slow
        ),
        pytest.param("lib", "nowhere", "base/run.yaml", "run.yaml", marks=pytest.mark.slow),
    ],
)
def test_each_checkout_imports_its_own_package(ab, monkeypatch, package, on_path, base, new):
    def write(path, text=""):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)

    for root, folder in (("base", package), (".", package), (".venv", "site-packages/lib")):
        write(f"{root}/{folder}/__init__.py")
        write(f"{root}/{folder}/core.py", f"import os\nos.makedirs('seen/in{root}', exist_ok=True)")
        write(f"{root}/bench/go.py", "import lib.core, yaml\ndef f(sample): return yaml.safe_load('1')")
        write(f"{root}/run.yaml", "target: bench.go:f")
        write(f"{root}/yaml/data.txt")
    monkeypatch.syspath_prepend(Path(on_path).resolve())
    ab(base, new, "--budget=1ms", "--warmup=1")
    assert {each.name for each in Path("seen").iterdir()} == {"inbase", "in."}


def test_a_version_that_builds_on_the_other_by_name_gets_it(ab):
    for version, text in (("v1", "def f(sample): pass"), ("v2", "from models.v1.layers import f")):
        Path("models", version).mkdir(parents=True)
        Path("models", version, "layers.py").write_text(text)
    assert ab("models.v1.layers:f", "models.v2.layers:f", "--budget=1ms", "--warmup=1")["rounds"] == 1


def test_a_helper_with_its_own_session_is_frozen_and_ended_with_its_side(command):
    command.write(
        "f.py",
        """
        import contextlib, pathlib, subprocess, time
        helper = subprocess.Popen(["sleep", "300"], start_new_session=True)
        pathlib.Path(f"{helper.pid}.pid").touch()
        def f(sample):
            time.sleep(0.005)
            for file in pathlib.Path().glob("*.pid"):
                with contextlib.suppress(OSError):
                    state = pathlib.Path(f"/proc/{file.stem}/stat").read_text().split()[2]
                    pathlib.Path(f"{state}.state").touch()
        """,
    )
    npubench.ab("f.py:f", "f.py:f", budget="1ms", warmup=2)

    def sleeps(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"sleep")

    assert Path("T.state").exists()
    deadline = time.monotonic() + 30
    while any(sleeps(file.stem) for file in Path().glob("*.pid")):
        assert time.monotonic() < deadline
        time.sleep(0.01)
