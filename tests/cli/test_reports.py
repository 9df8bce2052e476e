"""--markdown and --html, through the commands."""

import json
import os
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from npubench.cli.reports.latency_charts import by_percentile, over_time
from npubench.native.offline.stats import Scan, Timing
from npubench.profiler.run_log import RunLog
from npubench.units import format_duration, format_size

BOTH = ("--markdown", "r.md", "--html", "r.html")
SHORT = ("resnet18", "--duration", "1s")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.cells, self.text = [], [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self.cell_start = len(self.text) if tag == "td" else getattr(self, "cell_start", 0)

    def handle_endtag(self, tag):
        if tag == "td":
            self.cells.append(self.text[self.cell_start :])

    def handle_data(self, data):
        self.text += data


def from_markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def reports(command, *arguments, code=0):
    """The JSON, and the page, once its tables have been checked against the Markdown's."""
    done = command(*arguments, *BOTH, "--json")
    assert code in (None, done.returncode), done.stderr
    summary, page = from_markdown(Path("r.md").read_text()), Page(Path("r.html").read_text())
    document = json.loads(done.stdout)
    assert summary.cells == [cell.strip() for cell in page.cells]
    assert ("SIMULATED" in summary.text) == ("SIMULATED" in page.text) == document["simulated"]
    assert "Charts are missing" not in page.text
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    return document, page


@pytest.mark.parametrize(
    ("options", "code", "charts"),
    [
        (["--qps", 500, "--latency", "15ms"], 0, 3),
        (["--qps", 500, "--latency", "1us"], 1, 3),
        (["--scenario", "multi-stream"], 0, 3),
        (["--scenario", "offline"], 0, 1),
    ],
)
def test_a_run_shows_its_verdict_and_percentiles(command, options, code, charts):
    result, page = reports(command, "run", *SHORT, *options, code=code)
    assert f"{result['verdict']} resnet18" in page.text
    row = page.cells.index("Latency") + 1
    assert page.cells[row : row + 9] == [format_duration(ns) for ns in result["latency_ns"].values()]
    assert page.tags.count("svg") == charts
    assert all(reason in page.text for reason in result["reasons"][:1])


@pytest.mark.parametrize(
    ("options", "chart"),
    [
        (["--qps", "500,9000", "--batch", "1,4"], "p99 latency by load"),
        (["--qps", 500, "--repeat", 2], "run-2"),
        (["--mode", "find-peak"], "p99 latency by load"),
        pytest.param(["--mode", "find-peak", "--streams", "1,2"], "Peak QPS", marks=pytest.mark.slow),
    ],
)
def test_several_runs_are_each_listed(command, options, chart):
    result, page = reports(command, "run", *SHORT, "--latency", "5ms", *options)
    assert chart in page.text and "Latency over time" in page.text
    for run in result["runs"]:
        assert format_duration(run["latency_ns"]["p99"]) in page.cells


def test_a_submission_charts_only_its_timed_queries(command):
    result, page = reports(command, "run", "null", "--mode", "submission", "--duration", "10ms", code=None)
    assert f"{result['samples']:,} answered" in page.text


def test_a_token_run_charts_both_of_its_bounds(command):
    command.write("f.py", "def f(sample): yield from range(4)")
    result, page = reports(command, "run", "f.py:f", "--ttft", "50s", "--tpot", "40s", "--duration", 0)
    for name, bound_ns in (("TTFT", 50 * 10**9), ("TPOT", 40 * 10**9)):
        row, figures = page.cells.index(name) + 1, result[f"{name.lower()}_ns"].values()
        assert page.cells[row : row + 9] == list(map(format_duration, figures))
        chart = page.text.partition(f"{name} by percentile")[2]
        assert re.search(r"p99 bound, (\S+ s)", chart)[1] == format_duration(bound_ns)


@pytest.mark.skipif(not os.environ.get("NPUBENCH_SAMPLES"), reason="NPUBENCH_SAMPLES is not set")
@pytest.mark.parametrize(
    ("words", "sample", "cells", "charts"),
    [
        (["profile", "--from"], "ascend/msprof-910b3-cann910", ["MatMulV2", "20", "136.5 us"], 1),
        (["allocator-stats"], "allocations/npu_resnet_from_start.pkl", ["torch", "526 MiB"], 2),
    ],
)
def test_real_captures_get_their_pages(command, words, sample, cells, charts):
    _, page = reports(command, *words, Path(os.environ["NPUBENCH_SAMPLES"], sample))
    row = page.cells.index(cells[0])
    assert page.cells[row : row + len(cells)] == cells
    assert page.tags.count("svg") == charts


def test_an_accuracy_miss_names_its_samples(command):
    command.write("f.py", "def f(sample): return [0.0, 1.0]")
    command.write("labels.txt", "1\n0\n")
    options = ["--mode", "accuracy", "--samples", 2, "--labels", "labels.txt", "--min-top1", "90%"]
    _, page = reports(command, "run", "f.py:f", *options, code=1)
    assert "(1 of 2)" in page.text and "sample 1" in page.text


def test_a_profile_shows_its_tail_and_operators(command):
    profile, page = reports(command, "profile", *SHORT, "--qps", 1500)
    assert profile["cause"]["text"] in page.text
    row = page.cells.index(f"Query {profile['slowest'][0]['query']}")
    assert page.cells[row + 2] == format_duration(profile["slowest"][0]["latency_ns"])
    assert profile["operators"][0]["type"] in page.cells
    assert page.tags.count("svg") == 5


def test_memory_that_does_not_fit_says_so(command):
    memory, page = reports(command, "allocator-stats", "resnet18", "--capacity", "1MiB", code=1)
    assert "DOES NOT FIT" in page.text and "No allocator can help" in page.text
    for name, policy in memory["policies"].items():
        assert page.cells[page.cells.index(name) + 1] == format_size(policy["peak_reserved_bytes"])


def test_a_comparison_shows_its_interval(command):
    for out, device in (("base", "sim:310P3"), ("new", "sim:310B1")):
        command("run", *SHORT, "--device", device, "--repeat", 3, "--jitter", "2%", "--out", out)
    comparison, page = reports(command, "compare", "base", "new", code=1)
    assert "SLOWER" in page.text
    assert "{:+,.1%} to {:+,.1%}".format(*comparison["interval"]) in page.cells


def test_the_charts_keep_the_extremes_in_few_points(command):
    result = command.measure("resnet18", "--qps", 2000, "--duration", "20s")
    log = RunLog(Path(result["folder"]) / "events.bin")
    latencies = sorted(ns for rows in log.samples() for ns in rows["latency_ns"].tolist())
    curve = by_percentile(Scan(log.events, log.seqs_of(None)), Timing.LATENCY)
    assert curve.y == [latencies[round(len(latencies) * (1 - 10**-nines))] for nines in curve.x]
    assert (curve.y[0], curve.y[-1]) == (result["latency_ns"]["min"], result["latency_ns"]["max"])
    mean, slowest = over_time(log, log.seqs_of(None))
    assert len(slowest.y) == 200 and max(slowest.y) == result["latency_ns"]["max"]
    assert sum(mean.y) / 200 == pytest.approx(result["latency_ns"]["mean"], rel=0.05)


def test_names_stay_text_in_the_terminal(command):
    command.write("[red]\x1b[2J.py", "def f(sample): raise ValueError('[bold]\\x1b[31m')")
    for name in ("run", "profile"):
        done = command(name, "[red]\x1b[2J.py:f", *BOTH)
        assert done.returncode == 3
        for text in (done.stdout, from_markdown(Path("r.md").read_text()).text, Path("r.html").read_text()):
            assert "\x1b" not in text and r"[red]\x1b[2J.py" in text


def test_only_a_step_summary_is_appended_to(command, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(command.folder / "summary"))
    for name in ("summary", "new/r.md") * 2:
        assert command("allocator-stats", "resnet18", "--markdown", name).returncode == 0
    assert [Path(name).read_text().count("## MEMORY") for name in ("summary", "new/r.md")] == [2, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--html", "."], "it is a folder"),
        (["--markdown", "f.py/r.md"], "not a folder"),
        (["--markdown", "f.py"], "another argument"),
        (["--markdown", "r", "--html", "./r"], "another argument"),
        (["--markdown", "out/result.json"], "a run's own file"),
        (["--markdown", "-"], "standard output"),
        (["--markdown", ""], "--markdown"),
        (["--markdown", "r.md", "--qps", "fast"], "--qps"),
    ],
)
def test_a_wrong_path_is_refused_before_anything_runs(command, options, cause):
    command.write("f.py", "def f(sample): pass")
    before = command.contents()
    done = command("run", "f.py:f", *options)
    assert (done.returncode, command.contents()) == (2, before)
    assert cause in done.stderr


