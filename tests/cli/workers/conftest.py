import json
import textwrap
import time
from pathlib import Path

import pytest

FUNCTIONS = """
    import os, signal, subprocess, time
    from pathlib import Path

    def nap(index):
        time.sleep(0.002)
        return [index] * (1 + index % 2)

    def words(index):
        for word in ("one", "two"):
            time.sleep(0.001)
            yield word

    def noting(index):
        with open("calls", "a") as file:
            print(index, file=file)

    def spawning(index):
        if not Path(f"child-{os.getpid()}").exists():
            Path(f"child-{os.getpid()}").write_text(str(subprocess.Popen(["sleep", "300"]).pid))
        time.sleep(0.002)

    def uneven(index):
        try:
            os.symlink(str(os.getpid()), "slow")
        except FileExistsError:
            pass
        time.sleep(0.02 if os.readlink("slow") == str(os.getpid()) else 0.001)

    def batched(indices):
        with open("batches", "a") as file:
            print(len(indices), file=file)
        time.sleep(0.002)
        return indices

    def failing(index):
        raise ValueError("no such picture")
"""


@pytest.fixture
def functions(tmp_path):

    (tmp_path / "f.py").write_text(textwrap.dedent(FUNCTIONS))


def wait_until(is_so, what):
    deadline = time.monotonic() + 120
    while not (found := is_so()):
        assert time.monotonic() < deadline, f"never: {what}"
        time.sleep(0.02)
    return found


@pytest.fixture
def timing():
    """`timing(folder)` waits until a run has answered some timed queries, and gives its workers."""
    from npubench.errors import UsageError
    from npubench.records.workers import read_workers

    def workers_at_work(folder):
        try:
            found = read_workers(folder / "events.bin", range(2**40))
        except (UsageError, json.JSONDecodeError):  # it has yet to be written
            return None
        return found if found and all(each["queries"] > 4 for each in found) else None

    return lambda folder: wait_until(lambda: workers_at_work(folder), "the run's workers answered")


@pytest.fixture
def ended():
    """`ended(pids)` waits until none of them is running."""

    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    return lambda pids: wait_until(lambda: not any(map(is_running, pids)), f"{pids} ended")
