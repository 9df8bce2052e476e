"""The settings that LoadGen 6.0.17 has built in for the MLPerf models. Times are in milliseconds."""

from typing import NamedTuple

from .conf_file import ANY, Name


class _Model(NamedTuple):
    """None and False leave a setting as it was."""

    performance_samples: int | None = None
    offline_samples: int | None = None
    server_latency: int | None = None
    ttft_and_tpot: tuple[int, int] | None = None
    equal_issue: bool = False
    tokens: bool = False


def _language_model(performance_samples: int, offline_samples: int | None, ttft: int, tpot: int) -> _Model:
    return _Model(performance_samples, offline_samples, 0, (ttft, tpot), equal_issue=True, tokens=True)


_MODELS = {
    "3d-unet": _Model(0, 43, equal_issue=True),
    "bert": _Model(10_833, 10_833, 130),
    "deepseek-r1": _language_model(4388, 4388, ttft=2000, tpot=80),
    "deepseek-r1-interactive": _language_model(4388, None, ttft=1500, tpot=15),
    "dlrm": _Model(204_800, None, 60),
    "dlrm-v2": _Model(204_800, 24_576, 60),
    "dlrm-v3": _Model(None, None, 80),
    "gpt-oss-120b": _language_model(6396, None, ttft=3000, tpot=80),
    "gpt-oss-120b-interactive": _language_model(6396, None, ttft=2000, tpot=15),
    "gptj": _Model(13_368, 13_368, 20_000, equal_issue=True),
    "llama2-70b": _language_model(24_576, 24_576, ttft=2000, tpot=200),
    "llama2-70b-interactive": _language_model(24_576, None, ttft=450, tpot=40),
    "llama3_1-405b": _language_model(8313, 8313, ttft=6000, tpot=175),
    "llama3_1-405b-interactive": _language_model(8313, None, ttft=4500, tpot=80),
    "llama3_1-8b": _language_model(13_368, 13_368, ttft=2000, tpot=100),
    "llama3_1-8b-edge": _Model(5000, 5000, equal_issue=True, tokens=True),
    "llama3_1-8b-interactive": _language_model(13_368, None, ttft=500, tpot=30),
    "mixtral-8x7b": _language_model(15_000, 15_000, ttft=2000, tpot=200),
    "pointpainting": _Model(1024),
    "qwen3-vl-235b-a22b": _Model(48_289, 48_289, 12_000, equal_issue=True),
    "resnet50": _Model(1024, 24_576, 15),
    "retinanet": _Model(64, 24_576, 100),
    "rgat": _Model(788_379, 788_379, equal_issue=True),
    "rnnt": _Model(2513, 2513, 1000),
    "ssd-mobilenet": _Model(256),
    "stable-diffusion-xl": _Model(5000, 5000, 20_000),
    "wan-2.2-t2v-a14b": _Model(248, 248),
    "whisper": _Model(1633, 1633, equal_issue=True, tokens=True),
    "yolo": _Model(64),
}
MODELS = tuple(_MODELS)

_EVERY_MODEL: dict[str, dict[str, float]] = {
    ANY: {
        "qsl_rng_seed": 2085463073848966840,
        "sample_index_rng_seed": 2747215439041700203,
        "schedule_rng_seed": 16159082839903944936,
        "test05_qsl_rng_seed": 7975553102935885558,
        "test05_sample_index_rng_seed": 11403566307062068064,
        "test05_schedule_rng_seed": 15816800565822761601,
    },
    "SingleStream": {"min_duration": 600_000, "target_latency": 10, "target_latency_percentile": 90},
    "MultiStream": {
        "min_duration": 600_000,
        "target_latency": 80,
        "target_latency_percentile": 99,
        "samples_per_query": 8,
        "min_query_count": 662,
    },
    "Server": {
        "min_duration": 600_000,
        "target_latency": 10,
        "target_latency_percentile": 99,
        "target_qps": 1,
    },
    "Offline": {"min_duration": 600_000, "target_qps": 1},
}

_EXCEPTIONS: dict[Name, float] = {
    Name("gpt-oss-120b", ANY, "accuracy_sample_count_override"): 4395,
    Name("gpt-oss-120b-interactive", ANY, "accuracy_sample_count_override"): 4395,
    Name("gptj", ANY, "infer_token_latencies"): 1,
    Name("gptj", ANY, "token_latency_scaling_factor"): 69,
    Name("pointpainting", "SingleStream", "target_latency_percentile"): 99.9,
    Name("qwen3-vl-235b-a22b", ANY, "use_token_latencies"): 0,
    Name("retinanet", "MultiStream", "target_latency"): 528,
}


def built_in_values(model: str) -> dict[Name, float]:
    """What a config file would have to say to give this model its defaults."""
    row = _MODELS.get(model, _Model())
    ttft, tpot = row.ttft_and_tpot or (None, None)
    own = {
        Name(model, ANY, "performance_sample_count_override"): row.performance_samples,
        Name(model, ANY, "sample_concatenate_permutation"): row.equal_issue or None,
        Name(model, ANY, "use_token_latencies"): row.tokens or None,
        Name(model, "Offline", "min_query_count"): row.offline_samples,
        Name(model, "Server", "target_latency"): row.server_latency,
        Name(model, "Server", "ttft_latency"): ttft,
        Name(model, "Server", "tpot_latency"): tpot,
    }
    shared = {
        Name(ANY, scenario, key): value
        for scenario, keys in _EVERY_MODEL.items()
        for key, value in keys.items()
    }
    return shared | _EXCEPTIONS | {name: int(value) for name, value in own.items() if value is not None}
