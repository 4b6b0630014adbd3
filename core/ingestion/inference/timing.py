"""Infers whether weeks are dated by their start or their end, and what an absent row means."""

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints
from core.ingestion.config import AbsentPolicy
from core.timeseries.dates import Dates, compute_weekday

FRIDAY = 4
SATURDAY = 5


def infer_weeks_dated_by_end(dates: Dates, date_name: str) -> bool:
    """Return whether weekly ``dates`` denote the last day of each week.

    The column name ``date_name`` decides if it has a keyword. Otherwise a Friday or Saturday is the end,
    because very few businesses start their week on those days.
    """
    if keywords.contains_keyword(date_name, "end ending"):
        return True
    if keywords.contains_keyword(date_name, "start starting beginning commencing"):
        return False
    return int(compute_weekday(dates[-1:])[0]) in (FRIDAY, SATURDAY)


def infer_absent_policy(
    values: Floats, absent_mask: Bools, has_order_lines: bool, weekdays: Ints | None
) -> AbsentPolicy:
    """Infer what the cells of ``absent_mask`` mean.

    ``values`` and ``absent_mask`` are series × periods, and ``weekdays`` is the weekday of each period.
    """
    if has_order_lines:
        return AbsentPolicy.ZERO
    if (
        weekdays is not None
        and absent_mask.any()
        and values.shape[1] >= 21
        and _is_closed_on_weekdays(absent_mask, weekdays)
    ):
        return AbsentPolicy.CLOSED
    return AbsentPolicy.ZERO if _are_zeros_omitted(values, absent_mask) else AbsentPolicy.MISSING


def _is_closed_on_weekdays(absent_mask: Bools, weekdays: Ints) -> bool:
    """Return whether rows are absent almost only on the weekdays that never have a row."""
    open_day_counts = np.bincount(weekdays, weights=~absent_mask.all(axis=0), minlength=7)
    closed_mask = open_day_counts[weekdays] == 0
    if not closed_mask.any():
        return False
    started_mask = np.logical_or.accumulate(~absent_mask, axis=1)
    open_day_absent_count = (absent_mask & started_mask)[:, ~closed_mask].sum()
    return bool(open_day_absent_count < 0.2 * started_mask[:, closed_mask].sum())


def _are_zeros_omitted(values: Floats, absent_mask: Bools) -> bool:
    """Return whether absent cells are zero sales.

    They are if ``values`` has few explicit zeros, and absent cells are frequent or adjacent to small values.
    """
    observed_mask = ~np.isnan(values)
    started_mask = np.logical_or.accumulate(observed_mask, axis=1) if absent_mask.any() else observed_mask
    # Interior cells are the absent cells between the first and the last observation of their series.
    interior_mask = absent_mask & started_mask
    if interior_mask.any():
        interior_mask &= np.logical_or.accumulate(observed_mask[:, ::-1], axis=1)[:, ::-1]
    zero_count = np.count_nonzero(values == 0)
    if not interior_mask.any():
        # Only series that end early remain. If the file records zeros, an absent cell is not one.
        return bool(zero_count <= 0.05 * np.count_nonzero(observed_mask))
    interior_count = interior_mask.sum()
    if zero_count > 0.5 * interior_count:
        return False
    neighbors = np.concatenate([values[:, :-1][interior_mask[:, 1:]], values[:, 1:][interior_mask[:, :-1]]])
    neighbors = np.abs(neighbors[~np.isnan(neighbors)])
    if not len(neighbors):
        return False
    are_low_counts = not (neighbors % 1).any() and np.quantile(neighbors, 0.25) <= 5
    are_relatively_small = np.median(neighbors) < 0.2 * np.median(np.abs(values[observed_mask]))
    is_frequent = interior_count > 0.1 * started_mask.sum()
    return bool(are_low_counts or (are_relatively_small and interior_count > 10) or is_frequent)
