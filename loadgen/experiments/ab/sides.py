"""BASE and NEW as trials, from what the user named."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....errors import UsageError
from ....units import format_duration
from ...options.given import Given
from ...options.values import Several, WarmUpLength
from ...rules.settings import Mode
from ...targets.function.target import FunctionTarget
from ...targets.http.sent_before import address_of
from ...trial.accuracy.gates import Gates
from ...trial.accuracy.tolerance import Tolerance
from ...trial.requested import requested_of
from ...trial.trial import Trial
from ..choosing import choose_trial
from .checkouts import Checkout, checkout_of
from .sequential import LEAST_ROUNDS

_GATES = ("rtol", "atol", "min_cosine", "min_agreement")
_FOR_ONE_RUN = (
    "repeat",
    "power",
    "labels",
    "min_top1",
    "reference",
    "save_outputs",
    "audit",
    "memory_budget",
    "workers",
    "ray",
)
_WARM_UP = WarmUpLength(duration_ns=50_000_000)
_LEAST_TIMEOUT_NS = 20 * 10**9


@dataclass(frozen=True)
class Side:
    role: str
    """BASE or NEW."""
    source: str
    """As it was typed."""
    trial: Trial
    gates: Gates
    """For the comparison of outputs."""
    checkout: Checkout | None = None

    def __str__(self) -> str:
        return f"{self.role} ({self.source})"

    @property
    def restarts(self) -> bool:
        """A process's luck plays no part in simulated time, nor in a server that it only talks to."""
        return not (self.trial.target.virtual_clock or self.trial.target.is_remote)


def is_run_file(named: Any) -> bool:
    return isinstance(named, str | os.PathLike) and os.fspath(named).lower().endswith((".yaml", ".yml"))


def choose_side(role: str, named: Any, values: Mapping[str, Any], given: Given) -> Side:
    given.refuse(_FOR_ONE_RUN, "in ab, which only compares its two sides; use run for that")
    if values.get("mode", Mode.PERFORMANCE) is not Mode.PERFORMANCE:
        raise UsageError(f"{given['mode']} must be performance: ab compares speed, and outputs by itself")
    for name, value in values.items():
        if isinstance(value, Several):
            raise UsageError(f"{given[name]} takes one value in ab: give each side a run file with its own")
    rtol, atol, min_cosine, min_agreement = map(values.get, _GATES)
    trial = choose_trial(
        {name: value for name, value in values.items() if name not in _GATES},
        Given({name: place for name, place in given.items() if name not in _GATES}),
        {},
    )
    requested_of(trial)  # refuses what only the settings show
    source = os.fspath(named) if is_run_file(named) else trial.target.text
    return Side(role, source, trial, Gates(Tolerance(rtol, atol), min_cosine, min_agreement))


def paired(base: Side, new: Side, budget_ns: int) -> tuple[Side, Side]:
    """Refuses sides that no measurement could compare, and gives the others ab's own defaults."""
    first, second = base.trial, new.trial
    labels = [requested_of(each).settings.scenario_label for each in (first, second)]
    if labels[0] != labels[1]:
        raise UsageError(f"the scenarios differ: {base} is {labels[0]} and {new} is {labels[1]}")
    _check_arrivals(base, new, budget_ns)
    if first.target.is_simulated != second.target.is_simulated:
        simulated, measured = (base, new) if first.target.is_simulated else (new, base)
        raise UsageError(
            f"{simulated} is simulated and {measured} is measured; the change would be the simulator's error"
        )
    if first.out != second.out:
        raise UsageError("the run files name different folders, and ab fills one: give --out")
    seeds = first.seed, second.seed
    if first.target.is_remote and second.target.is_remote:
        seeds = _seeds_of_prompts(first, second)
    if (of_base := _code_folder(base)) and (of_new := _code_folder(new)):
        base = replace(base, checkout=checkout_of(of_base, of_new))
        new = replace(new, checkout=checkout_of(of_new, of_base))
    return _with_defaults(base, seeds[0], budget_ns), _with_defaults(new, seeds[1], budget_ns)


def _code_folder(side: Side) -> Path | None:
    """Where a function was named: by its file, by its run file, or as a module of the current folder."""
    target = side.trial.target
    if not isinstance(target, FunctionTarget) or callable(target.named):
        return None
    location = target.text.rpartition(":")[0]
    if location.endswith(".py"):
        return Path(location).expanduser().parent
    return Path(side.source if is_run_file(side.source) else location.replace(".", os.sep)).parent


def _check_arrivals(base: Side, new: Side, budget_ns: int) -> None:
    """Each turn of a replay is its whole trace."""
    traces = [side.trial.load.trace for side in (base, new)]
    settings = [requested_of(side.trial).settings for side in (base, new)]
    if (
        len({each.arrivals for each in settings}) > 1
        or len({each and each.fingerprint for each in traces}) > 1
    ):
        raise UsageError(f"{base} and {new} have other arrivals: give both the same --arrivals or --replay")
    least_ns = LEAST_ROUNDS * sum(each.min_duration_ms for each in settings) * 1e6
    if traces[0] and not base.trial.target.virtual_clock and least_ns > budget_ns:
        raise UsageError(
            f"each side replays the trace at least {LEAST_ROUNDS} times, which takes "
            f"{format_duration(least_ns)}: raise --budget or --speed, or take its start with --max-queries"
        )


def _seeds_of_prompts(base: Trial, new: Trial) -> tuple[int, int]:
    """Two servers get the same prompts. One server would have them cached for whichever side came second."""
    seed = random.getrandbits(32) if base.seed is None else base.seed
    servers = [set(map(address_of, each.target.text.split(","))) for each in (base, new)]
    return seed, seed ^ 1 if servers[0] & servers[1] else seed


def _with_defaults(side: Side, seed: int | None, budget_ns: int) -> Side:
    trial = side.trial
    length, requested = trial.length, requested_of(trial)
    # By count, so that two servers are equally far through their prompts.
    counted = WarmUpLength(samples=max(requested.load.in_flight(requested.settings) or 0, 2))
    length = replace(length, warmup=length.warmup or (counted if trial.target.is_remote else _WARM_UP))
    if not (length.timeout_ns or trial.target.virtual_clock):
        length = replace(length, timeout_ns=max(budget_ns, _LEAST_TIMEOUT_NS))
    return replace(side, trial=replace(trial, seed=seed, length=length))
