import numpy as np
import pytest

from core.ensembles.blend import BlendedFit
from core.ensembles.members import EnsembleMember
from core.ensembles.per_series import PerSeriesFit
from core.models.base import FitSummary
from core.models.forecast import Forecast
from core.models.statistical.theta import Theta

MEMBERS = [EnsembleMember(name, name.title(), Theta(), 1) for name in ("trees", "linear", "smoothing")]
FORECASTS = [
    Forecast(np.array([[30.0], [10]]), np.zeros(2, int), FitSummary("", "", importance), np.ones(2, bool))
    for importance in ({"promo": 3000, "lag 1": 1000}, {"promo": 0.2, "price": 0.2}, {})
]


def test_blended_fit_divides_each_weight_among_the_members_inputs():
    fit = BlendedFit(FORECASTS, MEMBERS, np.array([[0.4], [0.5], [0.1]]))
    expected = {"promo": 0.55, "lag 1": 0.1, "price": 0.25, "past sales": 0.1}
    assert fit.compute_importance() == pytest.approx(expected)
    assert fit.get_member_weights() == pytest.approx({"trees": 0.4, "linear": 0.5, "smoothing": 0.1})
    assert fit.describe_fit() == "It is made of 50% Linear, 40% Trees, 10% Smoothing."


def test_blended_fit_with_median_weights_members_equally():
    assert BlendedFit(FORECASTS, MEMBERS, None).compute_importance()["price"] == pytest.approx(1 / 6)


def test_per_series_fit_weights_members_by_forecast_volume():
    fit = PerSeriesFit(FORECASTS, MEMBERS, np.array([1, 2]))
    assert fit.compute_importance() == pytest.approx({"promo": 0.375, "price": 0.375, "past sales": 0.25})
