"""Reads that are parsed late, in a row, amount to the same as reads that are parsed as they come."""

import json
from types import SimpleNamespace

import pytest

from npubench.loadgen.targets.http.exchange import Exchange
from npubench.loadgen.targets.http.text_reply import TextReply
from npubench.loadgen.targets.http.timers import Timers
from npubench.native.log import FailureCause

HEAD, END = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"0\r\n\r\n"
DONE, ERROR = b"data: [DONE]\n\n", b'data: {"error": {"message": "it broke"}}\n\n'


def event(text, finish=None):
    choice = {"delta": {"content": text}, "finish_reason": finish}
    return b"data: %b\n\n" % json.dumps({"id": "the same in each event", "choices": [choice]}).encode()


def framed(body, extra=0):
    return b"%x\r\n%b\r\n" % (len(body) + extra, body)


def tokens(count):
    return [framed(event(str(place))) for place in range(count)]


class Fed(Exchange):
    """The nth read comes at 1000 n, and is made n later."""

    def __init__(self, *reads, puts_off=True):
        super().__init__(TextReply(keeps_output=True))
        self._selector = SimpleNamespace(idle_at_ns=0, timers=Timers(), users=set())
        self.connected_ns = self.sent_ns = 0
        self.ends = []
        self._on_end = self.ends.append
        for place, data in enumerate([HEAD, *reads]):
            if not self.ends:
                (self.receive if puts_off else self._parse)(data, 1000 * place, 1001 * place)

    def summary(self):
        failure = self.failure and (self.failure.cause, self.failure.what, self.failure.quote)
        return len(self.ends), failure, self.reply.answer, self.reply.chunk_ns, self.reply.reads


def test_they_keep_their_times_order_and_lag():
    exchange = Fed(*tokens(100))
    assert 60 < len(exchange.reply.answer) < 100 and exchange.lag_ns == 100
    exchange.receive(framed(DONE) + END, 200_000, 200_001)
    answer, chunk_ns = [str(place) for place in range(100)], list(range(1000, 101_000, 1000))
    assert exchange.summary() == (1, None, answer, chunk_ns, 100)


@pytest.mark.parametrize("before", [3, 32])
@pytest.mark.parametrize("ending", [Exchange._expire, lambda exchange: exchange.lose(None), None])
@pytest.mark.parametrize(
    "odd",
    [
        [framed(event("a") + event("b"))],
        [framed(event("a")) + framed(event("b"))],
        [framed(event("a"))[:50], framed(event("a"))[50:]],
        [framed(event("a")[:50]), framed(event("a")[50:])],
        [framed(event("a" * 70_000))],
        [framed(event("a", "abort"))],
        [framed(event(7))],
        [framed(event("a"), extra=-9)],
        [framed(event("a"), extra=9)],
        [b"zz\r\n%b\r\n" % event("a")],
        [framed(b": alive\n\n")],
        [framed(ERROR)],
    ],
    ids=lambda reads: repr(reads)[-30:],
)
def test_whatever_comes_among_them_and_however_it_ends(before, odd, ending):
    def summary(puts_off):
        last = [] if ending else [framed(DONE), END]
        exchange = Fed(*tokens(before), *odd, *tokens(2), *last, puts_off=puts_off)
        if ending:
            ending(exchange)
        return exchange.summary()

    assert summary(True) == summary(False)


def test_an_error_and_the_end_are_not_put_off():
    assert Fed(*tokens(5), framed(ERROR)).failure.cause is FailureCause.SERVER_ERROR
    assert Fed(*tokens(5), framed(DONE)).reply.is_done
    assert Fed(*tokens(5), framed(event("a", "stop")) + END).ends
    assert Fed(*tokens(5), framed(event("a", "stop").rstrip()) + END).ends


def test_a_read_without_a_stamp_or_with_two_tokens_lags_since_the_read_before():
    for data, read_ns in ((framed(event("a")), 9000), (framed(event("a") + event("b")), 9001)):
        exchange = Fed(*tokens(5))
        exchange.receive(data, 9000, read_ns)
        assert exchange.lag_ns == read_ns - 5000
