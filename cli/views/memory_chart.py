"""Live and reserved memory over a trace, as an area chart."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from ...allocator.report import Moment
from ...units import format_size

_ROWS = 7
_AXIS_WIDTH = 12
_EIGHTHS = " \u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"
_UNICODE = {"live": "\u2588", "reserved": "\u2591", "limit": "\u254c", "axis": "\u2502", "tick": "\u2524"}
_ASCII = {"live": "#", "reserved": ".", "limit": "-", "axis": "|", "tick": "+"}


class MemoryChart:
    """Each column shows the highest values of its events, so no peak is lost."""

    def __init__(self, timeline: Sequence[Moment], policy: str, capacity_bytes: int | None) -> None:
        self._timeline = timeline
        self._policy = policy
        self._capacity_bytes = capacity_bytes

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        top = max((moment.reserved_bytes for moment in self._timeline), default=0)
        if not top:
            return
        marks = _ASCII if options.ascii_only else _UNICODE
        columns = _columns(self._timeline, max(options.max_width - _AXIS_WIDTH - 2, 8))
        capacity = self._capacity_bytes
        limit_row = capacity * _ROWS // top if capacity is not None and capacity < top else None
        yield Text()
        for row in reversed(range(_ROWS)):
            label = format_size(top) if row == _ROWS - 1 else "0" if row == 0 else ""
            line = Text()
            if row == limit_row:
                line.append(f"{format_size(capacity or 0):>{_AXIS_WIDTH - 2}} {marks['tick']}", "red")
            else:
                line.append(f"{label:>{_AXIS_WIDTH - 2}} {marks['tick' if label else 'axis']}", "dim")
            for live, reserved in columns:
                live_rows, reserved_rows = live / top * _ROWS - row, reserved / top * _ROWS - row
                # A part of a block gives a smooth outline, but under the reserved area it would leave a hole.
                if not options.ascii_only and reserved_rows - live_rows < 0.5 and live_rows >= 1 / 16:
                    line.append(_EIGHTHS[min(round(live_rows * 8), 8)], "cyan")
                elif live_rows >= 0.5:
                    line.append(marks["live"], "cyan")
                elif reserved_rows >= 0.5:
                    line.append(marks["reserved"], "dim")
                else:
                    line.append(marks["limit"] if row == limit_row else " ", "red")
            if limit_row is not None and row >= limit_row:
                for column, (_, reserved) in enumerate(columns, _AXIS_WIDTH):
                    if reserved > (capacity or 0):
                        line.stylize("red", column, column + 1)
            yield line
        legend = Text.assemble(
            (marks["live"], "cyan"), (f" live  {marks['reserved']} reserved by {self._policy}", "dim")
        )
        order = "first to last event"
        if (gap := len(columns) - len(legend) - len(order)) >= 2:
            legend.append(" " * gap + order, "dim")
        yield Text(" " * _AXIS_WIDTH) + legend


def _columns(timeline: Sequence[Moment], width: int) -> list[tuple[int, int]]:
    """The moments are evenly spaced."""
    columns = []
    for column in range(width):
        start = column * len(timeline) // width
        moments = timeline[start : max((column + 1) * len(timeline) // width, start + 1)]
        columns.append((max(m.live_bytes for m in moments), max(m.reserved_bytes for m in moments)))
    return columns
