import os
import select
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))  # for harness_kit, which subprocesses import by the same name
pytest.register_assert_rewrite("harness_kit")

PATIENCE_S = 60
PRELUDE = "import os, signal, sys, threading, time\nfrom harness_kit import *\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """LoadGen writes to the working folder and takes audit.config from it."""
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")
    monkeypatch.setenv("NPUBENCH_TIMEOUT", f"{PATIENCE_S}s")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it would hide a missing flush


class Child(subprocess.Popen):
    def wait_for(self, word="ready"):
        assert select.select([self.stdout], [], [], PATIENCE_S)[0], f"it never said {word}"
        assert self.stdout.readline() == f"{word}\n", self.finish().stderr
        return self

    def finish(self):
        stdout, stderr = self.communicate(timeout=PATIENCE_S)
        return subprocess.CompletedProcess(self.args, self.returncode, stdout, stderr)


@pytest.fixture
def python():
    """Starts Python with some arguments. What is still running after the test is killed."""
    children = []

    def start(*arguments, **environment):
        pipe = subprocess.PIPE
        env = os.environ | environment
        command = [sys.executable, *map(str, arguments)]
        children.append(Child(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=env))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def harness(python, tmp_path):
    """Starts a process that runs some code with harness_kit at hand."""

    def start(code, **environment):
        script = tmp_path / f"harness_{len(list(tmp_path.glob('*.py')))}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        return python(script, PYTHONPATH=str(HERE), **environment)

    return start
