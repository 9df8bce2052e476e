"""The targets for what describes an LLM server and its traffic, and for what a server answers."""

import json
from contextlib import suppress

from trying import accepted, attempt, saved

from npubench.device.graph.signature import Declared
from npubench.device.serving.llm.config_file import read_model
from npubench.device.serving.llm.describe import replica_of, server_of
from npubench.device.serving.server_file import read_server, server_text
from npubench.device.serving.simulate import simulate
from npubench.device.sim.chips import load_chip
from npubench.loadgen.targets.http.expected import Expected
from npubench.loadgen.targets.http.failures import RequestError
from npubench.loadgen.targets.http.kserve.metadata import declared_tensors
from npubench.loadgen.targets.http.kserve.reply import TensorsReply
from npubench.loadgen.targets.http.kserve.wire import JSON_LENGTH
from npubench.loadgen.targets.http.metrics.dialects import WANTED_LINE, Interpreter, Reading
from npubench.loadgen.targets.http.vector_replies import EmbeddingsReply, RerankReply
from npubench.records.traffic.reading import read_trace


def traffic(data):
    path = saved(f"trace-{hash(data):x}", data)  # a reading is remembered by its file's name and time
    trace = attempt(read_trace, path)
    path.unlink()
    if trace:
        times = [row.time_ns for row in trace]
        assert times[0] == 0 and times == sorted(times) and len(times) == trace.count
        assert trace.span_ns == times[-1] and trace.fingerprint


def servers(data):
    if data.startswith(b"{"):
        path = saved("config.json", data)
        server = attempt(lambda: server_of(replica_of(read_model(str(path)), load_chip("910B3"), 2)))
    elif server := attempt(read_server, saved("server.yaml", data)):
        written = server_text(server)
        assert server_text(read_server(saved("server.yaml", written.encode()))) == written
    if server and (served := attempt(simulate, server, [0, 0, 10**6], [40, 300, 1], [3, 20, 1])):
        assert (served.sent_ns <= served.first_token_ns).all()
        assert (served.first_token_ns <= served.end_ns).all()


def endpoints(data):
    wanted = [Declared("y", "float32", ("batch", 2))]
    replies = [
        (EmbeddingsReply(keeps_output=True), 16),
        (RerankReply(keeps_output=True), 8),
        (TensorsReply(wanted, keeps_output=True), None),
        (TensorsReply([], keeps_output=True), None),
    ]
    for reply, size in replies:
        with suppress(RequestError):
            reply.begin({JSON_LENGTH: str(data.rfind(b"}") + 1)}, Expected(2, 2, 2, 0))
            reply.feed(data, 0)
            reply.end()
            assert size in (None, len(reply.data))
            accepted.append(reply)
    try:
        metadata = json.loads(data)
    except (ValueError, RecursionError):
        _read_metrics(data)
    else:
        attempt(declared_tensors, "the model", metadata)


def _read_metrics(page):
    lines = [line.decode(errors="replace") for line in WANTED_LINE.findall(b"\n" + page)]
    interpreter = Interpreter("m")
    first, again = interpreter.read(lines), interpreter.read(lines)
    assert first == again and all(-1 <= figure < 2**63 for figure in first)
    if first != Reading():
        accepted.append(first)
