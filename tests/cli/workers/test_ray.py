"""A real Ray cluster of two nodes on loopback, one of them with another clock. No network is crossed."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from npubench.loadgen.targets.workers.on_ray import own_cluster_environment
from npubench.records.events import read_records

pytestmark = [pytest.mark.outside, pytest.mark.usefixtures("functions")]
MS, SHIFT_S = 10**6, 5000
KEY = "sk-0123456789abcdefghij"
UNSHARE = ["unshare", *(["--map-root-user"] if os.geteuid() else [])]
SHIFTED = [*UNSHARE, "--time", f"--monotonic={SHIFT_S}", "--fork"]


@contextmanager
def node(folder, env, *address, prefix=()):
    command = [*prefix, sys.executable, Path(__file__).with_name("ray_node.py"), folder, *address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | env, start_new_session=True, cwd="/", **pipes) as process:
        said = process.stdout.readline().strip()
        assert said, "the node did not start"
        yield said


class Cluster:
    def __init__(self, folder, address, env):
        self.folder, self.address, self.env = Path(folder), address, env

    def run(self, shell, *arguments):
        return shell("run", *arguments, "--ray", self.address, "--json", env=self.env)


@pytest.fixture(scope="module")
def cluster(ascendcl_libraries, tmp_path_factory):
    """Each node has a simulated card, which the coordinator lacks."""
    home = tmp_path_factory.mktemp("cann")
    (home / "lib64").symlink_to(ascendcl_libraries)
    (home / "bin").mkdir()
    atc = home / "bin" / "atc"
    atc.write_text(f'#!/bin/sh\n{sys.executable} {Path(__file__).parents[2] / "stand_in_atc.py"} "$@"\n')
    atc.chmod(0o755)
    env, card = own_cluster_environment(), {"ASCEND_HOME_PATH": str(home)}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        address = stack.enter_context(node(folder, env | card))
        stack.enter_context(node(folder, env | card, address, prefix=SHIFTED))
        yield Cluster(folder, address, env)


def check_clocks(workers):
    """The offsets that were found hold the true ones within their uncertainty."""
    assert len(workers) == 2
    for worker, true_ns in zip(workers, (0, SHIFT_S * 10**9), strict=True):
        assert abs(worker["clock_offset_ns"] - true_ns) <= worker["clock_uncertainty_ns"] < 50 * MS


def rows_of(folder, kind):
    return np.sort(np.concatenate(list(read_records(folder / "events.bin", kind))), order="seq")


def test_a_servers_own_record_agrees_with_both_nodes_times(shell, cluster, scripted, perfetto):
    server = scripted(ttft_ms=50, token_ms=5, numbered=True, key=KEY)
    cluster.env["THE_KEY"] = KEY
    load = ("--qps", 40, "--min-queries", 120, "--max-queries", 120, "--warmup", 0, "--output-tokens", 8)
    done = cluster.run(shell, server.url, *load, "--api-key-env", "THE_KEY", "--out", "run")
    result = json.loads(done.stdout)
    check_clocks(result["workers"])
    assert result["errors"] == 0 and [each["queries"] for each in result["workers"]] == [60, 60]

    folder, served = shell.folder / "run", {1000 + each.number: each for each in server.truth().requests}
    samples, requests = rows_of(folder, "token_sample"), rows_of(folder, "request")
    truths = [served[number] for number in requests["input_tokens"]]
    sent_late = np.array([each.received_ns for each in truths]) - samples["scheduled_ns"]
    ttft_errors = samples["first_token_ns"] - requests["sent_ns"] - [each.ttft_ns for each in truths]
    for number, worker in enumerate(result["workers"]):
        own = rows_of(folder, "dispatch")["worker"] == number
        assert sent_late[own].min() >= -worker["clock_uncertainty_ns"]
        assert np.median(sent_late[own]) < 10 * MS and np.median(abs(ttft_errors[own])) < 5 * MS

    logs = [path for path in (*cluster.folder.rglob("*"), *folder.iterdir()) if path.is_file()]
    assert len(logs) > 20 and not [path for path in logs if KEY.encode() in path.read_bytes()]
    assert json.loads(shell("profile", "--from", "run", "--json").stdout)["workers"] == result["workers"]
    assert "placed to within" in shell("trace-export", "run", "-o", "run.pftrace").stdout
    imported = perfetto(
        shell.folder / "run.pftrace", "select name from counter_track where name like 'Worker%' order by name"
    )
    assert not imported.losses and [name[:8] for (name,) in imported.rows[0]] == ["Worker 1", "Worker 2"]


@pytest.mark.parametrize("load", [("--qps", 200), ("--concurrency", 2), ("--scenario", "multi-stream")])
def test_a_function_is_timed_on_one_clock_and_placed_on_the_coordinators(shell, cluster, load):
    before_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    result = json.loads(cluster.run(shell, "f.py:nap", *load, "--duration", "1s", "--out", "run").stdout)
    check_clocks(result["workers"])
    assert all(2 * MS <= each["latency_mean_ns"] < 200 * MS for each in result["workers"])
    starts = rows_of(shell.folder / "run", "sample")["scheduled_ns"]
    assert before_ns < starts.min() and starts.max() < time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def test_a_model_runs_on_the_cards_of_both_nodes(shell, cluster):
    options = ("--device", "ascend", "--scenario", "offline", "--batch", 4, "--duration", "1s")
    done = cluster.run(shell, "resnet18", *options)
    result = json.loads(done.stdout)
    assert (result["verdict"], result["simulated"]) == ("VALID", True), done.stderr
    assert sum(each["queries"] for each in result["workers"]) == result["samples"]
    assert all(each["queries"] > result["samples"] / 5 for each in result["workers"])


def test_workers_may_share_a_card_and_a_traceback_comes_back(shell, cluster):
    done = cluster.run(shell, "f.py:failing", "--workers", 4)
    assert done.returncode == 3 and 'f.py", line' in done.stderr and "no such picture" in done.stderr


def test_a_killed_worker_is_named(shell, cluster, timing):
    load = ("--qps", 100, "--duration", "60s", "--out", "run")
    process = shell.start("run", "f.py:nap", *load, "--ray", cluster.address, env=cluster.env)
    os.kill(timing(shell.folder / "run")[1]["pid"], signal.SIGKILL)
    assert shell.finish(process).returncode == 3
    assert shell.read_run("run")["reasons"][0] == f"Worker 2 on {socket.gethostname()} was killed."


def test_a_host_with_another_copy_of_the_file_is_refused(shell, cluster):
    shell.write("older.py", "def nap(index): pass")
    mounting = f'mount --bind {shell.folder / "older.py"} {shell.folder / "f.py"} && exec "$@"'
    with node(
        cluster.folder, cluster.env, cluster.address, prefix=[*UNSHARE, "--mount", "sh", "-c", mounting, "-"]
    ):
        done = cluster.run(shell, "f.py:nap")
    assert done.returncode == 2 and "f.py is not the same file for worker" in done.stderr


def test_a_node_with_another_version_is_refused(shell, cluster):
    shell.write("npubench/_version.py", "VERSION = '0.1.0'")
    shell.write("npubench/__init__.py", "from ._version import VERSION")
    old = shell.folder / "old"
    old.mkdir()
    (shell.folder / "npubench").rename(old / "npubench")
    with node(cluster.folder, cluster.env | {"PYTHONPATH": str(old)}, cluster.address):
        done = cluster.run(shell, "f.py:noting")
    assert done.returncode == 2 and "has npubench 0.1.0, and this is" in " ".join(done.stderr.split())
    assert not (shell.folder / "calls").exists()


def test_a_cluster_that_is_not_there_is_refused_at_once(shell):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = shell("run", "f.py:nap", "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert done.returncode == 2 and "cannot connect: connection refused" in " ".join(done.stderr.split())


def marked_processes(mark):
    """Ray's processes write their titles over their environments, so they are found by their folder."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (path / "cwd").readlink() == mark:
                found[int(path.name)] = (path / "cmdline").read_bytes().decode(errors="replace")
    return found


