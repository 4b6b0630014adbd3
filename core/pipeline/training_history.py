"""Applies the planner's corrections and successions to the history that the models learn from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, divide_safely, has_sales
from core.pipeline.planning_config import NewItem
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import HistoryCorrection
from core.timeseries.panel import Panel


def build_training_history(
    panel: Panel, corrections: Sequence[HistoryCorrection], successors: Sequence[NewItem]
) -> Panel:
    if not (corrections or successors):
        return panel
    lookup = SeriesLookup(panel)
    values = panel.values.copy()
    confirmed_mask = np.zeros(values.shape, bool)
    for correction in corrections:
        series_indices = np.flatnonzero(lookup.compute_series_mask(correction.scope))
        cells = np.ix_(series_indices, find_history_periods(panel, correction.start, correction.stop))
        values[cells] = _compute_corrected_values(panel.values[cells], correction)
        confirmed_mask[cells] = correction.action != "ignore"
    # In date order, so that a successor's successor inherits both histories.
    for item in sorted(successors, key=lambda item: item.start):
        for source, target in _pair_series(panel, lookup, item):
            rows = np.array([values[source] * item.percent / 100, values[target]])
            is_missing = np.isnan(rows).any(axis=0) & ~has_sales(rows).any(axis=0)
            values[target] = np.where(is_missing, np.nan, np.nansum(rows, axis=0))
            values[source] = 0
            confirmed_mask[target] |= confirmed_mask[source]
    return replace(panel, values=values, confirmed_mask=confirmed_mask if confirmed_mask.any() else None)


def find_history_periods(panel: Panel, start: str, stop: str) -> Ints:
    """Return the history periods that overlap the dates."""
    edges = panel.history_edges
    return np.flatnonzero((edges[1:] > parse_timestamp(start)) & (edges[:-1] < parse_timestamp(stop)))


def _compute_corrected_values(actuals: Floats, correction: HistoryCorrection) -> Floats:
    if correction.action in ("ignore", "keep") or not actuals.size:
        return actuals if correction.action == "keep" else np.full_like(actuals, np.nan)
    if correction.action == "percent":
        return actuals * (1 + correction.amount / 100)
    sizes = abs(np.nan_to_num(actuals))
    shares = divide_safely(sizes, sizes.sum(axis=0), 1 / len(actuals))
    return shares * correction.amount + (np.nan_to_num(actuals) if correction.action == "add" else 0)


def _pair_series(panel: Panel, lookup: SeriesLookup, item: NewItem) -> list[tuple[int, int]]:
    """Return each predecessor with the successor that has its other keys, if that has sold anything yet."""
    key_column = lookup.find_column(item.column)
    if key_column is None or key_column not in panel.keys:
        return []
    sources = np.flatnonzero(lookup.compute_series_mask(item.reference_scope))
    series_codes, target_codes = lookup.match_keys(panel.keys.iloc[sources].assign(**{key_column: item.name}))
    targets = pd.Index(series_codes).get_indexer(target_codes)
    is_paired = (targets >= 0) & (targets != sources) & has_sales(panel.values[targets]).any(axis=1)
    return list(zip(sources[is_paired].tolist(), targets[is_paired].tolist(), strict=True))
