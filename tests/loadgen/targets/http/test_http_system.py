import gc
import resource
import socket
import subprocess
import sys
import threading
import time
import warnings

import pytest

from npubench.errors import MissingExtraError, NpubenchError
from npubench.loadgen.engine.warm_up import warm_up
from npubench.loadgen.rules.settings import Scenario, Settings
from npubench.loadgen.targets.http.bodies import Bodies
from npubench.loadgen.targets.http.reply import Reply
from npubench.loadgen.targets.http.selector import now_ns
from npubench.loadgen.targets.http.session import Session
from npubench.native.log import CountedBy, FailureCause, Finish
from npubench.native.log.kinds import field_names
from npubench.native.requests import RequestRecord

MS = 10**6


def causes(runs):
    return [FailureCause(record["cause"]) for record in runs.records("failed_sample")]


def test_the_record_has_the_fields_of_its_kind():
    assert ["seq", *RequestRecord._fields] == field_names("request")


def test_a_request_is_recorded_with_its_stages_in_order(scripted, connect, runs):
    server = scripted(ttft_ms=20, role_ms=1, cached_tokens=2)
    assert runs.outputs(connect(server)) == [b" tok" * 4] * 3
    assert len(runs.records("token_gap")) == 9
    for request, sample in zip(runs.records("request"), runs.records("token_sample"), strict=True):
        stages = [request[name] for name in ("taken_ns", "connected_ns", "sent_ns", "headers_ns")]
        times = [0, *stages, sample["first_token_ns"], sample["latency_ns"]]
        assert times == sorted(times)
        assert sample["first_token_ns"] - request["sent_ns"] > 19 * MS
        facts = [request[name] for name in ("status", "cached_tokens", "asked_tokens", "chunks")]
        assert facts == [200, 2, 4, 4]
        assert (request["counted_by"], request["finish"]) == (CountedBy.USAGE, Finish.LENGTH)


@pytest.fixture
def late_reader(monkeypatch):
    """Holds up the event loop for 300 ms when a role chunk has come, so that the text has to wait."""
    feed = Reply.feed
    woken = []

    def feed_slowly(reply, received, at_ns):
        if b'"role"' in received and b"tok" not in received:
            time.sleep(0.3)
            woken.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
        return feed(reply, received, at_ns)

    def start():
        monkeypatch.setattr(Reply, "feed", feed_slowly)
        return woken

    return start


@pytest.mark.parametrize("tokens", [1, 4])
def test_a_late_read_moves_the_lag_and_not_the_times(scripted, connect, runs, late_reader, tokens):
    server = scripted(role_ms=0, ttft_ms=100, tokens=tokens)
    system = connect(server, samples=1)
    woken = late_reader()
    runs.outputs(system)
    (request,), (sample,) = runs.records("request"), runs.records("token_sample")
    truth = server.truth().requests[-1]
    if not woken or truth.last_text_ns > woken[0] - 100 * MS:
        pytest.skip("the machine is too busy for the reply to have waited")
    assert truth.first_text_ns <= sample["scheduled_ns"] + sample["first_token_ns"] < woken[0]
    assert request["lag_ns"] >= 50 * MS
    if tokens > 1:  # the first chunk has no stamp of its own, so the lag must cover all of its wait
        assert request["lag_ns"] >= woken[0] - truth.first_text_ns - MS


@pytest.mark.parametrize("scenario", [Scenario.SINGLE_STREAM, Scenario.SERVER])
def test_sending_late_is_latency_only_where_there_is_a_schedule(serve, connect, runs, monkeypatch, scenario):
    system = connect(serve(), samples=1)
    make, made = Bodies.make, []

    def make_slowly(bodies, prompt):
        time.sleep(0.05 + system.lead_ns / 1e9)
        made.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
        return make(bodies, prompt)

    monkeypatch.setattr(Bodies, "make", make_slowly)
    runs.outputs(system, scenario, server_target_qps=1000)
    (request,), (sample,) = runs.records("request"), runs.records("token_sample")
    assert 0 <= request["sent_ns"] < sample["first_token_ns"] == request["headers_ns"]
    if scenario is Scenario.SERVER:
        lag_ns = request["taken_ns"] + request["lag_ns"]  # as a result adds them
        assert request["held_ns"] == 0 and min(request["sent_ns"], lag_ns) > 49 * MS
    else:
        assert request["held_ns"] > 49 * MS and sample["scheduled_ns"] > made[0]


def test_a_slow_handshake_is_latency_in_a_closed_loop_too(serve, connect, runs, monkeypatch):
    system = connect(serve(lambda handler: handler.answer(Connection="close")), samples=1)
    start = Session.start

    def start_slowly(session, dial):
        session.selector.timers.add(now_ns() + 100 * MS, lambda: start(session, dial))

    monkeypatch.setattr(Session, "start", start_slowly)
    runs.outputs(system)
    assert runs.records("token_sample")[0]["first_token_ns"] > 90 * MS


def test_each_failure_is_counted_by_its_cause_and_none_is_resent(scripted, connect, runs):
    expected = {
        "status": FailureCause.STATUS,
        "empty": FailureCause.EMPTY,
        "cut_off": FailureCause.CUT_OFF,
        "malformed": FailureCause.MALFORMED,
        "error_event": FailureCause.SERVER_ERROR,
        "dropped": FailureCause.CONNECTION,
        "dropped_midway": FailureCause.CUT_OFF,
    }
    server = scripted(ttft_ms=0, failures=list(expected), fail_after=1, fail_every=2)
    runs.run(connect(server, samples=14))
    assert causes(runs) == list(expected.values())
    assert len(runs.records("token_sample")) == 7
    assert len(runs.records("token_gap")) == 7 * 3
    assert len(runs.records("request")) == len(server.truth().requests) - 1 == 14
    assert runs.paths.detail.read_text().count("npubench_first_failure") == 6


