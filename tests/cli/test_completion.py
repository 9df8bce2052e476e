"""Tab completion, in the real shells."""

import os
import pty
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest


@pytest.fixture
def home(tmp_path):
    (tmp_path / "my-model.onnx").touch()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "ZDOT"))}
    return {"cwd": tmp_path, "env": inherited | {"HOME": str(tmp_path), "PATH": path, "TERM": "dumb"}}


def install(shell, home):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    # The second command keeps the shell from replacing itself with npubench.
    script = "npubench --install-completion && echo"
    done = subprocess.run([shell, "-c", script], capture_output=True, text=True, timeout=120, **home)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.slow)])
def test_tab_completes_a_command_line(shell, home):
    install(shell, home)
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen([shell, "-i"], start_new_session=True, **streams, **home)
    screen, wanted = b"", b"echo npubench run my-model.onnx --scenario offline"
    try:
        # Ctrl-A goes back to put `echo` first, so that the finished line is written to a file and not run.
        keys = b"npubench ru\tmy-m\t--scen\toff\t > line\x01echo echo \n"
        if shell == "zsh":  # its first Tab only loads the script
            keys = b"bindkey -e\n" + keys.replace(b"\t", b"\t\t", 1)
        os.write(keyboard, keys)
        line, deadline = home["cwd"] / "line", time.monotonic() + 120
        while not (line.exists() and line.read_bytes()):
            assert time.monotonic() < deadline, screen
            if select.select([keyboard], [], [], 0.1)[0]:
                screen += os.read(keyboard, 4096)
        assert line.read_bytes().strip() == wanted, screen
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def test_fish_offers_an_options_values(home):
    install("fish", home)
    script = "complete --do-complete 'npubench run --scenario s'"
    done = subprocess.run(["fish", "-c", script], capture_output=True, text=True, timeout=120, **home)
    assert sorted(done.stdout.split()) == ["server", "single-stream"], done.stderr
