"""Reads pickles of plain data. No code in one can run: it can name no class, function or module."""

import pickle
from pathlib import Path
from typing import NoReturn

from ..errors import UsageError
from .streams import open_bytes


class _NamesCodeError(Exception):
    pass


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        # Every callable that a pickle can reach comes through here.
        raise _NamesCodeError(f"{module}.{name}")


def is_pickle(head: bytes) -> bool:
    """Protocols 2 and later say so; 0 and 1 are known by how they open a dict or a list."""
    return head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"(dp", b"(lp", b"}q", b"]q"))


def read_pickled_data(path: Path) -> object:
    with open_bytes(path) as file:
        try:
            return _DataUnpickler(file).load()
        except _NamesCodeError as error:
            raise UsageError(
                f"{path} is a pickle that refers to code ({str(error)[:100]!r}), which is never loaded: "
                "only plain data is read"
            ) from None
        except Exception:  # A damaged pickle can raise nearly anything.
            raise UsageError(f"{path} is a pickle that is cut short or damaged") from None
