"""Probes of a simulated server, on the virtual clock: the twin must come out as that server."""

from dataclasses import replace

import numpy as np
import pytest

from npubench.device.serving.server import Overheads, Server, StepCosts
from npubench.device.serving.simulate import step_ns
from npubench.device.serving.twin.calibration import probe_and_fit
from npubench.device.serving.twin.checking import Check
from npubench.device.serving.twin.record import Probe, Record
from npubench.device.serving.twin.session import RefusedError, Session
from npubench.errors import UsageError

MS, SECOND = 10**6, 10**9
SEND_NS = 200_000  # what a client takes for each request
COSTS = StepCosts(
    step_ns=12 * MS, by_decodes=((1, 0.2 * MS),), by_prefill=((1, 90_000),), context_ns=300, attention_ns=4
)
VLLM = Server(
    "real",
    COSTS,
    kv_tokens=12_000,
    max_seqs=12,
    max_batched_tokens=1024,
    max_context_tokens=4096,
    overheads=Overheads(request_ns=6 * MS),
)


class Subject:
    shortest_prompt = 32

    def __init__(self, server, noise=0.0):
        self.server, self.noise, self.spent_ns = server, noise, 0
        self.chance = np.random.default_rng(0)

    def send(self, probe, timeout_ns):
        base_ns = self.server.costs.step_ns * self.chance.lognormal(0, self.noise)
        probe = replace(probe, arrival_ns=probe.arrival_ns + np.arange(len(probe.arrival_ns)) * SEND_NS)
        try:
            record = probe.record_on(replace(self.server, costs=replace(self.server.costs, step_ns=base_ns)))
        except UsageError as error:
            raise RefusedError(str(error)) from None
        self.spent_ns += min(record.duration_ns, timeout_ns)
        return record if record.duration_ns <= timeout_ns else None


def twin_of(subject, seconds=120, most_seqs=512):
    return probe_and_fit(Session(subject, seconds * SECOND, most_seqs, 32768))


def error_on_other_traffic(twin, server):
    chance = np.random.default_rng(9)
    arrivals = np.cumsum(chance.exponential(0.6 * SECOND, 200))
    probe = Probe.of(arrivals, chance.integers(50, 2000, 200), chance.integers(20, 200, 200))
    check = Check.of("", probe.record_on(server), probe.record_on(twin.server), is_paced=True)
    return np.abs(check.percent).max()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        pytest.param(
            {"async_scheduling": False, "prefix_cache": False, "max_seqs": 10, "max_batched_tokens": 768},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"policy": "mindie", "async_scheduling": False, "max_batched_tokens": 8192, "block_tokens": 128},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["vllm", "odd limits", "mindie"],
)
def test_the_twin_has_the_servers_costs_and_limits(changes):
    real = replace(VLLM, **changes)
    twin = twin_of(Subject(real))
    found = twin.server
    for name in ("policy", "async_scheduling", "max_seqs", "prefix_cache", "block_tokens"):
        assert getattr(found, name) == getattr(real, name), name
    assert found.kv_tokens == pytest.approx(real.kv_tokens, rel=0.05)
    if real.policy == "vllm":
        assert found.max_batched_tokens == pytest.approx(real.max_batched_tokens, rel=0.03)
    assert step_ns(found.costs, decodes=1) == pytest.approx(12.2 * MS, rel=0.02)
    assert found.costs.context_ns == pytest.approx(300, rel=0.1)
    for before in (0, 3000):
        chunk = {"chunks": 1, "prefill_tokens": 700, "attention_pairs": 700 * (before + 350)}
        assert step_ns(found.costs, **chunk) == pytest.approx(step_ns(COSTS, **chunk), rel=0.02)
    assert 4000 < found.probed.context_tokens <= 4096
    assert error_on_other_traffic(twin, real) < 5


@pytest.mark.slow
def test_noise_makes_no_limit_and_shows_in_the_error():
    real = replace(VLLM, kv_tokens=10**6)
    twin = twin_of(Subject(real, noise=0.03))
    assert twin.limits_met == {"max_seqs": True, "max_batched_tokens": True, "kv_tokens": False}
    assert 0.3 < twin.server.error.tpot_percent < 5
    assert error_on_other_traffic(twin, real) < 5


