"""Measures the uplift of events and the price elasticity of each series, pooled where its own evidence is thin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from core.common.arrays import Bools, Floats, Ints, compute_observed_mean, divide_safely, fill_forward
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import PlannedEvent
from core.planning.unit_prices import Valuation
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

MAX_HISTORY_PERIODS = 1100
# A period's usual level is the mean of this many comparable periods on each side.
NEIGHBOUR_COUNT = 2
# A smaller change in the log price is rounding, or the mix of a period's orders.
MIN_PRICE_CHANGE = 0.005
_COMPARABLE_STRIDES = {Period.HOUR: 168, Period.DAY: 7}


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class PooledSlopes:
    """The arrays have an element for each of ``series_indices``."""

    series_indices: Ints
    values: Floats
    volumes: Floats
    # The weight of the pooled slope in each value.
    shrinkages: Floats
    between_variance: float
    pooled_variance: float
    # What remains however many series there are, because they share their periods' chance effects.
    common_variance: float
    period_count: int

    def summarize_series(self, series_mask: Bools) -> Estimate | None:
        """Return the mean over the series in ``series_mask``, weighted by volume."""
        weights = (self.volumes + 1e-9) * series_mask[self.series_indices]
        if not weights.any():
            return None
        weights = weights / weights.sum()
        variance = self.between_variance * weights**2 @ self.shrinkages
        variance += max(self.pooled_variance * (weights @ self.shrinkages) ** 2, self.common_variance)
        half_width = stdtrit(max(1, self.period_count - 1), 0.975) * variance**0.5
        value = float(weights @ self.values)
        return Estimate(value, float(value - half_width), float(value + half_width))


def estimate_uplifts(panel: Panel, events: Sequence[PlannedEvent], name: str) -> PooledSlopes | None:
    """Return the relative rise of a day's sales during the events called ``name``, or None if none has sales."""
    scopes = frozenset(event.scope for event in events if event.name == name)
    past_events = tuple(event for event in events if parse_timestamp(event.start) < panel.history_edges[-1])

    def compute_slopes() -> PooledSlopes | None:
        lookup = SeriesLookup(panel)
        series_indices = np.flatnonzero(np.any(list(map(lookup.compute_series_mask, scopes)), axis=0))
        own_events = [event for event in past_events if event.name == name]
        if not (own_events and len(series_indices)):
            return None
        other_events = [event for event in past_events if event.name != name]
        coverage = _compute_coverage(panel, own_events, series_indices)
        values = panel.values[series_indices, -MAX_HISTORY_PERIODS:].copy()
        values[_compute_coverage(panel, other_events, series_indices) > 0] = np.nan
        baseline = _compute_baseline(np.where(coverage > 0, np.float32(np.nan), values), panel.period)
        volumes = compute_observed_mean(abs(baseline), default=0)
        scales = np.where(volumes > 0, volumes, np.nan)[:, None]
        return _fit_pooled_slopes(
            coverage * baseline / scales, (values - baseline) / scales, series_indices, volumes
        )

    return panel.memoize_result((PlannedEvent, name, scopes, past_events), compute_slopes)


def estimate_elasticities(valuation: Valuation, events: Sequence[PlannedEvent]) -> PooledSlopes | None:
    """Regress the changes in log units on those in log price, outside ``events``. None if no price has changed."""
    panel = valuation.dataset.panel
    if not valuation.columns.price:
        return None
    series_indices = np.arange(panel.series_count)
    periods = np.arange(panel.history_length)[-MAX_HISTORY_PERIODS:]
    prices = valuation.get_covariate(valuation.columns.price).get_values(series_indices[:, None], periods)
    units = np.where(_compute_coverage(panel, events, series_indices) > 0, np.nan, panel.values[:, periods])
    stride = _COMPARABLE_STRIDES.get(panel.period, 1)
    log_prices, log_units = (
        np.log(np.where(values > 0, values, np.nan), dtype=np.float32) for values in (prices, units)
    )
    price_changes, unit_changes = (logs[:, stride:] - logs[:, :-stride] for logs in (log_prices, log_units))
    price_changes[abs(price_changes) < MIN_PRICE_CHANGE] = 0
    return _fit_pooled_slopes(
        price_changes, unit_changes, series_indices, compute_observed_mean(abs(units), default=0)
    )


