"""HTTP as servers really write it, and connections that are opened ahead of time."""

import errno
import gc
import gzip
import socket
import ssl
import time
from types import SimpleNamespace

import pytest
import trustme

from npubench.errors import UsageError
from npubench.loadgen.rules.settings import Scenario
from npubench.loadgen.targets.http import dial, session
from npubench.loadgen.targets.http.exchange import Exchange
from npubench.loadgen.targets.http.key import ApiKey
from npubench.loadgen.targets.http.response import Response
from npubench.loadgen.targets.http.selector import PacedSelector, now_ns
from npubench.loadgen.targets.http.system import HttpSystem

MS = 10**6
TEXT = b'data: {"choices":[{"delta":{"content":"ab"},"finish_reason":"length"}]}\n\n'
OK = b"HTTP/1.1 200 OK\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%b" % (len(TEXT), TEXT)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n" % (len(TEXT), TEXT)
ZIPPED = gzip.compress(TEXT)
PACKED = b"Content-Encoding: %b\r\nContent-Length: %d\r\n\r\n%b"
MEMBERS, BARE = gzip.compress(TEXT[:9]) + gzip.compress(TEXT[9:]), ZIPPED[10:-8]
FRAMINGS = {
    "length": OK + SIZED,
    "chunks": OK + CHUNKED + b"\r\n",
    "trailer": OK + CHUNKED + b"Checked: yes\r\n\r\n",
    "until closed": b"HTTP/1.0 200 OK\r\n\r\n" + TEXT,
    "interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + SIZED,
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: %d\n\n%b" % (len(TEXT), TEXT),
    "gzip": OK + PACKED % (b"gzip", len(ZIPPED), ZIPPED),
    "gzip in members": OK + PACKED % (b"gzip", len(MEMBERS), MEMBERS),
    "bare deflate": OK + PACKED % (b"deflate", len(BARE), BARE),
    "more after it": OK + SIZED + OK + SIZED,
}


class Farsighted(HttpSystem):
    lead_ns = 300 * MS


def writing(data):
    def reply(handler):
        handler.wfile.write(data)
        handler.close_connection = True

    return reply