@pytest.mark.slow
def test_a_jump_in_the_steps_time_is_found_where_it_is():
    jump = ((9, 2 * MS), (10, 20 * MS), (12, 21 * MS))
    twin = twin_of(Subject(replace(VLLM, costs=replace(COSTS, by_decodes=jump))))
    below, above = (step_ns(twin.server.costs, decodes=count) for count in (9, 10))
    assert above - below == pytest.approx(18 * MS, rel=0.05)


@pytest.mark.slow
def test_decoding_that_is_cheap_beside_a_prompt_is_found():
    """As in llama.cpp on a CPU, where a large batch is multiplied another way."""
    by_tokens = ((4, 40 * MS), (32, 120 * MS), (512, 600 * MS))
    costs = StepCosts(by_tokens=by_tokens, chunk_ns=2 * MS, context_ns=50_000, attention_ns=4000)
    real = replace(VLLM, costs=costs, max_seqs=4, max_batched_tokens=2048, async_scheduling=False)
    found = twin_of(Subject(real), 180).server
    for decodes in (0, 3):
        work = {"decodes": decodes, "chunks": 1, "prefill_tokens": 64, "attention_pairs": 2048}
        assert step_ns(found.costs, **work) == pytest.approx(step_ns(costs, **work), rel=0.03)


def test_a_batch_that_was_not_probed_is_out_of_range():
    twin = twin_of(Subject(VLLM), most_seqs=4)
    assert not twin.limits_met["max_seqs"]
    assert "seqs" in Probe.burst(8, 32, 32).simulated_on(twin.server).extremes.beyond(twin.server.probed)


@pytest.mark.slow
def test_a_server_that_changes_gives_a_poor_twin():
    subject = Subject(VLLM)

    def slow_down(stage):
        if stage.startswith("Checking"):
            subject.server = replace(VLLM, costs=replace(COSTS, step_ns=20 * MS))

    assert probe_and_fit(Session(subject, 120 * SECOND, 512, 32768, on_stage=slow_down)).is_poor


def test_probes_and_fits_keep_to_the_budget():
    subject = Subject(VLLM)

    def fit_slowly(stage):
        subject.spent_ns += 2 * SECOND * (stage == "Fitting")

    twin = probe_and_fit(Session(subject, 40 * SECOND, 512, 32768, {}, fit_slowly, lambda: subject.spent_ns))
    assert 30 * SECOND < subject.spent_ns <= 40 * SECOND and not twin.is_poor


def test_requests_that_overtook_others_count_as_sent_first():
    sent, first = np.array([0, 1, 2, 50]), np.array([300, 101, 100, 200])
    record = Record(sent, first, first + 100, *np.full((3, 4), 11))
    assert record.in_order_served(np.array([0, 0, 0, 50])).sent_ns.tolist() == [2, 0, 1, 50]


@pytest.mark.parametrize("seconds", [0.01, 0.3, 1, 3])
def test_a_budget_that_is_too_short_says_so(seconds):
    with pytest.raises(UsageError, match=r"too short .* raise --budget"):
        twin_of(subject := Subject(VLLM), seconds)
    assert subject.spent_ns <= seconds * SECOND


@pytest.mark.slow
def test_a_slow_first_reply_takes_its_time_from_every_stage():
    """A server that has just started compiles its graphs for the first request."""

    class Cold(Subject):
        def send(self, probe, timeout_ns):
            server = self.server
            if not self.spent_ns:
                self.server = replace(server, overheads=Overheads(request_ns=22 * SECOND))
            record, self.server = super().send(probe, timeout_ns), server
            return record

    subject = Cold(VLLM)
    twin = twin_of(subject)
    assert twin.server.prefix_cache and twin.server.max_seqs == VLLM.max_seqs
    assert error_on_other_traffic(twin, VLLM) < 5
    assert subject.spent_ns <= 120 * SECOND
