import numpy as np

from core.common.progress import Progress
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.baseline.seasonal_naive import SeasonalNaive
from tests.helpers import make_panel


def test_compute_score_with_series_starting_after_cutoff_excludes_that_series():
    forecast_cache = ForecastCache(make_panel([[5] * 12, [np.nan] * 8 + [90] * 4], 4), "mae")
    assert forecast_cache.compute_score(SeasonalNaive(), Window(8, 4), Progress()) == 0
