"""Refuses options that contradict each other or would have no effect, before anything is loaded."""

from collections.abc import Iterable

from ...errors import UsageError
from ..settings import Mode, Scenario
from .options import Options, scenario_name
from .targets import Kind, kind_of

_ONLY_SIMULATED = ["precision", "jitter"]
_ONLY_FOR_MODELS = ["device", "clock", "allocator", "shape", *_ONLY_SIMULATED]
_UNUSED_BY = {
    Kind.MODEL: ["sync"],
    Kind.FUNCTION: _ONLY_FOR_MODELS,
    Kind.NULL: [*_ONLY_FOR_MODELS, "sync", "inputs", "batch", "batch_wait", "streams"],
}
_ONLY_FOR_PERFORMANCE = ["latency", "ttft", "tpot", "percentile", "duration", "min_queries", "max_queries"]


def check_options(options: Options) -> None:
    _check_target(options)
    _check_scenario(options)
    if options.mode is Mode.ACCURACY:
        refuse(options, [*_ONLY_FOR_PERFORMANCE, "warmup"], "in accuracy mode, which runs each sample once")
        refuse(options, _ONLY_SIMULATED, "in accuracy mode: it changes simulated times, and never outputs")
    if options.min_queries and options.max_queries and options.min_queries > options.max_queries:
        raise UsageError(
            f"{options.given['min_queries']} is {options.min_queries}, "
            f"more than the {options.max_queries} that --max-queries allows"
        )


def refuse(options: Options, names: Iterable[str], why: str) -> None:
    for name in names:
        if name in options.given:
            raise UsageError(f"{options.given[name]} has no effect {why}")


def refuse_token_bounds(options: Options) -> None:
    refuse(options, ["ttft", "tpot"], "on a target that yields no tokens; a generator function does")


def _check_target(options: Options) -> None:
    kind = kind_of(options.target)
    refuse(options, _UNUSED_BY[kind], f"when the target is {kind.value}")
    if kind is not Kind.FUNCTION:
        refuse_token_bounds(options)
    if options.device.kind == "ascend":
        raise UsageError("this version cannot run on an Ascend card; use --device sim:CHIP or --device cpu")
    if options.device.kind == "cpu":
        refuse(options, ["clock"], "with --device cpu: only the simulator has a choice of clocks")
        refuse(options, ["allocator"], "with --device cpu, which has no device memory")
        refuse(options, _ONLY_SIMULATED, "with --device cpu, which runs the model as it is")
    if options.batch_wait_ns and (options.batch or 1) == 1:
        refuse(options, ["batch_wait"], "without a --batch of 2 or more")


def _check_scenario(options: Options) -> None:
    scenario = options.scenario
    if scenario is not Scenario.SERVER:
        pace = "sizes itself from the warm-up" if scenario is Scenario.OFFLINE else "waits for each answer"
        refuse(options, ["qps"], f"in the {scenario_name(scenario)} scenario, which {pace}")
    if scenario is Scenario.OFFLINE and options.batch_wait_ns:
        refuse(options, ["batch_wait"], "in the offline scenario, which sends every sample at once")
    if scenario is Scenario.SINGLE_STREAM:
        why = "in the single-stream scenario, which sends one sample at a time; try --scenario offline"
        if (options.streams or 1) > 1:
            refuse(options, ["streams"], why)
        if len(options.device.ids) > 1:
            raise UsageError(f"a second device has no effect {why}")
        # A function sees the difference: with any --batch it is given a list.
        if (options.batch or 1) > 1 and kind_of(options.target) is Kind.MODEL:
            refuse(options, ["batch"], why)
