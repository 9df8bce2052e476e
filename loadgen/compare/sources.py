"""Finds the runs in whatever was given as BASE or NEW."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...profiler.operators.analysis import analyse_operators
from ...records.formats import RESULT_FORMAT, check_format, refuse_newer
from ...records.json_file import MOST_BYTES, parse_json
from ...records.text import read_saved_text
from ..rules.settings import CLOSED_LOOP, OPEN_LOOP, Scenario
from .loadgen_logs import DETAIL, SUMMARY, TITLE, read_logs
from .points import name_of
from .runs import OPERATOR_TIME, Run, RunSet, positive
from .work import fingerprint_of

_RESULT, _EVENTS = "result.json", "events.bin"
_DEEPEST = 3
"""An MLPerf submission keeps a scenario's logs in performance/run_1."""
_SCENARIOS = (*(scenario.value for scenario in Scenario), CLOSED_LOOP, OPEN_LOOP)
_SHARED_BY_REPEATS = (
    "qps",
    "concurrency",
    "batch",
    "streams",
    "threads",
    "workers",
    "target",
    "device",
    "clock",
    "precision",
    "jitter_percent",
    "shape",
    "batch_wait_ns",
    "input_tokens",
    "output_tokens",
    "prefixes",
    "prefix_tokens",
    "turns",
    "think_ns",
    "tp",
    "replicas",
    "max_seqs",
    "max_batched_tokens",
    "kv_tokens",
)


def read_source(path: Path) -> RunSet:
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    source = RunSet(path, [])
    if path.name in (_EVENTS, DETAIL):
        _add_folder(source, path.parent)
    elif not path.is_dir():
        _add_file(source, path)
    elif folders := list({each.resolve(): each for each in _run_folders(path, _DEEPEST)}.values()):
        timed = [each for each in folders if each == path or each.name != "accuracy"]
        for folder in timed or folders:
            _add_folder(source, folder)
    else:
        _add_capture(source, path)
    return _checked(source)


def _checked(source: RunSet) -> RunSet:
    if source.points and source.runs:
        raise UsageError(f"{source.path} holds both sweeps and other runs; name one of them")
    settings = source.points or [source]
    sent_share = max(_sent_share(run) for each in settings for run in each.runs)
    for each in settings:
        _check_repeats(each)
        each.sent_share = sent_share
        if each.first.is_virtual:  # the same seed gives the same run again, which is no further evidence
            each.runs = list({repr(run.figures): run for run in each.runs}.values())
    source.runs = settings[0].runs
    return source


def _sent_share(run: Run) -> float:
    if not run.setting("inputs"):
        return 0
    in_this_run = min(run.samples / (positive(run.prompts.get("count")) or math.inf), 1)
    return positive(run.prompts.get("sent_share")) or in_this_run


def _run_folders(folder: Path, depth: int) -> Iterator[Path]:
    if any((folder / name).is_file() for name in (_RESULT, SUMMARY, DETAIL)):
        yield folder
    elif depth:
        for child in sorted(folder.glob("[!.]*")):
            if child.is_dir():
                yield from _run_folders(child, depth - 1)


def _add_folder(source: RunSet, folder: Path) -> None:
    if (folder / _RESULT).is_file():
        _add_file(source, folder / _RESULT)
    elif (folder / SUMMARY).is_file():
        _add_logs(source, folder / SUMMARY)
    else:
        raise UsageError(f"{folder} has neither {_RESULT} nor {SUMMARY}, so it holds no finished run")


def _add_file(source: RunSet, path: Path) -> None:
    if path.suffix.lower() in (".csv", ".db"):
        _add_capture(source, path)
        return
    text = read_saved_text(path, max_bytes=MOST_BYTES)
    if TITLE in text[:1000]:
        _add_logs(source, path)
        return
    try:
        document = parse_json(text, path)
    except json.JSONDecodeError as error:
        cause = f" (line {error.lineno}: {error.msg})" if text.lstrip().startswith("{") else ""
        raise UsageError(f"{path} is neither a whole {_RESULT} nor a LoadGen summary{cause}") from None
    refuse_newer(path, document, RESULT_FORMAT)
    if isinstance(document, dict) and "slowest" in document:  # what `profile --json` prints
        document = document.get("result")
    _add_result(source, path, document, path.parent if path.name == _RESULT else None)


