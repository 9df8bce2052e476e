"""Each target gives the same bytes to related readers, in the current folder, which is its own.

A reader may return or raise UsageError. Anything else is a finding, and so is an assertion that fails.
"""

import csv
import json
import math
import os
import pickle
import re
import warnings
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from model_targets import databases, fits, graphs
from seeds import stored_runs
from server_targets import endpoints, servers, traffic
from trying import accepted, attempt, command, export, replaced, saved

from npubench.device.ascend.acl_json import AclJson
from npubench.device.ascend.aipp_file import read_aipp
from npubench.device.graph.tensor import TensorSpec
from npubench.device.sim.chips import load_chip
from npubench.errors import NpubenchError
from npubench.loadgen.config import read_experiment
from npubench.loadgen.datasets.base import Fingerprint
from npubench.loadgen.datasets.prompts.from_file import FilePrompts
from npubench.loadgen.datasets.tensors import load_inputs, load_values
from npubench.loadgen.flags import OPTIONS
from npubench.loadgen.mlperf.config import apply_user_conf
from npubench.loadgen.rules.settings import Scenario, Settings
from npubench.loadgen.targets.http.failures import RequestError, message_in_body
from npubench.loadgen.targets.http.response import Response
from npubench.loadgen.targets.http.sse import EventParser
from npubench.loadgen.targets.http.text_reply import TextReply
from npubench.loadgen.trial.accuracy.label_file import read_labels
from npubench.loadgen.trial.accuracy.outputs import LoggedOutputs
from npubench.loadgen.trial.accuracy.reference import RunReference
from npubench.native.log import FailureCause, Finish
from npubench.native.offline.measure import measure_json, new_json_shape
from npubench.native.offline.scan import MISSING, SEPARATOR, scan_rows
from npubench.records.chrome_events import read_events
from npubench.units import format_duration, format_size, parse_duration, parse_size


def give(target, data):
    """Returns whether any reader gave a result."""
    accepted.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's overflows are wrong numbers
        TARGETS[target](data)
    return bool(accepted)


def settings(data):
    path = saved("settings.yaml", data)
    attempt(apply_user_conf, Settings(scenario=Scenario.SERVER), path, "m")
    attempt(read_experiment, {"config": path})
    attempt(load_chip, str(path))
    attempt(read_aipp, path)
    attempt(AclJson.read, path)
    if b"\n" in data or b"\0" in data:
        return
    text = os.fsdecode(data)
    for name, option in OPTIONS.items():
        attempt(option.read, text, name)
    for parse, show in ((parse_duration, format_duration), (parse_size, format_size)):
        if (value := attempt(parse, text)) and value < 2**61:
            assert parse(show(value)) == value or math.isclose(parse(show(value)), value, rel_tol=0.006)


def samples(data):
    path = saved("samples.npy" if data.startswith((b"\x93", b"PK")) else "samples.json", data)
    attempt(read_labels, path)
    attempt(load_values, path, None)
    specs = [TensorSpec("x", "float16", (2, 2)), TensorSpec("ids", "int32", (2,))]
    for wanted in (specs, specs[1:]):
        for sample in attempt(load_inputs, wanted, path, None, 0) or ():
            assert [array.nbytes for array in sample] == [spec.nbytes for spec in wanted]
    attempt(FilePrompts, path, None, None, None, for_answers=False, is_seeded=True)
    with suppress(NpubenchError):
        outputs = LoggedOutputs(path, [TensorSpec("y", "float32", (1,))], 2)
        assert len(outputs[0]) == len(outputs[1]) == 1
    _compare_measure_with_json(data)


def _compare_measure_with_json(data):
    def walk(value):
        """Its depth and its commas."""
        if not isinstance(value, list):
            return 0, 0
        inner = [walk(each) for each in value]
        depths, commas = zip(*inner, (0, 0), strict=True)
        return 1 + max(depths), sum(commas) + max(len(value) - 1, 0)

    try:
        expected = walk(
            json.loads(data.decode(), object_pairs_hook=lambda pairs: [pair[1] for pair in pairs])
        )
    except (ValueError, RecursionError):
        return
    shape = new_json_shape()
    measure_json(shape, data)
    assert (shape.deepest, shape.commas) == expected


