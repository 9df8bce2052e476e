"""A Document as GitHub's and GitLab's Markdown. It has the tables, and no charts."""

import re
from collections.abc import Iterable, Iterator

from ..text import counted, printable
from .document import SIMULATED, Document, Table

_MOST_ROWS = 100  # GitHub drops a step's summary that is over 1 MiB
_SIGNS = {"good": "\u2705 ", "bad": "\u274c ", "unsure": "\u2754 ", "plain": ""}
_MARKUP = re.compile(r"[\\`*\[\]|~#!{}]|(?<![^\W_])_|_(?![^\W_])")
# Addresses, mentions, references, emoji and maths are found after escapes are undone. Only code is exempt.
_LIVE_WORD = re.compile(r"(\S*(?:://|www\.|[@$]|[#!]\d|:[\w+-]+:)\S*)", re.IGNORECASE)


def render_markdown(document: Document) -> str:
    blocks = [f"## {_SIGNS[document.tone]}{escaped(document.badge)}: {escaped(document.title)}"]
    if document.simulated:
        blocks.append(f"> **SIMULATED.** {SIMULATED}")
    blocks.append("\n".join(_fact(label, text) for label, text in document.facts))
    for section in document.sections:
        if section.tables:
            blocks.append(f"### {escaped(section.title)}")
            blocks += ["\n".join(_table(table)) for table in section.tables]
            blocks += map(_paragraph, section.notes)
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def escaped(text: str, *, in_table: bool = False) -> str:
    pieces = _LIVE_WORD.split(printable(text).strip())
    return "".join(
        _code(piece, in_table) if place % 2 else _prose(piece) for place, piece in enumerate(pieces)
    )


def _prose(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _code(word: str, in_table: bool) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    padding = " " * ("`" in word)
    return fence + padding + (word.replace("|", "\\|") if in_table else word) + padding + fence


def _fact(label: str, text: str) -> str:
    return f"- **{escaped(label)}:** {escaped(text)}" if label else f"  - {_paragraph(text)}"


def _paragraph(text: str) -> str:
    """Its first characters could otherwise start a list or a rule."""
    return re.sub(r"^(\d*)([-+]|(?<=\d)[.)](?= ))", r"\1\\\2", escaped(text))


def _table(table: Table) -> Iterator[str]:
    yield _row(table.header)
    yield "|" + "".join("---|" if each in table.text_columns else "--:|" for each in range(len(table.header)))
    for place, row in enumerate(table.rows):
        if place < _MOST_ROWS or place == table.marked_row:
            yield _row(row, bold=place == table.marked_row)
    if (left_out := len(table.rows) - _MOST_ROWS - ((table.marked_row or 0) >= _MOST_ROWS)) > 0:
        yield f"\n{counted(left_out, 'more row')} left out."


def _row(cells: Iterable[str], *, bold: bool = False) -> str:
    texts = (escaped(cell, in_table=True) for cell in cells)
    return "| " + " | ".join(f"**{text}**" if bold and text else text for text in texts) + " |"