def test_only_the_page_needs_the_extra(shell):
    shell.write("bare/sitecustomize.py", "import sys; sys.modules.update(jinja2=None, matplotlib=None)")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, ["bare", os.environ.get("PYTHONPATH")]))}
    refused = shell("run", *SHORT, "--html", "r.html", env=env)
    assert refused.returncode == 2 and "'report' extra" in refused.stderr
    assert not (shell.folder / "npubench-runs").exists()
    assert shell("run", *SHORT, "--markdown", "r.md", env=env).returncode == 0


def test_a_full_disk_comes_after_the_terminals_report(command):
    done = command("run", *SHORT, "--markdown", "/dev/full")
    assert done.returncode == 3 and "VALID" in done.stdout and "no space left" in done.stderr


def test_an_interrupted_run_gets_its_reports(forked):
    code = "import time\ndef f(sample):\n    time.sleep(0.002)\n    open('began', 'w').close()"
    forked.write("f.py", code)
    process = forked.start("run", "f.py:f", "--duration", "100s", *BOTH)
    forked.wait_for("began")
    process.send_signal(signal.SIGTERM)
    assert forked.finish(process).returncode == 143
    assert all("INVALID" in (forked.folder / name).read_text() for name in ("r.md", "r.html"))


# The page forbids scripts, so one around it does the measuring.
FRAME = """<iframe src="r.html" style="width: {width}px" onload="
    const page = this.contentDocument, root = page.documentElement;
    document.body.textContent = JSON.stringify({{
        overflow: root.scrollWidth - root.clientWidth,
        charts: [...page.querySelectorAll('svg')].map(each => each.getBoundingClientRect().height),
        fetched: this.contentWindow.performance.getEntriesByType('resource').length,
        cells: [...page.querySelectorAll('td')].map(each => each.textContent),
        badge: getComputedStyle(page.querySelector('.badge')).backgroundColor,
    }})"></iframe>"""
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


