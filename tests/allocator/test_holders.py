import pytest

from npubench.allocator import trace_builder
from npubench.allocator.holders import Holder, measure_demand
from npubench.allocator.trace_builder import TraceBuilder


def training(steps, leak, leak_from=0):
    """Weights first, then steps that free what they take. The last step is cut short."""
    builder = TraceBuilder()
    for layer in range(20):
        builder.allocate(("weight", layer), 1000, owner=builder.owner("weights"))
    for step in range(steps):
        for layer in range(10):
            builder.allocate(layer, 100, owner=builder.owner("forward", (f"layer {layer % 3}",)))
        if leak is not None and step >= leak_from:
            builder.allocate(("loss", step), 4, owner=builder.owner(leak))
        for layer in range(10 if step < steps - 1 else 5):
            builder.free(layer)
    return builder.finish("training", "test")


@pytest.mark.parametrize("chunk_events", [7, 1 << 16])
def test_holders_are_those_alive_at_the_peak(monkeypatch, chunk_events):
    monkeypatch.setattr(trace_builder, "CHUNK_EVENTS", chunk_events)
    with training(30, "loss") as trace:
        demand = measure_demand(trace)
    assert (demand.allocations, demand.frees, demand.peak_live_bytes) == (350, 295, 21_120)
    assert demand.holders == [
        Holder("weights", 20, 20_000),
        Holder("forward", 10, 1000, ("layer 0",)),
        Holder("loss", 30, 120),
    ]


@pytest.mark.parametrize(
    ("leak", "expected"),
    [(None, []), ("loss", [Holder("loss", 30, 120)]), ("", [Holder("blocks of 4 bytes", 30, 120)])],
)
def test_only_what_every_stretch_leaves_behind_piles_up(leak, expected):
    assert measure_demand(training(30, leak)).piling_up == expected


@pytest.mark.parametrize("chunk_events", [7, 1 << 16])
@pytest.mark.parametrize("start", [60, 140, 180])
def test_a_leak_that_starts_late_piles_up(monkeypatch, chunk_events, start):
    monkeypatch.setattr(trace_builder, "CHUNK_EVENTS", chunk_events)
    leaked = 200 - start
    assert measure_demand(training(200, "loss", start)).piling_up == [Holder("loss", leaked, 4 * leaked)]


@pytest.mark.parametrize("steps", [1, 3, 7, 15])
def test_a_forward_pass_that_the_trace_ends_in_is_no_leak(steps):
    builder = TraceBuilder()
    for step in range(steps + 1):
        for layer in range(100):
            builder.allocate(layer, 100, owner=builder.owner("forward"))
        for layer in reversed(range(100 if step < steps else 0)):
            builder.free(layer)
    assert measure_demand(builder.finish("training", "test")).piling_up == []
