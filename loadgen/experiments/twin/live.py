"""A twin from probes of a live server."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from ....device.serving.twin.calibration import probe_and_fit
from ....device.serving.twin.checking import Twin
from ....device.serving.twin.session import Session
from ....errors import UsageError
from ...options.given import Given
from ...options.option import build
from ...options.values import Several
from ...targets.http.endpoint import named_api
from ...targets.http.extra import check_httptools
from ...targets.http.target import HttpTarget
from ...trial.observer import Observer
from .options import PROBING_OPTIONS


@dataclass(frozen=True)
class LiveServer:
    target: HttpTarget
    budget_ns: int = 300 * 10**9
    most_seqs: int = 512
    longest_prompt: int = 32768

    @classmethod
    def of(cls, values: Mapping[str, Any], given: Given) -> "LiveServer":
        for name in (name for name, value in values.items() if isinstance(value, Several)):
            raise UsageError(f"{given[name]} takes one value in calibrate")
        target = build(HttpTarget, values, named=values["target"])
        if target.replicas > 1:
            raise UsageError("a twin is of one replica: give one URL, and later run the twin with --replicas")
        if (api := named_api(target.urls, target.api)) and not api.yields_tokens:
            raise UsageError(f"a twin is of a server that generates text, which the {api.name} API does not")
        own = {name: values[name] for name, _ in PROBING_OPTIONS.values() if name in values}
        return cls(target, **own)

    def twin(self, observer: Observer) -> Twin:
        check_httptools()
        from ...targets.http.probing import ProbedServer

        observer.stage("Contacting the server")
        start_ns = time.monotonic_ns()
        with closing(ProbedServer(self.target.endpoint(), self.longest_prompt)) as server:
            for warning in server.warnings:
                observer.warning(warning)
            session = Session(
                server,
                self.budget_ns,
                self.most_seqs,
                self.longest_prompt,
                known=server.stated_settings(),
                on_stage=observer.stage,
                elapsed_ns=lambda: time.monotonic_ns() - start_ns,
            )
            twin = probe_and_fit(session)
        return replace(twin, server=replace(twin.server, name=server.model))
