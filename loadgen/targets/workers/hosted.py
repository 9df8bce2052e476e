"""A model or a function in a worker, which the coordinator's `Relayed` system calls and issues to."""

import socket
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ....native.issue import Test
from ....native.python import take_failure
from ....native.relay import Arrivals, Relay
from ....records.digest import file_digest
from ..base import Target, Use
from .messages import Job

SYSTEM_TRAITS = (
    *("name", "library_name", "simulated", "caveat", "yields_tokens", "warnings", "padding_change"),
    *("batch", "width", "device_bytes", "overlaps_queries"),
)
DATASET_TRAITS = ("count", "loadable", "input_names")


@dataclass(frozen=True)
class HostingJob(Job):
    target: Target
    use: Use

    def begin(self, link: socket.socket) -> "Host":
        return Host(self.target, self.use, link)


class Host:
    def __init__(self, target: Target, use: Use, link: socket.socket) -> None:
        self._target, self._relay = target, Relay(link)
        self._system = target.open(use, lambda stage: None)

    def traits(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return (
            {name: getattr(self._system, name) for name in SYSTEM_TRAITS},
            {name: getattr(self._system.dataset, name) for name in DATASET_TRAITS},
        )

    def digests(self) -> dict[str, str]:
        return digests_of(self._target)

    def of_system(self, method: str, *arguments: Any) -> Any:
        return getattr(self._system, method)(*arguments)

    def of_dataset(self, method: str, *arguments: Any) -> Any:
        return getattr(self._system.dataset, method)(*arguments)

    def load(self, indices: list[int]) -> Iterator[None]:
        """Answers once it is ready, and then serves the link until the coordinator ends that."""
        self._system.load(indices)
        # The coordinator's test has the log and the timeout.
        test = Test(self._system.native, logged=False, tokens=self._system.yields_tokens, timeout_ns=0)
        yield None
        self._served = self._relay.serve(test), test.counts().completed
        if failure := take_failure():  # the relay has sent its text
            traceback.print_exception(failure)

    def unload(self, indices: list[int]) -> tuple[Arrivals, int]:
        """Also gives how many samples it answered."""
        self._system.unload(indices)
        return self._served

    def close(self) -> None:
        self._system.close()


def digests_of(target: Target) -> dict[str, str]:
    """Of the files that it reads, by their names as the user gave them."""
    files = (
        file for path in target.input_files() for file in (path.glob("[!.]*") if path.is_dir() else [path])
    )
    return {str(file): file_digest(file) for file in set(files) if file.is_file()}
