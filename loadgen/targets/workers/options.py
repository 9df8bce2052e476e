"""--workers and --ray, for the targets that take them."""

import re
from typing import Annotated, Any

from ....errors import UsageError
from ...options import values
from ...options.option import Group, Option

MOST_WORKERS = 512  # each may log from a thread of its own, and the log serves 1,024
OWN_CLUSTER = "local"


def _address(value: Any, name: str) -> str:
    written = values.text(value, name).strip()
    if written.lower() in (OWN_CLUSTER, "auto"):
        return written.lower()
    if not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}", written):
        raise UsageError(
            f"{name} takes local, auto, or the HOST:PORT that `ray start --head` printed, as in "
            "10.0.0.1:6379; run npubench on one of that cluster's nodes"
        )
    return written


WorkerCount = Annotated[
    int | None,
    Option(
        Group.WORKERS,
        "N",
        values.count(1, MOST_WORKERS),
        "Processes: a server's clients (as many as the load needs), or copies of a model or function.",
    ),
]
RayAddress = Annotated[
    str | None,
    Option(Group.WORKERS, "ADDRESS", _address, "Run them on this Ray cluster's nodes, or on a local one."),
]
