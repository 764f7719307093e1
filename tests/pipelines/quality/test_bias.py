"""A control that shows a shift in patients' results."""

import pytest

from hemogate.pipelines.quality.bias import Bias, shown_by

TARGETS = {"hgb": 10.0, "rbc": 4.0, "hct": 36.0, "mcv": 90.0}


@pytest.mark.parametrize(
    ("lean", "changed", "said"),
    [
        (Bias("mchc", 2), {"hgb": 10.3}, ["MCHC reads 3.0% high"]),
        (Bias("mchc", -2), {"hgb": 10.3}, []),
        (Bias("mchc", 2), {"hgb": 10.3, "hct": 37.08}, []),
        (Bias("hgb", -5), {"hgb": 9.4}, ["HGB reads 6.0% low"]),
        (Bias("hct", -1.8, by_arithmetic=True), {"rbc": 4.16}, ["HCT reads 3.8% low"]),
        (Bias("hct", 1.8, by_arithmetic=True), {"rbc": 4.16, "hct": 37.44}, []),
        (Bias("plt", 12), {}, []),
        (Bias("mchc", 2), {"hct": 0}, []),
    ],
)
def test_it_is_found_in_the_value_or_in_those_behind_it(lean, changed, said):
    assert list(shown_by([lean], TARGETS | changed, TARGETS)) == said
