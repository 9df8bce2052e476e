"""First contact with a KServe server: the model's metadata, and one inference on each replica."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from .....device.graph.signature import Declared
from .....device.graph.tensor import TensorSpec
from .....errors import UsageError
from ....datasets.tensors import Samples, Tensors
from ..apis.kserve import KServe
from ..bodies import Asked
from ..contact import LARGEST_LISTING, LISTING_TIMEOUT_NS, Contact, Replica
from ..exchange import Exchange
from ..whole_reply import WholeReply
from .bodies import KServeModel, SampleNumbers, TensorBodies
from .metadata import declared_tensors
from .outputs import KeptOutputs
from .reply import TensorsReply, fits

OpenSamples = Callable[[str, Sequence[Declared]], tuple[Sequence[TensorSpec], Samples[Tensors]]]
_JSON_GROWTH = 5  # of a float32, as text


class KServeContact(Contact):
    async def meet(self, open_samples: OpenSamples, kept: KeptOutputs) -> TensorBodies:
        """`kept` gets the first sample's outputs. The caller closes the replicas' sessions."""
        for url in self._endpoint.urls:
            self.replicas.append(Replica(url, "", self._open_session(url, reuses=True)))
        is_binary = not self._endpoint.json_tensors
        for replica in self.replicas:
            replica.route = await self._model_url(replica) + KServe.route
            about = await self._ask(replica, _server_url(replica.url))
            is_binary &= isinstance(about, dict) and "binary_tensor_data" in str(about.get("extensions"))
            await self._check_no_cache(replica)
        url = self.replicas[0].route.removesuffix(KServe.route)
        model = _model_name(url)
        inputs, outputs = declared_tensors(url, await self._ask(self.replicas[0], url, is_needed=True))
        specs, samples = open_samples(model, inputs)
        if not is_binary and samples.loadable < samples.count:
            samples = replace(samples, loadable=max(samples.loadable // _JSON_GROWTH, 1))
        extra = self._endpoint.extra_body
        bodies = TensorBodies(
            KServeModel(()), model, extra, specs=specs, samples=samples, is_binary=is_binary, kept=kept
        )
        bodies.load([0])
        for replica in self.replicas:
            exchange = await self._send(replica, bodies, SampleNumbers()[0])
            if exchange.failure:
                raise self._error(replica.route, exchange)
            self._note_closing(replica, exchange)
            assert isinstance(exchange.reply, TensorsReply)
            wanted = _as_given(outputs, exchange.reply.outputs)
            kept.keep_first({each.name: exchange.reply.outputs[each.name] for each in wanted})
            bodies = replace(bodies, api=KServeModel(wanted))
        return bodies

    async def _model_url(self, replica: Replica) -> str:
        named, server = self._endpoint.model, _server_url(replica.url)
        if url := KServe().root_of(replica.url):
            if named and named != _model_name(url):
                raise UsageError(f"--model is {named}, but the URL names {_model_name(url)}: leave one out")
            return url
        return f"{server}/models/{quote(named or self._only_model([await self._names(replica, server)]))}"

    async def _names(self, replica: Replica, server: str) -> list[str]:
        """The protocol has no listing, so KServe and Triton each have their own."""
        await self._ask(replica, server, is_needed=True)
        listed = await self._ask(replica, f"{server}/models")
        if isinstance(listed, dict) and isinstance(names := listed.get("models"), list) and names:
            return list(map(str, names))
        exchange = Exchange(index := _Index(keeps_output=False))
        url = f"{server}/repository/index"
        await exchange.post(replica.session, url, b'{"ready":true}', Asked(), LISTING_TIMEOUT_NS)
        if not index.names:
            raise UsageError(f"{server} lists no model: name it with --model")
        return index.names

    async def _check_no_cache(self, replica: Replica) -> None:
        """A timed run sends each sample many times."""
        url = replica.route.removesuffix(KServe.route)
        config = await self._ask(replica, f"{url}/config") if self._endpoint.is_timed else None
        if isinstance(config, dict) and config.get("response_cache") == {"enable": True}:
            raise UsageError(
                f"{url} has Triton's response cache on, which would answer the repeated samples in place "
                "of the model: take response_cache out of its config.pbtxt"
            )

    async def _ask(self, replica: Replica, url: str, *, is_needed: bool = False) -> Any:
        exchange = Exchange(_Index(keeps_output=False))
        await exchange.get(replica.session, url, LARGEST_LISTING, LISTING_TIMEOUT_NS)
        if exchange.failure and (is_needed or exchange.connected_ns < 0):
            raise self._error(url, exchange)
        try:
            return None if exchange.failure else json.loads(exchange.body)
        except (ValueError, RecursionError):
            return None


class _Index(WholeReply):
    output_field = "models"
    names: list[str] | None = None

    def take_all(self, items: list[Any]) -> None:
        self.names = [str(item["name"]) for item in items]


def _server_url(url: str) -> str:
    """A URL with no path has been given /v1."""
    return re.sub(r"(/v1|/v2(/models(/.*)?)?)$", "", url) + "/v2"


def _model_name(url: str) -> str:
    return unquote(url.rpartition("/v2/models/")[2].partition("/")[0])


def _as_given(declared: Sequence[Declared], found: dict[str, Any]) -> list[Declared]:
    """The outputs that came, in the model's order. Metadata that they contradict is not held against them."""
    known = [each for each in declared if each.name in found]
    known += [Declared(name, "", None) for name in sorted(found.keys() - {each.name for each in known})]
    return [
        each if fits(getattr(found[each.name], "shape", None), each) else replace(each, axes=None)
        for each in known
    ]
