"""Seasonal models with a long season and a short history."""

import numpy as np
import pytest

from core.models.regression.sarima import Sarima
from core.models.statistical.ets import Ets
from core.models.statistical.holt_winters import HoltWinters
from core.models.statistical.theta import Theta
from core.timeseries.calendar import Period
from tests.helpers import compute_wape, make_panel, predict

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.slow
@pytest.mark.parametrize("model", [HoltWinters(), Ets(), Theta(), Sarima()], ids=lambda model: model.name)
def test_seasonal_model_with_two_years_of_weeks_learns_yearly_pattern(model):
    week_indices = np.arange(52)
    yearly_pattern = 100 + 40 * np.sin(week_indices / 8.3)
    yearly_pattern[20] += 150
    actuals = np.tile(yearly_pattern, 3) + np.random.default_rng(1).normal(0, 3, 156)
    forecast = predict(model, make_panel(actuals[:104], 39, Period.WEEK))[0]
    assert compute_wape(actuals[104:143], forecast) < 0.06
