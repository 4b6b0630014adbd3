"""The direct use of Prophet's Stan model, compared with the library's high-level interface."""

import logging

import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.models.base import Objective
from core.models.regression.prophet import Prophet
from tests.helpers import generate_weekly_pattern, make_panel, predict

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.slow
@pytest.mark.parametrize("seasonality", ["additive", "multiplicative"])
def test_prophet_with_trend_and_weekly_pattern_matches_library(seasonality):
    import prophet

    logging.getLogger("cmdstanpy").disabled = True
    panel = make_panel(generate_weekly_pattern(1, 200) * np.linspace(1, 1.5, 200), 14)
    reference_model = prophet.Prophet(seasonality_mode=seasonality, uncertainty_samples=0)
    reference_model.fit(pd.DataFrame({"ds": panel.dates[:200], "y": panel.values[0]}))
    expected = reference_model.predict(pd.DataFrame({"ds": panel.dates[200:]}))["yhat"]
    np.testing.assert_allclose(predict(Prophet(seasonality=seasonality), panel)[0], expected, rtol=0.01)


@pytest.mark.slow
def test_prophet_screens_out_drifting_index_and_keeps_real_driver():
    random = np.random.default_rng(0)
    index, temperature = random.normal(1, 1, 147).cumsum(), random.normal(0, 1, 147)
    values = 200 + np.arange(140) + 20 * temperature[:140] + random.normal(0, 5, 140)
    panel = make_panel(values, 7, covariates={"index": index[None], "temperature": temperature[None]})
    index_coefficient, temperature_coefficient = (
        Prophet().fit(panel, Objective.SQUARED, Progress()).coefficients[0][-2:]
    )
    assert index_coefficient == 0
    assert temperature_coefficient == pytest.approx(20 * 2 * temperature[:140].std(), rel=0.1)
