"""What a chart of sales shows besides its lines: its default period, and the events to mark on it."""

from collections import defaultdict
from functools import cache

import numpy as np

from core.common.notices import format_list
from core.ingestion.dataset import Dataset
from core.pipeline.scopes import parse_timestamp
from core.planning.plan import Plan
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Selection

# A horizon of more periods is summed to the next longer period.
MAX_DISPLAYED_HORIZONS = {
    Period.HOUR: (72, Period.DAY),
    Period.DAY: (35, Period.WEEK),
    Period.WEEK: (60, Period.MONTH),
}
# Events in a larger share of the periods are routine, and marking them would say nothing.
MAX_MARKED_SHARE = 0.5


def choose_display_period(dataset: Dataset) -> Period:
    period = dataset.panel.period
    max_horizon, longer_period = MAX_DISPLAYED_HORIZONS.get(period, (dataset.horizon, period))
    return longer_period if dataset.horizon > max_horizon else period


def list_chart_events(plan: Plan, selection: Selection, ranges: DateRanges) -> dict[np.datetime64, str]:
    """Return the names of the holidays and planned events of ``selection``, by the label date of their range."""
    series_mask = plan.panel.build_selection_mask(selection)
    names_by_index: dict[int, dict[str, None]] = defaultdict(dict)

    def add_event(name: str, dates: np.ndarray) -> None:
        for index in np.unique(np.searchsorted(ranges.edges, dates.astype("datetime64[s]"), "right") - 1):
            if 0 <= index < len(ranges.names):
                names_by_index[int(index)][name] = None

    for holiday in plan.panel.events:
        if holiday.series_mask is None or (holiday.series_mask & series_mask).any():
            add_event(holiday.name, holiday.dates)
    if len(names_by_index) > MAX_MARKED_SHARE * len(ranges.names):
        names_by_index.clear()
    has_series = cache(
        lambda scope: (plan.base_plan.series_lookup.compute_series_mask(scope) & series_mask).any()
    )
    for event in plan.plan_config.events:
        if has_series(event.scope):
            stop = min(parse_timestamp(event.stop), ranges.edges[-1])
            add_event(event.name, np.arange(max(parse_timestamp(event.start), ranges.edges[0]), stop, DAY))
    return {
        ranges.label_dates[index]: format_list(names, 3) for index, names in sorted(names_by_index.items())
    }
