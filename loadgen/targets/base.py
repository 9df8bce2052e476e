"""What every target answers. The defaults fit one that computes in this process, one sample at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ...errors import UsageError
from ...profiler.record.options import ProfileOptions, device_options, flag
from ..loads.base import Load
from ..loads.sizing import Sizing
from ..options.given import Given
from ..options.length import Length
from ..options.option import values_of
from ..rules.settings import Mode

if TYPE_CHECKING:  # the command's help reads every target's options, and must not wait for these
    from ...device.graph.tensor import TensorSpec
    from ...profiler.record.device_profiler import DeviceProfiler
    from ..datasets.tensors import Reader
    from ..engine.performance import Performance
    from ..engine.system import System
    from ..engine.waits import LoadLimits
    from ..engine.warm_up import Warmer
    from ..rules.requests import Requests

OnStage = Callable[[str], None]
MoreFigures = Callable[[Path, "Performance"], dict[str, Any]]
"""Keys of result.json, from a test's event log and its figures."""
_Target = TypeVar("_Target", bound="Target")
LONGEST_LOAD_NS = 30 * 60 * 10**9
_IDLE_LOAD_NS = 300 * 10**9
_LEAST_IDLE_LOAD_NS = 10 * 10**9


@dataclass(frozen=True)
class Use:
    """What a system is opened for."""

    load: Load
    mode: Mode
    length: Length
    seed: int | None
    one_at_a_time: bool
    keeps_outputs: bool
    is_profiled: bool


