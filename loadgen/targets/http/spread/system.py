"""The systems of a server, with their workers."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from .....native.log import Log
from .....records.run_folder import WORKERS_ENTRY
from ....engine import watchdog
from ....engine.system import Demand
from ....rules.settings import Settings
from ...workers.crew import Crew, open_launcher
from ...workers.options import MOST_WORKERS
from ...workers.pauses import Pauses
from ...workers.worker import Worker
from ..endpoint import Endpoint
from ..key import DEFAULT_VARIABLE
from ..kserve.system import KServeSystem
from ..orders import OnOutcome, Sending
from ..system import HttpSystem
from .dispatcher import Dispatcher
from .staffing import Seen, workers_for

_HOLD_NS_EACH, _LONGEST_HOLD_NS = 10**6, 10**8  # about a thousand writes a second, however many workers
_HERE = {"host": "localhost", "clock_offset_ns": 0, "clock_uncertainty_ns": 0, "lost": False}


class SpreadSystem(HttpSystem):
    """Without `workers` it takes on more between tests. One client on this host needs no other process."""

    def __init__(self, endpoint: Endpoint, samples: Any, workers: int | None, ray: str | None) -> None:
        self._is_elastic = not workers
        self._crew: Crew | None = None
        self._seen: Seen | None = None
        self._pauses, self._closing = Pauses(()), ExitStack()
        try:
            secret = endpoint.api_key_env or DEFAULT_VARIABLE
            self._launcher = open_launcher(ray, takes_cards=False, secret_variables=[secret])
            self._closing.callback(self._launcher.close)
            self._closing.callback(self._dismiss)
            self._closing.callback(self._close_client)
            super().__init__(endpoint, samples)
            if ray or (workers or 1) > 1:
                self._employ(workers or self._launcher.hosts)
        except BaseException:
            self.close()
            raise

    @property
    def _employed(self) -> Sequence[Worker]:
        return self._crew.workers if self._crew else ()

    def _new_sender(self, on_outcome: OnOutcome) -> Sending:
        self._dispatcher = Dispatcher(self._thread.selector, super()._new_sender, on_outcome)
        return self._dispatcher

    def _employ(self, count: int) -> None:
        from .job import SendingJob

        self._dismiss()
        hold_ns, way_ns = min(count * _HOLD_NS_EACH, _LONGEST_HOLD_NS), self._launcher.lead_ns
        self._crew = Crew(self._launcher, count, SendingJob(self._sender_setup(), hold_ns))
        self._thread.call(self._dispatcher.employ(self._crew.workers, hold_ns, way_ns))
        self._queue.set_lead(way_ns + 2 * hold_ns)  # so the client too may fall behind by a hold
        self.workers = count

    def _dismiss(self) -> None:
        crew, self._crew = self._crew, None
        if crew:
            crew.close()

    def prepare_for(self, demand: Demand) -> str | None:
        if not self._is_elastic or (self._crew and self._crew.loss):
            return None
        needed = workers_for(demand, self._seen, self._prompts[0].max_tokens)
        if (count := min(needed, self._launcher.cores, MOST_WORKERS)) <= max(self.workers, 1):
            return None
        self._employ(count)
        return f"This load needs more than one core's sending, so {count} workers share it (--workers)."

    def log_setup(self, log: Log) -> None:
        super().log_setup(log)
        self._dispatcher.log = log
        for each in self._employed:
            each.begin_test()
        self._log_workers({})

    def _log_workers(self, shares: dict[int, float]) -> None:
        rows: list[dict[str, Any]] = [_HERE | {"pid": os.getpid()}]
        if self._crew:
            rows = [each.to_json() for each in self._crew.workers]
        for number, share in shares.items():
            rows[number]["cpu_share"] = round(min(share, 1), 4)
        if self._dispatcher.log:
            self._dispatcher.log.info(WORKERS_ENTRY, rows)

    def load(self, indices: list[int]) -> None:
        if self._crew:
            self._crew.ask("begin_test")
        super().load(indices)
        self._dispatcher.replies = self._dispatcher.chunks = 0
        self._pauses = Pauses(self._employed)

    def _cpu_share(self) -> float:
        """Of the busiest, whether that is a worker or this process's client."""
        own, elapsed_s = super()._cpu_share(), (time.monotonic_ns() - self._loaded_at[0]) / 1e9
        shares = {0: own}
        if self._crew:
            shares = {each.number: share for each, share in self._crew.ask_living("cpu_share").items()}
        if replies := self._dispatcher.replies:
            chunks, busiest = self._dispatcher.chunks / replies, max(shares.values(), default=0)
            self._seen = Seen(max(self.workers, 1), replies / elapsed_s, chunks, busiest)
        self._shares = shares
        return max(own, *shares.values(), 0)

    def unload(self, indices: list[int]) -> None:
        self._pauses.end()
        for each in self._employed if watchdog.interruption() else ():
            each.hang_up()  # so that one that has stalled cannot hold up the results
        super().unload(indices)
        self._log_workers(self._shares)

    def wrong_work(self) -> str | None:
        return (self._crew and self._crew.loss) or self._pauses.fault or super().wrong_work()

    def end_test(self, settings: Settings) -> tuple[dict[str, Any], Sequence[str]]:
        self._dispatcher.log = None
        described, warnings = super().end_test(settings)
        return described | self._extent(), [*warnings, *self._pauses.warnings]

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._extent()

    def _extent(self) -> dict[str, int]:
        workers = max(self.workers, 1)
        return {"workers": workers, "hosts": min(workers, self._launcher.hosts)}

    def _close_client(self) -> None:
        if hasattr(self, "_contact"):  # otherwise it was refused before it had a thread
            super().close()

    def close(self) -> None:
        self._closing.close()


class SpreadKServeSystem(SpreadSystem, KServeSystem):
    pass
