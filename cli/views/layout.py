"""What gives every report the same look."""

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

LABEL_WIDTH = 10


def labelled(rows: list[tuple[Text, Text]]) -> Padding:
    grid = Table.grid()
    grid.add_column(width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return Padding(grid, (0, 0, 0, 2), expand=False)