@pytest.fixture
def secure(serve, tmp_path):
    """Starts a server with TLS, and gives the option that trusts it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return lambda reply: (serve(reply, certificate=authority.issue_cert("127.0.0.1")), tmp_path / "ca.pem")


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_body_is_read_however_it_is_framed(serve, connect, runs, framing):
    assert runs.outputs(connect(serve(writing(FRAMINGS[framing])))) == [b"ab"] * 3


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_response_may_be_split_anywhere(framing):
    data, response = FRAMINGS[framing], Response()
    assert b"".join(response.feed(data[at : at + 1]) for at in range(len(data))) == TEXT
    assert response.status == 200 and "link" not in response.headers
    assert response.is_whole is not response.ends_at_close
    assert response.keeps_alive is (framing not in ("until closed", "more after it"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"SSH-2.0-OpenSSH\r\n", "the reply is not HTTP: .*SSH-2.0"),
        (OK + b"Long: " + b"x" * 200_000, "the reply is not HTTP: its headers are over 64"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 10_000, "the reply is not HTTP: its headers are over 64"),
        (OK + b"Content-", "the server closed the connection without a reply"),
        (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "HTTP 101: Switching"),
        (b"HTTP/1.1 403 Not Here\r\nContent-Length: 99\r\n\r\n", "HTTP 403: Not Here"),
    ],
    ids=["another protocol", "endless header", "endless interims", "half a head", "upgrade", "cut error"],
)
def test_a_head_that_is_of_no_use_is_named(serve, connect, data, words):
    with pytest.raises(UsageError, match=words):
        connect(serve(writing(data)))


def test_a_broken_chunk_cuts_the_reply_off(serve, connect, runs):
    text = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
    data = OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\nnonsense\r\n" % (len(text), text)
    assert "cut off after 1 chunk" in runs.run(connect(serve(writing(data)))).faults[0]


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_request_larger_than_the_sockets_buffers_is_sent_whole(serve, secure, connect, runs, has_tls):
    server, ca_cert = secure(lambda handler: handler.answer()) if has_tls else (serve(), None)
    padding = "x" * 12_000_000
    assert runs.outputs(connect(server, samples=1, ca_cert=ca_cert, extra_body={"pad": padding})) == [b"ab"]
    assert server.heard[-1][2]["pad"] == padding


def test_tls_keeps_the_kernels_stamps(secure, connect, runs, monkeypatch):
    server, ca_cert = secure(lambda handler: handler.answer())
    system = connect(server, samples=1, ca_cert=ca_cert)

    def send_and_nap(exchange, connection, send=Exchange._send):
        send(exchange, connection)
        time.sleep(1)

    monkeypatch.setattr(Exchange, "_send", send_and_nap)
    runs.outputs(system)
    assert runs.records("token_sample")[0]["latency_ns"] < 900 * MS < runs.records("request")[0]["lag_ns"]


@pytest.mark.parametrize(
    ("url", "head"),
    [
        ("http://[::1]:8000/v1/é", b"GET /v1/%C3%A9 HTTP/1.1\r\nHost: [::1]:8000\r\n"),
        ("https://bücher.example/a%40b", b"GET /a%40b HTTP/1.1\r\nHost: xn--bcher-kva.example\r\n"),
    ],
)
def test_a_request_names_its_host_and_path_in_ascii(url, head):
    with PacedSelector() as selector:
        made = session.Session(selector, ApiKey(None, [url]), None, url, reuses=True)
        assert made.request(url, None).startswith(head)


@pytest.mark.parametrize("first", ["refuses", "is silent"])
def test_a_name_is_resolved_once_and_each_address_is_tried(serve, connect, runs, monkeypatch, first):
    server, lookups = serve(lambda handler: handler.answer(Connection="close")), []
    monkeypatch.setattr(dial, "_NEXT_ADDRESS_NS", 20 * MS)
    with socket.socket() as other, socket.socket() as filler:
        other.bind(("127.0.0.1", 0))
        if first == "is silent":  # a full backlog drops handshakes
            other.listen(0)
            filler.connect(other.getsockname())

        def look_up(host, port, *, flags, **_):
            if flags & socket.AI_NUMERICHOST:
                raise socket.gaierror(socket.EAI_NONAME, "not a number")
            lookups.append(host)
            return [(socket.AF_INET, 1, 0, "", at) for at in (other.getsockname(), server.server_address)]

        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        assert runs.outputs(connect(SimpleNamespace(url="http://localhost:1/v1"))) == [b"ab"] * 3
    assert lookups == ["localhost"]


def test_a_name_that_is_unknown_is_reported(connect, monkeypatch):
    def look_up(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(UsageError, match="cannot connect: Name or service not known"):
        connect(SimpleNamespace(url="http://localhost:1/v1"))


def test_a_paced_request_is_connected_early_and_never_sent_early(scripted, connect, runs):
    server = scripted(probes=1, ttft_ms=50)
    runs.outputs(connect(server, samples=20, system=Farsighted), Scenario.SERVER, server_target_qps=200)
    due = sorted(sample["scheduled_ns"] for sample in runs.records("token_sample"))
    received = sorted(request.received_ns for request in server.truth().requests)
    assert all(due_ns <= at_ns + 20_000 for due_ns, at_ns in zip(due, received, strict=True))
    assert sum(request["connected_ns"] == request["taken_ns"] for request in runs.records("request")) > 10


def test_a_connection_that_the_server_closes_before_it_is_due_is_replaced(serve, connect, runs, monkeypatch):
    server = serve()
    system = connect(server, system=Farsighted)
    monkeypatch.setattr(server.RequestHandlerClass, "timeout", 0.1)  # it closes those that are idle so long
    system._contact.replicas[0].session.reuses = False
    assert runs.outputs(system, Scenario.SERVER, server_target_qps=20) == [b"ab"] * 3
    assert any(request["connected_ns"] > request["taken_ns"] for request in runs.records("request"))


def test_an_idle_connection_is_not_used_once_the_server_may_close_it(serve, connect, runs, monkeypatch):
    ports = []
    monkeypatch.setattr(session, "KEEP_ALIVE_NS", 0)
    runs.outputs(connect(serve(lambda handler: ports.append(handler.client_address[1]) or handler.answer())))
    assert len(set(ports)) == len(ports) > 3


def test_requests_leave_no_garbage(scripted, connect, runs):
    system = connect(scripted(probes=1, ttft_ms=0), samples=50)
    gc.collect()
    gc.disable()
    try:
        runs.run(system, Scenario.OFFLINE)
        kinds = (Exchange, Response, dial.Dial)
        assert sum(isinstance(each, kinds) for each in gc.get_objects()) < 10
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("last", "hangs", "words"),
    [
        (b'{"delta":{"content":"c"}}', False, "cut off after 3 chunks"),
        (b'{"delta":{},"finish_reason":"abort"}', False, 'the finish_reason "abort"'),
        (b'{"delta":{},"finish_reason":"abort"}', True, 'the finish_reason "abort"'),
    ],
)
def test_the_last_events_count_when_a_stream_breaks_off(serve, connect, runs, last, hangs, words):
    def reply(handler):
        handler.wfile.write(OK + b"Content-Length: 9999\r\n\r\n")
        for choice in (b'{"delta":{"content":"a"}}', b'{"delta":{"content":"b"}}', last):
            handler.wfile.write(b'data: {"choices":[%b]}\n\n' % choice)
            handler.wfile.flush()
            time.sleep(0.02)
        handler.close_connection = not (hangs and handler.number)

    assert words in runs.run(connect(serve(reply), samples=1, timeout_ns=1000 * MS)).faults[0]


def test_a_request_that_was_ready_early_and_left_late_began_late(scripted, connect, runs, monkeypatch):
    """Its lateness is then held against its TTFT, however long its reply."""
    system = connect(scripted(probes=1, ttft_ms=0), samples=1, system=Farsighted)

    def prepare_and_nap(exchange, prepare=Exchange._prepare):
        prepare(exchange)
        time.sleep(0.4)

    monkeypatch.setattr(Exchange, "_prepare", prepare_and_nap)
    runs.outputs(system, Scenario.SERVER, server_target_qps=1000)
    (request,) = runs.records("request")
    assert 90 * MS < request["taken_ns"] <= request["sent_ns"]


def test_encrypting_a_request_is_no_part_of_a_closed_loops_latency(secure, connect, runs, monkeypatch):
    server, ca_cert = secure(lambda handler: handler.answer())
    system, encrypted = connect(server, samples=1, ca_cert=ca_cert), []

    def write_slowly(tls, data, write=ssl.SSLObject.write):
        time.sleep(0.05)
        encrypted.append(now_ns())
        return write(tls, data)

    monkeypatch.setattr(ssl.SSLObject, "write", write_slowly)
    runs.outputs(system)
    assert runs.records("token_sample")[0]["scheduled_ns"] > encrypted[-1]


def test_a_server_may_close_after_its_listing_without_saying_so(serve, connect, runs, monkeypatch):
    server = serve()

    def list_and_close(handler, answer=server.RequestHandlerClass.do_GET):
        answer(handler)
        time.sleep(0.2)
        handler.close_connection = True

    monkeypatch.setattr(server.RequestHandlerClass, "do_GET", list_and_close)
    assert runs.outputs(connect(server)) == [b"ab"] * 3


@pytest.mark.parametrize(
    ("encoding", "words"),
    [(b"br", "it is compressed with br"), (b"gzip", "incorrect header check")],
)
def test_a_body_that_cannot_be_unpacked_says_why(serve, connect, runs, encoding, words):
    data = OK + b"Content-Encoding: %b\r\n" % encoding + SIZED
    server = serve(lambda handler: writing(data)(handler) if handler.number else handler.answer())
    assert words in runs.run(connect(server, samples=1)).faults[0]


def test_a_lack_of_ports_is_not_hidden_by_an_address_that_never_answered(serve, monkeypatch):
    server, results = serve(), []
    with PacedSelector() as selector, socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        addresses = [dial.Address(socket.AF_INET, at) for at in (other.getsockname(), server.server_address)]
        dial.Dial(selector, None, "", results.append).start(addresses)
        while not results:
            selector.select(0.01)
        results.pop().close()
        codes = {server.server_address: errno.EADDRNOTAVAIL, other.getsockname(): errno.ECONNREFUSED}
        monkeypatch.setattr(socket.socket, "connect_ex", lambda _, where: codes[where])
        dial.Dial(selector, None, "", results.append).start(addresses)
    assert results[0].errno == errno.EADDRNOTAVAIL
