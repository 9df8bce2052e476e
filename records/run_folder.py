"""The names in a run folder, and how one is made. docs/run-folder.md has the layout."""

import itertools
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path

EVENTS_FILE = "events.bin"
RESULT_FILE = "result.json"
DEFAULT_PARENT = Path("npubench-runs")
# Keys of the detail log.
WORKERS_ENTRY = "npubench_workers"
LAST_ENTRY_BEFORE_TIMING = "loaded_qsl_set"


def make_missing(folder: Path, cleanup: ExitStack) -> None:
    """With its parents. `cleanup` removes those that were made here and are still empty."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            with suppress(FileExistsError):
                _make(each, cleanup)


def make_new(parent: Path, label: str, cleanup: ExitStack) -> Path:
    """A folder that nobody else has, named for the time and `label`."""
    name = time.strftime("%Y%m%d-%H%M%S-") + re.sub(r"[^A-Za-z0-9_.]+", "-", label).strip("-")[:80]
    attempts = itertools.count(2)
    folder = parent / name
    while True:
        try:
            return _make(folder, cleanup)
        except FileExistsError:
            folder = parent / f"{name}-{next(attempts)}"


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _make(folder: Path, cleanup: ExitStack) -> Path:
    folder.mkdir()
    cleanup.callback(remove_if_empty, folder.absolute())
    return folder
