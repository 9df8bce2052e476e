"""Does all the work of a request that grows with its connections and tokens. It lives on a loop's thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp

from ....native.log import CountedBy
from ...datasets.prompts.tokenizer import Tokenizer
from . import outcomes
from .apis.base import Api
from .connections import allow_many_connections, open_session
from .endpoint import Endpoint
from .exchange import Exchange
from .failures import quoted
from .key import ApiKey
from .orders import OnOutcome, Order, Outcome, lost
from .reply import UNKNOWN, Reply
from .selector import PacedSelector, now_ns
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
        sessions: Sequence[aiohttp.ClientSession] = (),
    ) -> None:
        """`sessions` are those of first contact, where that was made on this loop."""
        self._setup, self._selector, self._on_outcome = setup, selector, on_outcome
        if not sessions:
            allow_many_connections()
            tls = tls_context(setup.endpoint)
            sessions = [
                open_session(selector, setup.key, tls, to.url, reuses=to.reuses) for to in setup.routes
            ]
        self._sessions = sessions
        self._tasks: set[asyncio.Task[None]] = set()
        self._counter = ThreadPoolExecutor(1, thread_name_prefix="npubench tokenizer")
        self._loop = asyncio.get_running_loop()

    def send(self, order: Order) -> None:
        task = self._loop.create_task(self._serve(order))
        self._tasks.add(task)
        task.add_done_callback(self._retire)
        self._selector.is_busy = True

    async def abandon(self) -> None:
        """Closing a request's connection makes the server drop it too."""
        tasks, self._tasks = self._tasks, set()
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        await self.abandon()
        self._counter.shutdown(wait=False, cancel_futures=True)
        for session in self._sessions:
            await session.close()

    def _retire(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._selector.is_busy = bool(self._tasks)

    async def _serve(self, order: Order) -> None:
        try:
            outcome = await self._exchange(order)
        except Exception as error:
            what = f"the HTTP client raised {type(error).__name__}: {quoted(str(error), self._setup.key)}"
            outcome = lost(order.number, order.due_ns, what)
            outcome.ends_test = True
        if asyncio.current_task() in self._tasks:  # or it was abandoned just as it timed out
            self._on_outcome(outcome)

    async def _exchange(self, order: Order) -> Outcome:
        setup, to = self._setup, self._setup.routes[order.place]
        while (early_ns := order.due_ns - now_ns()) > 0:
            await asyncio.sleep(early_ns / 1e9)
        exchange = Exchange(setup.api.reader(keeps_output=order.keeps_output))
        timeout_ns = setup.endpoint.timeout_ns or 0
        await exchange.post(self._sessions[order.place], to.route, order.body, order.asked, timeout_ns)
        if exchange.failure:
            return outcomes.failed(order, exchange, setup.key)
        count = await self._count(exchange.reply, order.asked.limit)
        return outcomes.succeeded(order, exchange, count, to.greeting_tokens, setup.key)

    async def _count(self, reply: Reply, limit: int) -> tuple[int, int]:
        if not self._setup.api.yields_tokens:
            return 1, UNKNOWN
        if reply.output_tokens > 0:
            return reply.output_tokens, CountedBy.USAGE
        if tokenizer := self._setup.tokenizer:
            text = "".join(reply.texts).encode(errors="replace").decode()
            counted = await self._loop.run_in_executor(self._counter, tokenizer.count, text)
            return max(counted, 1), CountedBy.TOKENIZER
        return outcomes.count_by_events(reply, limit)
