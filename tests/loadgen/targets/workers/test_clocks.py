import random

from npubench.loadgen.targets.workers.clocks import Offset
from npubench.native.relay import Pulse

US, MS, HOUR = 10**3, 10**6, 3600 * 10**9


def pulse(sent_ns, out_ns, back_ns, offset_ns):
    return Pulse(sent_ns, sent_ns + out_ns + offset_ns, sent_ns + out_ns + back_ns)


def test_the_quickest_round_trip_gives_the_offset():
    offset = Offset(pulse(0, 9 * MS, 1 * MS, HOUR))
    assert (offset.ns, offset.uncertainty_ns) == (HOUR + 4 * MS, 5 * MS)
    offset.take(pulse(10 * MS, 20 * US, 20 * US, HOUR))
    offset.take(pulse(11 * MS, 5 * MS, 20 * US, HOUR))
    assert offset.ns == HOUR
    assert offset.uncertainty_ns >= 5 * MS  # it was that unsure at first
    offset.begin_test()
    assert 20 * US <= offset.uncertainty_ns < 21 * US


def test_it_follows_a_drifting_clock_over_a_lopsided_network_within_its_uncertainty():
    chance = random.Random(1)

    def truth(at_ns):
        return -HOUR + round(at_ns * 90e-6)

    offset = Offset(pulse(0, 50 * US, 50 * US, truth(0)))
    for now_ns in range(250 * MS, HOUR, 250 * MS):
        before_ns = offset.ns
        out_ns, back_ns = (40 * US + round(chance.expovariate(1 / mean)) for mean in (300 * US, 30 * US))
        offset.take(pulse(now_ns, out_ns, back_ns, truth(now_ns + out_ns)))
        assert abs(before_ns - truth(now_ns)) <= offset.uncertainty_ns
    assert offset.uncertainty_ns < MS  # though the clocks have parted by 324 ms
