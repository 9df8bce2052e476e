"""The built-in chips, as people name them."""

import pytest

from npubench.device.sim.chips import load_chip
from npubench.errors import UsageError


@pytest.mark.parametrize("typed", ["310P3", "310p3", "Ascend310P3", "ascend 310p3", "ASCEND-310P3"])
def test_chip_names_match_as_people_type_them(typed):
    assert load_chip(typed).name == "310P3"


@pytest.mark.parametrize("typed", ["910B", ""])
def test_an_unknown_chip_lists_the_choices(typed):
    with pytest.raises(UsageError, match=r"choose from 310B1, 310P3, .*910B3"):
        load_chip(typed)


@pytest.mark.parametrize(
    ("name", "teraflops"), [("310B1", 10), ("310P3", 69), ("910B3", 295), ("950PR", 378)]
)
def test_peak_rates(name, teraflops):
    assert round(load_chip(name).fp16_flops_per_second / 1e12) == teraflops
