"""What to change after an INVALID run, in terms of the options that it used."""

from collections.abc import Iterator

from ...native.issue import Stop
from ...native.offline.stats import Timing
from ...units import format_duration, round_to_two_digits
from ..engine.performance import Performance
from ..loads.paced import COMFORTABLE_LOAD
from ..rules.distribution import percentile_name
from ..rules.stats import per_second
from ..rules.verdict import BOUND_KINDS, ReasonKind, bound_percentile, bounds_of, format_capacity
from .trial import Trial

_BOUND_FLAGS = {ReasonKind.LATENCY: "--latency", ReasonKind.TTFT: "--ttft", ReasonKind.TPOT: "--tpot"}
_FIRST_BATCH = 8


def advise(trial: Trial, performance: Performance) -> list[str]:
    if performance.phase.stop is Stop.TIMEOUT:
        limit = format_duration(performance.plan.settings.timeout_ns)
        return [f"If a query can really take over {limit}, raise --timeout."]
    if performance.phase.stop in (Stop.BACKLOG, Stop.MAX_OUTSTANDING):
        return [*_for_overload(performance), *_for_capacity(trial, _FIRST_BATCH)]
    if performance.phase.stop not in (Stop.FINISHED, Stop.MAX_QUERIES) or performance.errors:
        return []  # the fault says it all, and the figures are partial
    if (performance.overload or not performance.meets_bounds) and trial.target.client_was_limit(performance):
        return ["Give npubench more cores (--workers), or lower the load, before judging the server."]
    if performance.overload and performance.meets_bounds:
        return [*_for_overload(performance), *_for_capacity(trial, _FIRST_BATCH)]
    if not performance.meets_bounds:
        return list(dict.fromkeys(_for_broken_bounds(trial, performance)))
    return list(_for_short_run(trial, performance))


def _for_broken_bounds(trial: Trial, performance: Performance) -> Iterator[str]:
    percentile = bound_percentile(performance.plan)
    for timing, limit in bounds_of(performance.plan).items():
        found = performance.distributions.get(timing)
        if found is None or found.percentiles[percentile] <= limit:
            continue
        reached = found.percentiles[percentile]
        if timing is not Timing.TPOT:
            yield from _for_latency(trial, performance, limit, fastest=found.min, reached=reached)
        elif performance.requests and found.min <= limit and (lighter := _lighter_load(performance)):
            yield f"Tokens slow down as the server's batch grows: try a lighter load, such as {lighter}."
        if not performance.overload:
            number, unit = format_duration(round_to_two_digits(reached, up=True)).split()
            relaxed = f"{_BOUND_FLAGS[BOUND_KINDS[timing]]} {float(number):g}{unit}"
            yield f"If the bound can move, this {percentile_name(percentile)} is within {relaxed}."


def _for_latency(
    trial: Trial, performance: Performance, limit: int, *, fastest: int, reached: int
) -> Iterator[str]:
    plan = performance.plan
    if performance.load.is_all_at_once:
        yield "Offline sends every sample at once, so its latency is queueing. Try --scenario server."
        return
    if (wait_ns := trial.target.batching.wait_ns) * 2 >= reached - limit:
        yield f"Shorten --batch-wait: a query can spend {format_duration(wait_ns)} there."
    if performance.load.is_paced:
        yield from _for_server(trial, performance, limit, fastest=fastest, reached=reached)
    elif _lighter_load(performance) and fastest <= limit:
        yield f"Queries wait behind one another: try a lighter load, such as {_lighter_load(performance)}."
    elif trial.target.batching.width < plan.samples_per_query and not performance.requests:
        yield from _for_capacity(trial, plan.samples_per_query)
    elif fastest > limit:
        yield f"Even the fastest query took {format_duration(fastest)}: the system itself is too slow."


