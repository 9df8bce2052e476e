"""A run folder, or its events.bin, as a source of the timeline."""

from pathlib import Path

import numpy as np

from ...native.log.reader import read_blobs
from ...native.offline.draw import Drawing, DrawingPlan
from ...native.offline.timeline import Writer
from ...records.events import ENDLESS, Integers
from ...records.run_folder import EVENTS_FILE
from ..run_ending import cut_short_note
from ..run_log import RunLog
from ..session_file import read_session
from .run_metrics import draw_server_metrics
from .run_operators import MOST_OPERATORS, RunOperators
from .run_selection import Cut, cut_run
from .run_steps import draw_server_steps
from .run_workers import draw_workers
from .source import Report, Selection, Window

_MOST_TEXT_CHUNKS = 1_000_000


def open_run(path: Path, selection: Selection | None = None) -> "RunSource":
    return RunSource(path / EVENTS_FILE if path.is_dir() else path, selection or Selection())


class RunSource:
    """On the real clock its times count from the Unix epoch. It can be written once."""

    def __init__(self, events: Path, selection: Selection) -> None:
        self.paths = [events]
        self._drawing = Drawing(events)
        self._log, self._selection = RunLog(events), selection
        self._session = read_session(events.parent) if events.name == EVENTS_FILE else None
        self.name = events.resolve().parent.name if events.name == EVENTS_FILE else events.name
        survey = self._drawing.survey
        self.simulated = self._log.setup.simulated or bool(self._session and self._session.get("simulated"))
        self.is_epoch = not survey.virtual_clock
        self._ahead_ns = survey.unix_ns - survey.real_ns if self.is_epoch else 0
        self._operators = RunOperators()

        moments = [survey.first_ns, survey.last_ns] if survey.first_ns <= survey.last_ns else []
        self._real_lead_ns = 0
        if survey.first_real_ns <= survey.last_real_ns:
            # Real time has no place in virtual time, so the two just start together.
            self._real_lead_ns = 0 if self.is_epoch else survey.first_real_ns - min(moments, default=0)
            moments += [survey.first_real_ns - self._real_lead_ns, survey.last_real_ns - self._real_lead_ns]
        if survey.kernel_tables:
            self._operators.read_costs(events)
        elif self._session:
            self._read_profile(self._operators, np.array([[-ENDLESS, ENDLESS]]))
            if len(tasks := self._operators.tasks):
                moments += [int(tasks[:, 1].min()), int((tasks[:, 1] + tasks[:, 2]).max())]
        moments = moments or [survey.real_ns if self.is_epoch else 0]
        self.first_ns, self.last_ns = min(moments) + self._ahead_ns, max(moments) + self._ahead_ns

    def write(self, writer: Writer, *, origin_ns: int, window: Window) -> Report:
        survey, setup = self._drawing.survey, self._log.setup
        zero_ns = origin_ns - self._ahead_ns
        since_ns = zero_ns + window.start_ns if origin_ns + window.start_ns > self.first_ns else -ENDLESS
        until_ns = min(zero_ns + window.end_ns, ENDLESS)
        cut = cut_run(self._log, self._selection, min(since_ns, ENDLESS), until_ns)
        operators = self._operators
        if self._session and not survey.kernel_tables and not cut.is_whole:
            self._read_profile(operators := RunOperators(), cut.times)
        blobs = read_blobs(self._log.events, "name") if survey.names else ()
        plan = DrawingPlan(
            name=self.name,
            is_simulated=self.simulated,
            runs_on_host=setup.runs_on_host,
            has_one_stream=setup.streams == 1,
            zero_ns=zero_ns,
            real_zero_ns=zero_ns + self._real_lead_ns,
            seqs=cut.seqs,
            times=cut.times,
            real_times=cut.times + self._real_lead_ns if self._has_host_times() else cut.times[:0],
            names={fields[0]: text for fields, text in blobs},
            operators=list(operators.indices),
            kernels=operators.kernels,
            most_kernels=MOST_OPERATORS,
            most_text_chunks=_MOST_TEXT_CHUNKS,
            tasks=operators.tasks,
        )
        counts = self._drawing.draw(writer, plan)
        if setup.logs_requests:
            last_ns = self.last_ns - self._ahead_ns
            counts["server_readings"] = draw_server_metrics(
                writer, self._log.events, self.name, zero_ns=zero_ns, last_ns=last_ns, times=cut.times
            )
        if setup.logs_requests and setup.simulated:
            counts["server_steps"] = draw_server_steps(
                writer, self._log, self.name, zero_ns=zero_ns, times=cut.times
            )
        notes = operators.notes + self._notes(counts, cut)
        if len(cut.times):
            since_ns = max(int(cut.times[0, 0]), self.first_ns - self._ahead_ns, zero_ns)
            until_ns = min(int(cut.times[-1, 1]), self.last_ns - self._ahead_ns)
            span = {"zero_ns": zero_ns, "since_ns": since_ns, "until_ns": until_ns}
            notes += filter(None, [draw_workers(writer, self._log.events, self.name, **span)])
        if cut_short := cut_short_note(self._log.events):
            notes.insert(0, cut_short)
            self._mark_the_cut(writer, min(self.last_ns - origin_ns, window.end_ns), cut_short)
        kept = {name: count for name, count in counts.items() if count and "without" not in name}
        return Report(counts=kept, notes=notes, caveat=setup.caveat)

    def _mark_the_cut(self, writer: Writer, time_ns: int, why: str) -> None:
        writer.metadata("cut_short", "true")
        track = writer.track(writer.process(f"{self.name}: cut short"), "End of the log")
        writer.instant(track, time_ns, "Cut short: the run did not finish", args={"why": why})

    def _has_host_times(self) -> bool:
        """On the virtual clock, nothing that the host did belongs to one query more than to another."""
        return self.is_epoch or self._selection == Selection()

    def _read_profile(self, operators: RunOperators, times: Integers) -> None:
        is_runs_clock = not self.is_epoch or (self._session and self._session.get("simulated"))
        operators.read_profile(
            self._log.events.parent,
            ahead_ns=0 if is_runs_clock else self._ahead_ns,
            opened_ns=self._drawing.survey.real_ns if self.is_epoch else 0,
            times=times,
        )

    def _notes(self, counts: dict[str, int], cut: Cut) -> list[str]:
        notes = []
        if self._selection != Selection() and (others := counts["samples"] - cut.chosen_samples) > 0:
            notes.append(
                f"Samples: {cut.chosen_samples:,} chosen, and {others:,} that were ahead of them "
                "or in their batches."
            )
        if bare := counts["batches_without_kernels"]:
            notes.append(
                f"Operators are drawn for the first {counts['batches'] - bare:,} of {counts['batches']:,} "
                "batches; --queries, --slowest or --start chooses others."
            )
        if counts["batches"] and (stacked := counts["samples_without_lane"]):
            notes.append(f"{stacked:,} samples overlap too many others to have arrows.")
        if self._log.setup.logs_requests and (stacked := counts["samples_without_lane"]):
            notes.append(f"{stacked:,} requests overlap too many others to have stages.")
        if left_out := counts["text_chunks_without_room"]:
            notes.append(
                f"The last {left_out:,} chunks of text are left out; --queries, --slowest or --start chooses "
                "others."
            )
        if not self.is_epoch and counts["spans"] + counts["marks"] + counts["calls"]:
            notes.append("The host's tracks are in real time, and do not line up with the simulated ones.")
        return notes
