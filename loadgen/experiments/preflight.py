"""Checks every run of an experiment before the first one begins."""

from os.path import realpath
from pathlib import Path

from ...errors import NpubenchError, UsageError
from ...profiler.record.options import ProfileOptions
from ..engine.waits import LoadOverdueError
from ..targets.base import OnStage
from ..trial.folder import check_folder
from ..trial.opening import loading, use_of
from ..trial.profiling import check_profile
from ..trial.requested import requested_of
from ..trial.trial import Trial
from .base import Experiment, SeveralRuns, by_target


def check_trials(trials: list[Trial], profile: ProfileOptions | None) -> None:
    """All that can be refused before a system is open."""
    for trial in trials:
        out = trial.out
        if out and trial.checks.reference and realpath(out) == realpath(trial.checks.reference):
            raise UsageError(f"--out would replace the reference run in {out}: name another folder")
        requested = requested_of(trial)
        if profile and trial.target.runs_in_workers:
            raise UsageError(
                "operators and calls are recorded in one process: leave out --workers and --ray, or use run "
                "and give its folder to profile --from"
            )
        if profile:
            check_profile(profile, trial, requested)


def check_systems(trials: list[Trial], on_stage: OnStage) -> None:
    if all(trial.target == trials[0].target for trial in trials):
        return
    on_stage("Checking every setting")
    for group in by_target(trials):
        widest = max(group, key=lambda trial: trial.target.batching.width)
        if widest.target.runs_in_workers:  # this host may lack the card and the files
            continue
        targets = [trial.target for trial in group]
        try:
            with loading(widest):
                widest.target.check_with(targets, use_of(widest, is_profiled=False), on_stage)
        except (UsageError, LoadOverdueError):
            raise
        except NpubenchError:
            pass  # such as too little memory, which the point itself will meet and record


def check_subfolders(experiment: Experiment, folder: Path) -> None:
    for name, part in experiment.parts.items() if isinstance(experiment, SeveralRuns) else ():
        path = folder / name
        if path.is_symlink():
            raise UsageError(f"cannot use {path} as a run folder: it is a link")
        if path.exists():
            check_folder(path, part.input_files())
            check_subfolders(part, path)
