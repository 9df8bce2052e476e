"""The seam between the client and a sender that is somewhere else."""

import json
import math
import pickle

import msgspec
import pytest

from npubench.loadgen.datasets.prompts import Prompt
from npubench.loadgen.targets.http.apis.kinds import APIS
from npubench.loadgen.targets.http.bodies import Bodies
from npubench.loadgen.targets.http.orders import Order, Outcome, lost
from npubench.loadgen.targets.http.sender import Sender
from npubench.loadgen.targets.http.system import HttpSystem
from npubench.native.log import FailureCause


def carried(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


class Apart(HttpSystem):
    """Its sender gets only copies, and loses the second request."""

    def _new_sender(self, on_outcome):
        setup = pickle.loads(pickle.dumps(self._sender_setup()))
        sender = Sender(setup, self._thread.selector, lambda outcome: on_outcome(carried(outcome, Outcome)))
        send = sender.send

        def carry(order):
            if order.number == 1:
                on_outcome(lost(order.number, order.due_ns, "its worker is gone"))
            else:
                send(carried(order, Order))

        sender.send = carry
        return sender


def test_a_sender_needs_only_copies_and_may_lose_a_request(scripted, connect, runs):
    server = scripted(ttft_ms=20, failures=["status"], fail_after=3)
    outcome = runs.run(connect(server, samples=4, system=Apart))
    assert "its worker is gone" in outcome.faults[0]
    assert [each["cause"] for each in runs.records("failed_sample")] == [
        FailureCause.CLIENT,
        FailureCause.STATUS,
    ]
    samples = runs.records("token_sample")
    assert [(each["seq"], each["tokens"]) for each in samples] == [(0, 4), (2, 4)]
    assert all(19 * 10**6 < each["first_token_ns"] <= each["latency_ns"] for each in samples)


@pytest.mark.parametrize(
    ("text", "bias"), [("naïve \U0001f600", 1.5), ("cut \ud83d", 1.5), ("null", -math.inf)], ids=ascii
)
def test_a_body_says_what_was_given(text, bias):
    bodies = Bodies(APIS["completions"], "m", {"logit_bias": {"5": bias}})
    sent = json.loads(bodies.make(Prompt((), text, 4, True, None))[0].decode())
    assert (sent["prompt"], sent["logit_bias"]) == (text, {"5": bias})
