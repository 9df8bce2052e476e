"""Copies of a model or a function in several workers, as one system."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from ....device.graph.tensor import TensorSpec
from ....errors import UsageError
from ....native.log import Log
from ....native.relay import Hub
from ....records.run_folder import WORKERS_ENTRY
from ...datasets.base import Dataset, Fingerprint
from ...engine import watchdog
from ...engine.system import System
from ...rules.settings import Scenario, Settings
from ..base import Target, Use
from .crew import Crew, open_launcher
from .hosted import HostingJob, digests_of
from .pauses import Pauses
from .worker import Worker

_STUCK_S, _INTERRUPTED_S = 10, 0.5
_MANY_LATE, _MOST_STARVED = 0.01, 0.1


class Relayed(System):
    """`target` is what each worker opens for itself."""

    def __init__(self, target: Target, use: Use, workers: int | None, ray: str | None) -> None:
        self._target = target
        self._log: Log | None = None
        self._answered, self._arrivals = Counter[Worker](), Counter[str]()
        self._pauses = Pauses(())
        with ExitStack() as closing:
            launcher = open_launcher(ray, takes_cards=target.cards != ())
            closing.callback(launcher.close)
            after_crew = closing.enter_context(ExitStack())
            self._crew = crew = Crew(launcher, workers or launcher.hosts, HostingJob(target, use))
            closing.callback(crew.close)
            if ray:
                _check_same_files(digests_of(target), crew)
            self._take_traits(crew.ask("traits"))
            self._described = crew.ask("of_system", "describe")
            width = max(self.width, target.batching.width)
            self.workers = len(crew.workers)
            self._hosts = min(self.workers, launcher.hosts)
            self.width = width * self.workers
            self.native = self._hub = Hub(
                self.workers, width, self.batch or target.batching.batch, launcher.lead_ns
            )
            after_crew.callback(self._hub.close)  # its workers tell it their offsets until they end
            self._connect_hub()
            self._closing = closing.pop_all()
        if len(chips := {each["chip"] for each in self._described if "chip" in each}) > 1:
            self.warnings = [*self.warnings, f"The workers have different chips: {', '.join(sorted(chips))}."]

    def _take_traits(self, traits: list[tuple[dict[str, Any], dict[str, Any]]]) -> None:
        of_system, of_dataset = traits[0]
        vars(self).update(of_system)
        self.warnings = list(dict.fromkeys(text for each, _ in traits for text in each["warnings"]))
        self.device_bytes = sum(each["device_bytes"] or 0 for each, _ in traits) or None
        self.dataset = _DatasetThere(self._crew, of_dataset)

    def _connect_hub(self) -> None:
        for each in self._crew.workers:
            self._hub.connect(each.samples, each.name)
            each.tell_offsets(self._hub.set_offset)

    def expect(self, scenario: Scenario) -> None:
        for each in self._crew.workers:
            each.begin_test()
        self._crew.ask("of_system", "expect", scenario)

    def log_setup(self, log: Log) -> None:
        self._log = log
        self._log_workers()

    def _log_workers(self) -> None:
        if self._log:
            self._log.info(WORKERS_ENTRY, [each.to_json() for each in self._crew.workers])

    def load(self, indices: list[int]) -> None:
        self._crew.ask("load", indices)
        self._arrivals.clear()
        self._pauses = Pauses(self._crew.workers)

    def unload(self, indices: list[int]) -> None:
        self._pauses.end()
        self._hub.end()
        is_interrupted = bool(watchdog.interruption())
        deadline = time.monotonic() + (_INTERRUPTED_S if is_interrupted else _STUCK_S)
        for each in self._crew.workers:
            while not (each.loss or self._hub.has_ended(each.number)):
                if time.monotonic() < deadline:
                    time.sleep(0.001)
                elif is_interrupted:
                    each.hang_up()
                    break
                else:
                    each.lose(f"stalled: its system was still in a call {_STUCK_S} s after the test")
        try:
            for each, (arrivals, answered) in self._crew.ask_living("unload", indices).items():
                self._answered[each] += answered
                self._arrivals.update(arrivals._asdict())
        finally:
            self._log_workers()

    def end_test(self, settings: Settings) -> tuple[dict[str, Any], Sequence[str]]:
        self._log = None
        found = self._crew.ask_living("of_system", "end_test", settings)
        described = {key: value for own, _ in found.values() for key, value in own.items()}
        warnings = list(dict.fromkeys(text for _, own in found.values() for text in own))
        if "padding_share" in described and (total := sum(self._answered[each] for each in found)):
            shares = (own.get("padding_share", 0) * self._answered[each] for each, (own, _) in found.items())
            described["padding_share"] = sum(shares) / total
        if (late := self._arrivals["late"]) > self._arrivals["paced"] * _MANY_LATE:
            warnings.append(
                f"{late:,} queries reached their workers over 1 ms after they were due, and their latencies "
                "include that. The coordinator or the network, not the system, may have been the limit."
            )
        return described, [*warnings, *self._pauses.warnings]

    def wrong_work(self) -> str | None:
        said = self._crew.ask_living("of_system", "wrong_work")
        own = (each and f"{worker.name}: {each}" for worker, each in said.items())
        faults = self._crew.loss, self._pauses.fault, self.standing_fault, self._starvation(), *own
        return next(filter(None, faults), None)

    def _starvation(self) -> str | None:
        share = self._arrivals["starved_ns"] / max(self._pauses.test_ns * self.workers, 1)
        if share <= _MOST_STARVED:
            return None
        return (
            f"the workers had nothing to do for {share:.0%} of the time, so the coordinator or the network "
            "was the limit, and not the system: use fewer workers, or give the coordinator a free core"
        )

    def watch_outputs(self) -> None:
        self._answered.clear()
        self._crew.ask("of_system", "watch_outputs")

    def output_specs(self) -> Sequence[TensorSpec]:
        """A worker knows only the outputs that it gave."""
        found = zip(self._crew.workers, self._crew.ask("of_system", "output_specs"), strict=True)
        layouts = [specs for each, specs in found if self._answered[each] or not self._answered.total()]
        if all(specs == layouts[0] for specs in layouts):
            return list(layouts[0])
        return self._target.joined_outputs(layouts)

    def output_shapes(self, index: int) -> Sequence[tuple[int, ...]] | None:
        return next(filter(None, self._crew.ask("of_system", "output_shapes", index)), None)

    def describe(self) -> dict[str, Any]:
        return {**self._described[0], "workers": self.workers, "hosts": self._hosts}

    def close(self) -> None:
        self._closing.close()


class _DatasetThere(Dataset[Any]):
    """The coordinator may lack the card that it takes to open one."""

    def __init__(self, crew: Crew, traits: Mapping[str, Any]) -> None:
        vars(self).update(traits)
        self._first = crew.workers[0]
        # A result needs these two even if the worker has died by then.
        self._described, self._lengths = self._ask("describe"), self._ask("lengths")

    def _ask(self, method: str, *arguments: Any) -> Any:
        self._first.send("of_dataset", method, *arguments)
        return self._first.receive()

    def __getitem__(self, index: int) -> Any:
        return self._ask("__getitem__", index)

    def named(self, index: int) -> Mapping[str, Any]:
        return dict(self._ask("named", index))

    def origin(self, index: int) -> str:
        return str(self._ask("origin", index))

    def fingerprint(self) -> Fingerprint:
        return self._ask("fingerprint")  # type: ignore[no-any-return]

    def describe(self) -> dict[str, Any]:
        return dict(self._described)

    def lengths(self) -> Sequence[int] | None:
        return self._lengths  # type: ignore[no-any-return]


def _check_same_files(here: dict[str, str], crew: Crew) -> None:
    """A host with an older copy would be measured as if it ran this one."""
    theirs = crew.ask("digests")
    wanted = theirs[0] | here
    for each, own in zip(crew.workers, theirs, strict=True):
        if differing := sorted(name for name in own | wanted if own.get(name) != wanted.get(name)):
            raise UsageError(
                f"{differing[0]} is not the same file for {each.name}: give every host the same copy at "
                "the same path"
            )
