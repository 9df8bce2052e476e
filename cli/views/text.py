"""Text from users, and numbers, made fit for a terminal."""

import unicodedata

# Controls, invisible formatting such as right-to-left overrides, undecodable bytes, and line separators.
_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """Spells out every character that a terminal would act on, newlines included."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE else char for char in text)


def format_rate(rate: float) -> str:
    """At least three significant digits: `0.0125`, `12.5`, `1,250`."""
    return f"{rate:,.0f}" if rate >= 999.5 or rate == 0 else f"{rate:.1f}" if rate >= 10 else f"{rate:#.3g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
