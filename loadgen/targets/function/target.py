"""`file.py:name`, `package.module:name`, or a callable."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ....errors import UsageError
from ....profiler.record.options import ProfileOptions
from ...loads.base import Load
from ...options import values
from ...options.given import Given
from ...options.option import Group, Option
from ...rules.settings import Mode
from ..base import OnStage, Use
from ..batched import Batched

if TYPE_CHECKING:
    from ....device.graph.tensor import TensorSpec
    from ...engine.system import System


@dataclass(frozen=True)
class FunctionTarget(Batched):
    noun = "a Python function"

    sync: Annotated[
        bool,
        Option(Group.FUNCTIONS, "", values.switch, "Wait for a function's GPU or NPU after each call (on)."),
    ] = True

    @classmethod
    def claims(cls, named: Any, values: Mapping[str, Any]) -> bool:
        if callable(named):
            return True
        if named.lower().endswith(".py"):
            raise UsageError(f"name the function to call, as in {named}:infer")
        return ":" in named and not named.lower().endswith((".onnx", ".om"))

    @property
    def name(self) -> str:
        if callable(self.named):
            return str(getattr(self.named, "__name__", type(self.named).__name__))
        return self.text.rpartition(":")[2]

    @property
    def text(self) -> str:
        return self.name if callable(self.named) else self.named

    def title(self, system: Mapping[str, Any]) -> tuple[str, str]:
        return os.path.basename(self.text), ""

    def check(self, given: Given, load: Load, mode: Mode) -> None:
        given.refuse(["save_outputs"], f"when the target is {self.noun}")
        super().check(given, load, mode)

    def check_profile(self, profile: ProfileOptions) -> None:
        """Only once it is imported does it show whether it uses a card."""

    def check_with(self, others: Sequence["FunctionTarget"], use: Use, on_stage: OnStage) -> None:
        from .calling import MOST_THREADS

        if self is not others[0] and (self.streams or 1) > MOST_THREADS:  # only an async function may be
            self.open(use, on_stage).close()

    def input_files(self) -> Iterator[Path]:
        yield from super().input_files()
        if not callable(self.named):
            yield Path(self.text.rpartition(":")[0])

    def open(self, use: Use, on_stage: OnStage) -> "System":
        from .system import FunctionSystem

        return FunctionSystem(
            self.named,
            inputs=self.inputs,
            samples=self.samples,
            reader=self.reader,
            batch=self.batch,
            batch_wait_ns=self.batch_wait_ns,
            streams=self.streams,
            sync=self.sync,
        )

    def joined_outputs(self, layouts: "Sequence[Sequence[TensorSpec]]") -> "Sequence[TensorSpec]":
        from .outputs import OutputWatcher

        return OutputWatcher(layouts).specs()

    def more_capacity(self, batch: int) -> str:
        batching = f", or --batch {batch} if the function can take a list" if (self.batch or 1) == 1 else ""
        return f"For more capacity, try {self.more_streams()}{batching}."