def replies(data):
    """Neither the events nor the reply depend on how the network splits the bytes."""

    def events(pieces):
        parser = EventParser()
        found = [event for piece in pieces for event in parser.feed(piece)] + parser.rest()
        return [(type(event), event) for event in found]

    def outcome(pieces, *, has_short_cut=True):
        reply = TextReply(keeps_output=True)
        if not has_short_cut:
            reply.take_usual = lambda event: False
        try:
            for piece in pieces:
                reply.feed(piece, 0)
            reply.end()
        except RequestError as error:
            return error.cause, error.what, error.quote
        assert reply.chunk_ns or reply.finish is Finish.LENGTH
        accepted.append(reply)
        return reply.answer, reply.reasoning, reply.chunk_ns, reply.finish, reply.output_tokens

    step = 1 + len(data) % 7
    for pieces in (re.split(rb"(?<=\n\n)", data), [data[at : at + step] for at in range(0, len(data), step)]):
        assert events(pieces) == events([data])
        assert outcome(pieces) == outcome([data])
    # The short cut does not look into the fields that it skips, so it may take what is not quite JSON.
    if (general := outcome([data], has_short_cut=False))[0] not in (
        FailureCause.MALFORMED,
        FailureCause.CUT_OFF,
    ):
        assert outcome([data]) == general
    message_in_body(data)
    ok, framings = b"HTTP/1.1 200 OK\r\n", (b"Transfer-Encoding: chunked", b"Content-Encoding: deflate")
    for head in (b"", ok, *(ok + framing + b"\r\n\r\n" for framing in framings)):
        response = Response()
        assert not response.feed(head + data) or response.status >= 0


def allocations(data):
    """JSON with "segments" is pickled first, since damage to a pickle seldom leaves it one."""
    with suppress(ValueError, RecursionError):
        data = pickle.dumps(json.loads(data)) if b'"segments"' in data else data
    if report := command(data, "allocator-stats", saved("trace", data)):
        assert report["peak_live_bytes"] >= 0


def tables(data):
    path = saved("op_summary.csv", data)
    command(data, "profile", "--from", path)
    export(data, path)
    for delimiter in ",;\t":
        _compare_scan_with_csv(data.decode(errors="replace").replace("\r", "\n") + "\n", delimiter)


def _compare_scan_with_csv(text, delimiter):
    for line in filter(None, text.replace("\0", "").split("\n")[:20]):
        try:
            (row,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        except csv.Error:
            continue
        if len(row) < 3 or not (
            scanned := scan_rows(line + "\n", delimiter, len(row), [0, None, None], [1], [2])
        ):
            continue
        (key,), ((thousandths,),), ((real,),) = scanned
        name, exact, inexact = ("" if cell == "N/A" else cell for cell in row[:3])
        assert key == name + 2 * SEPARATOR
        rounded = Decimal(exact[:24] or 0).quantize(Decimal("0.001"), ROUND_HALF_UP)
        assert len(exact) > 24 or thousandths == (int(rounded * 1000) if exact else MISSING)
        assert (
            math.isclose(real, float(inexact), rel_tol=1e-14, abs_tol=1e-18) if inexact else math.isnan(real)
        )


def traces(data):
    path = saved("trace_view.json", data)
    export(data, path)
    command(data, "profile", "--from", path)
    events = attempt(lambda: list(read_events(path)))
    with suppress(ValueError, RecursionError):
        document = json.loads(data.decode("ascii"), parse_float=Decimal, parse_constant=lambda word: None)
        if events is not None and isinstance(document, list):
            assert len(events) == sum(isinstance(each, dict) for each in document)


# The first mark that the bytes hold says which of a run's files they replace.
_STORED_FILES = {
    b"NPUBEVT": "profiled/events.bin",
    b":::MLLOG": "logs/mlperf_log_detail.txt",
    b"MLPerf Results": "logs/mlperf_log_summary.txt",
    b'"runs": [{': "sweep/result.json",
    b'"best"': "sweep/result.json",
    b'"scenario"': "profiled/result.json",
    b'"files"': "profiled/profile/session.json",
    b"": "sweep/.npubench-runs.json",
}


def stored(data):
    if b"npubench program" in data:
        unchecked = re.sub(rb', "checksum": "\w*"', b"", data)
        command(data, "compile", "--resume", saved("program.json", unchecked))
        return
    _unpack_runs()
    if b'"accuracy": {' in data:
        _read_reference(data)
        return
    name = next(name for mark, name in _STORED_FILES.items() if mark in data)
    run = name.partition("/")[0]
    with replaced(Path(name), data):
        base = "sound" if run == "profiled" and len(data) % 4 < 2 else run
        command(data, "compare", base, run, *["--metric", "p99"] * (run == "logs"))
        if run != "logs":
            command(data, "profile", "--from", run)
        if not name.endswith((".txt", "result.json")):
            command(data, "allocator-stats", run)
            export(data, run)


def _read_reference(data):
    path = Path("accuracy/result.json")
    inputs = Fingerprint(**json.loads(path.read_text())["accuracy"]["inputs"])
    with replaced(path, data), suppress(NpubenchError):
        reference = RunReference(path.parent, 4, inputs, "")
        reference.positions_of([TensorSpec("y", "float32", (-1,))])
        assert len(reference.outputs(3)) == 1


def _unpack_runs():
    if Path("sound").exists():
        return
    for name, data in stored_runs().items():
        if not name.endswith((".csv", "trace_view.json")):
            saved(name, data)
            if name.startswith("profiled/"):
                saved(name.replace("profiled", "logs" if name.endswith(".txt") else "sound"), data)


TARGETS = {
    each.__name__: each
    for each in (
        *(settings, samples, replies, allocations, tables, traces, stored),
        *(traffic, servers, endpoints, graphs, fits, databases),
    )
}
