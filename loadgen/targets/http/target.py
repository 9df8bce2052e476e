"""The URL of an LLM server, or of each of its replicas."""

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from ....errors import UsageError
from ....profiler.record.options import ProfileOptions, flag
from ...loads.base import Load
from ...loads.sizing import Sizing
from ...options import lists, values
from ...options.given import Given
from ...options.length import Length
from ...options.option import Group, Option, options_of
from ...options.shapes import RangedShapes
from ...rules.settings import Mode
from ..base import LONGEST_LOAD_NS, OnStage, Use
from ..inputs import Preprocess, files_in_subfolders
from ..model.target import ModelTarget
from ..prompted import PromptedTarget
from ..readers import read_preprocessed, read_tokenized
from ..workers.options import RayAddress, WorkerCount
from .api_options import check_options, width_by_height
from .apis.kinds import APIS
from .endpoint import Endpoint, named_api, parse_urls
from .extra import check_httptools
from .sizing import hint_at_shorter_run, limit_requests_at_once, request_timeout_ns

if TYPE_CHECKING:
    from ...datasets.tensors import Reader
    from ...engine.performance import Performance
    from ...engine.system import System
    from ...engine.waits import LoadLimits
    from ...engine.warm_up import Warmer
    from ...rules.requests import Requests

_GRACE_NS = 10 * 10**9
_LLM = Group.SERVERS
_OF_MODELS = options_of(ModelTarget)
_DEFAULT_API, *_OTHER_APIS = APIS
_api = values.choice({name: name for name in APIS})
_API_HELP = f"{_DEFAULT_API} (the default), {', '.join(_OTHER_APIS)}."
_IMAGE_SIZE = "512x512"


def _variable(value: Any, name: str) -> str:
    written = values.text(value, name)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", written):  # it may be the key itself, so it is not shown
        raise UsageError(f"{name} takes the name of an environment variable, without a $, and not the key")
    return written


def _metrics_urls(value: Any, name: str) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    urls = [part.strip() for each in given for part in values.text(each, name).split(",") if part.strip()]
    try:
        parse_urls(",".join(urls))
    except UsageError as error:
        raise UsageError(f"{name}: {str(error).replace('8000/v1', '1027/metrics')}") from None
    return tuple(url if urlsplit(url).path.strip("/") else url.rstrip("/") + "/metrics" for url in urls)


def _json_object(value: Any, name: str) -> dict[str, Any]:
    example = """as in '{"temperature": 0}'"""
    try:
        fields = dict(value) if isinstance(value, Mapping) else json.loads(values.text(value, name))
        fields = json.loads(json.dumps(fields, allow_nan=False))
    except UsageError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{name} must be a JSON object, {example}: {error}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{name} must be a JSON object, {example}")
    return fields


