"""Names in a CSV file, kept from becoming a spreadsheet's formula, number or date."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")
_SAFE_START = re.compile(r"[^\W\d]|/")
_TAKEN_FOR_A_VALUE = re.compile(
    r"true|false|n/?a|nan|null|none|inf"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .]?\d[\d, ]*",
    re.IGNORECASE,
)
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
_LATER_FORMULA = re.compile(r"""([;\t\n])(?=[ "']*[-=+@])""")
_GUARDED_FORMULA = re.compile(r"""([;\t\n])'(?=[ "']*[-=+@])""")


def as_text(name: str) -> str:
    """The cell for a name: behind an apostrophe, if it needs one. Control characters are spelled out."""
    if not name:
        return "N/A"
    name = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], name)
    name, guards = _LATER_FORMULA.subn(r"\1'", name)
    plain = _SAFE_START.match(name) and name == name.strip() and not _TAKEN_FOR_A_VALUE.fullmatch(name)
    return name if plain and not guards else "'" + name


def from_text(cell: str) -> str:
    """The name in a cell, or "" if there is none."""
    if cell.startswith("'"):
        return _GUARDED_FORMULA.sub(r"\1", cell[1:])
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return "" if cell in ("N/A", "#N/A") else cell
