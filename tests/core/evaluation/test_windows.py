import numpy as np
import pytest

from core.evaluation.windows import Window, build_rolling_windows
from core.timeseries.calendar import Period
from tests.helpers import make_panel


@pytest.mark.parametrize(
    ("history_length", "horizon", "max_count", "expected"),
    [
        (100, 10, 2, (Window(80, 10), Window(90, 10))),
        (100, 60, 5, (Window(50, 25), Window(75, 25))),
        (4, 3, 3, ()),
    ],
)
def test_build_rolling_windows_with_daily_data_leaves_half_of_history_for_training(
    history_length, horizon, max_count, expected
):
    assert build_rolling_windows(make_panel(np.ones(history_length), horizon), max_count) == expected


def test_build_rolling_windows_with_two_years_of_weeks_leaves_over_a_year_for_training():
    windows = build_rolling_windows(make_panel(np.ones(104), 39, Period.WEEK), max_count=3)
    assert windows == (Window(65, 13), Window(78, 13), Window(91, 13))
