"""Which of a reply's tokens were seen to arrive, and so may share the time after its first one.

The server's count includes tokens that a parser held back, that a proxy buffered or that have no text. If
they were made before the first text, dividing by all of them gives a TPOT that the server never reached.
"""

import re
from itertools import filterfalse, pairwise
from typing import NamedTuple

from ....native.log import Finish
from .reply import Reply

# Roughly where tokenizers split text before they look anything up, so one token is one piece.
_PIECE = re.compile(
    r"[!-/:-@\[-`{-~]?[A-Za-z]{1,12}|[!-/:-@\[-`{-~]+|[\u3040-\ud7af]{1,2}|[^\x00-\x7f]{1,3}|\S"
)
_MOST_TOKENS_PER_PIECE = 1.5
_FASTEST_STEP_NS = 500_000  # events that come closer than this were waiting to be sent
_BURST_SHARE = 0.1  # of the mean time per token
_NEGLIGIBLE = 0.02  # of the tokens: the estimate from text is no better
_EVEN_PACE = 1.25  # between the quartiles of the gaps
_BYTES_TOLERANCE = 0.1  # of the tokens
_UNSTREAMED_TOKENS = 2  # a swallowed <think>, and the end mark
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 24, 50_000


class Pace(NamedTuple):
    chunk_ns: list[int]
    """When the first token came, and each later chunk of text."""
    reads: int
    """1 if there is no TPOT."""
    early_tokens: int
    """How many besides the first had been made when it came."""


class _Arrivals(NamedTuple):
    """Events that held tokens, in order."""

    at_ns: list[int]
    tokens: list[float]


class _Estimates(dict[str, float]):
    """The tokens in a text. Nearly every text is one entry of a vocabulary, and is remembered."""

    def __missing__(self, text: str) -> float:
        pieces = len(_PIECE.findall(text))
        tokens = pieces * _MOST_TOKENS_PER_PIECE if pieces > 1 else 1
        if len(text) <= _LONGEST_REMEMBERED and len(self) < _MOST_REMEMBERED:
            self[text] = tokens
        return tokens


_tokens_in = _Estimates().__getitem__


def most_tokens_seen(reply: Reply) -> float:
    """The most that its events can plausibly hold."""
    return sum(map(_tokens_by_bytes, reply.texts)) + len(reply.blank_ns)


def pace_of(reply: Reply, tokens: int, sent_ns: int) -> Pace:
    arrivals, blanks_first = _arrivals(reply, tokens)
    first_ns = arrivals.at_ns[0]
    chunk_ns = [first_ns, *reply.chunk_ns] if blanks_first or not reply.chunk_ns else reply.chunk_ns
    reads = len(set(arrivals.at_ns))
    if tokens == 1:
        return Pace(chunk_ns, reads, 0)

    span_ns = reply.end_ns - first_ns
    # No token was made before the request went out, or before an event that opened the reply ahead of it.
    opened_ns = reply.opened_ns if _opened_before(reply, first_ns) else sent_ns
    # These many came after the first even if the server began on the tokens at that moment.
    fewest = (tokens - 1) * span_ns / max(reply.end_ns - opened_ns, span_ns, 1)
    later = _after_first_burst(arrivals, span_ns / (tokens - 1))
    if span_ns < _FASTEST_STEP_NS * (tokens - 1) and span_ns * 20 < first_ns - sent_ns:
        timed = 0.0  # it was made whole, and then sent in a hurry
    elif later and not blanks_first and 0 < reply.tokens_at_first_text < tokens:
        timed = min(tokens - reply.tokens_at_first_text, max(fewest, _steps(later, first_ns, span_ns)))
    elif later:
        timed = max(fewest, _steps(later, first_ns, span_ns), 1)
    elif tokens == 2 and len(arrivals.at_ns) == 1 and reply.finish in (Finish.STOP, Finish.EARLY):
        timed = span_ns > 0  # one word and its end mark
    else:
        timed = fewest if fewest * 2 > tokens - 1 else 0
    early = max(tokens - 1 - round(timed), 0)
    if early == tokens - 1:
        return Pace(chunk_ns, 1, early)
    return Pace(chunk_ns, max(reads, 2), early if early > tokens * _NEGLIGIBLE else 0)


def _steps(later: _Arrivals, first_ns: int, span_ns: int) -> float:
    """How many tokens the whole span holds, at the pace of those that were seen."""
    return sum(later.tokens) * span_ns / (later.at_ns[-1] - first_ns)


def _arrivals(reply: Reply, tokens: int) -> tuple[_Arrivals, bool]:
    """With whether the first of them had no text."""
    count = _tokens_by_bytes if _has_byte_tokens(reply, tokens) else _tokens_in
    seen_ns, counts = reply.chunk_ns, list(map(count, reply.texts))
    first_text_ns = seen_ns[0] if seen_ns else reply.end_ns + 1
    if among := [(ns, 1.0) for ns in reply.blank_ns if first_text_ns <= ns <= reply.end_ns]:
        merged = sorted([*zip(seen_ns, counts, strict=True), *among])
        seen_ns, counts = [ns for ns, _ in merged], [each for _, each in merged]
    # An empty event may also be a sign of life, so it is a token only if the count and the pace say so.
    missing = tokens - round(sum(counts))
    blanks = [ns for ns in reply.blank_ns if ns < first_text_ns][-missing:] if missing > 0 else []
    if blanks and len(blanks) < missing - _UNSTREAMED_TOKENS and len(seen_ns) < 2:
        blanks = []
    if blanks and len(seen_ns) > 1:
        usual_gap_ns = (seen_ns[-1] - first_text_ns) / (len(seen_ns) - 1)
        if first_text_ns - blanks[0] > 3 * usual_gap_ns * len(blanks):
            blanks = []
    return _Arrivals(blanks + seen_ns or [reply.end_ns], [1.0] * len(blanks) + counts or [1]), bool(blanks)


def _has_byte_tokens(reply: Reply, tokens: int) -> bool:
    """A token can be part of a character. Assumed without evidence, that would hide those held back."""
    foreign = list(filterfalse(str.isascii, reply.texts))
    if not foreign or _opened_before(reply, reply.chunk_ns[0]):
        return False
    if abs(sum(map(_tokens_by_bytes, reply.texts)) - tokens) <= tokens * _BYTES_TOLERANCE:
        return True
    if sum(len(text.strip()) > 1 for text in foreign) * 4 > len(foreign):  # its tokens are whole words
        return False
    # Characters that take different numbers of tokens come at different paces.
    gaps = sorted(later - earlier for earlier, later in pairwise(reply.chunk_ns))
    is_even = len(gaps) > 3 and gaps[-1 - len(gaps) // 4] < _EVEN_PACE * gaps[len(gaps) // 4]
    return len(foreign) < len(reply.texts) or not is_even


def _tokens_by_bytes(text: str) -> float:
    return _tokens_in(text) if text.isascii() else len(text.encode(errors="replace"))


def _opened_before(reply: Reply, at_ns: int) -> bool:
    return 0 <= reply.opened_ns < at_ns - 4 * _FASTEST_STEP_NS


def _after_first_burst(arrivals: _Arrivals, mean_gap_ns: float) -> _Arrivals | None:
    longest_ns, at_ns = min(mean_gap_ns * _BURST_SHARE, 2 * _FASTEST_STEP_NS), arrivals.at_ns
    for place in range(1, len(at_ns)):
        if at_ns[place] - at_ns[place - 1] > longest_ns:
            return _Arrivals(at_ns[place:], arrivals.tokens[place:])
    return None
