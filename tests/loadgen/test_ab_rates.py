"""How often ab's stopping rule is wrong, on made-up slice times: no clock is read."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from npubench.loadgen.compare.metrics import Metric
from npubench.loadgen.experiments.ab.gauges import Gauge, findings_of, is_settled, sharing_risk
from npubench.loadgen.experiments.ab.sequential import LEAST_ROUNDS, Reading, contrast_of, typical_reading

PAIRS, MOST_ROUNDS = 24, 30


@dataclass(frozen=True)
class Machine:
    noise: float = 0.01
    luck: float = 0.005  # of a process
    drift: float = 0  # from slice to slice
    bursts: float = 0  # the chance that one starts or ends at a slice
    unlucky: float = 0  # the share of processes that are 8% slower

    def rounds(self, chance, work):
        """Each round's times: a row for each pair of slices, and a column for each side."""
        level = 0
        while True:
            levels = level + np.cumsum(chance.normal(0, self.drift, 2 * PAIRS))
            level = levels[-1]
            in_burst = (np.cumsum(chance.random(2 * PAIRS) < self.bursts) + chance.integers(2)) % 2
            levels += bool(self.bursts) * in_burst * chance.uniform(0.4, 0.8, 2 * PAIRS)
            levels = chance.permuted(
                (levels + chance.normal(0, self.noise, 2 * PAIRS)).reshape(-1, 2), axis=1
            )
            luck = chance.normal(0, self.luck, 2) + 0.08 * (chance.random(2) < self.unlucky)
            yield 1e6 * np.exp(levels + luck) * [1, work]


MACHINES = {
    "quiet": Machine(),
    "drifting": Machine(drift=0.02),
    "bursts": Machine(bursts=0.03),
    "lucky processes": Machine(noise=0.002, luck=0.02),
    "a few unlucky processes": Machine(unlucky=0.15),
    "all at once": Machine(noise=0.03, luck=0.01, drift=0.01, bursts=0.03),
}
every_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)


def decide(rounds, threshold):
    median, mean = (Metric(f"latency_ns.{name}", name, "ns", "latency_ns", name) for name in ("p50", "mean"))
    typical, guard = gauges = sharing_risk([Gauge(median, True), Gauge(mean, False, is_guard=True)])
    for _, times in zip(range(MOST_ROUNDS), rounds, strict=False):
        typical.readings.append(typical_reading(times))
        guard.readings.append(Reading(*times.mean(axis=0)))
        if is_settled(findings := findings_of(gauges, threshold)):
            break
    return findings[0].change


def verdicts(machine, work, threshold=0.05, trials=40):
    chance = np.random.default_rng(0)
    return Counter(decide(machine.rounds(chance, work), threshold).verdict for _ in range(trials))


@every_machine
def test_identical_sides_are_the_same_and_ten_percent_is_slower(machine):
    identical = verdicts(machine, 1)
    assert identical["same"] >= 38 and not identical["slower"] + identical["faster"]
    assert verdicts(machine, 1.1)["slower"] >= 38
    assert verdicts(machine, 0.9)["faster"] >= 38


@pytest.mark.slow
@every_machine
def test_a_change_right_at_the_threshold_is_seldom_called_either_way(machine):
    """The worst case: any verdict is an error, and there are thirty looks at which to make one."""
    assert verdicts(machine, 1.05, trials=60)["inconclusive"] >= 57


@pytest.mark.parametrize("name", ["quiet", "drifting", "bursts"])
def test_three_percent_is_caught_at_a_threshold_of_one(name):
    assert verdicts(MACHINES[name], 1.03, 0.01)["slower"] >= 36


def test_the_interval_holds_at_every_look_where_students_would_not():
    chance, ours, students = np.random.default_rng(0), 0, 0
    for changes in chance.normal(0, 0.02, (200, MOST_ROUNDS)):
        rounds = [Reading(1, value) for value in np.exp(changes)]
        found = [contrast_of(rounds[:count], 0.05) for count in range(LEAST_ROUNDS, MOST_ROUNDS + 1)]
        ours += any(abs(np.log1p(each.change)) > each.half_width for each in found)
        students += any(
            abs(np.log1p(each.change)) > 2.3 * each.run_deviation / each.runs**0.5 for each in found
        )
    assert ours <= 10 < students


def uneven_rounds(chance, work):
    """A neighbour is there for a third of them."""
    calm, wild = (Machine(noise=noise).rounds(chance, work) for noise in (0.01, 0.3))
    while True:
        yield next(wild if chance.random() < 1 / 3 else calm)


def test_wild_rounds_neither_hide_a_small_change_nor_make_one_up():
    chance = np.random.default_rng(0)
    found, edge = (
        Counter(decide(uneven_rounds(chance, work), 0.01).verdict for _ in range(60)) for work in (1.03, 1.01)
    )
    assert found["slower"] >= 57 and edge["inconclusive"] >= 57


@pytest.mark.parametrize("every", [5, 24])
def test_a_stall_in_a_few_slices_is_slower_though_the_median_is_the_same(every):
    def stalling(chance):
        for times in Machine().rounds(chance, 1):
            times[::every, 1] *= 10
            yield times

    chance = np.random.default_rng(0)
    found = [decide(stalling(chance), 0.05) for _ in range(20)]
    assert {(each.verdict, each.metric) for each in found} == {("slower", "latency_ns.mean")}


def test_too_few_rounds_decide_nothing_however_clear_they_are():
    rounds = [np.tile([1e6, 2e6], (PAIRS, 1))] * LEAST_ROUNDS
    assert decide(rounds[1:], 0.05).verdict == "inconclusive"
    assert decide(rounds, 0.05).verdict == "slower"