def _add_logs(source: RunSet, path: Path) -> None:
    document = read_logs(path)
    if document["scenario"] not in _SCENARIOS:
        raise UsageError(f"{path} names no scenario that npubench knows")
    source.runs.append(Run(path, document))


def _add_result(source: RunSet, path: Path, document: Any, folder: Path | None) -> None:
    if not isinstance(document, dict) or document.get("scenario") not in _SCENARIOS:
        raise UsageError(f"{path} is not the result of a run")
    check_format(path, document, RESULT_FORMAT)
    # Figures need no check: one that is not a positive number counts as not measured.
    if not isinstance(document.get("reasons"), list | None):
        raise UsageError(f'{path} is damaged: its "reasons" makes no sense')
    if document.get("verdict") not in (None, "VALID", "INVALID"):
        raise UsageError(f'{path} is damaged: its "verdict" is neither VALID nor INVALID')
    if document.get("mode") == "accuracy":
        raise UsageError(f"{path} is of an accuracy run, which times nothing; run --reference checks outputs")
    parts = _parts_of(path, document, folder)
    if not parts:
        events = folder / _EVENTS if folder and (folder / _EVENTS).is_file() else None
        source.runs.append(Run(folder or path, document, events))
        return
    swept = list(Run(path, document).part("sweep"))
    # A whole sweep with no VALID point is INVALID too, and its points say why.
    has_no_best = swept and document.get("best") is None and document.get("complete")
    if document.get("verdict") == "INVALID" and not has_no_best:
        source.unfinished += map(str, document.get("reasons") or ["It did not finish."])
    source.swept += [name for name in swept if name not in source.swept]
    for index, part in enumerate(parts):
        if part.document.get("sweep"):
            raise UsageError(f"{path} is damaged: one of its runs is a sweep")
        holder = _point_of(source, part) if swept else source
        holder.is_best |= bool(swept) and index == document.get("best")
        _add_part(holder, part)


def _point_of(sweep: RunSet, part: Run) -> RunSet:
    """Several sweeps in one folder are repeats, point by point."""
    name = name_of(part, sweep.swept)
    point = next((each for each in sweep.points if name_of(each.first, sweep.swept) == name), None)
    if not point:
        sweep.points.append(point := RunSet(sweep.path, []))
    return point


def _add_part(source: RunSet, part: Run) -> None:
    _add_result(source, part.path, part.document, part.path if part.path.is_dir() else None)


def _parts_of(path: Path, document: dict[str, Any], folder: Path | None) -> list[Run]:
    """The repeats, or the points of a sweep. A peak search's own probes are neither."""
    listed = document.get("runs") or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise UsageError(f'{path} is damaged: "runs" is not a list of results')
    is_search = document.get("mode") == "find-peak" and not (document.get("sweep") or document.get("repeat"))
    if is_search:
        return []
    # By name, since the folder may have been moved since it was written.
    return [Run(folder / Path(str(each.get("folder"))).name if folder else path, each) for each in listed]


def _add_capture(source: RunSet, path: Path) -> None:
    found = analyse_operators(path)
    if not found or not found.total_ns:
        raise UsageError(f"{path} holds no run, no LoadGen logs and no operator times from msprof")
    document = {"simulated": found.simulated, OPERATOR_TIME: found.total_ns}
    source.runs.append(Run(path, document, operators=found.by_type))
    source.notes += found.notes


def _check_repeats(source: RunSet) -> None:
    def traits(run: Run) -> dict[str, Any]:
        names = [name for name in _SHARED_BY_REPEATS if name != "qps" or not run.is_peak_search]
        return {
            "scenario": run.scenario,
            "arrivals": run.pattern,
            "mode": run.is_peak_search,
            "simulation": run.simulated,
            "profiling": run.profiled,
            **{name: run.setting(name) for name in names},
            "model": run.part("system").get("model_hash") or run.setting("model"),  # a server's has no hash
            "inputs": fingerprint_of(run) or run.setting("inputs"),
        }

    expected = traits(source.first)
    for run in source.runs[1:]:
        differing = [name for name, value in traits(run).items() if value != expected.get(name)]
        # A run that failed as it loaded never learnt its model's hash.
        if differing and run.figures and source.first.figures:
            raise UsageError(
                f"the runs in {source.path} are not repeats: {source.first.path} and {run.path} "
                f"differ in {differing[0]}; name one of them"
            )
