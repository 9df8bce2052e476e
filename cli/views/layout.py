"""What gives every report the same look."""

import re
import textwrap

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .text import printable

LABEL_WIDTH = 10
BADGES = {"VALID": "bold reverse green", "INVALID": "bold reverse red", None: "bold reverse cyan"}


def headline(verdict: str | None, subject: Text, simulated: bool) -> Text:
    badge = (f" {verdict or 'DONE'} ", BADGES[verdict])
    return Text.assemble(" ", badge, " ", subject, ("  SIMULATED" * simulated, "bold yellow"))


def labelled(rows: list[tuple[Text, Text]]) -> Padding:
    grid = Table.grid()
    grid.add_column(width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return Padding(grid, (0, 0, 0, 2), expand=False)


def wrapped(sentences: list[str], width: int) -> Text:
    """A flag stays on one line with its value, so that it can be copied."""
    glued = (re.sub(r"(--[a-z-]+) (?=\d|sim:)", "\\1\0", printable(each)) for each in sentences)
    room = max(width - LABEL_WIDTH - 2, 1)
    return Text(
        "\n".join(textwrap.fill(each, room, break_on_hyphens=False) for each in glued).replace("\0", " ")
    )
