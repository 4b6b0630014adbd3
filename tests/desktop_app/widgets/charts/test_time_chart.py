import numpy as np
import pytest

from core.timeseries.calendar import Period
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart

DATES = np.arange("2024-01-01", "2024-01-11", dtype="datetime64[D]").astype("datetime64[s]")


@pytest.fixture
def chart(configured_interpreter, qtbot):
    time_chart = TimeChart("Sales")
    qtbot.addWidget(time_chart)
    return time_chart


@pytest.mark.parametrize("observed_count", [0, 3])
def test_show_lines_with_only_missing_values_in_view_does_not_warn(chart, recwarn, observed_count):
    values = np.where(np.arange(10) < observed_count, 5.0, np.nan)
    lines = [ChartLine("History", DATES, values, "red"), ChartLine("Forecast", DATES, np.ones(10), "red")]
    chart.show_lines(lines, Period.DAY, "Units")
    chart.set_visible_start(DATES[6])
    chart.plot.getViewBox().updateAutoRange()
    assert [str(warning.message) for warning in recwarn] == []


def test_show_lines_with_markers_breaks_the_line_at_missing_values(chart):
    chart.show_lines([ChartLine("History", DATES[:5], np.array([1, 2, np.nan, 4, 5]), "red")], Period.DAY, "")
    path = chart.plot.listDataItems()[0].curve.getPath()
    assert [path.elementAt(index).isLineTo() for index in range(4)] == [False, True, False, True]
