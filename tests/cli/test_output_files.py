"""Takes every output option of every command through a foreign file, an input, a failure and a kill."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.main import get_command

from npubench.cli.main import app


@dataclass(frozen=True)
class Output:
    """`line` ends with the option, whose value is in out/ or is that folder."""

    line: str
    file: str  # one that it writes, in out/
    reads: str  # one of its inputs
    is_folder: bool = False

    @property
    def words(self):
        return [*self.line.split(), "out" if self.is_folder else f"out/{self.file}"]

    @property
    def option(self):
        return self.words[0], self.words[-2]

    @property
    def path(self):
        return Path("out", self.file)


LOAD = "f.py:f --max-queries 100 --warmup 0"
ACCURACY = "m.onnx --device cpu --mode accuracy --inputs x.npy --labels labels.npy"
AB = "ab f.py:f null --budget 1ms --max-queries 4 --allow-inconclusive"
PLAN = "plan m.onnx --qps 10 --latency 1s --percentile 50 --batch 1 --streams 1 --repeat 1"
REPORTING = {
    PLAN: "m.onnx",
    AB: "f.py",
    f"run {LOAD}": "f.py",
    f"profile {LOAD}": "f.py",
    "profile --from base": "base/events.bin",
    "compare base base --allow-inconclusive": "base/mlperf_log_detail.txt",
    "report repeats": "repeats/result.json",
    "allocator-stats blocks.csv": "blocks.csv",
}
OUTPUTS = [
    Output(f"run {LOAD} --out", "result.json", "f.py", is_folder=True),
    Output(f"run {LOAD} --repeat 2 --out", "run-2/mlperf_log_summary.txt", "f.py", is_folder=True),
    Output("run m.onnx --max-queries 100 --concurrency 1,2 --out", "result.json", "m.onnx", is_folder=True),
    Output(f"{PLAN} --out", "run-best/result.json", "m.onnx", is_folder=True),
    Output(f"{AB} --out", "new/result.json", "f.py", is_folder=True),
    Output(f"profile {LOAD} --out", "profile/session.json", "f.py", is_folder=True),
    Output("profile --device cpu --out", "events.bin", "f.py", is_folder=True),
    Output(f"run {ACCURACY} --save-outputs", "label.npy", "labels.npy", is_folder=True),
    Output(f"profile {ACCURACY} --save-outputs", "label.npy", "x.npy", is_folder=True),
    Output("compile m.onnx --jobs 0 --dump", "batch1-00-graph.json", "m.onnx", is_folder=True),
    Output("trace-export base --out", "t.json", "base/result.json"),
    Output("calibrate kernels.csv --chip 910B3 --out", "chip.yaml", "kernels.csv"),
    Output("calibrate sweep --out", "server.yaml", "sweep/1/events.bin"),
    Output(f"run {LOAD} --repeat 2 --csv", "r.csv", "f.py"),
    Output("report repeats --csv", "r.csv", "repeats/result.json"),
    *(Output(f"{line} --markdown", "r.md", reads) for line, reads in REPORTING.items()),
    *(Output(f"{line} --html", "r.html", reads) for line, reads in REPORTING.items() if "from" not in line),
]
# Options that name a file or a folder, and only read it.
ONLY_READ = {
    *("--inputs", "--labels", "--config", "--conf", "--audit", "--from", "--resume"),
    *("--ca-cert", "--client-cert", "--client-key", "--aipp", "--acl-json", "--replay"),
}
# CANN makes a new folder in it for each dump, and npubench writes nothing there.
FILLED_BY_CANN = {(name, "--dump") for name in ("run", "profile", "ab")}
# From the first file that Python opens for writing in out/, no file can grow past 16 bytes.
# Unless SIGXFSZ is ignored, the write that tries kills the process.
FAULT = """
    import os, resource, signal, sys
    sys.dont_write_bytecode = True  # Python would keep the cut-off files
    def hook(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write and os.path.abspath(str(arguments[0])).startswith(os.path.abspath("out") + "/"):
            signal.signal(signal.SIGXFSZ, signal.{})
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
    sys.addaudithook(hook)
"""

every_output = pytest.mark.parametrize("output", OUTPUTS, ids=lambda output: output.line)


def words_of(output):
    is_script = output.line.startswith("profile --device")
    return [*output.words, *(["--", "f.py"] if is_script else [])]


@pytest.fixture(autouse=True)
def inputs(command, request):
    command.write("f.py", "def f(sample): return sum(range(300))")
    command.write("blocks.csv", "id,lower,upper,size\na,0,2,1024\nb,1,3,2048\n")
    sizes = [int(1000 * 1.6**power) for power in range(24)]
    header = "Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes\n"
    rows = (f'n,Relu,AI_VECTOR_CORE,{30 + n / 2e4:.3f},"""{n}""",FLOAT,"""{n}"""\n' for n in sizes)
    command.write("kernels.csv", header + "".join(rows))
    text = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[N, 4] x) => (float[N, 4] label) { label = Relu(x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    np.save("x.npy", np.eye(4, dtype="f4"))
    np.save("labels.npy", np.arange(4))
    command.measure("null", "--max-queries=100", "--warmup=0", "--out=base")
    if "report repeats" in request.node.name:
        command("run", "null", "--max-queries=100", "--warmup=0", "--repeat=2", "--out=repeats")
    if "calibrate sweep" in request.node.name:
        shutil.unpack_archive(Path(__file__).with_name("llm") / "scripted-sweep.tar.xz")
    Path("out").mkdir()


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_table_has_every_option_that_names_a_path():
    found = {
        (name, max(option.opts, key=len))
        for name, command in get_command(app).commands.items()
        for option in command.params
        if option.opts[0].startswith("-") and re.search("FILE|DIR|PATH", option.metavar or "")
    }
    assert {each for each in found - FILLED_BY_CANN if each[1] not in ONLY_READ} == {
        output.option for output in OUTPUTS
    }


@every_output
def test_a_foreign_file_is_replaced_only_if_the_user_named_it(command, output):
    output.path.parent.mkdir(exist_ok=True)
    output.path.write_text("three days of work")
    command.write("out/notes.txt", "mine")
    before = command.contents()
    done = command(*words_of(output))
    if output.is_folder:
        assert (done.returncode, command.contents()) == (2, before)
        assert f"{output.path}, which npubench did not write" in done.stderr
        output.path.unlink()
        done = command(*words_of(output))
    assert done.returncode == 0, done.stderr
    assert output.path.read_bytes() != b"three days of work"
    assert Path("out/notes.txt").read_text() == "mine"
    assert not [*Path("out").rglob("*.partial"), *Path("out").rglob(".*earlier")]


@every_output
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_replaced(command, output, link):
    output.path.parent.mkdir(exist_ok=True)
    link(os.path.abspath(output.reads), output.path)
    before = command.contents()
    done = command(*words_of(output))
    assert (done.returncode, command.contents()) == (2, before)
    assert done.stderr.count("\n") == 1


def is_quick(output):
    """One writer of a folder, and one of each kind of file."""
    return output.line.startswith((f"run {LOAD}", "trace-export", "calibrate kernels", "compile"))


@pytest.mark.parametrize(
    "output",
    [pytest.param(each, marks=() if is_quick(each) else pytest.mark.slow) for each in OUTPUTS],
    ids=lambda output: output.line,
)
def test_the_earlier_output_outlasts_a_full_disk_and_a_kill(command, forked, output):
    for _ in range(1 + output.is_folder):  # a folder's second time is over its own files
        assert command(*words_of(output)).returncode == 0
    assert not [*Path("out").rglob("*.partial"), *Path("out").rglob(".*earlier")]
    for handler in ("SIG_IGN", "SIG_DFL"):
        check_write_cut_short(command, forked, output, handler)


def check_write_cut_short(command, forked, output, handler):
    before = files_in("out")
    done = forked(*words_of(output), prelude=FAULT.format(handler))
    assert done.returncode not in (0, 1, 2) and "Traceback" not in done.stderr, done.stderr
    after = files_in("out")
    if Path("out/.npubench-earlier").exists():
        kept = Path("out/.npubench-earlier/1")
        assert {"out" / path.relative_to(kept): data for path, data in files_in(kept).items()} == before
        result = after.get(Path("out/result.json"))
        assert result is None or json.loads(result)["verdict"] == "INVALID"
    else:
        hidden = Path("out", f".{output.file}.earlier")
        is_hidden = output.file in ("r.md", "r.csv") or (output.file, handler) == ("r.html", "SIG_DFL")
        expected = {hidden: before[output.path]} if is_hidden else before
        assert {path: data for path, data in after.items() if path.suffix != ".partial"} == expected
        assert handler == "SIG_DFL" or after == expected
    assert command(*words_of(output)).returncode == 0
    assert not [*Path("out").glob(".*earlier")]
