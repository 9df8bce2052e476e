"""Takes and refuses the same values as LoadGen's bindings, with a TypeError that names the argument."""

import copy
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

T = TypeVar("T")
SignedInt = Annotated[int, "32 bits, signed"]
"""A plain `int` field is unsigned and has 64 bits."""


def _refusal(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {value!r:.80}")


def _is_number(value: object) -> bool:
    return hasattr(type(value), "__index__") or hasattr(type(value), "__float__")


def _integer(name: str, value: Any, allowed: range, wanted: str) -> int:
    if _is_number(value) and not isinstance(value, float) and int(value) in allowed:
        return int(value)
    raise _refusal(name, wanted, value)


def unsigned(name: str, value: object) -> int:
    return _integer(name, value, range(2**64), "an int from 0 to 2**64 - 1")


def signed(name: str, value: object) -> int:
    return _integer(name, value, range(-(2**31), 2**31), "an int from -2**31 to 2**31 - 1")


def real(name: str, value: Any) -> float:
    if not _is_number(value):
        raise _refusal(name, "a number", value)
    try:
        return float(value)
    except OverflowError:
        raise TypeError(f"{name} is too large for a float") from None


def switch(name: str, value: object) -> bool:
    if not hasattr(type(value), "__bool__"):
        raise _refusal(name, "a bool", value)
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise _refusal(name, "a str", value)
    return os.fsdecode(value)


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise _refusal(name, f"a {kind.__name__}", value)
    return value


def callback(name: str, value: Callable[..., T] | None) -> Callable[..., T | None]:
    """None stands for a callback that does nothing."""
    if value is None:
        return lambda *_: None
    if not callable(value):
        raise _refusal(name, "callable", value)
    return value


_CHECK_BY_TYPE: dict[object, Callable[[str, Any], object]] = {
    int: unsigned,
    SignedInt: signed,
    float: real,
    bool: switch,
    str: text,
}


class CheckedFields:
    """Base of a dataclass with slots, whose public fields only take values of their declared types."""

    __slots__ = ()

    if not TYPE_CHECKING:  # a type checker would take __setattr__ as leave to assign any name

        def __setattr__(self, name, value):
            field = self.__dataclass_fields__.get(name)
            if field and not name.startswith("_"):
                check = _CHECK_BY_TYPE.get(field.type)
                # As in C++, a settings object is assigned by value.
                value = check(name, value) if check else copy.copy(instance(name, value, field.type))
            object.__setattr__(self, name, value)
