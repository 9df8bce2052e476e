"""A live server, as the probes of a twin see it. They use a run's connections and stamps."""

import asyncio
from typing import Any

import numpy as np

from ....device.serving.twin.record import Counts, Probe, Record
from ....device.serving.twin.session import RefusedError
from ....errors import UsageError
from ...datasets.prompts import Prompt
from ...datasets.prompts.generated import GeneratedPrompts
from ...datasets.prompts.lengths import DEFAULT_INPUT_TOKENS, Lengths
from ...options.values import Between
from .endpoint import Endpoint
from .exchange import Exchange
from .metrics.settings import stated_settings
from .pace import pace_of
from .selector import now_ns
from .shortfalls import cut_prompt_error, was_prompt_cut
from .system import HttpSystem

_FEWEST_WORDS = 32  # llama.cpp multiplies fewer another way, which can take longer
_TELLING_REPLY = 8  # tokens, from which a reply shows whether it was streamed and as long as asked
_MOST_WHOLE_PROBES = 5  # a client that was held up reads one in a piece too
_SETTLING_S = 1.0


class ProbedServer(HttpSystem):
    def __init__(self, endpoint: Endpoint, longest_prompt: int) -> None:
        inputs = Between(min(DEFAULT_INPUT_TOKENS, longest_prompt), longest_prompt)
        lengths = Lengths.asked(inputs, None, None, None)
        self._made = GeneratedPrompts(None, lengths, None, None, repeatable=False)
        super().__init__(endpoint, self._made)
        self._replica = self._contact.replicas[0]
        self.shortest_prompt = max(self._replica.greeting_tokens, 0) + _FEWEST_WORDS
        self._has_streamed, self._whole_probes = False, 0
        self.warnings = self._contact.warnings  # the fit takes the lengths that the server counts

    def stated_settings(self) -> dict[str, Any]:
        """The fields of a simulated server that its metrics give."""
        return stated_settings(self._metrics.pages)

    def send(self, probe: Probe, timeout_ns: int) -> Record | None:
        lengths = zip(probe.input_tokens.tolist(), probe.output_tokens.tolist(), strict=True)
        prompts = [self._made.of_length(*each) for each in lengths]
        if probe.repeats_prompt:
            prompts = prompts[:1] * len(prompts)
        if not (exchanges := self._thread.call(self._send_all(probe, prompts, timeout_ns))):
            return None
        rows = [
            self._row(*each) for each in zip(exchanges, prompts, probe.input_tokens.tolist(), strict=True)
        ]
        sent_ns, first_ns, end_ns, inputs, outputs, cached, reads = np.array(rows, np.int64).T
        if not self._has_streamed and (is_telling := probe.output_tokens >= _TELLING_REPLY).any():
            _check_lengths(outputs[is_telling], probe.output_tokens[is_telling])
            self._check_streams(reads[is_telling])
        return Record(sent_ns, first_ns, end_ns, inputs, outputs, cached)

    def _check_streams(self, reads: Counts) -> None:
        self._has_streamed = bool((reads > 1).any())
        self._whole_probes += not self._has_streamed
        if self._whole_probes >= _MOST_WHOLE_PROBES:
            raise UsageError(
                "the server's replies come in one piece, so its steps cannot be timed: give the URL of the "
                "server itself, if a proxy is holding them back"
            )

    async def _send_all(self, probe: Probe, prompts: list[Prompt], timeout_ns: int) -> list[Exchange]:
        """Empty at the timeout. Closing a request's connection makes the server drop it."""
        replica, places = self._replica, asyncio.Semaphore(probe.concurrency or len(prompts))
        made = [self._bodies.make(prompt) for prompt in prompts]
        start_ns, in_order = now_ns(), asyncio.Lock()

        async def send(place: int) -> Exchange:
            async with in_order:  # timers that are due together fire in any order, and the twin's do not
                await asyncio.sleep((start_ns + int(probe.arrival_ns[place]) - now_ns()) / 1e9)
            (body, asked), exchange = made[place], Exchange(self._api.reader())
            async with places:
                await exchange.post(replica.session, replica.route, body, asked, 0)
            failure = exchange.failure
            if not failure and was_prompt_cut(exchange.reply, asked.least_input, replica.greeting_tokens):
                failure = cut_prompt_error(exchange.reply.input_tokens, asked.least_input)
            if failure:
                raise RefusedError(f"{replica.url}: {failure.sentence(self._key)}")
            return exchange

        tasks = [asyncio.create_task(send(place)) for place in range(len(prompts))]
        try:
            return await asyncio.wait_for(asyncio.gather(*tasks), timeout_ns / 1e9)
        except asyncio.TimeoutError:
            await asyncio.sleep(_SETTLING_S)
            return []
        finally:
            if [task for task in tasks if task.cancel()]:
                await asyncio.sleep(_SETTLING_S)

    def _row(self, exchange: Exchange, prompt: Prompt, asked_tokens: int) -> tuple[int, ...]:
        reply, sent_ns = exchange.reply, exchange.sent_ns
        inputs = reply.input_tokens if reply.input_tokens >= prompt.least_tokens else asked_tokens
        outputs = reply.output_tokens if reply.output_tokens > 0 else max(len(reply.chunk_ns), 1)
        pace = pace_of(reply, outputs, sent_ns)
        # Tokens that a parser held back were made before the first that came.
        step_ns = (reply.end_ns - pace.chunk_ns[0]) // max(outputs - 1 - pace.early_tokens, 1)
        first_ns = max(pace.chunk_ns[0] - pace.early_tokens * step_ns * (pace.reads > 1), sent_ns + 1)
        return sent_ns, first_ns, reply.end_ns, inputs, outputs, reply.cached_tokens, pace.reads


def _check_lengths(given: Counts, asked: Counts) -> None:
    if (2 * given < asked).all():
        raise UsageError(
            f"the server ended a reply after {given[0]:,} of {asked[0]:,} tokens, and probes need replies "
            "of a set length: it must obey ignore_eos"
        )
