"""What models and functions share: they take files of samples, in batches, on several streams."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ...units import format_duration
from ..loads.base import Load
from ..options import lists, values
from ..options.given import Given
from ..options.length import Length
from ..options.option import Group, Option
from ..rules.settings import Mode
from .base import Batching, OnStage, Target, Use
from .inputs import Inputs, Preprocess, SampleCount, files_in_subfolders
from .readers import read_preprocessed
from .workers.options import RayAddress, WorkerCount

if TYPE_CHECKING:
    from ..datasets.tensors import Reader
    from ..engine.system import System
    from ..engine.waits import LoadLimits

IN_SINGLE_STREAM = "in the single-stream scenario, which sends one sample at a time; try --scenario offline"


@dataclass(frozen=True)
class Batched(Target):
    inputs: Inputs = None
    samples: SampleCount = None
    preprocess: Preprocess = None
    batch: Annotated[
        int | None,
        Option(
            Group.BATCHING, "N,...", values.width, "Largest batch (1, or an .om's largest).", lists.SETTINGS
        ),
    ] = None
    batch_wait_ns: Annotated[
        int,
        Option(
            Group.BATCHING, "TIME,...", values.duration, "Longest wait to fill a batch (0).", lists.DURATIONS
        ),
    ] = 0
    streams: Annotated[
        int | None,
        Option(Group.BATCHING, "N,...", values.width, "Parallel streams or threads (1).", lists.SETTINGS),
    ] = None
    workers: WorkerCount = None
    ray: RayAddress = None

    def start(self, use: Use, on_stage: OnStage) -> "System":
        if not self.runs_in_workers:
            return self.open(use, on_stage)
        from .workers.relayed import Relayed

        return Relayed(replace(self, workers=None, ray=None), use, self.workers, self.ray)

    @property
    def runs_in_workers(self) -> bool:
        return bool(self.workers or self.ray)

    def load_limits(self, length: Length) -> "LoadLimits":
        """Whether another host is idle cannot be seen from this one."""
        limits = super().load_limits(length)
        return replace(limits, idle_ns=0) if self.ray else limits

    @property
    def batching(self) -> Batching:
        return Batching(self.batch or 1, self.batch_wait_ns, self.streams)

    @property
    def dataset_path(self) -> Path | None:
        return self.inputs

    @property
    def reader(self) -> "Reader | None":
        return partial(read_preprocessed, self.preprocess) if self.preprocess else None

    @property
    def unbatched(self) -> Target:
        return replace(self, batch=None, batch_wait_ns=0, streams=None)

    def setup(self, given: Given) -> Iterator[str]:
        if (self.batch or 1) > 1:
            yield f"batches of up to {self.batch}"
        if self.batch_wait_ns:
            yield f"waiting up to {format_duration(self.batch_wait_ns)}"
        if (self.streams or 1) > 1:
            yield f"{self.streams} streams"

    def check(self, given: Given, load: Load, mode: Mode) -> None:
        self.check_batch_wait(given)
        if self.runs_in_workers:
            given.refuse(["power", "dump", "sample_rate"], "with --workers or --ray")
        if self.virtual_clock:
            given.refuse(["workers", "ray"], "in simulated time, which one process keeps: add --clock real")
        if not self.inputs:
            given.refuse(["preprocess", "tokenizer"], "without the --inputs that it reads")
        if load.is_all_at_once and self.batch_wait_ns:
            given.refuse(["batch_wait"], f"in the {load.name} scenario, which sends every sample at once")
        if load.is_serial and (self.streams or 1) > 1:
            given.refuse(["streams"], IN_SINGLE_STREAM)

    def check_batch_wait(self, given: Given) -> None:
        if self.batch_wait_ns and (self.batch or 1) == 1:
            given.refuse(["batch_wait"], "without a --batch of 2 or more")

    def input_files(self) -> Iterator[Path]:
        yield from super().input_files()
        yield from files_in_subfolders(self.inputs)
        if self.preprocess and self.inputs:
            yield from (file for file in self.inputs.rglob("[!.]*") if file.is_file())
        if isinstance(self.preprocess, str):
            yield Path(self.preprocess.rpartition(":")[0] or self.preprocess)

    def settings_json(self, system: Mapping[str, Any], length: Length, load: Load) -> dict[str, Any]:
        preprocess = getattr(self.preprocess, "__qualname__", self.preprocess and str(self.preprocess))
        own = {"samples": self.samples, "inputs": self.inputs and str(self.inputs), "preprocess": preprocess}
        return own | ({"workers": system.get("workers", self.workers)} if self.runs_in_workers else {})

    def more_streams(self) -> str:
        return f"--streams {(self.streams or 1) * 2}"
