import pytest

from core.timeseries.calendar import Period
from core.timeseries.resampler import PeriodResampler
from tests.helpers import make_panel


def test_resample_values_with_week_overlapping_two_months_splits_it_by_day():
    panel = make_panel([[70, 140, 70, 70, 70, 70]], 0, Period.WEEK, start="2024-01-22")
    resampler = PeriodResampler.build_from_calendar(panel.calendar, panel.period_numbers, Period.MONTH)
    expected = [70 + 3 * 20, 4 * 20 + 25 * 10, 3 * 10]
    assert resampler.resample_values(panel.values)[0] == pytest.approx(expected)
    assert resampler.is_complete.tolist() == [False, True, False]
