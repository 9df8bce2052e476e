"""One request and its reply, with the times of both."""

import asyncio
from collections.abc import Callable

from ....native.log import FailureCause
from ....units import format_duration
from .bodies import Asked
from .connection_failures import connection_failure
from .departure import Departure
from .failures import LONGEST_ERROR_BODY, RequestError, message_in_body
from .reply import UNKNOWN, Reply
from .response import Response
from .selector import now_ns
from .session import Session

# The body's end follows [DONE] at once. Waiting for it lets the connection serve the next request.
_AFTER_DONE_NS = 50 * 10**6
_ERROR_BODY_NS = 2 * 10**9
_MOST_PUT_OFF = 32
_TELLING_BYTES = 24  # an error or [DONE] begins in another way than a token's event
_OPENING_ENDS_BY = _TELLING_BYTES + len(b"ffff\r\n")
_CHUNK_ENDING, _LINES_IN_CHUNK, _LF = b"}\n\n\r\n", 4, ord("\n")  # of an HTTP chunk that holds one event
OnEnd = Callable[["Exchange"], None]


class Exchange(Departure):
    """What goes wrong is left in `failure` and never raised, so no traceback can hold a header."""

    def __init__(self, reply: Reply) -> None:
        super().__init__()
        self.status = self.headers_ns = UNKNOWN
        self.lag_ns = 0
        self.reply = reply
        self.body = b""  # of a GET, or of an error
        self.saw_end = False  # of the reply's body, so its connection was not closed from this side
        self.failure: RequestError | None = None
        self.fault: Exception | None = None  # of npubench's own
        self._response = Response()
        self._asked = Asked()
        self._most_bytes = 0  # of `body`; with none, the body is the reply's
        self._is_streaming = False  # the reply is being fed
        self._awaits_text = True
        self._arrived_ns = UNKNOWN  # the latest read's
        self._usual_opening = b""  # of the last read's body, if that held text and ended with its HTTP chunk
        self._put_off: list[tuple[bytes, int]] = []
        self._on_end: OnEnd | None = None

    def start(
        self,
        session: Session,
        url: str,
        body: bytes,
        asked: Asked,
        due_ns: int,
        timeout_ns: int,
        on_end: OnEnd,
    ) -> None:
        """Posts it when it is due. `on_end` is called once, unless it is abandoned, and perhaps at once."""
        self._asked = asked
        self._begin(session, session.request(url, body, asked.headers), due_ns, timeout_ns, on_end)

    async def post(self, session: Session, url: str, body: bytes, asked: Asked, timeout_ns: int) -> None:
        self._asked = asked
        await self._complete(session, session.request(url, body, asked.headers), timeout_ns)

    async def get(self, session: Session, url: str, most_bytes: int, timeout_ns: int) -> None:
        """On a connection of its own, as it is not yet known whether the server closes them unannounced."""
        self._most_bytes = most_bytes
        session.close()
        await self._complete(session, session.request(url, None), timeout_ns)
        session.close()

    def abandon(self) -> None:
        """Closing a request's connection makes the server drop it too."""
        if self._on_end:
            self._release()

    def crash(self, error: Exception) -> None:
        self.fault = error
        self._end(None)

    def receive(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        """A read that looks like the last token's is put off.

        A thread that wakes for each token has cold caches, and parses a row of them several times faster.
        """
        if (
            self._usual_opening
            and self._arrived_ns < stamp_ns < read_ns
            and data.find(self._usual_opening, 0, _OPENING_ENDS_BY) > 0
            and data.count(_LF) == _LINES_IN_CHUNK
            and data.endswith(_CHUNK_ENDING)
        ):
            self._arrived_ns = stamp_ns
            if read_ns - stamp_ns > self.lag_ns:
                self.lag_ns = read_ns - stamp_ns
            self._put_off.append((data, stamp_ns))
            if len(self._put_off) == _MOST_PUT_OFF:
                self._has_caught_up()
        elif not self._put_off or self._has_caught_up():
            self._parse(data, stamp_ns, read_ns)

    def _parse(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        floor_ns = self._arrived_ns
        if floor_ns < 0 and (floor_ns := self.sent_ns) < 0:
            self._let_go()  # nothing was asked, so it is out of step
            return
        # A stamp is out of these bounds only if the wall clock was set meanwhile.
        at_ns = read_ns if stamp_ns > read_ns else stamp_ns if stamp_ns > floor_ns else floor_ns
        self._arrived_ns, response = at_ns, self._response
        body, self._usual_opening = response.feed(data), b""
        try:
            if not self._is_streaming:
                self._receive_other(body)
            if body and self._is_streaming:
                chunks = self.reply.feed(body, at_ns)
                # The stamp is the last packet's. Any chunk before it came since the socket was last empty.
                if chunks > 1 or at_ns == read_ns:
                    at_ns = min(at_ns, max(self._selector.idle_at_ns, floor_ns))
                if read_ns - at_ns > self.lag_ns:
                    self.lag_ns = read_ns - at_ns
                if self._awaits_text and chunks and self.connection:
                    self._awaits_text = False
                    self.connection.set_urgent(False)
                if self.reply.is_done:
                    self._is_streaming = False
                    self._set_timer(read_ns + _AFTER_DONE_NS, self._expire)
                elif chunks and data.endswith(_CHUNK_ENDING) and body.startswith(b"data: {"):
                    self._usual_opening = body[:_TELLING_BYTES]
        except RequestError as failure:
            self._end(failure)
            return
        if response.is_whole or response.flaw:
            self._end_body(is_whole=response.is_whole)

    def _receive_other(self, body: bytes) -> None:
        """The head, and any body that is not the reply's."""
        if self.status == UNKNOWN and self._response.status != UNKNOWN:
            self._take_head()
        if self._most_bytes:
            self.body += body
            if len(self.body) >= self._most_bytes:
                self._end_body(is_whole=True)

    def _take_head(self) -> None:
        self.status, self.headers_ns = self._response.status, self._arrived_ns
        if not 200 <= self.status < 300:
            if location := self.status < 400 and self._response.headers.get("Location"):
                advice = "redirects are not followed: if you trust that address, give it as the target"
                raise RequestError(FailureCause.STATUS, f"HTTP {self.status} redirects to", location, advice)
            self._most_bytes = LONGEST_ERROR_BODY
            self._set_timer(now_ns() + _ERROR_BODY_NS, self._expire)
        elif not self._most_bytes:
            self.reply.begin(self._response.headers, self._asked.expected)
            self._is_streaming = True

    def _break_off(self, error: OSError | None) -> None:
        if self.status == UNKNOWN:
            self._end(connection_failure(error, was_connected=self.connected_ns >= 0))
        else:
            self._end_body(is_whole=error is None and self._response.ends_at_close)

    def _has_caught_up(self) -> bool:
        """False if that has ended the exchange, or it was over already."""
        put_off, self._put_off, response = self._put_off, [], self._response
        try:
            for data, at_ns in put_off:
                self.reply.feed(response.feed(data), at_ns)
                if response.is_whole or response.flaw:
                    self._end_body(is_whole=response.is_whole)
                    break
        except RequestError as failure:
            self._end(failure)
        return self._on_end is not None

    def _expire(self) -> None:
        if not self._has_caught_up():
            return
        if self.reply.is_done or not (self.status == UNKNOWN or 200 <= self.status < 300):
            self._end_body(is_whole=False)
            return
        if self.connected_ns < 0:
            state = "no connection"
        else:
            state = "the reply had not ended" if self.reply.chunk_ns else "no text had come"
        after = format_duration(self._timeout_ns)
        self._end(RequestError(FailureCause.TIMEOUT, f"timed out: {state} after {after}"))

    def _end_body(self, *, is_whole: bool) -> None:
        if not self._has_caught_up():
            return
        reply, failure = self.reply, None
        if self.status == UNKNOWN:
            failure = RequestError(FailureCause.MALFORMED, "the reply is not HTTP", self._response.flaw)
        elif not 200 <= self.status < 300:
            said = message_in_body(self.body) or self._response.reason.decode(errors="replace")
            failure = RequestError(FailureCause.STATUS, f"HTTP {self.status}", said)
        elif not (is_whole or reply.is_finished or reply.is_done):
            failure = reply.cut_off(self._response.flaw)
        elif not self._most_bytes:
            self.saw_end = is_whole
            try:
                reply.end()
            except RequestError as error:
                self._end(error)
                return
        self._end(failure)

    def _begin(self, session: Session, request: bytes, due_ns: int, timeout_ns: int, on_end: OnEnd) -> None:
        self._on_end = on_end
        session.selector.users.add(self)
        self._depart(session, request, due_ns, timeout_ns)

    async def _complete(self, session: Session, request: bytes, timeout_ns: int) -> None:
        has_ended = asyncio.Event()
        try:
            self._begin(session, request, 0, timeout_ns, lambda _: has_ended.set())
            await has_ended.wait()
        finally:
            self.abandon()
        if self.fault:
            raise self.fault

    def _end(self, failure: RequestError | None) -> None:
        if on_end := self._on_end:
            if failure:  # a copy has no traceback
                self.failure = RequestError(failure.cause, failure.what, failure.quote, failure.advice)
            self._release()
            on_end(self)

    def _release(self) -> None:
        self._on_end, self._is_streaming, self._selector.yields = None, False, True
        self._selector.users.discard(self)
        self._stop_waiting()
        self._response.close()
        if connection := self.connection:
            is_clean = self._response.keeps_alive and not (connection.unsent or connection.is_closed)
            if is_clean and self._session.reuses:
                self._session.keep(connection)
            else:
                connection.close()
