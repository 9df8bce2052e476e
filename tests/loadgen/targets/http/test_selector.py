import resource
import selectors
import socket
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import pytest

from npubench.loadgen.targets.http.selector import PacedSelector, now_ns
from npubench.loadgen.targets.http.timers import NEVER, Timers
from npubench.native.requests import Alarm

READY = 100


@pytest.fixture
def selector():
    with PacedSelector() as selector:
        yield selector


@pytest.fixture
def done():
    """The places of the sockets that were read, and whatever else a test notes, in order."""
    return []


@pytest.fixture
def pairs(selector, done):
    """Readable sockets with their peers, and a last one that is not readable yet."""

    def read(place):
        near = pairs[place][0]
        near.recv(1, socket.MSG_DONTWAIT)
        selector.set_urgent(near.fileno(), False)
        done.append(place)

    with ExitStack() as stack:
        pairs = [tuple(map(stack.enter_context, socket.socketpair())) for _ in range(READY + 1)]
        for place, (near, _) in enumerate(pairs):
            selector.watch(near.fileno(), partial(read, place))
            selector.set_urgent(near.fileno(), False)
        for _, far in pairs[:READY]:
            far.send(b"x")
        yield pairs


def test_every_ready_socket_is_read_and_asyncio_is_not_kept_waiting(selector, pairs, done):
    selector.select(0)
    assert 0 < len(done) < READY / 4
    selector.select(0.05)
    assert done == list(range(READY))


@pytest.mark.parametrize("is_urgent", [True, False])
def test_only_an_urgent_socket_is_read_out_of_turn(selector, pairs, done, is_urgent):
    near, far = pairs[READY]
    selector.set_urgent(near.fileno(), True)
    selector.set_urgent(near.fileno(), is_urgent)
    selector.select(0)
    far.send(b"x")
    selector.select(0)
    assert (READY in done) is is_urgent


def test_a_socket_that_was_forgotten_meanwhile_is_not_read(selector, pairs, done):
    selector.select(0)
    done.clear()
    for near, _ in pairs:
        selector.set_urgent(near.fileno(), True)
        selector.forget(near.fileno())
    selector.select(0.01)
    assert done == []


def test_what_asyncio_waits_for_is_handed_over_out_of_turn(selector, pairs, done):
    selector.select(0)
    near, far = socket.socketpair()
    with near, far:
        key = selector.register(near, selectors.EVENT_READ)
        far.send(b"x")
        assert selector.select(10) == [(key, selectors.EVENT_READ)]
    assert len(done) < READY / 2


def test_what_is_due_goes_first_and_a_burst_alternates_with_reads(selector, pairs, done):
    for _ in range(READY):
        selector.timers.add(0, partial(done.append, "due"))
    selector.select(10)
    assert done[0] == "due" and done[-1] != "due" and done.count("due") < READY / 4


def test_a_timer_wakes_it_and_never_early(selector, done):
    for wait_ns in (50_000, 300_000, 2_500_000):
        due_ns = now_ns() + wait_ns
        selector.timers.add(due_ns, lambda: done.append(now_ns()))
        selector.select(10)
        assert due_ns <= done.pop() < due_ns + 5 * 10**9


def test_while_a_reply_is_awaited_it_knows_that_nothing_has_come(selector, done):
    def read():
        done.append(selector.idle_at_ns)
        selector.yields = True

    with closing(Alarm()) as reply:
        selector.watch(reply.descriptor, read)
        selector.users.add(object())
        began_ns = now_ns()
        reply.set(10**9)
        selector.select(10)
    assert began_ns + 10**7 < done[0] < now_ns()


def test_a_beat_vouches_for_its_millisecond_and_not_for_a_hold_up_after_it(selector, done, monkeypatch):
    clock, reply = [10**9], 12345
    polls = iter([selector._beat.descriptor, reply])

    def held_up(*_):
        clock[0] += 50 * 10**6
        return [(next(polls), 1)]

    def read():
        done.append(selector.idle_at_ns)
        selector.yields = True

    with monkeypatch.context() as patch:
        patch.setattr("npubench.loadgen.targets.http.selector.now_ns", lambda: clock[0])
        patch.setattr(selector, "_all", SimpleNamespace(poll=held_up))
        patch.setitem(selector._handlers, reply, read)
        selector.users.add(object())
        selector.select(10)
    assert done == [10**9 + 10**6]


def test_with_no_reply_awaited_it_sleeps_through(selector):
    selector.users.add(user := object())
    selector.select(0.01)
    selector.users.remove(user)
    selector.select(0.01)
    switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    selector.select(0.2)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - switches < 20


def test_timers_keep_their_order_through_cancellations(done):
    timers = Timers()
    numbers = [timers.add(place // 2, partial(done.append, place)) for place in range(2000)]
    for place, number in enumerate(numbers):
        if place % 100 > 1:
            timers.cancel(number)
    while timers.next_ns <= 500:
        timers.fire(500)
    assert done == [place for place in range(1002) if place % 100 <= 1]
    timers.fire(10**6), timers.fire(10**6), timers.fire(10**6)
    assert timers.next_ns == NEVER
