"""An installed npubench, used far from its source: first bare, and then with its extras."""

import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

from npubench import __version__

pytestmark = [pytest.mark.outside, pytest.mark.install]

EXAMPLES = Path(__file__).parents[2] / "examples"
SERVER = "resnet18 --qps 400 --latency 15ms --percentile 90 --duration 200ms"
NEEDS_EXTRA = {
    "onnx": "run resnet18 --device cpu --mode accuracy --samples 1",
    "report": f"run {SERVER} --html page.html",
    "llm": "run {url} --max-queries 64 --warmup 0 --output-tokens 2",
}
# Before 3.12 None is counted, and Python aborts when its count reaches 0.
CONSTANTS_KEEP_THEIR_REFERENCES = """
import sys
from npubench.profiler import mark, span
before = sys.getrefcount(None)
for _ in range(1000):
    with span("a"):
        mark("b")
assert abs(sys.getrefcount(None) - before) < 500
"""


def ask(environment, line):
    return json.loads(environment("npubench", *line.split(), "--json").stdout)


def check_commands(environment):
    version = f"npubench {__version__}\n"
    assert environment("npubench", "--version").stdout == version
    assert environment("python", "-m", "npubench", "--version").stdout == version
    assert "--qps" in environment("npubench", "run", "--help").stdout
    place = environment("python", "-c", "import npubench; print(npubench.__file__)").stdout
    assert place.startswith(str(environment.bin.parent))

    run = ask(environment, f"run {SERVER} --out run")
    assert (run["verdict"], run["simulated"]) == ("VALID", True)
    profile = ask(environment, f"profile {SERVER} --out profiled")
    assert profile["slowest"][0]["latency_ns"] == run["latency_ns"]["max"]
    assert "Conv2D" in [operator["type"] for operator in profile["operators"]]
    memory = ask(environment, "allocator-stats run")
    assert memory["policies"]["ge"]["peak_reserved_bytes"] == memory["recorded_peak_reserved_bytes"] > 0
    (source,) = ask(environment, "trace-export profiled -o trace.json")["sources"]
    assert source["counts"]["samples"] == run["samples"]
    timeline = ask(environment, "profile --from profiled/profile/ASCEND_PROFILER_OUTPUT/trace_view.json")
    from_timeline, from_tables = (
        sum(row["count"] for row in each["operators"]) for each in (timeline, profile)
    )
    assert from_timeline == from_tables
    assert ask(environment, "compare run run")["verdict"] == "same"


def check_python_systems(environment):
    shutil.copytree(EXAMPLES, environment.folder, dirs_exist_ok=True)
    environment("python", "-c", CONSTANTS_KEEP_THEIR_REFERENCES)
    profile = ask(environment, "profile function.py:generate --max-queries 64 --warmup 0 --python")
    assert profile["result"]["tokens"] == 64 * 16
    assert any("infer" in call["name"] for call in profile["python_calls"])
    environment("python", "-m", "npubench.loadgen.mlperf", "harness.py")
    (detail,) = environment.folder.glob("mlperf-logs/*detail.txt")
    assert '"key": "result_validity"' in detail.read_text()


def check_bare(environment, url):
    """Returns the packages that the messages about missing extras say to install."""
    check_commands(environment)
    check_python_systems(environment)
    packages = []
    for extra, line in NEEDS_EXTRA.items():
        message = environment("npubench", *line.format(url=url).split(), code=2).stderr
        assert f"needs the '{extra}' extra" in message
        packages += shlex.split(message.rpartition("anywhere: pip install ")[2])
    assert not any("npubench" in package for package in packages)
    return packages


def check_with_extras(environment, url):
    check_commands(environment)
    assert ask(environment, NEEDS_EXTRA["onnx"])["accuracy"]["outputs"][0]["shape"] == [1, 1000]
    ask(environment, NEEDS_EXTRA["report"])
    assert "<svg" in (environment.folder / "page.html").read_text()
    assert ask(environment, NEEDS_EXTRA["llm"].format(url=url))["tokens"] == 64 * 2
    environment("python", "-c", "import huggingface_hub, tokenizers")  # for --tokenizer


def lowest_versions(wheel):
    """Constraints that hold every dependency of users at its declared lower bound."""
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(f"npubench-{__version__}.dist-info/METADATA").decode()
    for_users = rf'^Requires-Dist: ([^;\n]+)(?:; extra == "(?:{"|".join(NEEDS_EXTRA)})")?$'
    requirements = re.findall(for_users, metadata, re.MULTILINE)
    assert all(">=" in each for each in requirements)
    assert {"numpy", "httptools"} <= {each.partition(">=")[0] for each in requirements}
    return "\n".join(requirements).replace(">=", "==")


def save_namesake(folder):
    """A newer package of the same name, as an index might hold one day."""
    info = "npubench-99.dist-info"
    with zipfile.ZipFile(folder / "npubench-99-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: npubench\nVersion: 99\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.mark.xdist_group("wheel")
@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_the_wheel(wheel, environment_on, scripted, version):
    environment = environment_on(version)
    (environment.folder / "versions.txt").write_text(lowest_versions(wheel) if version == "3.10" else "")
    environment.install("--constraint", "versions.txt", wheel)
    check_bare(environment, scripted().url)
    save_namesake(environment.folder)  # `all` names npubench's other extras
    environment.install("--constraint", "versions.txt", "--find-links", ".", f"{wheel}[all]")
    check_with_extras(environment, scripted().url)


@pytest.mark.xdist_group("git")
@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_an_install_from_git(repository, environment_on, scripted, version):
    environment = environment_on(version)
    environment.install(f"git+{repository.as_uri()}")
    environment.install(*check_bare(environment, scripted().url))
    check_with_extras(environment, scripted().url)
