"""Reading one input file. Nothing here ever unpickles."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError

ARRAY_SUFFIXES = (".npy", ".npz", ".bin")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_NUMPY_MAGIC = (b"\x93NUMPY", b"PK")


class RawBytes(bytes):
    """A .bin file: only a model can say what its type and shape are."""


def read_arrays(path: Path) -> Any:
    """An array (mapped, not yet in memory), a dict of arrays, or RawBytes."""
    with _naming(path):
        if path.suffix.lower() == ".bin":
            return RawBytes(path.read_bytes())
        with path.open("rb") as file:
            if not file.read(8).startswith(_NUMPY_MAGIC):
                raise UsageError(f"{path} is not a NumPy file: write it with numpy.save or numpy.savez")
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value."""
    with _naming(path), path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        # Bad bytes pass as surrogates, so that the error can name their line.
        with io.TextIOWrapper(file, encoding, "surrogateescape") as lines:
            for number, line in enumerate(lines, 1):
                # Joining files leaves byte order marks inside, and old editors end with Ctrl-Z.
                if text := line.strip().strip("\ufeff\x1a"):
                    yield number, _parse_line(text, f"{path}, line {number}")


def read_json_list(path: Path) -> list[Any] | None:
    """The items of a file that is one JSON list. None for anything else, which may be JSON Lines."""
    with _naming(path):
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            return None
    return document if isinstance(document, list) else None


def _parse_line(text: str, where: str) -> Any:
    try:
        text.encode()
        return json.loads(text)
    except UnicodeEncodeError:
        raise UsageError(f"{where} is not UTF-8: save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{where} is not JSON ({error.msg}: column {error.colno}); each line must hold one whole sample"
        ) from None
    except RecursionError:
        raise UsageError(f"{where} is nested too deeply") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise UsageError(
                f"{path} holds pickled Python objects, which are never loaded: save plain arrays instead"
            ) from None
        raise UsageError(f"{path} is damaged or cut short ({error})") from None
