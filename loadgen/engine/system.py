"""What the load generator needs to know about anything that it measures."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

from ...device.graph.tensor import TensorSpec
from ...native.issue import NativeSystem
from ...native.log import Log
from ...profiler.record.device_profiler import DeviceProfiler
from ..datasets.base import Dataset
from ..rules.settings import Scenario, Settings

_System = TypeVar("_System", bound="System")


class PaddingChange(NamedTuple):
    sentence: str
    is_proven: bool = False
    """An answer was seen to change, by more than rounding or chance explains."""


class Demand(NamedTuple):
    """What a test will ask of a system, as far as its load says."""

    per_second: float | None
    in_flight: int | None


class System:
    name: str
    library_name: str = "npubench"
    dataset: Dataset[Any]
    native: NativeSystem
    simulated: bool = False
    caveat: str | None = None
    """A simulated chip's precision and error, which go wherever its figures do."""
    yields_tokens: bool = False
    wants_coalescing: bool = False
    """It batches whatever one call hands it, so Server should hand over all overdue queries together."""
    overlaps_queries: bool = True
    """False if it computes on the issuing thread, which then cannot issue."""
    wants_whole_query: bool = False
    """Offline's query must arrive in one call. Otherwise it comes in slices, and memory stays flat."""
    warnings: Sequence[str] = ()
    """Sentences for the user, found while setting up."""
    padding_change: PaddingChange | None = None
    """If padding its inputs does or may change its answers."""
    standing_fault: str | None = None
    """Why none of its timed tests can be VALID. Whoever opens the system sets it."""
    batch: int | None = None
    """The largest batch, if the system chose it."""
    width: int = 1
    """How many samples it works on at once, if it chose more than it was told."""
    workers: int = 0
    """How many other processes do its work."""
    device_bytes: int | None = None
    """The memory that it holds, over all of its devices."""

    bounding: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Limits the wait for `load` and `unload`, given words for it. Whoever opens the system sets it."""

    @property
    def has_hung(self) -> bool:
        """It left work on a device, which an orderly exit might wait for."""
        return False

    def output_specs(self) -> Sequence[TensorSpec]:
        """The arrays that one sample's response is made of, in order."""
        return ()

    def output_shapes(self, index: int) -> Sequence[tuple[int, ...]] | None:
        """Of a sample that was logged, if the outputs have axes that differ by sample."""
        return None

    def watch_outputs(self) -> None:
        """Asks a system that declares no outputs to learn `output_specs` from the next test."""

    def watch_size(self, output: int) -> Callable[[], float] | None:
        """If it can tell how many values that output had for a sample in the last test, on average."""
        return None

    def profiler(self) -> DeviceProfiler | None:
        """What records its operators, if that can only be made once the system is open."""
        return None

    def prepare_for(self, demand: Demand) -> str | None:
        """Between tests. A system that then takes on more workers says so."""
        return None

    def expect(self, scenario: Scenario) -> None:
        """Says how the next test will issue, before its first load."""

    def end_test(self, settings: Settings) -> tuple[dict[str, Any], Sequence[str]]:
        """What only the finished test could tell: keys for `describe`'s object, and warnings."""
        return {}, ()

    def wrong_work(self) -> str | None:
        """Why its latest test timed other work than was asked for, which makes it INVALID."""
        return self.standing_fault

    def unknown_ground(self) -> str | None:
        """Why its latest test can have no verdict, if that left the range in which a simulation holds."""
        return None

    def log_setup(self, log: Log) -> None:
        """Logs what it did before the test's log was open."""

    def load(self, indices: list[int]) -> None:
        """Untimed, before the warm-up and before each set of samples is issued."""

    def unload(self, indices: list[int]) -> None:
        """Follows each load, after a failed or interrupted phase too: queued work must be dropped here."""

    def describe(self) -> dict[str, Any]:
        """The "system" object of result.json."""
        return {"name": self.name}

    def close(self) -> None:
        pass

    def __enter__(self: _System) -> _System:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