def _for_server(
    trial: Trial, performance: Performance, limit: int, *, fastest: int, reached: int
) -> Iterator[str]:
    percentile = bound_percentile(performance.plan)
    late = performance.issue_delay.percentiles[percentile] if performance.issue_delay else 0
    if late * 2 > reached and _generator_was_late(trial, performance, late):
        yield (
            f"npubench itself issued queries late, by {format_duration(late)} at "
            f"{percentile_name(percentile)}, and that counts as latency. Free a core for it, or lower "
            f"{performance.load.flag_for(performance.plan.qps).split()[0]}."
        )
    elif fastest > limit and not trial.target.batching.wait_ns:
        yield f"Even the fastest query took {format_duration(fastest)}, so a lighter load would not help."
    elif (alone := _time_alone(trial, performance)) > limit:
        yield f"Slow queries take {format_duration(alone)} to compute, so a lighter load would not help."
    elif performance.overload:
        yield from _for_overload(performance)
        yield from _for_capacity(trial, _FIRST_BATCH)
    elif trial.target.batching.wait_ns < limit:
        yield f"Queries wait behind one another: try a lighter load, such as {_lighter_load(performance)}."
        yield from _for_capacity(trial, _FIRST_BATCH)


def _lighter_load(performance: Performance) -> str | None:
    return performance.load.lighter(performance.plan.settings)


def _time_alone(trial: Trial, performance: Performance) -> int:
    """The bounded percentile of compute time, where that is the same at any load. Otherwise 0."""
    if (
        not performance.compute
        or trial.target.batching.width > 1
        or performance.plan.settings.use_token_latencies
    ):
        return 0
    return performance.compute.percentiles[bound_percentile(performance.plan)]


def _for_overload(performance: Performance) -> Iterator[str]:
    overall = per_second(performance.samples, performance.duration_ns)
    if capacity := performance.overload.capacity if performance.overload else overall:
        lighter = performance.load.flag_below(capacity * COMFORTABLE_LOAD)
        yield f"The system completes only {format_capacity(capacity)} a second: try {lighter}."


def npubench_was_late(trial: Trial, performance: Performance) -> bool:
    """Whether the load generator, and not the system, made most of the bounded latency."""
    if trial.target.client_was_limit(performance):
        return True
    percentile, waited = bound_percentile(performance.plan), performance.ttft or performance.latency
    if not (waited and performance.issue_delay):
        return False
    late = performance.issue_delay.percentiles[percentile]
    return late * 2 > waited.percentiles[percentile] and _generator_was_late(trial, performance, late)


def _generator_was_late(trial: Trial, performance: Performance, late_ns: int) -> bool:
    """A system that computes on the issuing thread makes the next query late too, but that is queueing."""
    compute = performance.compute
    if trial.target.is_simulated or compute is None:
        return True
    busy = compute.mean * compute.count / max(performance.duration_ns, 1)
    return busy < 0.5 and compute.max * 2 < late_ns


def _for_capacity(trial: Trial, batch: int) -> Iterator[str]:
    if advice := trial.target.more_capacity(batch):
        yield advice


def _for_short_run(trial: Trial, performance: Performance) -> Iterator[str]:
    needed = max((reason.queries_needed or 0 for reason in performance.reasons), default=0)
    if not performance.passes(ReasonKind.UNSETTLED):
        count = f"{round_to_two_digits(needed, up=True):.0f}"
        most = f" --max-queries {count}" * bool(trial.length.max_queries)
        yield f"Run for longer: try --min-queries {count}{most}."
    elif trial.length.max_queries and needed > trial.length.max_queries:
        yield f"Raise --max-queries to {needed} or more, or lower --percentile."
    elif not performance.passes(ReasonKind.EARLY_STOPPING):
        # More queries bring more slow ones, so the bare count would fall short again.
        longer = round_to_two_digits(needed * 2, up=True)
        yield f"The bound is met, but on too few queries to be sure: try --min-queries {longer:.0f}."
    if not performance.passes(ReasonKind.MIN_DURATION):
        if trial.length.max_queries:
            yield "--max-queries ended the run early: raise it, or drop --duration to run exactly that many."
        elif performance.load.is_all_at_once and trial.files.conf:
            rate = round_to_two_digits(performance.throughput, up=True)
            yield f"In {trial.files.conf}, set Offline's target_qps to {rate:.10g}, or leave it out."
        elif performance.load.is_all_at_once:
            yield "The system keeps getting faster: give it a longer --warmup."
