"""--labels: pairs each sample with its label, and scores top-1 and top-5."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...device.graph.tensor import TensorSpec
from ...errors import UsageError
from ..inputs.sources import natural_order
from .label_file import Label, read_labels
from .outputs import LoggedOutputs, class_count, class_output, predicted_class
from .report import WORST_KEPT, LabelScore, WrongAnswer, percent

_SUFFIXES = re.compile(r"(\.(jpe?g|png|bmp|webp|tiff?|gif|wav|flac|txt|np[yz]|bin|raw))+$", re.IGNORECASE)


class Labels:
    """`is_subset` says that --samples takes only the first inputs, so that there may be labels to spare."""

    def __init__(self, path: Path, samples: int, origin: Callable[[int], str], *, is_subset: bool) -> None:
        self._path, self._origin = path, origin
        self.warnings: list[str] = []
        labels = read_labels(path)
        if labels[0].name is not None:
            labels = self._by_file(labels, samples) or self._by_number(labels)
        if len(labels) < samples or (len(labels) > samples and not is_subset):
            hint = f"; --samples {samples} takes the first of each" if len(labels) > samples else ""
            raise UsageError(f"{path} holds {len(labels):,} labels, but there are {samples:,} samples{hint}")
        self._labels = labels[:samples]
        if negative := next((label for label in self._labels if label.value < 0), None):
            raise UsageError(f"{negative.where}: label {negative.value} is negative; classes count from 0")

    def _by_file(self, labels: list[Label], samples: int) -> list[Label]:
        """Empty unless the samples are files that the labels name."""
        origins = [self._origin(index).partition(" + ")[0] for index in range(samples)]
        if not all(map(_SUFFIXES.search, origins)):
            return []
        named = {_stem(label.name or ""): label for label in labels}
        if not any(_stem(origin) in named for origin in origins):
            self.warnings.append(
                f"No name in {self._path} is an input file's, so labels and files are paired in order."
            )
            return []
        for label in labels:
            if (other := named[_stem(label.name or "")]).value != label.value:
                raise UsageError(f"{label.where} and {other.where} give {label.name} different labels")
        if missing := next((origin for origin in origins if _stem(origin) not in named), None):
            raise UsageError(f"{self._path} has no label for {missing}")
        return [named[_stem(origin)] for origin in origins]

    def _by_number(self, labels: list[Label]) -> list[Label]:
        """Names that are numbers must count the samples, from 0 or 1. Any others keep the file's order."""
        if not all((label.name or "").isdecimal() for label in labels):
            names = [natural_order(label.name or "") for label in labels]
            if names != sorted(names) and not self.warnings:
                self.warnings.append(
                    f"The names in {self._path} are not sorted, and the samples have none to pair them by: "
                    "the labels are taken in the file's order."
                )
            return labels
        ordered = sorted(labels, key=lambda label: int(label.name or 0))
        first = min(int(ordered[0].name or 0), 1)
        for expected, label in enumerate(ordered, first):
            if int(label.name or 0) != expected:
                raise UsageError(
                    f"{label.where} is for sample {label.name}, where sample {expected} is due: number the "
                    "samples without gaps or repeats, or give the labels alone"
                )
        return ordered

    def check_against(self, specs: Sequence[TensorSpec]) -> int:
        """Returns the position of the output that is scored."""
        position = class_output(specs)
        if position is None:
            found = ", ".join(f"{spec.name} is {spec.dtype} {list(spec.shape)}" for spec in specs)
            raise UsageError(
                f"--labels needs an output that is a class or a score for each class, but {found}"
            )
        classes = class_count(specs[position])
        largest = max(self._labels, key=lambda label: label.value)
        if classes and largest.value >= classes:
            from_one = largest.value == classes and all(label.value for label in self._labels)
            raise UsageError(
                f"{largest.where}: label {largest.value} is out of range, since {specs[position].name!r} "
                f"scores classes 0 to {classes - 1}{'; these labels seem to count from 1' * from_one}"
            )
        return position

    def score(self, outputs: LoggedOutputs, min_top1: float | None) -> LabelScore:
        position = self.check_against(outputs.specs)
        has_scores = bool(class_count(outputs.specs[position]))
        offsets: Counter[int | None] = Counter()  # of the answer from the label
        in_top5 = 0
        worst: list[WrongAnswer] = []
        for index, (label, _, _) in enumerate(self._labels):
            scores = np.ravel(outputs[index][position])
            predicted, rank = predicted_class(scores), None
            offsets[None if predicted is None else predicted - label] += 1
            if has_scores and predicted is not None:
                # Ties go to the lower class, as with argmax, so that a constant output gains nothing.
                rank = 1 + int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum())
                in_top5 += rank <= 5
            if predicted != label:
                worst.append(WrongAnswer(index, self._origin(index), label, predicted, rank))
                worst.sort(key=lambda each: (each.predicted is not None, -(each.rank or 0)))
                del worst[WORST_KEPT:]
        samples = len(self._labels)
        for shift in (1, -1):
            if samples >= 10 and offsets[shift] > max(2 * offsets[0], samples / 2):
                self.warnings.append(
                    f"Top-1 would be {percent(offsets[shift] / samples)} with {shift:+} on every label: the "
                    "model and the labels may count classes from different numbers."
                )
        return LabelScore(
            file=str(self._path),
            output=outputs.specs[position].name,
            correct=offsets[0],
            top1=offsets[0] / samples,
            top5=in_top5 / samples if has_scores else None,
            min_top1=min_top1,
            nan_samples=offsets[None],
            worst=worst,
        )


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", re.split(r"[/\\]", name)[-1]).lower()
