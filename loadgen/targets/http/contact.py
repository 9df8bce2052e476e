"""First contact: before anything is timed or overwritten, each server must answer a tiny request."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from ....errors import NpubenchError, UsageError
from ....native.log import FailureCause
from ...datasets.prompts import Prompt, Prompts
from ...datasets.prompts.images import Images
from ...datasets.prompts.prompt import user_says
from .apis.base import Api
from .bodies import OPTIONAL_FIELDS, Bodies
from .connection_failures import ASKS_FOR_CERTIFICATE
from .endpoint import Endpoint, split_route
from .exchange import Exchange
from .failures import RequestError, quoted
from .fitting import fit_prompts
from .key import ApiKey
from .reply import UNKNOWN
from .session import Session

OpenSession = Callable[..., Session]
LISTING_TIMEOUT_NS = 10 * 10**9
_PROBE_TIMEOUT_NS = 300 * 10**9  # a first request may load or compile the model
LARGEST_LISTING = 8 * 2**20
_CLOSING_WAIT_S = 0.03
_REFUSALS = (400, 422)
_GREETING_TOKENS = 2
_GREETING_IMAGE_SIZE = (224, 224)
_WITHOUT = {
    "ignore_eos": "the run is INVALID if replies are shorter than asked",
    "stream_options": "it may not report its token counts",
}


@dataclass
class Replica:
    url: str
    """As the user gave it."""
    route: str
    session: Session
    takes_greeting: bool = True
    greeting_tokens: int = UNKNOWN
    """What it counts for a prompt of one word."""


class Contact:
    def __init__(self, endpoint: Endpoint, key: ApiKey, open_session: OpenSession) -> None:
        self._endpoint, self._key, self._open_session = endpoint, key, open_session
        self._timeout_ns = max(endpoint.timeout_ns or _PROBE_TIMEOUT_NS, LISTING_TIMEOUT_NS)
        self.replicas: list[Replica] = []
        self.warnings: list[str] = []

    async def make(self, api: Api, prompts: Prompts) -> Bodies:
        """Finds the request that every server takes. The caller closes the replicas' sessions."""
        endpoint = self._endpoint
        size, is_steady = endpoint.image_size, endpoint.is_greedy
        images = Images(prompts, endpoint.prompts_file, endpoint.images, size, is_steady=is_steady)
        for url in endpoint.urls:
            self.replicas.append(
                Replica(url, split_route(url)[0] + api.route, self._open_session(url, reuses=True))
            )
        named = self._endpoint.model or prompts.model
        listings = [await self._list_models(replica, api, is_named=bool(named)) for replica in self.replicas]
        model = named or self._only_model(listings)
        bodies = Bodies(api, model, self._endpoint.extra_body, self._endpoint.is_greedy)
        for replica, listed in zip(self.replicas, listings, strict=True):
            bodies = await self._probe(replica, bodies, prompts, listed, images)
        if generated := prompts.resizable:
            first = self.replicas[0]
            await fit_prompts(generated, first.greeting_tokens, partial(self._count, first, bodies))
            bodies = replace(bodies, documents=endpoint.documents or api.usual_documents)
        for replica in self.replicas if images else ():
            await self._check_sees_images(replica, bodies, prompts)
        return replace(bodies, images=images or None)

    async def _check_sees_images(self, replica: Replica, bodies: Bodies, prompts: Prompts) -> None:
        if not replica.takes_greeting:  # it has had a real request
            return
        image = Images(prompts, None, 1, _GREETING_IMAGE_SIZE, is_steady=False)
        exchange = await self._send(replica, replace(bodies, images=image), _greeting(prompts))
        if _is_fatal(exchange):
            raise self._error(replica.route, exchange, "it answers text, but not an image")
        if 0 < exchange.reply.input_tokens <= replica.greeting_tokens:
            self.warnings.append(f"{replica.url} counts no tokens for an image, so it may be ignoring them")

    async def _count(self, replica: Replica, bodies: Bodies, prompt: Prompt) -> int:
        if replica.takes_greeting:
            if replica.greeting_tokens < 0:
                return UNKNOWN
            prompt = prompt._replace(max_tokens=_GREETING_TOKENS)
        return (await self._send(replica, bodies, prompt)).reply.input_tokens

    async def _send(self, replica: Replica, bodies: Bodies, prompt: Prompt) -> Exchange:
        exchange = Exchange(bodies.api.reader())
        await exchange.post(replica.session, replica.route, *bodies.make(prompt), self._timeout_ns)
        # Some servers close a connection after a reply without saying so, which would fail the next.
        await asyncio.sleep(_CLOSING_WAIT_S)
        return exchange

    async def _list_models(self, replica: Replica, api: Api, *, is_named: bool) -> list[str]:
        exchange = Exchange(api.reader())
        url = split_route(replica.url)[0] + "/models"
        await exchange.get(replica.session, url, LARGEST_LISTING, LISTING_TIMEOUT_NS)
        names = [] if exchange.failure else _model_names(exchange.body)
        # With --model, a server that can be reached need not list anything.
        if names or (is_named and exchange.connected_ns >= 0):
            return names
        if exchange.failure and exchange.status not in (404, 405):
            raise self._error(url, exchange)
        reason = f" ({exchange.failure.sentence(self._key)})" if exchange.failure else ""
        raise UsageError(f"{url} lists no model{reason}: check the URL, or name the model with --model")

    def _only_model(self, listings: list[list[str]]) -> str:
        names = list(dict.fromkeys(name for listed in listings for name in listed))
        if len(names) > 1:
            who = "the server lists" if len(listings) == 1 else "the servers list"
            raise UsageError(f"{who} {len(names):,} models, so choose one with --model: {self._list(names)}")
        return names[0]

    async def _probe(
        self, replica: Replica, usual: Bodies, prompts: Prompts, listed: list[str], images: Images
    ) -> Bodies:
        bodies, exchange, refusal = await self._negotiate(replica, usual, _greeting(prompts))
        replica.greeting_tokens = exchange.reply.input_tokens
        if _may_be_the_greetings_fault(exchange):
            replica.takes_greeting, replica.greeting_tokens = False, UNKNOWN
            example = images.added_to(prompts.example()) if images else prompts.example()
            bodies, exchange, refusal = await self._negotiate(replica, usual, example)

        is_unlisted = bool(listed) and bodies.model not in listed
        if _is_fatal(exchange):
            raise self._error(
                replica.route, exchange, f"it lists {self._list(listed)}" if is_unlisted else ""
            )
        if is_unlisted:
            self.warnings.append(
                f"{replica.url} does not list the model {self._list([bodies.model])} but answers to it, so "
                f"what is measured may be {self._list(listed)}"
            )
        for name in bodies.dropped[len(usual.dropped) :]:
            assert refusal
            self.warnings.append(
                f"{replica.url} refuses {name} ({refusal.sentence(self._key)}), so it is not sent and "
                f"{_WITHOUT[name]}"
            )
        self._note_closing(replica, exchange)
        # A line's own "dimensions" says nothing of the model's.
        return bodies if "dimensions" in prompts.first_fields else replace(bodies, width=exchange.reply.width)

    def _note_closing(self, replica: Replica, exchange: Exchange) -> None:
        if (
            not exchange.failure
            and exchange.saw_end
            and exchange.connection
            and exchange.connection.is_closed
        ):
            replica.session.close()
            replica.session.reuses = False

    async def _negotiate(
        self, replica: Replica, bodies: Bodies, prompt: Prompt
    ) -> tuple[Bodies, Exchange, RequestError | None]:
        """The last form that was tried, its exchange, and why the form with every field was refused."""
        exchange = await self._send(replica, bodies, prompt)
        if (
            exchange.status in _REFUSALS
            and b"max_completion_tokens" in exchange.body
            and not bodies.extra.get("max_completion_tokens")
        ):
            bodies = replace(bodies, limit_field="max_completion_tokens")
            exchange = await self._send(replica, bodies, prompt)
        if (
            exchange.status in _REFUSALS
            and (api := bodies.api.other_dialect(exchange.body)) is not bodies.api
        ):
            bodies = replace(bodies, api=api)
            exchange = await self._send(replica, bodies, prompt)
        # Messages may name no field, or echo them all, so only an accepted request shows which it was.
        sent, users = json.loads(bodies.make(prompt)[0]), {*bodies.extra, *prompt.fields}
        optional = [name for name in OPTIONAL_FIELDS if name in sent and name not in users]
        refusal, tried = exchange.failure, bodies
        for fields in (fields for size in (1, 2) for fields in combinations(optional, size)):
            if exchange.status not in _REFUSALS:
                break
            tried = replace(bodies, dropped=bodies.dropped + fields)
            exchange = await self._send(replica, tried, prompt)
        return tried, exchange, refusal

    def _list(self, names: list[str]) -> str:
        return quoted(", ".join(names), self._key)

    def _error(self, url: str, exchange: Exchange, advice: str = "") -> NpubenchError:
        failure = exchange.failure
        assert failure
        is_connected = exchange.connected_ns >= 0
        is_silent = is_connected and failure.cause is FailureCause.TIMEOUT
        if exchange.status in (401, 403):
            advice = self._key.advice(url)
        elif exchange.status < 0 and is_connected and not is_silent:
            # From TLS 1.3 on, a server refuses a client only after the handshake.
            advice = (
                "if the server speaks TLS, use https://" if url.startswith("http:") else ASKS_FOR_CERTIFICATE
            )
        elif exchange.status == 404 and not advice:
            advice = "check the URL's path, and --api"
        failure = RequestError(failure.cause, failure.what, failure.quote, failure.advice or advice)
        is_servers = exchange.status >= 500 or failure.cause is FailureCause.SERVER_ERROR
        kind = NpubenchError if is_servers or is_silent else UsageError
        return kind(f"{url}: {failure.sentence(self._key)}")


def _greeting(prompts: Prompts) -> Prompt:
    greeting = Prompt((user_says("Hello"),), "Hello", _GREETING_TOKENS, prompts.have_exact_lengths, None)
    return greeting._replace(fields=prompts.first_fields)


def _is_fatal(exchange: Exchange) -> bool:
    """A stream that begins well shows that the server is there. How it goes on is for the run to count."""
    if exchange.failure is None or exchange.reply.chunk_ns:
        return False
    may_go_on = (FailureCause.EMPTY, FailureCause.CUT_OFF) if exchange.reply.is_stream else ()
    return exchange.failure.cause not in may_go_on


def _may_be_the_greetings_fault(exchange: Exchange) -> bool:
    """A real request is longer both ways and has its own fields, which min_tokens or a template may need."""
    if not (exchange.failure and _is_fatal(exchange)):
        return False
    return exchange.status in (*_REFUSALS, 424, 500) or exchange.failure.cause is FailureCause.SERVER_ERROR


def _model_names(body: bytes) -> list[str]:
    try:
        names = [model["id"] for model in json.loads(body)["data"]]
    except (ValueError, TypeError, LookupError, RecursionError):
        return []
    return list(dict.fromkeys(name for name in names if name and isinstance(name, str)))
