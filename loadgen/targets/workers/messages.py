"""What a coordinator and its workers tell each other outside a test."""

import hashlib
import socket
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ....errors import ImportFailedError, NpubenchError, UsageError

TOKEN_BYTES = 32
LINKS = ("calls", "pulses", "samples")
"""A worker's connections, in the order in which they are made. Each begins with its briefing's token."""
_KINDS = (ImportFailedError, UsageError, NpubenchError)


@dataclass(frozen=True)
class Greeting:
    host: str
    address: str
    pid: int
    version: str | None = None
    build: str | None = None
    port: int | None = None
    error: str | None = None
    """Why it could not import npubench."""
    ending: str | None = None
    """How it ended, if it did before it had greeted."""


class Job(ABC):
    """A value that can be pickled."""

    @abstractmethod
    def begin(self, link: socket.socket) -> object:
        """In the worker. Gives the object whose methods the coordinator calls. `link` is for the samples.

        A method that is a generator answers with its first value, and then goes on.
        """


@dataclass(frozen=True)
class Briefing:
    """It may hold a key, so it travels by the launcher's own way and never over a worker's connections."""

    token: bytes
    folder: str
    job: bytes


@dataclass(frozen=True)
class Failure:
    text: str
    kind: type[NpubenchError]

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        kind = next((each for each in _KINDS if isinstance(error, each)), None)
        return cls(str(error), kind) if kind else cls(f"{type(error).__name__}: {error}", NpubenchError)


@cache
def build() -> str:
    """Tells apart two checkouts that have one version number."""
    root, digest = Path(__file__).parents[3], hashlib.sha256()
    for layer in ("loadgen", "device", "native"):
        for path in sorted(set((root / layer).rglob("*.py")) - {root / "native" / "build_ffi.py"}):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
