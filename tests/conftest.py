import contextlib
import fcntl
import gc
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

# Many tests start Python. Without its cache, each start would compile npubench again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# NumPy's threads spin as each process starts, on cores that other tests are using.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A background job starts with SIGINT ignored, and would pass that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the tests and their imports


@pytest.fixture(autouse=True, scope="session")
def cache_apart_from_the_users(tmp_path_factory):
    """Tests share it, and so do the processes that they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def downloads():
    """Where `outside` tests keep what is slow to fetch or convert."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npubench-tests"
    cache.mkdir(parents=True, exist_ok=True)
    return cache


@dataclass
class Report:
    """What the simulated AscendCL saw."""

    calls: list[str]
    failable: list[str]  # without those that only give a value
    refused: list[str]  # a line for each misuse, except a second aclInit, which is harmless
    injected: list[str]
    left: int | None  # things never released; None if the process did not exit normally


class FakeCann:
    """A CANN install whose AscendCL is the simulator. native/sim/library/README.md lists its settings.

    A process loads the library and reads its settings once, so give `env()` to a new process."""

    LAYOUTS = (
        ("old", "ascend-toolkit/latest", ["libascendcl.so"]),
        (
            "new",
            "cann",
            [
                "libacl_rt.so",
                "libacl_mdl.so",
                "libmsprofiler.so",
                "libascend_dump.so",
                "libnpubench_machine.so",
            ],
        ),
    )

    def __init__(self, libraries, folder):
        self.homes = {}
        self.report_path = folder / "report.txt"
        for layout, home, names in self.LAYOUTS:
            self.homes[layout] = folder / layout / "Ascend" / home
            (self.homes[layout] / "lib64").mkdir(parents=True)
            (self.homes[layout] / "bin").mkdir()
            self._install_atc(self.homes[layout] / "bin" / "atc")
            for name in names:
                shutil.copy(libraries / name, self.homes[layout] / "lib64")

    @staticmethod
    def _install_atc(path):
        """Like the real one, it is a shell script whose child does the work."""
        program = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in_atc.py"))])
        path.write_text(f'#!/bin/sh\n{program} "$@"\nexit $?\n')
        path.chmod(0o755)

    def env(self, layout="new", **settings):
        """`env(devices=4, fail="aclrtMalloc:1")` sets NPUBENCH_ACL_DEVICES and NPUBENCH_ACL_FAIL."""
        settings = {"report": self.report_path} | settings
        variables = {f"NPUBENCH_ACL_{name.upper()}": str(value) for name, value in settings.items()}
        return variables | {"ASCEND_HOME_PATH": str(self.homes[layout])}

    def report(self):
        """Covers the processes since it was last called."""
        lines = self.report_path.read_text().splitlines()
        self.report_path.unlink()
        calls = [line.split() for line in lines if line.startswith("acl")]
        left = [int(line.split()[1]) for line in lines if line.startswith("left ")]
        return Report(
            calls=[words[0] for words in calls],
            failable=[words[0] for words in calls if words[1] != "-"],
            refused=[
                " ".join(words) for words in calls if words[2:3] == ["refused"] and words[1] != "100002"
            ],
            injected=[words[0] for words in calls if words[2:3] == ["injected"]],
            left=sum(left) if left else None,
        )


@pytest.fixture(scope="session")
def ascendcl_libraries():
    """The folder of the simulated AscendCL's libraries. One worker at a time brings them up to date."""
    root = Path(__file__).parents[1]
    folder = root / "build" / "ascendcl"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j4", "-f", "native/sim/library/Makefile"], cwd=root, check=True)
    return folder


@pytest.fixture
def fake_cann(ascendcl_libraries, tmp_path_factory):
    return FakeCann(ascendcl_libraries, tmp_path_factory.mktemp("cann"))


@dataclass
class Imported:
    """What Perfetto made of a trace."""

    slices: int  # instants too
    unfinished: int
    flows: int
    counters: int
    losses: dict[str, int]
    rows: list[list[tuple]]  # for each query


@pytest.fixture
def perfetto():
    """`perfetto(path, *sql)` loads a trace in the real engine, in about 2 s. Mark the test `outside`."""
    if "NPUBENCH_PERFETTO_CHECK" not in os.environ:
        pytest.skip("NPUBENCH_PERFETTO_CHECK is not set")

    def load(path, *queries):
        command = [sys.executable, os.environ["NPUBENCH_PERFETTO_CHECK"], path, *queries]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(lines) == 1 + len(queries), done.stdout + done.stderr
        assert "error" not in lines[0], lines[0]
        return Imported(**lines[0], rows=[[tuple(row.values()) for row in rows] for rows in lines[1:]])

    return load


@pytest.fixture
def scripted():
    """`scripted(ttft_ms=200, ...)` starts an LLM server with a `.url` and a `.truth()`.

    benchmarks/scripted/script.py lists the settings, and what the truth holds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1])
        from benchmarks.scripted import ScriptedServer
    with contextlib.ExitStack() as servers:
        yield lambda **settings: servers.enter_context(ScriptedServer(**settings))
