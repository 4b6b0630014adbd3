import numpy as np

from core.timeseries.calendar import Period
from core.timeseries.history_query import HistoryQuery, build_total_range
from tests.helpers import make_panel


def test_sum_last_year_with_range_that_history_covers_only_in_part_is_missing():
    panel = make_panel([np.arange(14), np.full(14, np.nan)], 3, Period.MONTH, start="2022-01-01")
    query = HistoryQuery.build_from_level(panel, None)
    assert query.sum_last_year(build_total_range(panel, 14, 17)).tolist() == [[2 + 3 + 4], [0]]
    assert np.isnan(query.sum_last_year(build_total_range(panel, 11, 14))).all()
