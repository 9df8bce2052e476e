"""Turns parsed options into the typed parts that own them. The options go no further than this."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import UsageError
from ..loads.kinds import LOADS
from ..options.given import Given
from ..options.length import Length
from ..options.option import build, options_of
from ..options.values import Several, Shown
from ..rules.settings import Mode, Scenario
from ..targets.base import Target
from ..targets.batched import Batched
from ..targets.kinds import TARGETS
from ..targets.model.target import ModelTarget
from ..trial.checks import Checks
from ..trial.power import PowerOptions
from ..trial.trial import AskedBounds, SettingsFiles, Trial
from .base import Experiment
from .peak.experiment import PeakSearch
from .points import Point, folder_name, points_of
from .repeat import Repeat
from .single import Single
from .sweep import Sweep

_MOST_RUNS = 1000
_USUAL_TARGET = "resnet50"


def choose_experiment(values: Mapping[str, Any], given: Given) -> Experiment:
    # Batching changes faster than the model, and the load fastest, since the system stays open for that.
    fastest = options_of(Batched, *LOADS)
    names = ["target", *(name for name in options_of(ModelTarget, *TARGETS) if name not in fastest), *fastest]
    lists = {name: values[name] for name in names if isinstance(values.get(name), Several)}
    times = values.get("repeat", 1)
    if lists or times > 1:
        _check_several_runs(values, given, lists, times)

    def at(trial: Trial) -> Experiment:
        once = PeakSearch if trial.mode is Mode.FIND_PEAK else Single
        return Repeat.of(trial, times, once) if times > 1 else once(trial)

    if not lists:
        given.refuse(["memory_budget"], "without a list to choose from, such as --batch 1,8")
        return at(choose_trial(values, given, {}))
    trials = list(_trials_of(values, given, points_of(lists)))
    _check_comparable([trial.target for trial in trials], given)
    shown = {name: each.shown for name, each in lists.items()}
    parts = {folder_name(trial.point, shown): at(trial) for trial in trials}
    listings = {
        name: option.listing for name, option in options_of(*TARGETS, *LOADS).items() if option.listing
    }
    work = tuple(name for name in lists if name == "target" or listings[name].changes_work)
    return Sweep(parts, shown, work, values.get("memory_budget"))


def _trials_of(values: Mapping[str, Any], given: Given, points: list[Point]) -> Iterator[Trial]:
    """An option applies to the points that it has an effect on. Points that are then equal share a name."""
    kinds = [_kind_of({**values, **point.values}) for point in points]
    has_batches = any(point.values.get("batch", 1) > 1 for point in points)
    for point, kind in zip(points, kinds, strict=True):
        unused = set(_owned_by_others(kind, tuple(set(kinds))))
        if has_batches and point.values["batch"] == 1:
            unused.add("batch_wait")
        own = Given({name: place for name, place in given.items() if name not in unused})
        own.words = given.words
        yield choose_trial(
            {name: value for name, value in {**values, **point.values}.items() if name not in unused},
            own,
            {name: value for name, value in point.shown.items() if name not in unused},
        )


def _check_comparable(targets: list[Target], given: Given) -> None:
    if len({target.is_simulated for target in targets}) > 1:
        raise UsageError(
            "a sweep cannot mix simulated points with measured ones, since the simulator's error would "
            "choose between them: give --device only simulated devices, or only real ones"
        )
    if any(target.runs_in_workers and target.memory_kind == "host" for target in targets):
        given.refuse(["memory_budget"], "on workers, whose memory npubench cannot see")
    if not targets[0].memory_kind:
        given.refuse(["memory_budget"], f"on {targets[0].noun}, whose memory npubench cannot see")


def _kind_of(values: Mapping[str, Any]) -> type[Target]:
    return next(kind for kind in TARGETS if kind.claims(values.get("target", _USUAL_TARGET), values))


def choose_trial(values: Mapping[str, Any], given: Given, point: Mapping[str, Shown]) -> Trial:
    """`values` hold no lists. `point` is where in a sweep they are."""
    trial = unchecked_trial(values, given, point)
    trial.check()
    return trial


def unchecked_trial(values: Mapping[str, Any], given: Given, point: Mapping[str, Shown]) -> Trial:
    mode, named = values.get("mode", Mode.PERFORMANCE), values.get("target", _USUAL_TARGET)
    is_server = any(name in values for name in ("qps", "arrivals", "replay")) or mode is Mode.FIND_PEAK
    values = {"scenario": Scenario.SERVER if is_server else Scenario.SINGLE_STREAM, **values}

    target = build(_kind_of(values), values, named=named)
    for name in (name for name in _owned_by_others(type(target), TARGETS) if name in given):
        owner, *others = (kind.noun for kind in TARGETS if name in options_of(kind))
        given.refuse([name], f"when the target is {target.noun}" + ("" if others else f": it is for {owner}"))
    load = next(kind for kind in LOADS if kind.claims(values)).of(values)
    load.check(given, values["scenario"], mode)
    if mode is Mode.FIND_PEAK and not load.is_paced:
        raise UsageError(f"find-peak searches the server scenario's load, not {load.name}'s")
    given.refuse(_owned_by_others(type(load), LOADS), load.where)

    return build(
        Trial,
        values,
        target=target,
        load=load,
        bounds=build(AskedBounds, values),
        length=build(Length, values),
        checks=build(Checks, values),
        files=build(SettingsFiles, values),
        power=build(PowerOptions, values),
        given=given,
        point=point,
    )


def _owned_by_others(chosen: type, kinds: tuple[type, ...]) -> list[str]:
    own = options_of(chosen)
    return [name for name in options_of(*kinds) if name not in own]


def _check_several_runs(
    values: Mapping[str, Any], given: Given, lists: Mapping[str, Several], times: int
) -> None:
    if values.get("mode") is Mode.ACCURACY:
        given.refuse(["repeat"], "in accuracy mode, which times nothing")
        raise UsageError(f"{given[next(iter(lists))]} takes one value in accuracy mode, which times nothing")
    if "save_outputs" in given:
        raise UsageError(f"{given['save_outputs']} holds one run's outputs: leave out the lists and --repeat")
    if (count := math.prod(map(len, lists.values())) * times) > _MOST_RUNS:
        raise UsageError(f"the lists and --repeat make {count:,} runs, and the most is {_MOST_RUNS:,}")
