"""Serves the client's sockets and timers from inside asyncio's wait, where a read costs no turn of its loop.

The order is: what is due to be sent, then handshakes and first tokens, then the other reads. A server sends a
token to every stream at once, and the kernel stamps those bytes as they come, so they can wait. A first token
cannot: once the second has come, the kernel keeps only that one's stamp.
"""

import select
import selectors
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from ....native.requests import Alarm
from .timers import NEVER, Timers

now_ns = partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC_RAW)

_BEAT_NS = 1_000_000
_SOCKETS_PER_TURN = 8
_SPIN_NS = 100_000  # about what waking from sleep takes
_OFFSET_LIFE_NS = 2_000_000  # NTP slews the wall clock by at most 1 us in this time
_LONGEST_CLOCK_READ_NS = 5_000


class User(Protocol):
    def crash(self, error: Exception) -> None:
        """A handler or a timer has raised this, which is a fault of npubench's."""


class PacedSelector(selectors.EpollSelector):
    """A handler may be called when its socket is not ready."""

    def __init__(self) -> None:
        super().__init__()
        self.timers = Timers()
        self.users: set[User] = set()  # the requests in flight
        self.idle_at_ns = 0  # what is being read now had not come by then
        self.wall_offset_ns = 0  # how far the wall clock, which the kernel stamps by, is ahead of the run's
        self.yields = False  # set by a handler that may have given asyncio something to do
        self._polled_ns = self._offset_until_ns = 0
        self._backlog: list[tuple[int, int]] = []
        self._alarm, self._alarm_ns = Alarm(), NEVER
        # Short sleeps tell a quiet server from a client that was not being run. A timeout on each sleep would
        # set the processor's timer twice for a token, which costs microseconds in a virtual machine.
        self._beat, self._beat_ns = Alarm(), 0
        self._all, self._urgent = select.epoll(), select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._urgent_ones: set[int] = set()
        self.watch(self._alarm.descriptor, self._silence_alarm)
        self.watch(self._beat.descriptor, self._take_beat)
        self.set_urgent(self._beat.descriptor, False)
        self.watch(self.fileno(), self._yield)

    def watch(self, descriptor: int, handler: Callable[[], None], *, writes: bool = False) -> None:
        """Until `forget`, or until it is watched in another way. It starts out urgent."""
        events = select.EPOLLIN | select.EPOLLOUT if writes else select.EPOLLIN
        (self._all.modify if descriptor in self._handlers else self._all.register)(descriptor, events)
        self._handlers[descriptor] = handler
        (self._urgent.modify if descriptor in self._urgent_ones else self._urgent.register)(
            descriptor, events
        )
        self._urgent_ones.add(descriptor)

    def set_urgent(self, descriptor: int, is_urgent: bool) -> None:
        """An urgent socket is read out of turn."""
        if is_urgent and descriptor not in self._urgent_ones:
            self._urgent.register(descriptor, select.EPOLLIN)
            self._urgent_ones.add(descriptor)
        elif not is_urgent and descriptor in self._urgent_ones:
            self._urgent.unregister(descriptor)
            self._urgent_ones.remove(descriptor)

    def forget(self, descriptor: int) -> None:
        """Before it is closed, as a forked child's copy would keep it in the epoll."""
        if self._handlers.pop(descriptor, None):
            self._all.unregister(descriptor)
            self.set_urgent(descriptor, False)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.yields = False
        try:
            self._serve(NEVER if timeout is None else now_ns() + int(timeout * 1e9))
        except Exception as error:
            for user in list(self.users):
                user.crash(error)
        return super().select(0)

    def close(self) -> None:
        self._all.close()
        self._urgent.close()
        self._alarm.close()
        self._beat.close()
        super().close()

    def _serve(self, end_ns: int) -> None:
        """Runs for every token, so it calls little."""
        handlers, timers, poll = self._handlers, self.timers, self._all.poll
        while True:
            at_ns = now_ns()
            if at_ns >= timers.next_ns:
                timers.fire(at_ns)
                self.yields = True
            if self._backlog:
                ready = self._next_turn()
            else:
                if self.yields or at_ns >= end_ns or at_ns >= timers.next_ns - _SPIN_NS:
                    wait_s = 0.0
                else:
                    if self._alarm_ns > timers.next_ns:
                        self._alarm_ns = timers.next_ns
                        self._alarm.set(timers.next_ns - _SPIN_NS - at_ns)
                    if self.users and not self._beat_ns:
                        self._take_beat()
                    wait_s = min((end_ns - at_ns) / 1e9, 3600)
                ready = poll(wait_s, len(handlers))
                self.idle_at_ns = self._polled_ns
                self._polled_ns = at_ns if ready else min(now_ns(), at_ns + int(wait_s * 1e9))
                if len(ready) > _SOCKETS_PER_TURN:
                    self._backlog = ready[::-1]
                    continue
            if at_ns > self._offset_until_ns:
                self._compare_clocks()
            for descriptor, _ in ready:
                if handler := handlers.get(descriptor):
                    handler()
            if self.yields or at_ns >= end_ns:
                return

    def _next_turn(self) -> list[tuple[int, int]]:
        turn = self._urgent.poll(0, _SOCKETS_PER_TURN) + self._backlog[: -_SOCKETS_PER_TURN - 1 : -1]
        del self._backlog[-_SOCKETS_PER_TURN:]
        return turn

    def _compare_clocks(self) -> None:
        """Both must be read at one moment. If this thread is interrupted every time, the last try stands."""
        for _ in range(5):
            before_ns, wall_ns, after_ns = now_ns(), time.time_ns(), now_ns()
            if after_ns - before_ns < _LONGEST_CLOCK_READ_NS:
                break
        self.wall_offset_ns, self._offset_until_ns = wall_ns - after_ns, after_ns + _OFFSET_LIFE_NS

    def _take_beat(self) -> None:
        """The poll that found it had looked at every socket after it was due."""
        self._polled_ns = max(self._polled_ns, self._beat_ns)
        self._beat_ns = now_ns() + _BEAT_NS if self.users else 0
        self._beat.set(_BEAT_NS if self.users else 0)

    def _silence_alarm(self) -> None:
        self._alarm.set(0)
        self._alarm_ns = NEVER

    def _yield(self) -> None:
        self.yields = True
