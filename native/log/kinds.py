"""The kinds of record and their fields, as kinds.c lists them."""

from functools import cache
from itertools import count, takewhile

from .._core import lib
from ..strings import text_of


@cache
def field_names(kind: str) -> list[str]:
    number = kind_number(kind)
    names = takewhile(bool, (lib.nb_record_field_name(number, position) for position in count()))
    return [text_of(name) for name in names]


@cache
def kind_number(kind: str) -> int:
    for number in range(lib.NB_RECORD_KINDS):
        if text_of(lib.nb_record_kind_name(number)) == kind:
            return number
    raise ValueError(f"there is no kind of record named {kind!r}")
