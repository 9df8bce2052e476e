"""The requests for a model's samples, which are encoded before the clock runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .....device.graph.signature import Declared
from .....device.graph.tensor import TensorSpec
from ....datasets.prompts import Prompt, Prompts
from ....datasets.tensors import Samples, Tensors
from ..apis.kserve import KServe
from ..bodies import Asked, Bodies
from ..expected import Expected
from .outputs import KeptOutputs
from .reply import TensorsReply
from .wire import encode_request


@dataclass(frozen=True)
class KServeModel(KServe):
    """The API of one model, whose outputs are known."""

    outputs: Sequence[Declared]

    def reader(self, *, keeps_output: bool = False) -> TensorsReply:
        return TensorsReply(self.outputs, keeps_output=keeps_output)


class SampleNumbers(Prompts):
    """What the client is given for prompts. Each only names a sample, for `TensorBodies`."""

    tokenizer = None
    are_chats = have_exact_lengths = False

    def __getitem__(self, index: int) -> Prompt:
        return Prompt((), None, 0, False, None, fields={"sample": index})

    def take(self, index: int) -> Prompt:
        return self[index]

    def example(self) -> Prompt:
        return self[0]

    @property
    def warnings(self) -> list[str]:
        return []


@dataclass(frozen=True, kw_only=True)
class TensorBodies(Bodies):
    specs: Sequence[TensorSpec]
    samples: Samples[Tensors]
    is_binary: bool
    kept: KeptOutputs
    _encoded: dict[int, tuple[bytes, Asked]] = field(default_factory=dict)

    def load(self, indices: Sequence[int]) -> None:
        for index in self._encoded.keys() - set(indices):
            del self._encoded[index]
        for index in sorted(set(indices) - self._encoded.keys()):
            body, headers = encode_request(
                self.specs, self.samples[index], self.extra, is_binary=self.is_binary
            )
            self._encoded[index] = body, Asked(expected=Expected(sample=index), headers=headers)

    def make(self, prompt: Prompt) -> tuple[bytes, Asked]:
        return self._encoded[prompt.fields["sample"]]

    def keep_shapes(self, asked: Asked, shapes: tuple[tuple[int, ...], ...]) -> None:
        self.kept.shapes[asked.expected.sample] = shapes

    def describe(self) -> Mapping[str, Any]:
        return {"tensors_as": "binary" if self.is_binary else "json"}
