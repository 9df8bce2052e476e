"""The logger when the folder, the disk or the process lets it down."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest

from npubench.errors import UsageError
from npubench.native.log import Log, LogPaths
from npubench.records.events import read_records

PRELUDE = """
import os, resource, signal, sys, threading, time
from npubench.errors import UsageError
from npubench.native.log import Log, LogPaths
folder = sys.argv[1]
def open_log(folder=folder):
    return Log(LogPaths.in_folder(folder), virtual_clock=False, trace_samples=None)
def log_query(log, seq):
    log.record("sample", [seq, 0, seq, 0, 1])
    log.record("accuracy", [seq, 0, -1, -1], b"data")
    log.info("query", seq)
"""


@pytest.fixture
def paths(tmp_path):
    return LogPaths.in_folder(tmp_path)


def open_log(paths):
    return Log(paths, virtual_clock=False, trace_samples=None)


def run_script(folder, script, exit_code=0):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == exit_code, done.stderr
    return done.stdout


def check_that_all_parse(paths):
    """Returns the samples' numbers and the detail entries."""
    json.loads(paths.accuracy.read_text())
    json.loads(paths.trace.read_text())
    entries = [json.loads(line.removeprefix(":::MLLOG ")) for line in paths.detail.read_text().splitlines()]
    return [seq for chunk in read_records(paths.events, "sample") for seq in chunk["seq"].tolist()], entries


def test_a_killed_run_leaves_logs_that_parse_and_no_result(tmp_path, paths):
    script = """
        log = open_log()
        for seq in range(500):
            log_query(log, seq)
        log.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_script(tmp_path, script, -signal.SIGKILL)
    samples, entries = check_that_all_parse(paths)
    assert samples == [entry["value"] for entry in entries] == list(range(500))
    assert paths.summary.read_text().startswith("No result")
    open_log(paths).close()  # the lock died with it


def test_an_error_is_written_without_a_flush(tmp_path):
    script = """
        log = open_log()
        log.error("error_runtime", "on fire")
        while "on fire" not in log.paths.detail.read_text():
            time.sleep(0.001)
        print("seen")
    """
    assert run_script(tmp_path, script) == "seen\n"


@pytest.mark.parametrize("limit", [3000, 4096, 70_001])
def test_a_disk_that_fills_up_is_reported_and_the_logs_parse(tmp_path, paths, limit):
    script = f"""
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        log = open_log()
        for seq in range(20_000):
            log_query(log, seq)
            if seq % 1000 == 0:
                log.flush()
        print(log.close("INVALID").failure)
    """
    assert run_script(tmp_path, script).endswith(": File too large.\n")
    samples, _ = check_that_all_parse(paths)
    assert 0 < len(samples) < 20_000
    assert samples == list(range(len(samples)))
    assert "ERRORS encountered" in paths.summary.read_text()


def test_a_disk_with_no_room_for_the_event_logs_header_is_reported(tmp_path, paths):
    script = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
        print(open_log().close("INVALID").failure)
    """
    assert run_script(tmp_path, script).endswith(": File too large.\n")
    assert paths.events.read_bytes() == b""


def test_a_summary_that_does_not_fit_is_not_left_half_written(tmp_path, paths):
    script = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
        print(open_log().close("Result is : VALID" + " " * 10_000).failure)
    """
    assert "mlperf_log_summary.txt" in run_script(tmp_path, script)
    assert paths.summary.read_text().startswith("No result")


def test_a_full_disk_is_named_in_the_other_logs(paths):
    paths.trace.symlink_to("/dev/full")
    status = open_log(paths).close()
    assert status.failure == f"Could not write {paths.trace}: No space left on device."
    assert status.failure in paths.detail.read_text()
    assert "1 ERROR encountered" in paths.summary.read_text()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"the log folder .*nowhere does not exist"):
        open_log(LogPaths.in_folder(tmp_path / "nowhere"))


def test_a_read_only_folder_is_named(tmp_path):
    tmp_path.chmod(0o555)
    script = """
        os.chdir(folder)
        if os.getuid() == 0:
            os.setuid(65534)  # root may write anywhere
        try:
            open_log(".")
        except UsageError as error:
            print(error)
    """
    assert run_script(tmp_path, script) == "cannot write mlperf_log_summary.txt: Permission denied\n"


def test_a_failed_opening_changes_nothing(tmp_path, paths):
    paths.detail.write_text("earlier")
    paths.events.mkdir()
    with pytest.raises(UsageError, match=r"events\.bin: Is a directory"):
        open_log(paths)
    assert sorted(tmp_path.iterdir()) == [paths.events, paths.detail]
    assert paths.detail.read_text() == "earlier"


def test_a_second_run_is_kept_out_of_the_folder(tmp_path, paths):
    script = """
        try:
            open_log()
        except UsageError as error:
            print(error)
    """
    with open_log(paths) as log:
        log.info("first", 1)
        log.flush()
        assert f"another run is writing its logs to {tmp_path}" in run_script(tmp_path, script)
        with pytest.raises(UsageError, match="already running in this process"):
            open_log(paths)
    assert check_that_all_parse(paths)[1][0]["key"] == "first"


def test_a_closed_log_cannot_touch_the_next_one(paths):
    closed = open_log(paths)
    closed.close()
    with open_log(paths) as log:
        closed.error("stale", "text")
        closed.close()
        log.record("sample", [7, 0, 0, 0, 0])
        assert log.status().errors == 0
    assert check_that_all_parse(paths)[0] == [7]


def test_a_forked_child_leaves_the_log_alone_and_can_open_its_own(tmp_path, paths):
    (tmp_path / "child").mkdir()
    script = """
        log = open_log()
        log_query(log, 0)
        child = os.fork()
        if child == 0:
            log_query(log, 100)
            log.close("the child's")
            held = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
            assert not any(path.startswith(folder) for path in held)
            with open_log(folder + "/child") as own:
                log_query(own, 200)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        log_query(log, 1)
        log.close("the parent's")
    """
    run_script(tmp_path, script)
    assert check_that_all_parse(paths)[0] == [0, 1]
    assert paths.summary.read_text().startswith("the parent's")
    assert check_that_all_parse(LogPaths.in_folder(tmp_path / "child"))[0] == [200]


@pytest.mark.parametrize("ending", ["log.close()", "pass"])
def test_threads_may_still_be_logging_when_the_interpreter_exits(tmp_path, paths, ending):
    script = f"""
        log = open_log()
        def log_for_ever():
            while True:
                log.record("query", [0, 0, 0])
        for _ in range(3):
            threading.Thread(target=log_for_ever, daemon=True).start()
        log_query(log, 0)
        {ending}
    """
    run_script(tmp_path, script)
    assert check_that_all_parse(paths)[0] == [0]
