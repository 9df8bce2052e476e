"""LoadGen's enums. They convert to int and index a list, but never equal an int or each other."""

import operator
from enum import Enum
from typing import Any


class _Numbered(Enum):
    __test__ = False  # or pytest takes Test* for a class of tests

    def __index__(self) -> int:
        return int(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __hash__(self) -> int:
        return int(self.value)

    @classmethod
    def _missing_(cls, value: Any) -> "_Numbered | None":
        number = operator.index(value)  # TypeError for what is not an integer
        return next((member for member in cls if member.value == number), None)


class TestScenario(_Numbered):
    SingleStream = 0
    MultiStream = 1
    Server = 2
    Offline = 3


class TestMode(_Numbered):
    SubmissionRun = 0
    AccuracyOnly = 1
    PerformanceOnly = 2
    FindPeakPerformance = 3


class LoggingMode(_Numbered):
    AsyncPoll = 0
    EndOfTestOnly = 1
    Synchronous = 2