@dataclass(frozen=True)
class HttpTarget(PromptedTarget):
    noun = "an LLM server"
    is_remote = True

    model: Annotated[
        str | None,
        Option(
            _LLM, "NAME,...", values.text, "The model to ask for (the one that the server lists).", lists.WORK
        ),
    ] = None
    api: Annotated[str | None, Option(_LLM, "NAME", _api, _API_HELP)] = None
    documents: Annotated[
        int | None,
        Option(
            _LLM,
            "N,...",
            values.count(1, 4096),
            "Texts in a request: to embed (1), or to rerank (10).",
            lists.WORK,
        ),
    ] = None
    images: Annotated[
        int | None, Option(_LLM, "N,...", values.count(1, 256), "Generated images in each chat.", lists.WORK)
    ] = None
    image_size: Annotated[
        str | None,
        Option(_LLM, "WxH,...", width_by_height, f"Their size in pixels ({_IMAGE_SIZE}).", lists.WORK),
    ] = None
    shape: Annotated[RangedShapes, _OF_MODELS["shape"]] = field(default_factory=dict, hash=False)
    fill: Annotated[Mapping[str, tuple[float, ...]], _OF_MODELS["fill"]] = field(
        default_factory=dict, hash=False
    )
    preprocess: Preprocess = None
    json_tensors: Annotated[
        bool, Option(_LLM, "", values.switch, "Send KServe's tensors as JSON, never as binary (off).")
    ] = False
    api_key_env: Annotated[
        str | None,
        Option(_LLM, "NAME", _variable, "Send the API key that this variable holds.", is_private=True),
    ] = None
    ca_cert: Annotated[
        Path | None, Option(_LLM, "FILE", values.path, "Trust this certificate authority, for https.")
    ] = None
    client_cert: Annotated[
        Path | None, Option(_LLM, "FILE", values.path, "A PEM certificate, if the server asks for one.")
    ] = None
    client_key: Annotated[
        Path | None, Option(_LLM, "FILE", values.path, "Its private key, if that file does not hold it.")
    ] = None
    extra_body: Annotated[
        Mapping[str, Any],
        Option(_LLM, "JSON", _json_object, "Fields for each request. A null removes one.", is_private=True),
    ] = field(default_factory=dict, hash=False)
    fail_fast: Annotated[bool, Option(_LLM, "", values.switch, "Stop at the first failed request (off).")] = (
        False
    )
    metrics: Annotated[
        bool, Option(_LLM, "", values.switch, "Read the server's /metrics, if it has them (on).")
    ] = True
    metrics_url: Annotated[
        tuple[str, ...], Option(_LLM, "URLS", _metrics_urls, "Its Prometheus pages, if they are elsewhere.")
    ] = ()
    workers: WorkerCount = None
    ray: RayAddress = None

    @classmethod
    def claims(cls, named: Any, values: Mapping[str, Any]) -> bool:
        return isinstance(named, str) and named.lower().startswith(("http://", "https://"))

    @property
    def urls(self) -> list[str]:
        return self.text.split(",")

    @property
    def replicas(self) -> int:
        return len(self.urls)

    @property
    def name(self) -> str:
        api = named_api(self.urls, self.api)
        return api.name if api and not api.yields_tokens else "llm"

    @property
    def reader(self) -> "Reader | None":
        if self.preprocess:
            return partial(read_preprocessed, self.preprocess)
        return partial(read_tokenized, self.tokenizer) if self.tokenizer else None

    def title(self, system: Mapping[str, Any]) -> tuple[str, str]:
        first, *others = self.urls
        place = f"{len(others) + 1} replicas" if others else urlsplit(first).netloc
        model = system.get("model") or self.model
        return (model, f"at {place}") if model else (place, "")

    def check(self, given: Given, load: Load, mode: Mode) -> None:
        if not self.metrics:
            given.refuse(["metrics_url"], "with --no-metrics")
        if "https://" not in "".join([self.text, *self.metrics_url]):
            given.refuse(["ca_cert", "client_cert", "client_key"], "without an https:// URL")
        if not self.client_cert:
            given.refuse(["client_key"], "without --client-cert")
        api = named_api(self.urls, self.api)
        if api or not self.inputs:  # otherwise the file chooses
            check_options(api or APIS[_DEFAULT_API], given)
        if not self.inputs and mode in (Mode.ACCURACY, Mode.SUBMISSION):
            given.refuse(["labels"], "on random samples: add the --inputs that the labels belong to")
        if not (api and api.takes_tensors):
            self.check_prompts(given, mode)
        elif not self.inputs:
            given.refuse(["preprocess", "tokenizer"], "without the --inputs that it reads")
        elif self.preprocess:
            given.refuse(["tokenizer"], "with --preprocess, which makes the samples itself")
        if mode is Mode.ACCURACY:
            given.refuse(["metrics_url"], "in accuracy mode, which times nothing")
        self.check_turns(given, load, mode)
        self.check_reply_length(given)

    def check_profile(self, profile: ProfileOptions) -> None:
        for name, default in vars(ProfileOptions(queries=profile.queries)).items():
            if getattr(profile, name) != default:
                raise UsageError(
                    f"{flag(name)} has no effect on an LLM server, which npubench sees only from outside; "
                    "capture it with its own profiler, and give that folder to profile --from"
                )

    def input_files(self) -> Iterator[Path]:
        yield from super().input_files()
        yield from files_in_subfolders(self.inputs)
        if self.preprocess and self.inputs:
            yield from (file for file in self.inputs.rglob("[!.]*") if file.is_file())
        if isinstance(self.preprocess, str):
            yield Path(self.preprocess.rpartition(":")[0] or self.preprocess)

    def load_limits(self, length: Length) -> "LoadLimits":
        """Its first requests have timeouts of their own."""
        from ...engine.waits import LoadLimits

        return LoadLimits(max(LONGEST_LOAD_NS, 2 * (length.timeout_ns or 0)))

    def reuse_key(self, use: Use) -> Hashable:
        return self  # its prompts remember which of them were sent

    def open(self, use: Use, on_stage: OnStage) -> "System":
        check_httptools()
        from .spread.system import SpreadKServeSystem, SpreadSystem

        api = named_api(self.urls, self.api)
        if api and api.takes_tensors:
            from ..model.shapes import Feed
            from .kserve.samples import open_samples

            feed = Feed(self.shape, self.inputs, self.samples, use.seed or 0, self.fill, reader=self.reader)
            return SpreadKServeSystem(
                self._endpoint_for(use), partial(open_samples, feed), self.workers, self.ray
            )
        return SpreadSystem(
            self._endpoint_for(use), self.open_prompts(use, self.model), self.workers, self.ray
        )

    def endpoint(self) -> Endpoint:
        """How to reach the server, whatever is then sent to it."""
        return Endpoint(
            urls=tuple(self.urls),
            model=self.model,
            api=self.api,
            api_key_env=self.api_key_env,
            ca_cert=self.ca_cert,
            client_cert=self.client_cert,
            client_key=self.client_key,
            extra_body=self.extra_body,
            reads_metrics=self.metrics,
            metrics_urls=self.metrics_url,
        )

    def _endpoint_for(self, use: Use) -> Endpoint:
        width, height = map(int, (self.image_size or _IMAGE_SIZE).split("x"))
        return replace(
            self.endpoint(),
            # Sampled replies differ from run to run, and could be compared with nothing.
            is_greedy=use.mode in (Mode.ACCURACY, Mode.SUBMISSION),
            fail_fast=self.fail_fast,
            reads_metrics=self.metrics and use.mode is not Mode.ACCURACY,
            timeout_ns=request_timeout_ns(use.length, use.load, self.samples),
            is_timed=use.mode is not Mode.ACCURACY,
            prompts_file=self.inputs,
            documents=self.documents,
            images=self.images or int(bool(self.image_size)),
            image_size=(width, height),
            json_tensors=self.json_tensors,
        )

    def settled(self, system: "System", given: Given) -> "HttpTarget":
        check_options(APIS[system.describe()["api"]], given)
        return self

    def warm_up(self, warmer: "Warmer", load: Load) -> float:
        from .warming import warm_up_server

        return warm_up_server(warmer, load, self.replicas, self.prefixes or 0)

    def size(self, sizing: Sizing, load: Load) -> None:
        hint_at_shorter_run(sizing, load)
        if load.is_all_at_once:
            limit_requests_at_once(sizing)

    def timeout_ns(self, length: Length, load: Load) -> int:
        """It ends the whole test, so it waits until the client has missed a request's own."""
        return request_timeout_ns(length, load, self.samples) + _GRACE_NS

    def settings_json(self, system: Mapping[str, Any], length: Length, load: Load) -> dict[str, Any]:
        """Not --api-key-env, where a key is easily typed by mistake."""
        return self.prompts_json() | {
            "timeout_ns": request_timeout_ns(length, load, self.samples),
            "model": system.get("model", self.model),
            "api": system.get("api", self.api),
            "shape": {
                name: [axis if isinstance(axis, int) else str(axis) for axis in shape]
                for name, shape in self.shape.items()
            },
            "documents": self.documents,
            "images": self.images,
            "image_size": self.image_size,
            "preprocess": getattr(self.preprocess, "__qualname__", self.preprocess and str(self.preprocess)),
            "json_tensors": self.json_tensors,
            "extra_body": dict(self.extra_body),
            "fail_fast": self.fail_fast,
        }

    def figures(self, requests: "Requests", performance: "Performance | None") -> dict[str, Any]:
        from .findings import llm_figures

        return llm_figures(self.urls, requests, performance)

    def doubts(self, performance: "Performance") -> Iterator[str]:
        from .findings import llm_doubts

        return llm_doubts(performance)

    def client_was_limit(self, performance: "Performance") -> bool:
        from .findings import client_was_limit

        return client_was_limit(performance)

    def more_capacity(self, batch: int) -> str:
        return "For more capacity, start another replica and add its URL."
