"""A twin of a real vLLM run, from its requests' times alone."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from npubench.device.serving.twin.limits import evidence_of, fit_server
from npubench.device.serving.twin.record import Record

# What its /metrics would state. One block is kept back.
STATED = {"kv_tokens": 2587 * 16, "block_tokens": 16}


@pytest.fixture(scope="module")
def record():
    if "NPUBENCH_SAMPLES" not in os.environ:
        pytest.skip("NPUBENCH_SAMPLES is not set")
    path = Path(os.environ["NPUBENCH_SAMPLES"], "arrivals", "vllm_rtx4090_requests.jsonl")
    rows = sorted(map(json.loads, path.read_text().splitlines()), key=lambda row: row["queued_ts"])
    times = [[row[key] * 1e9 for row in rows] for key in ("queued_ts", "first_token_ts", "last_token_ts")]
    lengths = [[row[key] for row in rows] for key in ("input_toks", "output_toks")]
    return Record(*np.array([*times, *lengths, [-1] * len(rows)]).astype(np.int64))


@pytest.mark.parametrize(
    "known", [STATED, pytest.param({}, marks=pytest.mark.slow)], ids=["cache stated", "nothing stated"]
)
def test_the_first_third_predicts_the_rest(record, known):
    server = fit_server(evidence_of([record], share=1 / 3), known)
    measured, predicted = record[100:], record.as_sent().record_on(server)[100:]
    assert predicted.ttft_ns.mean() == pytest.approx(measured.ttft_ns.mean(), rel=0.05)
    assert predicted.tpot_ns.mean() == pytest.approx(measured.tpot_ns.mean(), rel=0.05)
