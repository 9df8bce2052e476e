"""The parts of a small harness, and a strict reader of its logs. Tests and their subprocesses share it."""

import json
import os
import re
from pathlib import Path

from npubench.loadgen import mlperf as lg

FOUR_FILES = [f"mlperf_log_{kind}" for kind in ("accuracy.json", "detail.txt", "summary.txt", "trace.json")]
SCENARIOS = ["SingleStream", "MultiStream", "Server", "Offline"]


def quick(scenario="SingleStream", api=lg, **fields):
    """Settings that a system which answers at once passes in a moment, however busy the machine is."""
    settings = api.TestSettings()
    settings.scenario = getattr(api.TestScenario, scenario)
    usual = {
        "min_duration_ms": 0,
        "min_query_count": {"MultiStream": 662, "Server": 460}.get(scenario, 100),
        "server_target_qps": 20_000,
        "server_target_latency_ns": 60 * 10**9,
        "ttft_latency": 60 * 10**9,
        "tpot_latency": 60 * 10**9,
    }
    for name, value in (usual | fields).items():
        setattr(settings, name, getattr(api.TestMode, value) if name == "mode" else value)
    return settings


def complete(samples, tokens=0, api=lg):
    api.QuerySamplesComplete([api.QuerySampleResponse(sample.id, 0, 0, tokens) for sample in samples])


def first_token(samples):
    lg.FirstTokenComplete([lg.QuerySampleResponse(sample.id, 0, 0) for sample in samples])


def nothing(*_):
    pass


def log_settings(folder, api=lg, *, trace=True, **output):
    settings = api.LogSettings()
    settings.enable_trace = trace
    for name, value in {"outdir": str(folder), **output}.items():
        setattr(settings.log_output, name, value)
    return settings


def start(settings, issue=complete, *, flush=nothing, load=nothing, unload=nothing, **options):
    """Runs a test, by default into the working folder."""
    api = options.get("api", lg)
    sut = options.get("sut") or api.ConstructSUT(issue, flush)
    qsl = api.ConstructQSL(*options.get("counts", (32, 16)), load, unload)
    try:
        api.StartTestWithLogSettings(sut, qsl, settings, options.get("logs") or log_settings(".", api))
    finally:
        api.DestroyQSL(qsl)
        api.DestroySUT(sut)


def except_for(number, odd, usual=complete):
    """An issue callback that gives the sample of that number, from 0, to `odd`."""
    count = iter(range(2**62))

    def issue(samples):
        for sample in samples:
            (odd if next(count) == number else usual)([sample])

    return issue


def announce(word="ready"):
    """Tells the test that started this process to go on."""
    os.write(1, f"{word}\n".encode())


def strict_json(text):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def read_detail(path):
    lines = Path(path).read_text(encoding="utf-8").split("\n")
    assert lines.pop() == ""
    assert lines and all(line.startswith(":::MLLOG {") for line in lines)
    return [strict_json(line.removeprefix(":::MLLOG ")) for line in lines]


class Logs:
    """Making one proves that all four logs parse."""

    def __init__(self, folder=".", *, has_trace=True):
        folder = Path(folder)
        self.entries = read_detail(folder / "mlperf_log_detail.txt")
        self.values = {entry["key"]: entry["value"] for entry in reversed(self.entries)}
        self.errors = "\n".join(str(e["value"]) for e in self.entries if e["metadata"]["is_error"])
        self.warnings = "\n".join(str(e["value"]) for e in self.entries if e["metadata"]["is_warning"])
        self.summary = (folder / "mlperf_log_summary.txt").read_text(encoding="utf-8")
        self.accuracy = strict_json((folder / "mlperf_log_accuracy.json").read_text())
        if has_trace:
            events = strict_json((folder / "mlperf_log_trace.json").read_text())["traceEvents"]
            self.traced = [
                event["args"] for event in events if (event["name"], event["ph"]) == ("Sample", "b")
            ]

    def __getitem__(self, key):
        return self.values[key]

    def assert_valid(self):
        assert self.errors == ""
        assert self["result_validity"] == "VALID"
        assert "Result is : VALID" in self.summary.splitlines()

    def assert_invalid(self, cause):
        assert re.search(cause, self.errors), self.errors
        assert self["result_validity"] == "INVALID"
        assert "Result is : INVALID" in self.summary.splitlines()
        assert re.search(cause, self.summary), self.summary
