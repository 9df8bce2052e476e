"""What starts and ends workers' processes. The coordinator then speaks to those directly."""

import os
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from .child import Child
from .messages import Greeting


class Launcher(ABC):
    shares_clock: ClassVar[bool]
    lead_ns: ClassVar[int]
    """How long before it is due a query must set out for a worker."""
    hosts: int
    cores: int

    @abstractmethod
    def start(self, count: int) -> list[Greeting]:
        """Workers are then known by their place in this list, until `end`."""

    @abstractmethod
    def brief(self, briefing: bytes) -> None: ...

    @abstractmethod
    def ending(self, worker: int) -> str | None:
        """Such as "was killed", if it is known."""

    @abstractmethod
    def end(self) -> None:
        """Kills the workers. It may start others afterwards."""

    def close(self) -> None:
        self.end()


class LocalLauncher(Launcher):
    shares_clock, lead_ns, hosts = True, 20_000_000, 1

    def __init__(self) -> None:
        self.cores = len(os.sched_getaffinity(0))
        self._children: list[Child] = []

    def start(self, count: int) -> list[Greeting]:
        for _ in range(count):
            self._children.append(Child("127.0.0.1", list(map(os.path.abspath, sys.path))))
        return [replace(Greeting(**child.greeting()), host="localhost") for child in self._children]

    def brief(self, briefing: bytes) -> None:
        for child in self._children:
            child.brief(briefing)

    def ending(self, worker: int) -> str | None:
        with suppress(IndexError):  # a signal may have kept `end` from being announced to its watcher
            return self._children[worker].ending()
        return None

    def end(self) -> None:
        while self._children:
            self._children.pop().end()
