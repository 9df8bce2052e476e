"""Turns queued samples into orders for a sender, and their outcomes into answers, on the loop's thread.

One client may feed many senders, so nothing here grows with a reply's tokens.
"""

import asyncio
import sys
from collections.abc import Callable

from ....native import requests
from ....native.log import CountedBy, FailureCause, Finish
from ....native.requests import Request, RequestQueue, RequestRecord
from ...datasets.prompts import Prompts
from ...datasets.prompts.prompt import Answered
from .bodies import Asked, Bodies
from .endpoint import Endpoint
from .failures import RequestError, quoted
from .following import Errand, Following
from .key import ApiKey
from .orders import OnOutcome, Order, Outcome, Sending
from .repeats import Repeats
from .reply import UNKNOWN
from .shortfalls import cut_prompt_error, early_stop_error

_UNSENT = RequestRecord(*[UNKNOWN] * len(RequestRecord._fields))
_REQUESTS_PER_TURN = 8  # so that the first of a burst go out, and replies are read, while the rest wait


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        queue: RequestQueue,
        bodies: Bodies,
        prompts: Prompts,
        key: ApiKey,
        new_sender: Callable[[OnOutcome], Sending],
        on_failure: Callable[[FailureCause, str], None],
    ) -> None:
        self.is_closed_loop = False
        self._urls, self._fails_fast = endpoint.urls, endpoint.fail_fast
        self._queue, self._bodies, self._key, self._on_failure = queue, bodies, key, on_failure
        self._has_given_full_length = [False] * len(self._urls)
        self._repeats = Repeats()
        self._following = Following(prompts, len(self._urls), replies_are_text=bodies.api.yields_tokens)
        self._ordered: dict[int, tuple[Request, Errand, Asked]] = {}
        self._sender = new_sender(self._take_outcome)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(queue.descriptor, self._take_requests)

    async def abandon(self) -> None:
        """Drops what is queued or in flight."""
        self._forget()
        await self._sender.abandon()

    async def close(self) -> None:
        self._loop.remove_reader(self._queue.descriptor)
        self._forget()
        await self._sender.close()

    def _forget(self) -> None:
        self._queue.clear()
        self._following.clear()
        self._ordered.clear()

    def _take_requests(self) -> None:
        try:
            for _ in range(_REQUESTS_PER_TURN):
                if (request := self._queue.take()) is None:
                    return
                if errand := self._following.errand(request):
                    self._order(request, errand)
                else:
                    self._fail_orphans()
        except Exception as error:
            self._stop(error)

    def _order(self, request: Request, errand: Errand) -> None:
        body, asked = self._bodies.make(errand.prompt)
        number, keeps_output = request.sequence, request.wants_data or errand.goes_on
        self._ordered[number] = request, errand, asked
        self._sender.send(
            Order(number, errand.place, body, asked, errand.due_ns, keeps_output, self.is_closed_loop)
        )

    def _take_outcome(self, outcome: Outcome) -> None:
        if not (ordered := self._ordered.pop(outcome.number, None)):
            return
        request, errand, asked = ordered
        try:
            if outcome.ends_test:
                requests.stop_test(outcome.sentence)
            elif outcome.cause is not None:
                self._fail(request, errand, asked, outcome, outcome.cause, outcome.sentence)
            elif error := self._shortfall(request, errand.place, asked, outcome):
                outcome.counted_by, outcome.early_tokens = UNKNOWN, 0
                self._fail(request, errand, asked, outcome, error.cause, error.sentence(self._key))
            else:
                self._succeed(request, errand, asked, outcome)
        except Exception as error:
            self._stop(error)

    def _shortfall(self, request: Request, place: int, asked: Asked, outcome: Outcome) -> RequestError | None:
        """An early stop is a failure once the server has shown that it can go on. Until then it is noted."""
        if outcome.finish != Finish.EARLY:
            self._has_given_full_length[place] |= asked.least > 1
        elif self._has_given_full_length[place]:
            outcome.finish = Finish.STOP
            given = outcome.tokens if outcome.counted_by == CountedBy.USAGE else UNKNOWN
            return early_stop_error(given, asked.least)
        if outcome.was_prompt_cut and request.wants_data:  # it answered another question
            return cut_prompt_error(outcome.input_tokens, asked.least_input)
        return None

    def _succeed(self, request: Request, errand: Errand, asked: Asked, outcome: Outcome) -> None:
        prompt, start_ns, next_turn = errand.prompt, outcome.start_ns, None
        first_ns = int.from_bytes(outcome.chunk_ns[:8], sys.byteorder, signed=True)
        turn = self._repeats.turn_of(prompt, first_ns - outcome.sent_ns)
        record = _record(errand, asked, outcome, turn, asked.least_input if outcome.was_prompt_cut else 0)
        if outcome.shapes is not None:
            self._bodies.keep_shapes(asked, outcome.shapes)
        if errand.goes_on:
            history_tokens = max(record.input_tokens, prompt.least_tokens) + outcome.tokens
            answered = Answered(request.index, prompt, outcome.output.decode(), history_tokens)
            next_turn = self._following.go_on(request, errand, answered, start_ns + outcome.end_ns)
        data, first_size = (outcome.output, outcome.first_size) if request.wants_data else (b"", 0)
        requests.succeed(
            request, record, start_ns, outcome.chunk_ns, outcome.end_ns, outcome.tokens, data, first_size
        )
        if next_turn:
            self._order(*next_turn)

    def _fail(
        self, request: Request, errand: Errand, asked: Asked, outcome: Outcome, cause: FailureCause, why: str
    ) -> None:
        sentence = f"{self._urls[errand.place]}: {why}" if len(self._urls) > 1 else why
        record = _record(errand, asked, outcome, errand.prompt.is_repeat, 0)
        self._on_failure(cause, sentence)
        self._following.end(errand)
        stop = "--fail-fast stopped the run at its first failed request" if self._fails_fast else ""
        requests.fail(request, _moved(record, outcome.start_ns - request.scheduled_ns), cause, sentence, stop)
        self._fail_orphans()

    def _fail_orphans(self) -> None:
        for request in self._following.take_orphans():
            requests.fail(request, _UNSENT, FailureCause.UNFINISHED, "an earlier turn had failed")

    def _stop(self, error: Exception) -> None:
        requests.stop_test(f"the HTTP client raised {type(error).__name__}: {quoted(str(error), self._key)}")


def _record(errand: Errand, asked: Asked, outcome: Outcome, turn: int, uncut_tokens: int) -> RequestRecord:
    return RequestRecord(
        errand.place,
        outcome.status,
        outcome.taken_ns,
        outcome.connected_ns,
        outcome.sent_ns,
        outcome.headers_ns,
        outcome.input_tokens if outcome.input_tokens > 0 else asked.input_tokens,
        outcome.cached_tokens,
        asked.length,
        outcome.chunks,
        outcome.reads,
        outcome.counted_by,
        outcome.finish,
        outcome.lag_ns,
        outcome.held_ns,
        outcome.early_tokens,
        turn,
        uncut_tokens,
        errand.prompt.shared_tokens,
        errand.prompt.turn,
        errand.pause_ns,
    )


def _moved(record: RequestRecord, by_ns: int) -> RequestRecord:
    """A failed request's times count from when it was scheduled, wherever its latency would have started."""
    stages = {name: getattr(record, name) for name in ("taken_ns", "connected_ns", "sent_ns", "headers_ns")}
    return record._replace(held_ns=0, **{name: ns + by_ns for name, ns in stages.items() if ns >= 0})
