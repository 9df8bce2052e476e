"""Seeded random settings, chosen so that no verdict depends on how fast the machine is."""

import itertools
import random

HOUR_MS = 3_600_000
HOUR_NS = HOUR_MS * 10**6
SCENARIOS = ("SingleStream", "MultiStream", "Server", "Offline")
MODES = ("PerformanceOnly", "AccuracyOnly", "SubmissionRun")
VARIANTS = ("plain", "equal", "unique", "same", "tokens")
SEEDS = ("qsl_rng_seed", "sample_index_rng_seed", "schedule_rng_seed", "accuracy_log_rng_seed")
OFFICIAL_SEEDS = (2085463073848966840, 2747215439041700203, 16159082839903944936, 720381539243781796)


def random_case(scenario, mode, variant, seed):
    rng = random.Random(f"{scenario} {mode} {variant} {seed}")
    total = rng.randint(20, 90)
    performance = rng.randint(12, total)
    settings = {
        "scenario": scenario,
        "mode": mode,
        "min_duration_ms": 0,
        "min_query_count": rng.choice([rng.randint(2, 60), rng.randint(64, 300), rng.randint(662, 900)]),
        **{name: rng.getrandbits(64) for name in SEEDS},
        "sample_concatenate_permutation": variant == "equal",
        "performance_issue_unique": variant == "unique",
        "performance_issue_same": variant == "same",
        # Accuracy's last set may be short, and LoadGen would read past its end.
        "performance_issue_same_index": rng.randrange(8) if mode == "PerformanceOnly" else 0,
        "use_token_latencies": variant == "tokens",
        "print_timestamps": rng.random() < 0.1,
    }
    settings |= rng.choice(
        [{}, {"accuracy_log_probability": rng.random()}, {"accuracy_log_sampling_target": rng.randint(1, 40)}]
    )
    if rng.random() < 0.3:
        settings["performance_sample_count_override"] = rng.randint(10, total)
    if rng.random() < 0.3:
        settings["accuracy_sample_count_override"] = rng.randint(10, total)
    if rng.random() < 0.3:
        settings |= {"infer_token_latencies": True, "token_latency_scaling_factor": rng.randint(2, 99)}
    if rng.random() < 0.1:
        settings["max_query_count"] = rng.randint(2, 100)
    if mode == "PerformanceOnly" and rng.random() < 0.2:
        settings |= {"test05": True, **{f"test05_{name}": rng.getrandbits(64) for name in SEEDS[:3]}}
    settings |= scenario_settings(scenario, variant, rng)
    if settings.get("server_coalesce_queries"):
        settings["max_query_count"] = 0  # LoadGen overshoots it by however many queries were overdue
    return {"total": total, "performance": performance, "settings": settings}


def scenario_settings(scenario, variant, rng):
    if scenario == "Offline":
        # A minimum duration sizes the query, and this one is never reached.
        return {"min_duration_ms": rng.choice([0, HOUR_MS]), "offline_expected_qps": rng.uniform(0.01, 0.1)}
    if scenario == "Server":
        return {
            "min_duration_ms": rng.choice([0, rng.randint(1, 15)]),
            "server_target_qps": rng.uniform(20_000, 60_000),
            "server_target_latency_percentile": rng.choice([0.9, 0.97, 0.99]),
            "server_coalesce_queries": rng.random() < 0.3,
            # Every query meets such a bound, or none does.
            **{
                name: rng.choice([HOUR_NS, HOUR_NS, 1])
                for name in ("server_target_latency_ns", "ttft_latency", "tpot_latency")
            },
        }
    prefix = "single_stream" if scenario == "SingleStream" else "multi_stream"
    settings = {
        f"{prefix}_expected_latency_ns": rng.uniform(300, 600),  # so fast that LoadGen never runs out
        f"{prefix}_target_latency_percentile": rng.choice([0.9, 0.95, 0.99]),
        "multi_stream_samples_per_query": rng.randint(1, 5),
    }
    if variant != "unique" and rng.random() < 0.3:
        # The query count may now vary from run to run, but is enough for every estimate.
        settings |= {"min_duration_ms": 1, "min_query_count": rng.randint(662, 700), "max_query_count": 0}
    return settings


def large_set(size):
    """std::shuffle changes its method above 65,535 elements."""
    case = random_case("SingleStream", "PerformanceOnly", "plain", size)
    case["settings"] |= {"performance_sample_count_override": 0}
    return case | {"total": size, "performance": size}


OFFICIAL = {
    "total": 100,
    "performance": 10,
    "settings": {
        "scenario": "Server",
        "mode": "PerformanceOnly",
        "server_target_qps": 1000.0,
        "server_target_latency_ns": HOUR_NS,
        "min_duration_ms": 0,
        "min_query_count": 12,
        "accuracy_log_probability": 0.25,
        **dict(zip(SEEDS, OFFICIAL_SEEDS, strict=True)),
    },
}

# No rate meets this bound, so the search reports its first run.
FIND_PEAK = OFFICIAL | {
    "settings": OFFICIAL["settings"] | {"mode": "FindPeakPerformance", "server_target_latency_ns": 1}
}

CASES = {
    **{
        "-".join(map(str, key)): random_case(*key)
        for mode, seeds in zip(MODES, (3, 1, 1), strict=True)
        for key in itertools.product(SCENARIOS, [mode], VARIANTS, range(seeds))
    },
    **{f"set-of-{size}": large_set(size) for size in (65535, 65536, 70001)},
    "official-seeds": OFFICIAL,
    "find-peak": FIND_PEAK,
}
