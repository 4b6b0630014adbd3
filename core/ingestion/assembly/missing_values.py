"""Applies the policies for absent rows and negative values to a panel in place, and reports the effect."""

import numpy as np

from core.common.arrays import Bools
from core.common.formatting import format_localized
from core.common.notices import Notice, SuggestedFix, format_list
from core.ingestion.assembly.provenance import RowProvenance
from core.ingestion.config import AbsentPolicy, NegativePolicy
from core.preprocessing.inactivity import compute_inactivity_threshold
from core.timeseries.panel import Panel

# A series sells regularly if each of this many last periods sold at least this fraction of their mean.
REGULAR_PERIOD_COUNT = 12
MIN_REGULAR_FRACTION = 0.2


def clear_unreported_series(panel: Panel, absent_mask: Bools, update_start: np.datetime64) -> list[Notice]:
    """Clear ``absent_mask`` from ``update_start`` for the regular sellers that an update omits altogether.

    Their file is more likely to be late than their sales to have stopped, so they stay unrecorded.
    """
    start = int(np.searchsorted(panel.history_edges, update_start))
    if not REGULAR_PERIOD_COUNT <= start < panel.history_length:
        return []
    recent_values = panel.values[:, start - REGULAR_PERIOD_COUNT : start]
    is_regular = recent_values.min(axis=1) > np.maximum(MIN_REGULAR_FRACTION * recent_values.mean(axis=1), 3)
    series_indices = np.flatnonzero(is_regular & absent_mask[:, start:].all(axis=1))
    if not len(series_indices):
        return []
    absent_mask[series_indices, start:] = False
    names = format_list(panel.series_names[index] for index in series_indices)
    message = (
        f"The update has no rows for {names}, which sold in every recent period. Their sales are taken as not "
        "recorded. Update again with their rows, or with rows of 0 if they sold nothing."
    )
    return [Notice("unreported_series", message, len(series_indices))]


def apply_missing_value_policy(
    panel: Panel,
    *,
    absent_mask: Bools,
    policy: AbsentPolicy,
    provenance: RowProvenance,
    zero_ended_series: bool,
) -> list[Notice]:
    """Apply ``policy`` to the cells of ``panel.values`` in ``absent_mask``.

    With ``zero_ended_series``, a series whose rows ended at least the inactivity threshold ago is zero from
    then on, regardless of ``policy``.
    """
    values = panel.values
    observed_mask = ~np.isnan(values)
    if observed_mask.all():
        return []
    notices = []
    started_mask = np.logical_or.accumulate(observed_mask, axis=1)
    if zero_ended_series and policy is not AbsentPolicy.ZERO:
        ended_mask = np.logical_and.accumulate(absent_mask[:, ::-1], axis=1)[:, ::-1] & started_mask
        ended_mask &= ended_mask.sum(axis=1, keepdims=True) >= compute_inactivity_threshold(panel.period)
        if ended_mask[:, -1].any():
            values[ended_mask] = 0
            absent_mask = absent_mask & ~ended_mask
            notices.append(_build_ended_series_notice(ended_mask[:, -1], provenance))

    absent_since_start = absent_mask & started_mask
    if absent_since_start.any():
        notices.append(_build_absent_rows_notice(panel, absent_since_start, policy))
    blank_mask = np.isnan(values) & ~absent_mask & started_mask
    if blank_count := int(np.count_nonzero(blank_mask)):
        message = f"Empty values ({format_localized(blank_count)}) are taken as not recorded."
        notices.append(Notice("blank_values", message, blank_count, provenance.locate_cells(blank_mask)))
    if policy is AbsentPolicy.ZERO:
        values[absent_mask] = 0
    return notices


def _build_ended_series_notice(series_mask: Bools, provenance: RowProvenance) -> Notice:
    series_count = int(series_mask.sum())
    return Notice(
        cause="ended",
        message=(
            f"Series whose rows ended half a year ago or more ({format_localized(series_count)}) "
            "are taken to have sold nothing since."
        ),
        occurrence_count=series_count,
        locations=provenance.locate_series(series_mask),
        suggested_fixes=(SuggestedFix("Take it as not recorded", "absent", AbsentPolicy.MISSING),),
    )


def _build_absent_rows_notice(panel: Panel, cell_mask: Bools, policy: AbsentPolicy) -> Notice:
    if policy is AbsentPolicy.ZERO:
        treatment = policy.label
        suggested_policy = AbsentPolicy.MISSING
    else:
        treatment = f"{policy.label}, rather than as zero"
        suggested_policy = AbsentPolicy.ZERO
    cell_count = int(np.count_nonzero(cell_mask))
    return Notice(
        cause="absent_rows",
        message=f"Periods without a row or value ({format_localized(cell_count)}) are taken as {treatment}.",
        occurrence_count=cell_count,
        locations=panel.format_locations(cell_mask),
        suggested_fixes=(SuggestedFix(f"Take them as {suggested_policy.label}", "absent", suggested_policy),),
    )


def apply_negative_value_policy(
    panel: Panel, policy: NegativePolicy, provenance: RowProvenance
) -> tuple[list[Notice], float]:
    """Return the notices, and the sum of the negative values that were set to zero."""
    negative_mask = panel.values < 0
    negative_count = int(np.count_nonzero(negative_mask))
    if not negative_count:
        return [], 0
    zeroed_total: float = 0
    if policy is NegativePolicy.KEEP:
        outcome = "kept"
        fix = SuggestedFix("Set them to zero", "negatives", NegativePolicy.ZERO)
    else:
        outcome = "set to zero"
        fix = SuggestedFix("Keep them", "negatives", NegativePolicy.KEEP)
        zeroed_total = float(panel.values[negative_mask].sum(dtype=float))
        panel.values[negative_mask] = 0
    notice = Notice(
        cause="negatives",
        message=f"Negative values ({format_localized(negative_count)}) are {outcome}.",
        occurrence_count=negative_count,
        locations=provenance.locate_cells(negative_mask),
        suggested_fixes=(fix,),
    )
    return [notice], zeroed_total
