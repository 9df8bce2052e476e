"""What a run found, and its result.json. docs/run-folder.md describes each key."""

import os
import platform
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._version import VERSION
from ...errors import NpubenchError, exit_code_of
from ...native.offline.stats import Timing
from ...records.formats import RESULT_FORMAT
from ..engine.performance import Performance
from ..loads.base import Load
from ..rules.distribution import Distribution
from ..rules.settings import Settings
from ..rules.verdict import bound_percentile
from .accuracy.report import Accuracy
from .keys import Keys
from .peak import Peak
from .power import Power
from .settings_json import settings_json
from .trial import Trial

if TYPE_CHECKING:
    from ..rules.requests import Requests

_INVALID_EXIT_CODE = 1


@dataclass(frozen=True, repr=False)
class Result(Keys):
    """Each key of result.json is an attribute too. The fields after `folder` are npubench's own."""

    folder: Path
    trial: Trial
    load: Load
    test_settings: Settings
    system: dict[str, Any]
    reasons: list[str]
    performance: Performance | None = None
    queries: int = 0
    samples: int = 0
    errors: int = 0
    duration_ns: int = 0
    advice: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    """Why the run could not finish: a failure of the system or the disk, or a signal."""
    exception: BaseException | None = None
    checked: Accuracy | None = None
    peak: Peak | None = None
    requests: "Requests | None" = None
    memory_bytes: int | None = None
    drawn: Power | None = None
    more: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> str | None:
        """None for an accuracy run that finished with nothing to pass or fail."""
        if self.checked and self.checked.is_gated and not self.reasons:
            return "VALID"
        return "INVALID" if self.reasons else "VALID" if self.performance else None

    @property
    def exit_code(self) -> int:
        if self.exception or self.failure:
            return max(NpubenchError.exit_code, exit_code_of(self.exception) if self.exception else 0)
        return _INVALID_EXIT_CODE if self.reasons else 0

    @property
    def simulated(self) -> bool:
        return self.trial.target.is_simulated or bool(self.system.get("simulated"))

    def to_json(self) -> dict[str, Any]:
        performance = self.performance
        document = {
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "simulated": self.simulated,
            "scenario": self.test_settings.scenario_label,
            "mode": self.test_settings.mode.value,
            "score": asdict(performance.score) if performance and performance.score else None,
            "queries": self.queries,
            "samples": self.samples,
            "errors": self.errors,
            "duration_ns": self.duration_ns,
            "throughput": performance.throughput if performance else None,
            "latency_ns": performance.latency.to_json() if performance and performance.latency else None,
        }
        if performance:
            document |= _further_figures(performance)
        document |= self.more
        system = dict(self.system)
        if "padding_share" in system:  # only the system can count it
            document["padding_share"] = system.pop("padding_share")
        if self.requests:
            document |= self.trial.target.figures(self.requests, performance)
        if self.memory_bytes:
            document |= {"memory_bytes": self.memory_bytes, "memory_kind": self.trial.target.memory_kind}
        if self.drawn:
            document["power"] = self.drawn.to_json()
        if self.trial.point:
            document["point"] = dict(self.trial.point)
        if self.failure and not ran_to_its_end(self):
            document["stopped"] = True
        if self.checked:
            document["accuracy"] = self.checked.to_json()
        settings = settings_json(self.trial, self.test_settings, self.system)
        if self.peak:
            document |= self.peak.to_json()
            settings["qps"] = self.peak.qps
        if performance:
            document |= performance.breakdown.to_json()
        return document | {
            "advice": self.advice,
            "warnings": self.warnings,
            "settings": settings,
            "system": system | {"npubench": VERSION, "host": _host()},
            "folder": str(self.folder),
        }

    @cached_property
    def figures(self) -> dict[str, Any]:
        """`to_json`, made once: a sweep reads each result again after every run."""
        return self.to_json()

    def __repr__(self) -> str:
        simulated = ", simulated" if self.simulated else ""
        return f"<Result {self.verdict}{simulated}, {self.queries} queries, in {self.folder}>"


def ran_to_its_end(result: Result) -> bool:
    """An LLM server's failed requests fail a run, yet leave its figures whole."""
    performance = result.performance
    return bool(performance and performance.requests and not performance.phase.stop.ends_test)


def _further_figures(performance: Performance) -> dict[str, Any]:
    judged: dict[str, Distribution | None] = {
        "latency_ns": performance.latency,
        "query_latency_ns": performance.query_latency,
        "ttft_ns": performance.ttft,
        "tpot_ns": performance.tpot,
    }
    spreads = judged | {
        "token_gap_ns": performance.distributions.get(Timing.TOKEN_GAP),
        "copy_in_ns": performance.copy_in,
        "compute_ns": performance.compute,
        "copy_out_ns": performance.copy_out,
    }
    figures: dict[str, Any] = {key: spread.to_json() for key, spread in spreads.items() if spread}
    percentile = bound_percentile(performance.plan)
    if at_tail := {key: spread.percentiles[percentile] for key, spread in judged.items() if spread}:
        figures["tail"] = {"percentile": round(percentile * 100, 10), **at_tail}
    if performance.goodput is not None:
        figures["goodput"] = performance.goodput
    if performance.plan.settings.use_token_latencies:
        figures |= {"tokens": performance.tokens, "tokens_per_second": performance.tokens_per_second}
    return figures | performance.load.figures(performance)


def _host() -> dict[str, Any]:
    return {
        "machine": platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
    }
