"""Builds a panel whose series are the groups of a hierarchy, so that any model can forecast the totals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from core.common.arrays import Floats, compute_observed_mean, divide_safely, fill_forward
from core.common.group_codes import is_constant_within_groups
from core.features.covariates import EffectType, infer_effect_type
from core.features.history import DEFAULT_ROLLING_WINDOWS
from core.preprocessing.closures import detect_closures
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections, preprocess_history
from core.timeseries.hierarchy import Level, apply_summing_matrix, build_summing_matrix
from core.timeseries.panel import Covariate, Event, Panel


def build_totals_panel(
    panel: Panel, levels: Sequence[Level], corrections: Corrections = DEFAULT_CORRECTIONS
) -> Panel:
    """Return a panel with one series for each group of ``levels``, in level order.

    A label column that varies within a level's groups is blank for that level. Missing values are filled forward
    before summing, because they would otherwise appear as a drop in the group's sales.
    """
    recent_period_count = DEFAULT_ROLLING_WINDOWS[panel.period][-1]
    series_weights = compute_observed_mean(np.abs(panel.values[:, -recent_period_count:]), default=0)
    covariates = (
        _aggregate_covariate(covariate, levels, series_weights, panel.history_length)
        for covariate in panel.covariates
        if covariate.is_known_future
    )
    # A closure is a real zero in the group's sales, whether or not it has a row.
    anomaly_mask = preprocess_history(panel, corrections).anomaly_mask
    closed_mask = detect_closures(panel)[:, : panel.history_length]
    history = fill_forward(np.where(anomaly_mask | closed_mask, np.float32(np.nan), panel.values))
    history = np.where(closed_mask, np.float32(0), history)
    keys = pd.concat([_select_group_labels(panel.labels, level) for level in levels], ignore_index=True)
    return Panel(
        keys=keys.fillna("").astype("str"),
        static_features=keys[[]],
        calendar=panel.calendar,
        first_period_number=panel.first_period_number,
        values=sum_by_levels(levels, history),
        horizon=panel.horizon,
        covariates=tuple(covariate for covariate in covariates if covariate),
        events=tuple(_aggregate_event(event, levels, series_weights) for event in panel.events),
    )


def sum_by_levels(levels: Sequence[Level], values: Floats) -> Floats:
    return apply_summing_matrix(build_summing_matrix(levels), values)


def _select_group_labels(labels: pd.DataFrame, level: Level) -> pd.DataFrame:
    """Return one row per group, with the columns of ``labels`` that are constant within every group."""
    constant_columns = [
        name
        for name, column in labels.items()
        if is_constant_within_groups(pd.factorize(column)[0], level.group_indices)
    ]
    return labels[constant_columns].iloc[level.first_series_indices]


def _aggregate_event(event: Event, levels: Sequence[Level], series_weights: Floats) -> Event:
    """An event applies to a group if its series have over half of the group's ``series_weights``."""
    if event.series_mask is None:
        return event
    affected_shares = _compute_weighted_means(levels, series_weights, event.series_mask[:, None] * 1.0)
    return replace(event, series_mask=affected_shares[:, 0] > 0.5)


def _aggregate_covariate(
    covariate: Covariate, levels: Sequence[Level], series_weights: Floats, history_length: int
) -> Covariate | None:
    """Average a numeric covariate by ``series_weights``. Return None for a categorical one that varies by series."""
    if (covariate.row_indices == covariate.row_indices[0]).all():
        group_count = sum(level.group_count for level in levels)
        return replace(covariate, row_indices=np.full(group_count, covariate.row_indices[0]))
    if covariate.labels:
        return None
    values = covariate.values
    if infer_effect_type(covariate.name) is EffectType.PRICE:
        # Each price is relative to its own mean, so that a change of assortment does not appear as a price change.
        values = covariate.normalize_by_mean(history_length).values
    means = _compute_weighted_means(levels, series_weights, values[covariate.row_indices]).astype(np.float32)
    return replace(covariate, values=means, row_indices=np.arange(len(means)))


def _compute_weighted_means(levels: Sequence[Level], series_weights: Floats, values: Floats) -> Floats:
    """Return groups × columns: the weighted means of the observed ``values`` (series × columns)."""
    weighted_values = values * series_weights[:, None]
    observed_weights = np.where(np.isnan(values), np.nan, series_weights[:, None])
    return divide_safely(sum_by_levels(levels, weighted_values), sum_by_levels(levels, observed_weights))
