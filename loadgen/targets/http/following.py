"""Gives each request its prompt and its replica, and keeps the conversations that are between two turns.

A later turn that npubench times is booked with the issue loop. One that a trace times is issued as recorded,
and waits here for the reply before it.
"""

from dataclasses import dataclass
from itertools import count, cycle
from typing import NamedTuple

from ....native import requests
from ....native.requests import Request
from ...datasets.prompts import Prompt, Prompts
from ...datasets.prompts.conversation import next_prompt
from ...datasets.prompts.prompt import Answered

_TICKETS = 2**32 - 1


class _Ended(NamedTuple):
    answered: Answered
    place: int
    at_ns: int


@dataclass
class _Handover:
    """Between two turns of a trace. Whichever comes second, the reply or the next turn, sends that turn."""

    is_over: bool = False
    ended: _Ended | None = None
    """None if it failed."""
    waiting: "tuple[Request, _Handover | None] | None" = None


class Errand(NamedTuple):
    prompt: Prompt
    place: int
    """A conversation stays with one replica, which has its history cached."""
    due_ns: int
    pause_ns: int = 0
    """From the end of the reply before it until it was due."""
    handover: _Handover | None = None
    """What the trace's next turn waits for."""

    @property
    def goes_on(self) -> bool:
        return bool(self.prompt.later or self.handover)


class Following:
    def __init__(self, prompts: Prompts, replicas: int, *, replies_are_text: bool) -> None:
        self._replies_are_text = replies_are_text
        self._prompts, self._places = prompts, cycle(range(replicas))
        self._booked: dict[int, Errand] = {}
        self._tickets, self._plays = count(), count(1)
        self._handovers: dict[int, _Handover] = {}
        self._orphans: list[Request] = []

    def errand(self, request: Request) -> Errand | None:
        """None if it must wait for the reply before it, or is an orphan."""
        if request.ticket:
            return self._booked.pop(request.ticket)
        earlier = handover = None
        if thread := self._replies_are_text and self._prompts.thread_of(request.index):
            earlier = self._handovers.pop(thread.conversation, None)
            if thread.goes_on:
                handover = self._handovers[thread.conversation] = _Handover()
        if not earlier:
            prompt = self._prompts.take(request.index)
            if thread or prompt.later:
                prompt = prompt._replace(turn=1, play=next(self._plays))
            return Errand(prompt, next(self._places), request.scheduled_ns, handover=handover)
        earlier.waiting = request, handover
        if earlier.ended:
            return self._next_turn(request, handover, earlier.ended)
        if earlier.is_over:
            self._break_off(earlier)
        return None

    def go_on(
        self, request: Request, done: Errand, answered: Answered, end_ns: int
    ) -> tuple[Request, Errand] | None:
        """Precedes the request's answer. Gives the turn that was waiting for it. A warm-up books nothing."""
        if done.prompt.later:
            said, think_ns = done.prompt.later[0]
            ticket, due_ns = next(self._tickets) % _TICKETS + 1, end_ns + think_ns
            if requests.follow_up(request, due_ns, ticket):
                self._booked[ticket] = Errand(next_prompt(answered, said), done.place, due_ns, think_ns)
        if handover := done.handover:
            handover.is_over, handover.ended = True, _Ended(answered, done.place, end_ns)
            if handover.waiting:
                return handover.waiting[0], self._next_turn(*handover.waiting, handover.ended)
        return None

    def end(self, failed: Errand) -> None:
        self._break_off(failed.handover)

    def take_orphans(self) -> list[Request]:
        """The turns of conversations that a failure has ended."""
        orphans, self._orphans = self._orphans, []
        return orphans

    def clear(self) -> None:
        self._booked.clear()
        self._handovers.clear()

    def _next_turn(self, request: Request, handover: _Handover | None, ended: _Ended) -> Errand:
        prompt = self._prompts.going_on(request.index, ended.answered)
        prompt = prompt._replace(play=ended.answered.asked.play)
        due_ns = max(request.scheduled_ns, ended.at_ns)
        return Errand(prompt, ended.place, due_ns, due_ns - ended.at_ns, handover)

    def _break_off(self, handover: _Handover | None) -> None:
        while handover:
            handover.is_over = True
            if not handover.waiting:
                return
            orphan, handover = handover.waiting
            self._orphans.append(orphan)
