"""Whether a server keeps up, in short runs, conversations and bursts, on the virtual clock."""

import pytest

from npubench.cli.reports.breakdown import breakdown_sections

SERVER = """
format: 1
kv_tokens: 41392
max_seqs: 32
costs: {step_ns: 13.1ms, by_prefill: {1: 95us}, context_ns: 280ns}
"""
CAPACITY = {1: 11.3, 2: 5.1}  # by turns, from long closed loops
ARRIVALS = ["poisson", "even", "bursty:3", "ramp"]


@pytest.fixture
def serve(command):
    command.write("server.yaml", SERVER)

    def serve(load, *options, turns=1, count=None, code=0):
        counts = [f"--min-queries={count}", f"--max-queries={count}", "--duration=1ms"] if count else []
        rate = f"--qps={load * CAPACITY[turns]:.2f}"
        return command.measure(
            "server.yaml", rate, *[f"--turns={turns}"] * (turns > 1), *counts, *options, code=code
        )

    return serve


@pytest.mark.parametrize("arrivals", ARRIVALS)
@pytest.mark.parametrize("turns", [1, 2])
@pytest.mark.parametrize("count", [20, 40])
def test_a_short_run_at_three_times_the_capacity_is_invalid(serve, arrivals, turns, count):
    result = serve(3, f"--arrivals={arrivals}", turns=turns, count=count, code=1)
    assert "overload" in result["reasons"][0]


@pytest.mark.parametrize("arrivals", ARRIVALS)
@pytest.mark.parametrize("turns", [1, 2])
@pytest.mark.parametrize(("load", "count"), [(0.4, 40), (0.8, 150)])
def test_a_short_run_that_settles_is_valid(serve, arrivals, turns, load, count):
    serve(load, f"--arrivals={arrivals}", turns=turns, count=count)


def test_a_run_too_short_to_tell_says_how_many_queries_do_tell(serve):
    short = serve(0.8, "--arrivals=even", count=20, code=1)
    assert "overloaded" not in short and "still building up" in short["reasons"][0]
    serve(0.8, "--arrivals=even", count=int(short["advice"][0].rstrip(".").split()[-1]))


@pytest.mark.parametrize(("load", "code"), [(0.8, 0), (3, 1)])
def test_it_runs_again_for_longer_if_it_may(serve, load, code):
    result = serve(load, "--arrivals=even", "--duration=1s", code=code)
    assert result["queries"] > 40 and result.get("overloaded", False) == bool(code)


@pytest.mark.parametrize(("qps", "code"), [(19, 0), (26, 1)])
def test_an_overload_that_a_growing_batch_hides_for_a_while_is_found(command, qps, code):
    """It serves 23.6 a second, and in the first ten seconds no request waits."""
    command.write("server.yaml", SERVER.replace("41392", "400000").replace("32", "256"))
    result = command.measure("server.yaml", f"--qps={qps}", "--duration=10s", "--seed=2", code=code)
    assert result.get("overloaded", False) == bool(code)


@pytest.mark.parametrize("seed", [0, 2, 3, 5])
@pytest.mark.parametrize(("load", "code"), [(0.9, 0), (1.1, 1)])
def test_a_slight_overload_whose_queue_has_only_begun_is_found(serve, load, code, seed):
    result = serve(load, "--duration=10s", f"--seed={seed}", code=code)
    assert result.get("overloaded", False) == bool(code)


@pytest.mark.parametrize("count", [100, 400])
def test_a_ramp_of_conversations_breaks_at_the_capacity(serve, count):
    result = serve(2, "--arrivals=ramp", turns=2, count=count, code=1)
    assert result["broke_at"]["qps"] == pytest.approx(CAPACITY[2], rel=0.1)


def test_the_charts_of_a_ramp_of_conversations_keep_their_units(serve):
    result = serve(2, "--arrivals=ramp", turns=2, count=400, code=1)
    over_time, by_rate, *_ = next(breakdown_sections(result)).blocks[0].charts()
    assert over_time.curves[-1].y == [2 * result["broke_at"]["qps"]]
    assert by_rate.curves[0].x[-1] == pytest.approx(2 * CAPACITY[2], rel=0.1)


@pytest.mark.slow
def test_a_simulated_server_gets_a_safe_rate_however_long_its_probes_are(command):
    command.write("server.yaml", SERVER)
    options = "--mode=find-peak", "--arrivals=poisson", "--ttft=1s", "--percentile=90", "--duration=20s"
    result = command.measure("server.yaml", *options, "--output-tokens=32")
    assert 0.5 * result["peak_qps"] < result["safe_qps"] < result["peak_qps"]


@pytest.mark.parametrize(("target", "gap_ms"), [("server.yaml", 5), ("resnet50", 0.05)])
def test_a_trace_of_one_burst_is_no_overload_but_a_long_one_played_as_fast_is(command, target, gap_ms):
    command.write("server.yaml", SERVER)
    for name, slower in ("burst.csv", 1), ("long.csv", 1000):
        command.write(name, "time_ms\n" + "\n".join(f"{row * gap_ms * slower:.2f}" for row in range(300)))
    command.measure(target, "--replay=burst.csv")
    assert command.measure(target, "--replay=long.csv", "--speed=1000", code=1)["overloaded"]


@pytest.mark.parametrize(("bursts", "apart_s", "code"), [(2, 20, 0), (10, 3, 1)])
def test_bursts_are_overload_only_if_they_do_not_drain_in_between(command, bursts, apart_s, code):
    command.write("server.yaml", SERVER)
    times = (burst * apart_s + row / 1000 for burst in range(bursts) for row in range(150))
    command.write("trace.csv", "time_s\n" + "\n".join(map(str, times)))
    result = command.measure("server.yaml", "--replay=trace.csv", code=code)
    assert result.get("overloaded", False) == bool(code)


def test_the_peak_of_one_burst_is_still_a_rate_that_the_server_can_keep(command):
    command.write("server.yaml", SERVER)
    command.write("burst.csv", "time_ms\n" + "\n".join(map(str, range(300))))
    result = command.measure("server.yaml", "--replay=burst.csv", "--mode=find-peak", "--ttft=1min")
    assert result["peak_qps"] == pytest.approx(CAPACITY[1], rel=0.15)
