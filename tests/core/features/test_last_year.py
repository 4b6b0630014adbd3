import numpy as np

from core.features.last_year import shift_by_one_year
from core.timeseries.calendar import Period
from core.timeseries.panel import Event
from tests.helpers import make_panel


def compute_shifted_peaks(peak_date, events=()):
    """Shift sales of 10, with 80 in the week of ``peak_date``, and return the 2024 values other than 10 by date."""
    panel = make_panel(np.full(60, 10.0), 50, Period.WEEK, start="2023-01-02", events=events)
    peak_period_numbers = panel.calendar.compute_period_numbers(np.array([peak_date], "datetime64[D]"))
    panel.values[0, peak_period_numbers - panel.first_period_number] = 80
    shifted = shift_by_one_year(panel, panel.values, align=True)[0, 52:104]
    return {
        str(date)[:10]: round(float(value))
        for date, value in zip(panel.dates[52:104], shifted, strict=True)
        if abs(value - 10) > 0.01
    }


def test_shift_by_one_year_with_easter_peak_moves_it_to_next_easter():
    # Easter Sunday was 9 April 2023 and 31 March 2024.
    assert compute_shifted_peaks("2023-04-09") == {"2024-03-25": 80}


def test_shift_by_one_year_with_fractional_event_shift_splits_peak_between_weeks():
    # The dates are 373 days apart, which is 53 weeks and two days.
    event = Event("Fair", np.array(["2023-08-02", "2024-08-09"], "datetime64[D]"))
    assert compute_shifted_peaks("2023-08-02", events=(event,)) == {"2024-08-05": 60, "2024-08-12": 30}


def test_shift_by_one_year_with_peak_in_same_week_each_year_keeps_its_week():
    panel = make_panel(np.where(np.arange(104) % 52 == 13, 80, 10), 52, Period.WEEK, start="2023-01-02")
    future_values = shift_by_one_year(panel, panel.values, align=True)[0, 104:]
    assert np.flatnonzero(future_values > 10).tolist() == [13]
