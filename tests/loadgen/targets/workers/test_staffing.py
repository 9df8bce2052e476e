import pytest

from npubench.loadgen.engine.system import Demand
from npubench.loadgen.targets.http.spread.staffing import Seen, workers_for


@pytest.mark.parametrize(
    ("demand", "seen", "least", "most"),
    [
        (Demand(10, None), None, 1, 1),
        (Demand(2000, None), None, 10, 30),
        (Demand(2000, None), Seen(1, 1, 2, 0.1), 2, 4),  # replies were far shorter than they might be
        (Demand(None, 64), None, 1, 1),
        (Demand(None, 4096), None, 8, 20),
        (Demand(None, 4096), Seen(1, 10, 128, 0.1), 1, 1),  # the server is slow
        (Demand(None, 4096), Seen(4, 10, 128, 0.95), 8, 8),
        (Demand(None, 8), Seen(1, 5000, 128, 0.95), 1, 1),  # so few streams cannot keep two busy
    ],
)
def test_workers_follow_the_tokens_that_will_come(demand, seen, least, most):
    assert least <= workers_for(demand, seen, asked_tokens=128) <= most