def test_a_request_times_out_alone(scripted, connect, runs):
    server = scripted(failures=["silent", "stalled"], fail_after=1)
    outcome = runs.run(connect(server, timeout_ns=50 * MS))
    assert causes(runs) == [FailureCause.TIMEOUT] * 3
    assert "after 50" in outcome.faults[0]


def test_fail_fast_sends_nothing_more(scripted, connect, runs):
    server = scripted(failures=["status"], fail_after=1)
    outcome = runs.run(connect(server, fail_fast=True))
    assert len(server.truth().requests) == 2
    assert "HTTP 503" in outcome.faults[0] and "--fail-fast" in outcome.faults[1]


def test_a_warm_up_fails_with_the_servers_message(serve, connect):
    server = serve(lambda h: h.answer(500, b'{"error": "NPU out of memory"}') if h.number else h.answer())
    with pytest.raises(NpubenchError, match=r"the warm-up failed: .*HTTP 500: NPU out of memory"):
        warm_up(connect(server), Settings(use_token_latencies=True), samples=2)


def test_replicas_take_turns(serve, connect, runs):
    runs.outputs(connect(serve(), serve(), samples=4))
    assert [request["replica"] for request in runs.records("request")] == [0, 1, 0, 1]


def test_without_usage_a_tokenizer_counts_and_else_chunks(serve, connect, runs):
    class Tokenizer:
        def count(self, text):
            return {"ab": 7}[text]

    for tokenizer, expected in ((None, (2, CountedBy.CHUNKS)), (Tokenizer(), (7, CountedBy.TOKENIZER))):
        system = connect(serve(), samples=1, tokenizer=tokenizer)
        runs.outputs(system)
        assert (
            runs.records("token_sample")[0]["tokens"],
            runs.records("request")[0]["counted_by"],
        ) == expected


def test_a_stream_that_stays_open_after_done_is_not_waited_for(serve, connect, runs):
    def reply(handler):
        handler.answer(**{"Content-Length": 10_000})

    assert runs.outputs(connect(serve(reply))) == [b"ab"] * 3


def test_connections_are_kept_unless_the_server_closes_them_unannounced(serve, connect, runs):
    ports = set()

    def keep(handler):
        ports.add(handler.client_address[1])
        handler.answer()

    runs.outputs(connect(serve(keep)))
    assert len(ports) == 1

    def close(handler):
        handler.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # the reply and the end as one
        handler.answer()
        handler.connection.shutdown(socket.SHUT_WR)

    assert runs.outputs(connect(serve(close), samples=20)) == [b"ab"] * 20


def test_opening_raises_the_limit_on_descriptors(serve, connect):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(512, hard), hard))
    connect(serve())
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == (2**20 if hard < 0 else hard)


def test_running_out_of_descriptors_is_the_clients_fault(serve, connect, runs, monkeypatch):
    system = connect(serve(lambda handler: handler.answer(Connection="close")))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(system, "load", lambda _: resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1])))
    monkeypatch.setattr(system, "unload", lambda _: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    outcome = runs.run(system)
    assert causes(runs) == [FailureCause.CLIENT] * 3
    assert "ulimit -n" in outcome.faults[0]


def test_a_fault_of_the_client_ends_the_test(serve, connect, runs, monkeypatch):
    system = connect(serve())
    monkeypatch.setattr(Reply, "feed", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in runs.run(system).faults[0]


def test_closing_leaves_no_thread_or_warning(scripted, connect, runs):
    system = connect(scripted(failures=["stalled"], fail_after=1))
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        runs.run(system, Scenario.OFFLINE, timeout_ns=50 * MS)
        system.close()
        gc.collect()
    assert causes(runs) == [FailureCause.UNFINISHED] * 3
    assert [str(warning.message) for warning in caught] == []
    assert "npubench http" not in [thread.name for thread in threading.enumerate()]


def test_no_garbage_collection_holds_up_open_streams(scripted, connect, runs, monkeypatch):
    system, usual = connect(scripted(probes=1, gather=100), samples=100), gc.get_threshold()
    take, collections = system.dataset.take, []

    def count_and_take(index):
        collections.append(sum(generation["collections"] for generation in gc.get_stats()))
        return take(index)

    monkeypatch.setattr(system.dataset, "take", count_and_take)
    runs.run(system, Scenario.OFFLINE)
    assert collections == collections[:1] * 100
    assert gc.get_threshold() == usual


def test_a_failed_request_brings_garbage_collection_back(scripted, connect, runs, monkeypatch):
    system, usual = connect(scripted(probes=1, failures=["dropped_midway"])), gc.get_threshold()
    take, are_usual = system.dataset.take, []
    monkeypatch.setattr(
        system.dataset, "take", lambda index: are_usual.append(gc.get_threshold() == usual) or take(index)
    )
    runs.run(system)
    assert are_usual == [False, True, True]


def test_a_missing_httptools_names_the_extra(serve, connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "httptools", None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[llm\]'"):
        connect(serve())


@pytest.mark.parametrize(
    "line", ["run URL", "run URL --api kserve --workers 2", "calibrate URL -o twin.yaml"]
)
def test_each_command_on_a_server_names_the_extra_before_it_imports_the_client(tmp_path, line):
    arguments = line.replace("URL", "http://127.0.0.1:9/v1").split()
    code = f"import sys; sys.modules['httptools'] = None; sys.argv[1:] = {arguments}\n"
    code += "from npubench.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 2 and "needs the 'llm' extra" in done.stderr


def test_urls_are_parsed_without_httptools(tmp_path):
    code = "import sys, npubench.loadgen.targets.http.endpoint; sys.exit('httptools' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
