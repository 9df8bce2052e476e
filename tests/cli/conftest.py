"""Three ways to run a command line. Prefer `command`, and then `forked`: they save starting Python."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import pytest

from npubench.cli.main import invoke

RUN_FILES = {
    "mlperf_log_summary.txt",
    "mlperf_log_detail.txt",
    "mlperf_log_accuracy.json",
    "mlperf_log_trace.json",
    "result.json",
    "events.bin",
}
PATIENCE_SECONDS = 120
STYLE_VARIABLES = ("NO_COLOR", "FORCE_COLOR", "LC_ALL")


def environment(added):
    inherited = {k: v for k, v in os.environ.items() if k not in STYLE_VARIABLES}
    return inherited | {"PYTHONUTF8": "1"} | (added or {})


class Shell:
    """Runs the installed command in an empty folder."""

    program = str(Path(sys.executable).with_name("npubench"))

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *arguments, env=None, **popen):
        process = subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=environment(env),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | popen,
        )
        self.started.append(process)
        return process

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *arguments, **popen):
        return self.finish(self.start(*arguments, **popen))

    def measure(self, *arguments, code=0):
        """The result of a run, once it has been checked against its folder."""
        done = self("run", *arguments, "--json")
        assert code is None or done.returncode == code, done.stdout + done.stderr
        result = json.loads(done.stdout)
        assert result == self.read_run(result["folder"])
        return result | {"stderr": done.stderr, "code": done.returncode}

    def read_run(self, name):
        """Checks that all six files are there and parse, and returns the result."""
        folder = self.folder / name
        assert {path.name for path in folder.iterdir()} >= RUN_FILES
        for file in ("mlperf_log_accuracy.json", "mlperf_log_trace.json"):
            json.loads((folder / file).read_text())
        assert self.detail(name)
        return json.loads((folder / "result.json").read_text())

    def detail(self, name):
        lines = (self.folder / name / "mlperf_log_detail.txt").read_text().splitlines()
        entries = [json.loads(line.removeprefix(":::MLLOG ")) for line in lines]
        return {entry["key"]: entry["value"] for entry in reversed(entries)}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def wait_for(self, name):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (self.folder / name).exists():
            assert time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.01)

    def contents(self):
        files = (path for path in self.folder.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in files}


class InProcess(Shell):
    def __init__(self, folder, capture):
        super().__init__(folder)
        self.capture = capture

    def __call__(self, *arguments):
        stdout, descriptor = sys.stdout, os.dup(1)
        try:
            code = invoke(list(map(str, arguments)))
        finally:  # a command never gives standard output back
            sys.stdout = stdout
            os.dup2(descriptor, 1)
            os.close(descriptor)
        return subprocess.CompletedProcess(arguments, code, *self.capture.readouterr())


class Fork:
    """As much of a Popen as Shell needs, for a process that warm_start.py starts."""

    def __init__(self, server, request, stderr):
        self.args, self.returncode = request["arguments"], None
        self.outputs = [tempfile.TemporaryFile("a+", encoding="utf-8") for _ in range(2)]  # noqa: SIM115
        ours, theirs = os.pipe()
        descriptors = [self.outputs[0].fileno(), stderr or self.outputs[1].fileno(), theirs]
        socket.send_fds(server, [json.dumps(request).encode()], descriptors)
        os.close(theirs)
        self.status = os.fdopen(ours, "rb", buffering=0)
        self.pid = int(self.status.readline())

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self.status], [], [], timeout)[0]:
            self.returncode = int(self.status.readline())
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def communicate(self, timeout=PATIENCE_SECONDS):
        assert self.poll(timeout) is not None, f"{self.args} never ended"
        for file in self.outputs:
            file.seek(0)
        return [file.read() for file in self.outputs]

    def close(self):
        self.send_signal(signal.SIGKILL)
        self.poll(PATIENCE_SECONDS)
        for file in (self.status, *self.outputs):
            file.close()


class Forked(Shell):
    def __init__(self, folder, server, started):
        self.folder, self.server, self.started = folder, server, started

    def within(self, name):
        (self.folder / name).mkdir()
        return Forked(self.folder / name, self.server, self.started)

    def start(self, *arguments, env=None, prelude="", stderr=None):
        request = {"arguments": list(map(str, arguments)), "folder": str(self.folder)}
        request |= {"env": environment(env), "prelude": textwrap.dedent(prelude)}
        process = Fork(self.server, request, stderr)
        self.started.append(process)
        return process

    def finish(self, process):
        done = super().finish(process)
        process.close()
        return done


@pytest.fixture(scope="session")
def warm_start():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    program = [sys.executable, Path(__file__).with_name("warm_start.py")]
    # A process with threads must not fork, and their arenas would count against a cap on address space.
    env = environment({"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"})
    with subprocess.Popen(program, stdin=theirs, env=env), ours:
        theirs.close()
        yield ours


@pytest.fixture
def forked(tmp_path, warm_start):
    """Runs commands as processes that have imported everything already: for signals, crashes and hangs."""
    shell = Forked(tmp_path, warm_start, [])
    yield shell
    for process in shell.started:
        process.close()


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs commands in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # a function's folder is added to it
    for name in STYLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return InProcess(tmp_path, capfd)


@pytest.fixture
def shell(tmp_path):
    """Runs commands as processes: for signals, terminals, pipes and code that changes its process."""
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        process.kill()
        process.wait()
