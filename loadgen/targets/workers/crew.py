"""The workers of one system, from their start to their end."""

import os
import pickle
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import cloudpickle

from ...._version import VERSION
from ....errors import NpubenchError, UsageError
from .launcher import Launcher, LocalLauncher
from .messages import TOKEN_BYTES, Briefing, Greeting, Job, build
from .worker import Worker, name_of

_CLOSING_S = 3


def open_launcher(ray: str | None, *, takes_cards: bool, secret_variables: Collection[str] = ()) -> Launcher:
    if not ray:
        return LocalLauncher()
    from .on_ray import RayLauncher

    return RayLauncher(ray, takes_cards=takes_cards, secret_variables=secret_variables)


class Crew:
    """Making one returns when every worker has begun the job."""

    def __init__(self, launcher: Launcher, count: int, job: Job) -> None:
        try:
            briefing = Briefing(secrets.token_bytes(TOKEN_BYTES), os.getcwd(), cloudpickle.dumps(job))
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise UsageError(
                f"the target cannot be sent to a worker ({error}): name it as file.py:function"
            ) from None
        self._launcher = launcher
        self.workers: list[Worker] = []
        try:
            greetings = launcher.start(count)
            for number, greeting in enumerate(greetings):
                _check_is_ours(name_of(number, greeting), greeting)
            launcher.brief(pickle.dumps(briefing))
            for number, greeting in enumerate(greetings):
                self.workers.append(Worker(number, greeting, launcher, briefing.token))
            self.ask("begin")
        except BaseException:
            self._end()
            raise

    @property
    def loss(self) -> str | None:
        return next((each.loss for each in self.workers if each.loss), None)

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """All at once. Raises the first failure, as the kind that it was."""
        for each in self.workers:
            each.send(method, *arguments)
        return [each.receive() for each in self.workers]

    def ask_living(self, method: str, *arguments: Any) -> dict[Worker, Any]:
        """For after a test, whose result must be written whatever became of them."""
        free, answers = [each for each in self.workers if each.is_free], {}
        for each in free:
            each.send(method, *arguments)
        for each in free:
            try:
                answers[each] = each.receive()
            except NpubenchError:
                if not each.loss:
                    raise
        return answers

    def close(self) -> None:
        """Each gets a moment to release its devices."""
        try:
            free, deadline = [each for each in self.workers if each.is_free], time.monotonic() + _CLOSING_S
            for each in free:
                each.expect_exit()
                each.send("close")
            for each in free:
                with suppress(OSError):
                    each.has_answered(max(deadline - time.monotonic(), 0))
        finally:
            self._end()

    def _end(self) -> None:
        workers, self.workers = self.workers, []
        try:
            for each in workers:
                each.hang_up()
            for each in workers:
                each.close()
        finally:
            self._launcher.end()


def _check_is_ours(name: str, greeting: Greeting) -> None:
    if greeting.ending:
        raise NpubenchError(f"{name} {greeting.ending} as it started")
    advice = "install this one on every node, in the Python that runs Ray"
    if greeting.version not in (None, VERSION):
        raise UsageError(f"{name} has npubench {greeting.version}, and this is {VERSION}: {advice}")
    if greeting.version and greeting.build != build():
        raise UsageError(f"{name} has another build of npubench {VERSION}: {advice}")
    if greeting.error:
        raise UsageError(f"{name} cannot start npubench ({greeting.error}): {advice}")
