"""The outputs of one inference."""

from collections.abc import Mapping, Sequence
from typing import Any

from .....device.graph.signature import Declared
from ..expected import Expected
from ..whole_reply import WholeReply, wrong_output
from .outputs import data_of, shapes_of
from .wire import JSON_LENGTH, decode_output


class TensorsReply(WholeReply):
    output_field = "outputs"
    noun = "a KServe inference"

    def __init__(self, wanted: Sequence[Declared], *, keeps_output: bool) -> None:
        """With none `wanted`, it takes the outputs that come."""
        super().__init__(keeps_output=keeps_output)
        self._wanted = wanted
        self._json_length = ""
        self._binary = memoryview(b"")
        self.outputs: dict[str, Any] = {}

    def begin(self, headers: Mapping[str, str], expected: Expected) -> None:
        super().begin(headers, expected)
        self._json_length = headers.get(JSON_LENGTH, "")

    def json_part(self, body: bytes) -> bytes:
        length = int(self._json_length) if self._json_length.isdecimal() else len(body)
        self._binary = memoryview(body)[length:]
        return body[:length]

    def take_all(self, items: list[Any]) -> None:
        found = {item["name"]: self._decode(item) for item in items}
        for each in self._wanted:
            if each.name not in found:
                raise wrong_output("the reply lacks one of the model's outputs", each.name)
            if not fits(shape := getattr(found[each.name], "shape", None), each):
                raise wrong_output(f"an output has the unexpected shape {list(shape or ())}", each.name)
        # Triton gives them in any order.
        self.outputs = {each.name: found[each.name] for each in self._wanted} or found
        if self.keeps_output:
            self.data, self.shapes = data_of(self.outputs), shapes_of(self.outputs)

    def _decode(self, item: dict[str, Any]) -> Any:
        binary, size = None, (item.get("parameters") or {}).get("binary_data_size")
        if size is not None:
            binary, self._binary = self._binary[:size], self._binary[size:]
        try:
            return decode_output(item, binary)
        except ValueError:
            raise wrong_output("an output's values do not fill its shape", str(item["name"])) from None


def fits(shape: Sequence[int] | None, declared: Declared) -> bool:
    if shape is None or declared.axes is None:
        return True
    pairs = zip(declared.axes, shape, strict=False)
    return len(shape) == len(declared.axes) and all(isinstance(axis, str) or axis == n for axis, n in pairs)
