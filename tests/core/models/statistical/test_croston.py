"""Croston's method, compared with a manual calculation."""

import pytest

from core.models.statistical.croston import Croston
from tests.helpers import make_panel, predict


@pytest.mark.parametrize(
    ("variant", "expected"), [("classic", 3 / 2.5), ("sba", 0.75 * 3 / 2.5), ("tsb", 3 * 0.2864583)]
)
def test_croston_with_two_demands_matches_manual_calculation(variant, expected):
    # Demand sizes 4 and 2 smooth to 3, and intervals 2 and 3 to 2.5. The demand probability starts at 1/3.
    forecast = predict(Croston(variant=variant, alpha=0.5, beta=0.5), make_panel([0, 4, 0, 0, 2, 0], 1))
    assert forecast[0, 0] == pytest.approx(expected)