@pytest.mark.outside
@pytest.mark.parametrize(("content", "width"), [("profile", 1100), ("profile", 380), ("names", 380)])
def test_chromium_lays_the_page_out(command, content, width):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    if content == "names":
        name = "<b>模型 " + "long" * 40
        command.write(f"{name}.py", "def f(sample): pass")
        reports(command, "profile", f"{name}.py:f", "--max-queries", 64, "--warmup", 0)
    else:
        reports(command, "profile", *SHORT, "--qps", 1500)
    Path("frame.html").write_text(FRAME.format(width=width))
    places = [f"--user-data-dir={command.folder / 'browser'}", (command.folder / "frame.html").as_uri()]
    done = subprocess.run([chromium, *CHROMIUM_FLAGS, *places], capture_output=True, text=True, timeout=120)
    seen, page = json.loads(Page(done.stdout).text), Page(Path("r.html").read_text())
    assert seen["cells"] == page.cells
    assert len(seen["charts"]) == page.tags.count("svg") and min(seen["charts"]) > 80
    assert (seen["overflow"], seen["fetched"], seen["badge"]) == (0, 0, "rgb(26, 127, 55)")


def test_a_ramp_says_and_shows_that_it_broke_at_the_capacity(command):
    capacity = command.measure("resnet18", "--scenario", "offline", "--duration", "1s")["throughput"]
    ramp = "resnet18", "--arrivals", "ramp", "--duration", "1s", "--qps"
    assert command.measure(*ramp, round(capacity * 0.9))["broke_at"] is None
    result, page = reports(command, "run", *ramp, round(capacity * 2), "--out", "ramp", code=1)
    assert (result["broke_at"]["cause"], result["broke_at"]["qps"]) == (
        "overload",
        pytest.approx(capacity, 0.02),
    )
    assert "Broke" in page.text and "where it broke" in page.text and "Issued/s" in page.text
    assert sum(each["issued"] for each in result["windows"]) == result["samples"]
    assert "where it broke" in reports(command, "profile", "--from", "ramp")[1].text
