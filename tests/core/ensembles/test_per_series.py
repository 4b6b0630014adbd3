import numpy as np

from core.common.progress import Progress
from core.ensembles.members import EnsembleMember
from core.ensembles.per_series import BestPerSeries
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.baseline.naive import Naive
from core.models.baseline.seasonal_naive import SeasonalNaive
from tests.helpers import make_panel

MODEL = BestPerSeries(
    members=(
        EnsembleMember("naive", "Naive", Naive()),
        EnsembleMember("seasonal", "Seasonal", SeasonalNaive()),
    )
)
WEEKLY_PATTERN = np.tile([1, 2, 3, 4, 5, 6, 20], 6)
TREND = np.arange(1, 43)
WINDOWS = (Window(28, 7), Window(35, 7))


def test_each_series_gets_the_member_with_its_least_backtest_error():
    forecast_cache = ForecastCache(make_panel([WEEKLY_PATTERN, TREND], 7), None)
    forecast = forecast_cache.get_forecast(MODEL, forecast_cache.future_window, Progress(), WINDOWS)
    assert forecast.fitted_model.member_ids == ["seasonal", "naive"]
    assert forecast.values.tolist() == [[1, 2, 3, 4, 5, 6, 20], [42] * 7]


def test_selection_for_a_backtest_window_ignores_that_window():
    # The trend turns into a repeat of its last week, which only the final window shows.
    values = np.append(TREND[:35], TREND[28:35])
    forecast_cache = ForecastCache(make_panel(values, 7), None)
    assert forecast_cache.get_forecast(MODEL, WINDOWS[1], Progress(), WINDOWS).values.tolist() == [[35] * 7]
