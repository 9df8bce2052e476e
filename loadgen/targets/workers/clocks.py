"""How a worker's clock stands to the coordinator's, from round trips."""

from ....native.relay import Pulse

_DRIFT = 100e-6  # two crystals, each 50 ppm out


class Offset:
    """The worker read its clock within a round trip, so the middle is wrong by half of that at most."""

    def __init__(self, first: Pulse) -> None:
        self._best = self._latest = first
        self.begin_test()

    @property
    def ns(self) -> int:
        """The worker's clock, less the coordinator's."""
        best = self._best  # once, as another thread may replace it
        return best.theirs_ns - (best.sent_ns + best.back_ns) // 2

    def begin_test(self) -> None:
        self.uncertainty_ns = _error_ns(self._best, self._latest.back_ns)
        """The most that `ns` can have been wrong by since."""

    def take(self, pulse: Pulse) -> None:
        """A slow round trip replaces a quick one only when the clocks may have drifted by the difference."""
        aged_ns, self._latest = _error_ns(self._best, pulse.back_ns), pulse
        self.uncertainty_ns = max(self.uncertainty_ns, aged_ns)
        if _error_ns(pulse, pulse.back_ns) <= aged_ns:
            self._best = pulse


def _error_ns(pulse: Pulse, at_ns: int) -> int:
    return (pulse.back_ns - pulse.sent_ns + 1) // 2 + round((at_ns - pulse.back_ns) * _DRIFT)
