"""Gets a request onto a connection at its due time: never sooner, and never twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from .connection import Connection
from .dial import Dial
from .reply import UNKNOWN
from .selector import now_ns
from .session import Session

# A connection is taken at most this far ahead, which leaves it well within a server's patience.
_LONGEST_WAIT_NS = 500 * 10**6


class Departure(ABC):
    """The first half of an exchange. Its times are on the run's clock, and UNKNOWN is not yet."""

    def __init__(self) -> None:
        self.taken_ns = now_ns()
        self.connected_ns = self.sent_ns = UNKNOWN
        self.waited_ns = 0  # of connecting, once it was due, what was certainly not the client's time
        self.connection: Connection | None = None
        self._request = b""
        self._dial: Dial | None = None
        self._timer = self._due_ns = self._dialled_ns = self._timeout_ns = 0
        self._is_due = False

    @abstractmethod
    def receive(self, data: bytes, stamp_ns: int, read_ns: int) -> None: ...

    @abstractmethod
    def _break_off(self, error: OSError | None) -> None:
        """Its connection is gone, or could not be had."""

    @abstractmethod
    def _expire(self) -> None: ...

    def lose(self, error: OSError | None) -> None:
        if self.sent_ns == UNKNOWN:  # it gets another when it is due
            self._let_go()
        else:
            self._break_off(error)

    def _depart(self, session: Session, request: bytes, due_ns: int, timeout_ns: int) -> None:
        self._session, self._selector = session, session.selector
        self._request, self._due_ns, self._timeout_ns = request, due_ns, timeout_ns
        if due_ns <= self.taken_ns:
            self._fall_due()
        elif due_ns - self.taken_ns > _LONGEST_WAIT_NS:
            self._set_timer(due_ns - _LONGEST_WAIT_NS, self._prepare)
        else:
            self._prepare()

    def _prepare(self) -> None:
        self._set_timer(self._due_ns, self._fall_due)
        if idle := self._session.take_idle():
            self._hold(idle)
        else:
            self._start_dial()

    def _fall_due(self) -> None:
        # It begins only now, so that a late start shows however early it was ready.
        self._is_due, self.taken_ns = True, now_ns()
        if self._timeout_ns:
            self._set_timer(self.taken_ns + self._timeout_ns, self._expire)
        if self.connection:
            self.connected_ns = self.taken_ns
            self.connection.read()  # which lets go of it if the server has just closed it
        while not (self.connection or self._dial) and (idle := self._session.take_idle()):
            self._hold(idle)
            idle.read()
        if self.connection:
            self._send(self.connection)
        elif not self._dial:
            self._start_dial()

    def _start_dial(self) -> None:
        self._dialled_ns = now_ns()
        self._dial = self._session.new_dial(self._take_dialled)
        self._session.start(self._dial)

    def _take_dialled(self, result: Connection | OSError) -> None:
        """A failure ahead of time says nothing of the server when the request is due."""
        self._dial = None
        if isinstance(result, Connection):
            self._hold(result)
            if self._is_due:
                self.waited_ns = max(self._selector.idle_at_ns - max(self._dialled_ns, self._due_ns), 0)
                self._send(result)
        elif self._is_due:
            self._break_off(result)

    def _hold(self, connection: Connection) -> None:
        self.connection, connection.holder, self.connected_ns = connection, self, now_ns()
        connection.set_urgent(True)  # until its first text

    def _send(self, connection: Connection) -> None:
        request, self._request = self._request, b""
        try:
            request = connection.seal(request)  # the client's time, which a large body makes long
        except OSError as error:
            self._break_off(error)
            return
        self.sent_ns = now_ns()
        connection.write(request)

    def _let_go(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection, self.connected_ns = None, UNKNOWN

    def _set_timer(self, due_ns: int, call: Callable[[], None]) -> None:
        self._selector.timers.cancel(self._timer)
        self._timer = self._selector.timers.add(due_ns, call)

    def _stop_waiting(self) -> None:
        self._selector.timers.cancel(self._timer)
        if self._dial:
            self._dial.cancel()
            self._dial = None