@dataclass(frozen=True)
class Target(ABC):
    """A value that can be compared and pickled. Its fields are what the user named, and its options."""

    named: Any
    """The text of TARGET, or a callable."""

    noun: ClassVar[str]
    """Ends the sentence "--clock has no effect when the target is ..."."""
    is_remote: ClassVar[bool] = False
    """It runs elsewhere: a query is slow, may fail without ending the test, and has its own timeout."""
    serves_requests: ClassVar[bool] = False
    """As an LLM server does: they are slow and overlap, and the more it has the more it gets done."""
    has_outputs: ClassVar[bool] = True
    """False if it gives only times, which leaves accuracy mode nothing to check."""
    is_simulated: ClassVar[bool] = False
    is_floor: ClassVar[bool] = False
    """It does nothing, so its figures are npubench's own."""
    memory_kind: ClassVar[str | None] = "host"
    """Whose memory it takes: "host" for this process's, "device", or None if that cannot be seen."""
    declares_outputs: ClassVar[bool] = False
    """Its outputs' names and shapes are known before it has run."""

    @classmethod
    @abstractmethod
    def claims(cls, named: Any, values: Mapping[str, Any]) -> bool:
        """Whether TARGET, with these parsed options, is one of these. The first to claim it gets it."""

    @abstractmethod
    def open(self, use: Use, on_stage: OnStage) -> "System":
        """Import the system's module in here, since some take long to load."""

    def start(self, use: Use, on_stage: OnStage) -> "System":
        """Opens it where it is to run."""
        return self.open(use, on_stage)

    # Names

    @property
    def name(self) -> str:
        """For a folder's name and MLPerf's files: `model` for dir/model.onnx."""
        return str(self.named)

    @property
    def text(self) -> str:
        """For result.json."""
        return str(self.named)

    def title(self, system: Mapping[str, Any]) -> tuple[str, str]:
        """What it is and where it runs, for a report. `system` is as in result.json, and may be empty."""
        return self.text, ""

    def setup(self, given: Given) -> Iterator[str]:
        """Its options that are worth a report's words, as in "2 streams"."""
        yield from ()

    def facts(self, system: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Its own rows of a report, as labels and texts."""
        yield from ()

    # Traits

    @property
    def virtual_clock(self) -> bool:
        return False

    @property
    def runs_in_workers(self) -> bool:
        """It computes in other processes, whose devices, calls and memory this one cannot see."""
        return False

    @property
    def batching(self) -> "Batching":
        return Batching()

    @property
    def replicas(self) -> int:
        """How many copies take turns with the queries."""
        return 1

    @property
    def cards(self) -> tuple[int, ...] | None:
        """The real ones that it runs on, as AscendCL numbers them. None if it may use any."""
        return () if self.is_simulated or self.is_floor else None

    @property
    def dataset_path(self) -> Path | None:
        """Its --inputs."""
        return None

    @property
    def unbatched(self) -> "Target":
        """Equal for targets that differ only in their batching."""
        return self

    # Before it is open

    def check(self, given: Given, load: Load, mode: Mode) -> None:  # noqa: B027
        """Raises UsageError for options that contradict it. Those that no part owns are refused anyway."""

    def check_profile(self, profile: ProfileOptions) -> None:
        check_no_device_options(profile, f"on {self.noun}, which has no device")

    def check_with(self: _Target, others: Sequence[_Target], use: Use, on_stage: OnStage) -> None:  # noqa: B027
        """Finds what would refuse a later point of a sweep. `others` differ only in narrower batching."""

    def notes(self, given: Given) -> Iterator[str]:
        yield from ()

    @property
    def reader(self) -> "Reader | None":
        """Of its --inputs, if they are not files of arrays."""
        return None

    def more_figures(self, system: "System") -> MoreFigures | None:
        """Asked once, before the tests. Raises UsageError if the system cannot give what an option asks."""
        return None

    def input_files(self) -> Iterator[Path]:
        """What it may read, so that no output replaces it."""
        return (value for value in values_of(self).values() if isinstance(value, Path))

    def preview(self) -> dict[str, Any]:
        """The part of result.json's "system" that is known even if it then fails to load."""
        return {}

    def load_limits(self, length: Length) -> "LoadLimits":
        """A sound load can take far longer than a query, so --timeout bounds only one that does nothing."""
        from ..engine.waits import LoadLimits

        idle_ns = max(length.timeout_ns or _IDLE_LOAD_NS, _LEAST_IDLE_LOAD_NS)
        return LoadLimits(max(LONGEST_LOAD_NS, idle_ns), idle_ns)

    def early_profiler(self) -> "DeviceProfiler | None":
        """One that must be ready before it loads."""
        return None

    def reuse_key(self, use: Use) -> Hashable | None:
        """Runs in a row with equal keys share one open system. None shares with none."""
        return None if use.is_profiled else self  # a profiler has to start before the loading

    # Once it is open

    def settled(self: _Target, system: "System", given: Given) -> _Target:
        """Itself, with what only the open system could choose."""
        return self

    def warm_up(self, warmer: "Warmer", load: Load) -> float:
        """Gives its rate in samples a second, or 0 if that is unknown."""
        from .warming import warm_up_in_process

        return warm_up_in_process(warmer, load, self.batching.width, virtual_clock=self.virtual_clock)

    def size(self, sizing: Sizing, load: Load) -> None:  # noqa: B027
        """Amends the size that the load has given the test."""

    def timeout_ns(self, length: Length, load: Load) -> int | None:
        """After which an unanswered query ends the test. None leaves it to the load."""
        return length.timeout_ns

    # Afterwards

    def settings_json(self, system: Mapping[str, Any], length: Length, load: Load) -> dict[str, Any]:
        """Its keys in result.json's "settings"."""
        return {}

    def figures(self, requests: "Requests", performance: "Performance | None") -> dict[str, Any]:
        """Its keys in result.json, if it logs requests."""
        return {}

    def doubts(self, performance: "Performance") -> Iterator[str]:
        """Warnings."""
        yield from ()

    def joined_outputs(self, layouts: "Sequence[Sequence[TensorSpec]]") -> "Sequence[TensorSpec]":
        """One `output_specs` for all of its workers, whose own differ."""
        from ...device.graph.tensor import with_open_axes

        return with_open_axes(layouts[0], [[spec.shape for spec in specs] for specs in layouts])

    def accuracy_caveat(self) -> str | None:
        """Why its top-1 may not be the real thing's."""
        return None

    def client_was_limit(self, performance: "Performance") -> bool:
        """Whether the figures say more about npubench's way of reaching it than about it."""
        return False

    def more_capacity(self, batch: int) -> str | None:
        """Advice after an overload. `batch` is a size to suggest."""
        return None


@dataclass(frozen=True)
class Batching:
    batch: int = 1
    wait_ns: int = 0
    streams: int | None = None
    """None leaves it to the system."""
    devices: int = 1

    @property
    def width(self) -> int:
        """How many samples it can work on at once."""
        return self.batch * (self.streams or 1) * self.devices


def check_no_device_options(profile: ProfileOptions, where: str) -> None:
    if names := device_options(profile):
        raise UsageError(f"{flag(names[0])} has no effect {where}")


def check_no_token_bounds(given: Given) -> None:
    why = "on a target that yields no tokens; an LLM server or a generator function does"
    given.refuse(["ttft", "tpot"], why)
