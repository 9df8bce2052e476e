"""The drop-in against MLCommons' LoadGen, under the same do-nothing Python system."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from statistics import median

from .figure import Figure, UnavailableError
from .measuring import duration, megabytes, run_c_program, run_npubench, run_script

TRIES = 3
MOST_TIMES_FLOOR = 2
Costs = dict[str, float]


def figures() -> Iterator[Figure]:
    if not find_spec("mlperf_loadgen"):
        raise UnavailableError("mlcommons-loadgen is not installed")
    floor = _medians([run_script("plain_loop.py").result for _ in range(TRIES)])

    ours, peer = _compare("server")
    latencies = (costs["median_ns"] / 1e9 for costs in (ours, peer))
    latency = _time("Server at 1,000 QPS: median latency", *latencies, floor=floor["call"], share=20)
    yield _held_to_floor(latency)
    our_cores, peer_cores = (costs["cpu_seconds"] / costs["wall_seconds"] for costs in (ours, peer))
    yield Figure(
        "Its use of a core",
        f"{our_cores:.1%}",
        f"{peer_cores:.1%}, LoadGen",
        floor=f"{floor['cores']:.1%}, sleeping loop",
        times_floor=our_cores / floor["cores"],
        target="30%",
        met=our_cores <= 0.3,
    )

    ours, peer = _compare("single-stream")
    yield _wall_time("1M SingleStream queries", ours, peer, floor["single_stream"])
    yield _memory(ours, peer)
    yield _wall_time("1M SingleStream queries, traced", *_compare("traced"), floor["single_stream"])
    yield _wall_time("2M Offline samples", *_compare("offline"), floor["offline"])
    yield _held_to_floor(_null_rate(peer["qps"]))


def _held_to_floor(figure: Figure) -> Figure:
    assert figure.times_floor is not None
    return replace(
        figure,
        target=f"{figure.target}, {MOST_TIMES_FLOOR} times the floor",
        met=figure.met and figure.times_floor <= MOST_TIMES_FLOOR,
    )


def _medians(runs: list[Costs]) -> Costs:
    return {key: median(run[key] for run in runs) for key in runs[0]}


def _compare(case: str) -> tuple[Costs, Costs]:
    """The two take turns, so that a slow spell of the machine falls on both."""
    ours, peer = [], []
    for _ in range(TRIES):
        ours.append(run_script("idle_harness.py", "npubench", case).result)
        peer.append(run_script("idle_harness.py", "loadgen", case).result)
    return _medians(ours), _medians(peer)


def _wall_time(name: str, ours: Costs, peer: Costs, floor: float) -> Figure:
    return _time(name, ours["wall_seconds"], peer["wall_seconds"], floor=floor, share=6)


def _time(name: str, ours: float, peer: float, *, floor: float, share: int) -> Figure:
    return Figure(
        name,
        duration(ours),
        f"{duration(peer)}, LoadGen",
        of_peer=f"1/{peer / ours:.1f}",
        floor=f"{duration(floor)}, callback alone",
        times_floor=ours / floor,
        target=f"1/{share} of the peer",
        met=peer / ours >= share,
    )


def _memory(ours: Costs, peer: Costs) -> Figure:
    added, before, share = (
        ours["added_bytes"],
        ours["bytes_before"],
        peer["added_bytes"] / ours["added_bytes"],
    )
    return Figure(
        "Memory that they add, import included",
        megabytes(added),
        f"{megabytes(peer['added_bytes'])}, LoadGen",
        of_peer=f"1/{share:.1f}",
        floor=f"added to the harness's {megabytes(before)}",
        times_floor=(before + added) / before,
        target="1/15 of the peer",
        met=share >= 15,
    )


def _null_rate(peer_qps: float) -> Figure:
    runs, floors = [], []
    for _ in range(TRIES):  # in turns, as in _compare
        runs.append(run_npubench("run", "null", "--duration", "1s").result)
        floors.append(run_c_program("bare_loop.c", "1e9", "0.003").result["qps"])
    qps, floor = median(run["queries"] * 1e9 / run["duration_ns"] for run in runs), median(floors)
    return Figure(
        "`run null`: queries a second",
        f"{qps / 1e6:.2f}M",
        f"{peer_qps / 1e6:.3f}M, LoadGen from Python",
        of_peer=f"{qps / peer_qps:.0f} times that",
        floor=f"{floor / 1e6:.1f}M, bare C loop",
        times_floor=floor / qps,
        target="40 times the peer",
        met=qps >= 40 * peer_qps,
    )
