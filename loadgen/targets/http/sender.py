"""Does all the work of a request that grows with its connections and tokens. It lives on a loop's thread."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ....native.log import CountedBy
from ...datasets.prompts.tokenizer import Tokenizer
from . import outcomes
from .apis.base import Api
from .endpoint import Endpoint
from .exchange import Exchange
from .failures import quoted
from .key import ApiKey
from .orders import OnOutcome, Order, lost
from .reply import UNKNOWN
from .selector import PacedSelector
from .session import Session, allow_many_connections
from .tls import tls_context


class Route(NamedTuple):
    """What first contact found out about a replica."""

    url: str
    """As the user gave it."""
    route: str
    reuses: bool
    greeting_tokens: int


@dataclass(frozen=True)
class SenderSetup:
    """It can be pickled, and then holds the key."""

    endpoint: Endpoint
    routes: tuple[Route, ...]
    api: Api
    key: ApiKey
    tokenizer: Tokenizer | None


class Sender:
    """Make it on the thread of the LoopThread whose selector it gets."""

    def __init__(
        self,
        setup: SenderSetup,
        selector: PacedSelector,
        on_outcome: OnOutcome,
        sessions: Sequence[Session] = (),
    ) -> None:
        """`sessions` are those of first contact, where that was made on this loop."""
        self._setup, self._on_outcome = setup, on_outcome
        if not sessions:
            allow_many_connections()
            tls = tls_context(setup.endpoint)
            sessions = [Session(selector, setup.key, tls, to.url, reuses=to.reuses) for to in setup.routes]
        self._sessions = sessions
        self._open: set[Exchange] = set()
        self._counter = ThreadPoolExecutor(1, thread_name_prefix="npubench tokenizer")
        self._loop = asyncio.get_running_loop()

    def send(self, order: Order) -> None:
        setup = self._setup
        exchange = Exchange(setup.api.reader(keeps_output=order.keeps_output))
        session, url = self._sessions[order.place], setup.routes[order.place].route
        self._open.add(exchange)
        timeout_ns, on_end = setup.endpoint.timeout_ns or 0, partial(self._count, order)
        try:
            exchange.start(session, url, order.body, order.asked, order.due_ns, timeout_ns, on_end)
        except Exception as error:
            exchange.abandon()
            self._give_up(order, exchange, error)

    async def abandon(self) -> None:
        while self._open:
            self._open.pop().abandon()

    async def close(self) -> None:
        await self.abandon()
        self._counter.shutdown(wait=False, cancel_futures=True)
        for session in self._sessions:
            session.close()

    def _count(self, order: Order, exchange: Exchange) -> None:
        reply, tokenizer = exchange.reply, self._setup.tokenizer
        if exchange.fault:
            self._give_up(order, exchange, exchange.fault)
        elif exchange.failure or not self._setup.api.yields_tokens:
            self._report(order, exchange, lambda: (1, UNKNOWN))
        elif reply.output_tokens > 0:
            self._report(order, exchange, lambda: (reply.output_tokens, CountedBy.USAGE))
        elif tokenizer:
            text = "".join(reply.texts).encode(errors="replace").decode()
            counted = self._loop.run_in_executor(self._counter, tokenizer.count, text)
            counted.add_done_callback(
                lambda _: self._report(
                    order, exchange, lambda: (max(counted.result(), 1), CountedBy.TOKENIZER)
                )
            )
        else:
            self._report(order, exchange, partial(outcomes.count_by_events, reply, order.asked.limit))

    def _report(self, order: Order, exchange: Exchange, count: Callable[[], tuple[int, int]]) -> None:
        if exchange not in self._open:  # abandoned while it was being counted
            return
        key, greeting_tokens = self._setup.key, self._setup.routes[order.place].greeting_tokens
        try:
            if exchange.failure:
                outcome = outcomes.failed(order, exchange, key)
            else:
                outcome = outcomes.succeeded(order, exchange, count(), greeting_tokens, key)
        except Exception as error:
            self._give_up(order, exchange, error)
        else:
            self._open.remove(exchange)
            self._on_outcome(outcome)

    def _give_up(self, order: Order, exchange: Exchange, error: Exception) -> None:
        self._open.discard(exchange)
        what = f"the HTTP client raised {type(error).__name__}: {quoted(str(error), self._setup.key)}"
        outcome = lost(order.number, order.due_ns, what)
        outcome.ends_test = True
        self._on_outcome(outcome)
