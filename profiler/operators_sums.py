"""Sums tasks by type and by name, and says what bounds each sum."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..native.scan import SEPARATOR
from ..records.csv_file import column_key
from ..records.msprof import COMMUNICATION_CORES
from .operators_result import UNKNOWN_TYPE, Operator

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]

MOST_NAMES = 10_000  # Collectives have a new name for every call.
_BOUNDS = {"mac": "compute", "vec": "compute", "scalar": "scalar"}  # every other pipe moves data
_PIPE = re.compile(r"(?P<pipe>(ai[cv])?(mac|vec|scalar|mte[123]|fixpipe))(?P<unit>timeus|ratio)")
_ADDS_UP = re.compile(r".*(fops|cachehit|missallocate|dataskb|timeus)")
_NO_MINIMUM = np.iinfo(np.int64).max


class _Column:
    """A number for each group, for ever more groups."""

    def __init__(self, dtype: type[np.generic], initial: int = 0) -> None:
        self.values: NDArray[Any] = np.empty(0, dtype)
        self._initial = initial

    def of(self, groups: int) -> NDArray[Any]:
        if groups > len(self.values):
            more = np.full(groups + groups // 4 - len(self.values), self._initial, self.values.dtype)
            self.values = np.concatenate([self.values, more])
        return self.values[:groups]


class Sums:
    """A group is the tasks of one type, core and name. A kind is those of one type and core."""

    def __init__(self) -> None:
        self._groups: dict[str, int] = defaultdict(count().__next__)
        self._kinds: dict[tuple[str, ...], int] = defaultdict(count().__next__)
        self._kind, self._count, self._total = _Column(np.int64), _Column(np.int64), _Column(np.int64)
        self._min, self._max = _Column(np.int64, _NO_MINIMUM), _Column(np.int64, -1)
        self._pipes_ns: dict[str, _Column] = defaultdict(lambda: _Column(np.float64))
        # For each kind: a metric's sum, and the weight that a mean divides it by.
        self._metrics: dict[str, tuple[_Column, _Column]] = {}

    def add(
        self,
        keys: Sequence[str],
        total_ns: Integers,
        titles: Sequence[str],
        metrics: Reals,
        *,
        counts: Integers | None = None,
        extremes: tuple[Integers, Integers] | None = None,
    ) -> NDArray[np.bool_]:
        """A row is one task, unless there are `counts`. Returns which rows are not communication."""
        groups = self._groups_of(keys)
        size, kinds = len(self._groups), self._kind.values[groups]
        np.add.at(self._count.of(size), groups, 1 if counts is None else counts)
        np.add.at(self._total.of(size), groups, total_ns)
        if extremes := (total_ns, total_ns) if counts is None else extremes:
            np.minimum.at(self._min.of(size), groups, extremes[0])
            np.maximum.at(self._max.of(size), groups, extremes[1])
        column_keys = [column_key(title) for title in titles]
        durations = total_ns.astype(np.float64)
        for title, key, column in zip(titles, column_keys, metrics.T, strict=True):
            known = ~np.isnan(column)
            values = np.where(known, column, 0)
            if match := _PIPE.fullmatch(key):
                pipe = match["pipe"]
                if match["unit"] == "timeus":
                    np.add.at(self._pipes_ns[pipe].of(size), groups, np.rint(values * 1000))
                    continue
                if pipe + "timeus" not in column_keys:  # Old tables have ratios alone.
                    np.add.at(self._pipes_ns[pipe].of(size), groups, values * durations)
            sums, weights = self._metrics.setdefault(title, (_Column(np.float64), _Column(np.float64)))
            np.add.at(
                sums.of(len(self._kinds)), kinds, values if _ADDS_UP.fullmatch(key) else values * durations
            )
            np.add.at(weights.of(len(self._kinds)), kinds, known * durations)
        return np.array([core not in COMMUNICATION_CORES for _, core in self._kinds], np.bool_)[kinds]

    def _groups_of(self, keys: Sequence[str]) -> Integers:
        before = len(self._groups)
        groups = np.fromiter(map(self._groups.__getitem__, keys), np.int64, len(keys))
        new = islice(reversed(self._groups), len(self._groups) - before)
        kinds = [self._kinds[tuple(key.split(SEPARATOR, 2)[:2])] for key in new]
        self._kind.of(len(self._groups))[before:] = kinds[::-1]
        return groups

    def by_type(self) -> list[Operator]:
        size, kinds = len(self._groups), list(self._kinds)
        kinds_of: dict[str, list[int]] = defaultdict(list)
        for kind, (type, _) in enumerate(kinds):
            kinds_of[type].append(kind)
        order = np.argsort(self._kind.of(size), kind="stable")
        groups_of = np.split(order, np.cumsum(np.bincount(self._kind.of(size)))[:-1])
        everything, operators = self._everything(), []
        for type, members in kinds_of.items():
            groups = np.concatenate([groups_of[kind] for kind in members])
            cores = [kinds[kind][1] for kind in members]
            operators.append(self._operator(type, None, cores, groups, everything, self._metrics_of(members)))
        return _largest_first(operators)

    def by_name(self) -> tuple[list[Operator], int]:
        """The largest, and how many there are. One name on two kinds of core is two entries."""
        keys, everything = list(self._groups), self._everything()
        named = np.flatnonzero([not key.endswith(SEPARATOR) for key in keys])
        largest = named[np.argsort(-self._total.values[named], kind="stable")[:MOST_NAMES]]
        operators = []
        for group in largest.tolist():
            type, core, name = keys[group].split(SEPARATOR, 2)
            operators.append(self._operator(type, name, [core], np.array([group]), everything, {}))
        return _largest_first(operators), len(named)

    def _everything(self) -> int:
        return int(self._total.values.sum())

    def _metrics_of(self, kinds: list[int]) -> dict[str, float]:
        """Counts add up. Rates and ratios are means, weighted by time."""
        metrics = {}
        for title, columns in self._metrics.items():
            total, weight = (float(column.of(len(self._kinds))[kinds].sum()) for column in columns)
            if weight:
                metrics[title] = round(total if _ADDS_UP.fullmatch(column_key(title)) else total / weight, 4)
        return metrics

    def _operator(
        self,
        type: str,
        name: str | None,
        cores: list[str],
        groups: Integers,
        everything: int,
        metrics: dict[str, float],
    ) -> Operator:
        size = len(self._groups)
        total, longest = int(self._total.values[groups].sum()), int(self._max.of(size)[groups].max())
        cores = sorted(filter(None, cores))
        pipes = {pipe: float(column.of(size)[groups].sum()) for pipe, column in self._pipes_ns.items()}
        bound, pipe, pipe_share = _bound(cores, pipes, total)
        return Operator(
            type=type or UNKNOWN_TYPE,
            name=name,
            cores=cores,
            count=int(self._count.values[groups].sum()),
            total_ns=total,
            share=total / everything if everything else 0,
            min_ns=int(self._min.values[groups].min()) if longest >= 0 else None,
            max_ns=longest if longest >= 0 else None,
            bound=bound,
            pipe=pipe,
            pipe_share=pipe_share,
            metrics=metrics,
        )


def _bound(
    cores: list[str], pipes_ns: dict[str, float], total_ns: int
) -> tuple[str | None, str | None, float | None]:
    if any(pipes_ns.values()) and total_ns:
        busiest = max(sorted(pipes_ns), key=pipes_ns.__getitem__)
        pipe = busiest.removeprefix("aic").removeprefix("aiv")
        return _BOUNDS.get(pipe, "memory"), pipe, round(min(pipes_ns[busiest] / total_ns, 1), 4)
    if cores and COMMUNICATION_CORES.issuperset(cores):
        return "communication", None, None
    return "ai_cpu" if cores == ["AI_CPU"] else None, None, None


def _largest_first(operators: list[Operator]) -> list[Operator]:
    return sorted(operators, key=lambda operator: (-operator.total_ns, operator.type, operator.name or ""))
