"""The report of `npubench calibrate`."""

import shlex
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from .text import counted, printable


def calibration_view(report: dict[str, Any]) -> Group:
    table = Table(box=None, pad_edge=False)
    table.add_column("Family")
    for title in ("Kernels", "Time", "Before", "After"):
        table.add_column(title, justify="right")
    for row in [*report["families"], {**report, "family": "all"}]:
        table.add_row(
            "no rule" if row["family"] == "other" else row["family"],
            f"{row['kernels']:,}",
            f"{row['measured_ns'] / report['measured_ns']:.0%}",
            *(
                f"{row[when]['median_percent']:.1f} / {row[when]['p90_percent']:.1f}"
                for when in ("before", "after")
            ),
            style="bold" if row["family"] == "all" else None,
        )
    before, after = (report[when]["total_percent"] for when in ("before", "after"))
    lines = [f"The total time is off by {before:+.1f}% before and {after:+.1f}% after."]
    lines += [f"Left out: {counted(count, 'row')} {why}." for why, count in report["skipped_rows"].items()]
    if path := report["path"]:
        lines += [f"Wrote {path}", f"Use it with --device {shlex.quote('sim:' + path)}"]
    else:
        lines.append("Nothing was written: add -o my-card.yaml to keep the fit.")
    kernels = f"{counted(report['kernels'], 'distinct kernel')} in {counted(report['rows'], 'row')}"
    return Group(
        Text(printable(f"Simulated {report['base']}, fitted to {kernels}"), style="bold"),
        "Error on held-out kernels, median / p90 in %:",
        "",
        table,
        "",
        *(Text(printable(line), no_wrap=True, overflow="ignore") for line in lines),
    )