def listening_addresses(pids):
    owned = set()
    for pid in pids:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                owned.add(os.readlink(link))
    tables = [Path("/proc/net", name).read_text().splitlines()[1:] for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables for line in table]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in owned}


def test_our_own_cluster_is_private_and_ends_with_ctrl_c(shell, scripted, timing, ended):
    server = scripted(key=KEY)
    load = ("--qps", 50, "--duration", "60s", "--output-tokens", 4, "--api-key-env", "THE_KEY")
    arguments = (server.url, *load, "--ray", "local", "--workers", 2, "--out", "run")
    process = shell.start("run", *arguments, env={"THE_KEY": KEY})
    timing(shell.folder / "run")
    family = marked_processes(shell.folder)
    (raylet,) = (pid for pid, command in family.items() if "raylet/raylet" in command.split("\0")[0])
    assert not [command for command in family.values() if "dashboard/dashboard.py" in command]
    environment = Path(f"/proc/{raylet}/environ").read_text()
    assert "RAY_USAGE_STATS_ENABLED=0" in environment and KEY not in environment
    addresses = listening_addresses(family)
    assert addresses and all(each.endswith(("0100007F", "0" * 24 + "01000000")) for each in addresses)
    process.send_signal(signal.SIGINT)
    assert shell.finish(process).returncode == 130
    ended(list(family))
    assert shell.read_run("run")["samples"] >= 10
