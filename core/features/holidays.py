"""Maps holidays and events to the periods of a panel."""

from functools import partial

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints, find_first_indices
from core.common.group_codes import combine_codes
from core.timeseries.panel import Covariate, Panel


def group_series_by_events(panel: Panel) -> tuple[Ints, Ints]:
    """Group the series that have the same local events.

    Return the group index of each series, and the index of the first series in each group.
    """
    series_masks = (event.series_mask.astype(int) for event in panel.events if event.series_mask is not None)
    group_indices = combine_codes(series_masks, panel.series_count)
    return group_indices, find_first_indices(group_indices, int(group_indices.max()) + 1)


def build_event_grid(panel: Panel) -> tuple[Ints, Floats, tuple[str, ...]]:
    """Return each series' group index, the event codes (groups × periods) and their labels. Code 0 is "none"."""
    group_indices, first_series_indices = group_series_by_events(panel)
    group_count = len(first_series_indices)
    names = sorted({event.name for event in panel.events})
    event_codes = np.zeros((group_count, len(panel.period_numbers)), np.float32)
    # Events that apply to all series are written last, so that they overwrite local events in the same period.
    for event in sorted(panel.events, key=lambda event: event.series_mask is None):
        if event.series_mask is None:
            group_mask = np.ones(group_count, bool)
        else:
            group_mask = event.series_mask[first_series_indices]
        event_codes[np.ix_(group_mask, panel.build_event_mask(event))] = names.index(event.name) + 1
    return group_indices, event_codes, ("none", *names)


def compute_holiday_distances(is_holiday: Bools) -> tuple[Floats, Floats]:
    """Return the periods since the previous holiday and until the next, along the last axis; inf if none."""
    periods = np.arange(is_holiday.shape[-1], dtype=float)
    periods_since = periods - np.maximum.accumulate(np.where(is_holiday, periods, -np.inf), axis=-1)
    next_holiday = np.minimum.accumulate(np.where(is_holiday, periods, np.inf)[..., ::-1], axis=-1)[..., ::-1]
    return periods_since, next_holiday - periods


def build_holiday_covariates(panel: Panel, periods_before: int, periods_after: int) -> list[Covariate]:
    """Return three covariates: each period's holiday, its nearest holiday, and its offset from that holiday.

    The offset runs from ``-periods_before`` to ``periods_after``, and is NaN outside every holiday's window.
    The list is empty if ``panel`` has no events.
    """
    if not panel.events:
        return []
    group_indices, event_codes, labels = build_event_grid(panel)
    periods = np.arange(event_codes.shape[1])
    periods_since, periods_until = compute_holiday_distances(event_codes > 0)
    is_before = periods_until <= periods_before
    is_after = periods_since <= periods_after
    uses_next_holiday = is_before & ((periods_until <= periods_since) | ~is_after)
    offsets = np.select([uses_next_holiday, is_after], [-periods_until, periods_since], default=np.nan)
    holiday_periods = periods - np.nan_to_num(offsets).astype(int)
    nearest_codes = np.where(np.isnan(offsets), 0, np.take_along_axis(event_codes, holiday_periods, axis=1))
    build_covariate = partial(
        Covariate, row_indices=group_indices, column_indices=periods, is_known_future=True
    )
    return [
        build_covariate("holiday", event_codes, labels=labels),
        build_covariate("nearest holiday", nearest_codes.astype(np.float32), labels=labels),
        build_covariate("periods from the holiday", offsets.astype(np.float32)),
    ]


def build_holiday_mask(panel: Panel) -> Bools:
    """Return a series × periods mask of events and of positive values in covariates such as "is holiday"."""
    group_indices, event_codes, _ = build_event_grid(panel)
    is_holiday = (event_codes > 0)[group_indices]
    for covariate in panel.covariates:
        if keywords.contains_keyword(covariate.name, "holiday holidays") and not covariate.labels:
            is_holiday |= covariate.build_dense_array() > 0
    return is_holiday
