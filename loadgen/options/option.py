"""An option is an annotated field of the part that owns it. Its flag, key and keyword follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, TypeVar

from .lists import Listing
from .values import Parser

Part = TypeVar("Part")


class Group(Enum):
    """The headings of `run --help`, in their order."""

    LOAD = "Load and bounds"
    LENGTH = "Length"
    FILES = "Results and settings files"
    INPUTS = "Inputs"
    BATCHING = "Batching (models and functions)"
    MODELS = "Models"
    SIMULATOR = "Models on the simulator"
    CARDS = "Models on an Ascend card"
    FUNCTIONS = "Python functions"
    SERVERS = "LLM servers"
    SIMULATED_SERVERS = "Simulated LLM servers"
    WORKERS = "More processes and hosts"
    ACCURACY = "Accuracy (with --mode accuracy or submission)"


@dataclass(frozen=True)
class Option:
    group: Group
    metavar: str
    parse: Parser[Any]
    help: str
    listing: Listing | None = None
    """With one, it takes a list too, and that makes a sweep."""
    is_private: bool = False
    """It may hold a secret, so no report shows its value."""
    is_repeated: bool = False
    """Its values hold commas, so its flag is given again for each."""

    def read(self, value: Any, name: str) -> Any:
        return self.listing.read(self.parse, value, name) if self.listing else self.parse(value, name)


def flag(name: str) -> str:
    return "the target" if name == "target" else "--" + name.replace("_", "-")


def _fields_of(part: type) -> dict[str, tuple[str, Option]]:
    """A field has its option's name, with `_ns` added to a duration."""
    return {
        field.name.removesuffix("_ns"): (field.name, note)
        for field in fields(part)
        for note in getattr(field.type, "__metadata__", ())
        if isinstance(note, Option)
    }


def options_of(*parts: type) -> dict[str, Option]:
    return {name: option for part in parts for name, (_, option) in _fields_of(part).items()}


def build(part: type[Part], values: Mapping[str, Any], **others: Any) -> Part:
    """Gives a part those of the parsed values that it owns."""
    owned = {field: values[name] for name, (field, _) in _fields_of(part).items() if name in values}
    return part(**owned, **others)


def values_of(part: Any) -> dict[str, Any]:
    return {name: getattr(part, field) for name, (field, _) in _fields_of(type(part)).items()}
