"""The chips that can be simulated. Each is a YAML file in chip_files/; docs/models.md explains the keys."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import UsageError

FORMAT = 1
_FOLDER = Path(__file__).with_name("chip_files")
_CUBE_MULTIPLY_ADDS = 16**3  # fp16, in one cycle of one cube core


@dataclass(frozen=True)
class Chip:
    name: str
    cube_cores: int
    vector_cores: int
    clock_hz: int
    l2_bytes: int
    memory_bytes: int
    memory_bytes_per_second: int
    host_link_bytes_per_second: int  # each way
    copy_overhead_ns: int  # of one copy to or from the host
    launch_overhead_ns: int  # of one execution of a model
    kernel_overhead_ns: int  # of each kernel within it

    @property
    def fp16_flops_per_second(self) -> int:
        return 2 * _CUBE_MULTIPLY_ADDS * self.cube_cores * self.clock_hz


def chip_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def proper_name(name: str) -> str:
    """Case, separators and a leading "Ascend" do not matter."""
    names = chip_names()
    found = next((known for known in names if _key(known) == _key(name)), None)
    if found is None:
        raise UsageError(f"there is no simulated chip {name!r}: choose from {', '.join(names)}")
    return found


def load_chip(name: str) -> Chip:
    import yaml

    path = _FOLDER / f"{proper_name(name)}.yaml"
    figures = yaml.safe_load(path.read_bytes())
    if (version := figures.pop("format", None)) != FORMAT:
        raise UsageError(f"{path} has format {version}, and npubench reads {FORMAT}")
    return Chip(**figures)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower()).removeprefix("ascend")