def _compute_coverage(panel: Panel, events: Sequence[PlannedEvent], series_indices: Ints) -> Floats:
    """Return the series × recent history periods: the fraction of each period that ``events`` cover."""
    edges = panel.history_edges[-MAX_HISTORY_PERIODS - 1 :]
    lookup = SeriesLookup(panel)
    coverage = np.zeros((len(series_indices), len(edges) - 1), np.float32)
    for event in events:
        fractions = np.diff(edges.clip(parse_timestamp(event.start), parse_timestamp(event.stop))) / np.diff(
            edges
        )
        periods = np.flatnonzero(fractions)
        coverage[np.ix_(lookup.compute_series_mask(event.scope)[series_indices], periods)] += fractions[
            periods
        ]
    return np.minimum(coverage, 1)


def _compute_baseline(values: Floats, period: Period) -> Floats:
    """Return what each cell would usually be: its neighbours' mean, times the season that the other years show."""
    stride = _COMPARABLE_STRIDES.get(period, 1)
    is_observed = ~np.isnan(values)
    observed_values = np.nan_to_num(values)
    sums, counts = np.zeros((2, *values.shape), np.float32)
    for shift in range(stride, NEIGHBOUR_COUNT * stride + 1, stride):
        for target, source in ((np.s_[:, shift:], np.s_[:, :-shift]), (np.s_[:, :-shift], np.s_[:, shift:])):
            sums[target] += observed_values[source]
            counts[target] += is_observed[source]
    baseline = divide_safely(sums, counts)
    for phase in range(min(stride, values.shape[1])):
        # A long event has no neighbours in its middle.
        means = baseline[:, phase::stride]
        bridged_means = (fill_forward(means) + fill_forward(means[:, ::-1])[:, ::-1]) / 2
        baseline[:, phase::stride] = np.where(np.isnan(means), bridged_means, means)
    if stride > 1:
        return baseline
    is_observed &= ~np.isnan(baseline)
    phases = np.arange(values.shape[1]) % period.periods_per_year
    actual_totals, baseline_totals = (
        np.bincount(phases, totals)[phases] - totals
        for totals in (
            np.where(is_observed, cells, 0).sum(axis=0, dtype=float) for cells in (values, baseline)
        )
    )
    return baseline * np.where(baseline_totals > 1e-9, divide_safely(actual_totals, baseline_totals, 1), 1)


def _fit_pooled_slopes(
    inputs: Floats, outputs: Floats, series_indices: Ints, volumes: Floats
) -> PooledSlopes | None:
    """Fit each row through the origin, and shrink the slopes to their mean as in a random-effects meta-analysis."""
    is_observed = ~np.isnan(inputs + outputs)
    inputs, outputs = (np.where(is_observed, values, 0) for values in (inputs, outputs))
    input_squares = (inputs**2).sum(axis=1, dtype=float)
    has_evidence = (input_squares > 1e-9) & (is_observed.sum(axis=1) > 2)
    if not has_evidence.any():
        return None
    inputs, outputs, is_observed, input_squares = (
        values[has_evidence] for values in (inputs, outputs, is_observed, input_squares)
    )
    slopes = (inputs * outputs).sum(axis=1, dtype=float) / input_squares
    residuals = outputs - slopes[:, None] * inputs
    variances = (residuals**2).sum(axis=1) / (is_observed.sum(axis=1) - 1) / input_squares + 1e-10
    weights = 1 / variances
    excess = weights @ (slopes - np.average(slopes, weights=weights)) ** 2 - (len(slopes) - 1)
    between_variance = max(0.0, excess / max(weights.sum() - weights @ weights / weights.sum(), 1e-12)) * (
        len(slopes) > 1
    )
    weights = 1 / (variances + between_variance)
    pooled_slope = np.average(slopes, weights=weights)

    period_counts = is_observed.sum(axis=0)
    mean_residuals = residuals.sum(axis=0)[period_counts > 0] / period_counts[period_counts > 0]
    common_variance = np.mean(mean_residuals**2) * (inputs.sum(axis=0) ** 2).sum() / input_squares.sum() ** 2
    shrinkages = np.ones(len(series_indices))
    shrinkages[has_evidence] = variances * weights
    values = np.full(len(series_indices), pooled_slope)
    values[has_evidence] += (1 - shrinkages[has_evidence]) * (slopes - pooled_slope)
    return PooledSlopes(
        series_indices=series_indices,
        values=values,
        volumes=volumes,
        shrinkages=shrinkages,
        between_variance=float(between_variance),
        pooled_variance=float(1 / weights.sum()),
        common_variance=float(common_variance),
        period_count=len(mean_residuals),
    )
