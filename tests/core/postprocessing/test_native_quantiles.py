import numpy as np
from scipy.stats import norm

from core.models.quantiles import PROBABILITIES, QuantileForecast
from core.postprocessing.native_quantiles import calibrate_native_quantiles
from core.postprocessing.sample import CalibrationSample


def test_calibrate_native_quantiles_narrows_early_steps_and_widens_late_ones_as_folds_show():
    forecast = np.full((500, 9), 100.0)
    quantiles = QuantileForecast(PROBABILITIES, forecast + 10 * norm.ppf(PROBABILITIES)[:, None, None])
    actuals = np.random.default_rng(0).normal(forecast, np.repeat([5, 10, 20], 3))
    fold = CalibrationSample(forecast, forecast, actuals, model_quantiles=quantiles)
    (upper,) = calibrate_native_quantiles(fold, [fold], [0.9])
    widenings = (upper[0, [0, 4, 8]] - 100) / (10 * norm.ppf(0.9))
    np.testing.assert_allclose(widenings, [0.5**0.3, 1, 2**0.3], rtol=0.04)
