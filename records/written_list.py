"""For files that cannot say who wrote them, such as .npy: a hidden list of their digests, beside them."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from .digest import file_digest
from .json_file import read_json
from .whole_file import write_whole

LIST_FILE = ".npubench-outputs.json"
_FORMAT = 1


def is_listed(path: Path) -> bool:
    """Whether npubench wrote it, and nobody has changed it since."""
    return listed_in(path.parent)(path)


def listed_in(folder: Path) -> Callable[[Path], bool]:
    """`is_listed` for many files of one folder."""
    files = _read(folder)
    return lambda path: path.name in files and file_digest(path) in files[path.name]


def add_to_list(folder: Path, drafts: Iterable[tuple[str, Path]]) -> None:
    """Call it before the drafts take these names. The files that they replace stay listed, for a kill."""
    files = _read(folder)
    for name, draft in drafts:
        path = folder / name
        files[name] = [file_digest(each) for each in (draft, path) if each.is_file()]
    write_whole(folder / LIST_FILE, json.dumps({"format": _FORMAT, "sha256": files}).encode() + b"\n")


def _read(folder: Path) -> dict[str, list[str]]:
    try:
        return {name: list(digests) for name, digests in read_json(folder / LIST_FILE)["sha256"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
