"""The System that the load generator sees. Its work is done on the loop's thread."""

import gc
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ....device.graph.tensor import TensorSpec
from ....native.log import FailureCause, Log
from ....native.requests import RequestQueue
from ...engine.system import System
from ...rules.settings import Scenario, Settings
from .endpoint import Endpoint
from .extra import check_httptools
from .key import ApiKey
from .sent_before import note_sent
from .tls import tls_context

if TYPE_CHECKING:
    from ...datasets.prompts import Prompts
    from .bodies import Bodies
    from .client import Client
    from .contact import Contact, OpenSession
    from .orders import OnOutcome, Sending
    from .sender import SenderSetup

# At Python's own threshold, collections walk the requests in flight, free nothing, and hold up sending for
# over 10 ms at 256 streams. A request that succeeds leaves no garbage. An open one holds about 50 objects.
OBJECTS_PER_COLLECTION = 2_000_000


class HttpSystem(System):
    """Opening it makes first contact with every URL."""

    lead_ns = 20 * 10**6
    """How long before it is due a request is made ready: its body encoded, and its connection opened."""

    def __init__(self, endpoint: Endpoint, prompts: "Prompts") -> None:
        check_httptools()
        from . import bodies, loop_thread, session
        from .metrics.watch import Metrics

        self._endpoint, self._prompts = endpoint, prompts
        self.dataset = prompts
        self._api = endpoint.chosen_api(prompts)
        self.yields_tokens = self._api.yields_tokens
        bodies.check_extra_body(endpoint.extra_body, self._api)
        self._key = ApiKey(endpoint.api_key_env, endpoint.urls)
        tls = tls_context(replace(endpoint, urls=endpoint.urls + endpoint.metrics_urls))
        session.allow_many_connections()

        self.native = self._queue = RequestQueue(self.lead_ns)
        self._log: Log | None = None
        self._logged_causes: set[FailureCause] = set()
        self._loaded_at = (0, 0)
        self._usual_thresholds: tuple[int, int, int] | None = None
        self._is_closed = False
        self._client: Client | None = None
        self._thread = loop_thread.LoopThread()
        open_session = partial(session.Session, self._thread.selector, self._key, tls)
        self._contact = self._new_contact(open_session)
        try:
            self._thread.call(self._open())
            self._metrics = Metrics(endpoint, self._bodies.model, self._key, tls)
        except BaseException:
            self.close()
            raise
        self.name = f"{self.model} at {', '.join(endpoint.urls)}"
        self.warnings = [*prompts.warnings, *self._contact.warnings]

    def _new_contact(self, open_session: "OpenSession") -> "Contact":
        from .contact import Contact

        return Contact(self._endpoint, self._key, open_session)

    async def _meet(self) -> "Bodies":
        return await self._contact.make(self._api, self._prompts)

    async def _open(self) -> None:
        from .client import Client

        prompts = self._prompts
        self._bodies = await self._meet()
        prompts.check_sendable()
        self.model = self._key.scrub_reply(self._bodies.model)
        self._client = Client(
            self._endpoint,
            self._queue,
            self._bodies,
            prompts,
            self._key,
            self._new_sender,
            self._note_failure,
        )

    def _sender_setup(self) -> "SenderSetup":
        from .sender import Route, SenderSetup

        routes = tuple(
            Route(to.url, to.route, to.session.reuses, to.greeting_tokens) for to in self._contact.replicas
        )
        return SenderSetup(self._endpoint, routes, self._bodies.api, self._key, self._prompts.tokenizer)

    def _new_sender(self, on_outcome: "OnOutcome") -> "Sending":
        """Called once, on the loop's thread, after first contact."""
        from .sender import Sender

        sessions = [replica.session for replica in self._contact.replicas]
        return Sender(self._sender_setup(), self._thread.selector, on_outcome, sessions)

    def expect(self, scenario: Scenario) -> None:
        assert self._client
        self._client.is_closed_loop = scenario is Scenario.SINGLE_STREAM
        if images := self._bodies.images:
            images.begin_test()

    def wrong_work(self) -> str | None:
        return images.fault if (images := self._bodies.images) else None

    def output_specs(self) -> Sequence[TensorSpec]:
        return self._api.output_specs(self._bodies.expected_of(self._prompts))

    def end_test(self, settings: Settings) -> tuple[dict[str, Any], Sequence[str]]:
        """Only now is it known whether prompts were repeated."""
        self._metrics.log = None
        if not (prompts := self._prompts.describe().get("prompts")):
            return {}, ()
        images = self._bodies.images
        warnings = [*self._prompts.warnings, *(images.warnings if images else ())]
        earlier_share = note_sent(list(self._endpoint.urls), prompts, settings.qsl_rng_seed)
        return {"prompts": prompts | {"earlier_share": earlier_share}}, warnings

    def log_setup(self, log: Log) -> None:
        self._log, self._logged_causes = log, set()
        self._metrics.log = log

    def _note_failure(self, cause: FailureCause, sentence: str) -> None:
        self._collect_as_usual()  # its exceptions can leave cycles that hold the whole prompt
        if self._log and cause not in self._logged_causes:
            self._logged_causes.add(cause)
            self._log.info("npubench_first_failure", {"cause": cause.name.lower(), "message": sentence})

    def load(self, indices: list[int]) -> None:
        self._metrics.start()
        self._collect_as_usual()
        self._usual_thresholds = gc.get_threshold()
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        self._loaded_at = (time.monotonic_ns(), self._thread.cpu_ns())

    def unload(self, indices: list[int]) -> None:
        share = self._cpu_share()
        if self._log:
            self._log.info("npubench_client", {"cpu_share": round(min(share, 1), 4)})
        self._collect_as_usual()
        assert self._client
        self._thread.call(self._client.abandon())
        self._metrics.finish()

    def _cpu_share(self) -> float:
        wall_ns, cpu_ns = self._loaded_at
        return (self._thread.cpu_ns() - cpu_ns) / max(time.monotonic_ns() - wall_ns, 1)

    def _collect_as_usual(self) -> None:
        if thresholds := self._usual_thresholds:
            gc.set_threshold(*thresholds)
            self._usual_thresholds = None

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "http",
            "urls": list(self._endpoint.urls),
            "model": self.model,
            "api": self._api.name,
            **self._bodies.describe(),
        }

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._collect_as_usual()
            self._thread.close(self._close())

    async def _close(self) -> None:
        if self._client:
            await self._client.close()
        for replica in self._contact.replicas:
            replica.session.close()
