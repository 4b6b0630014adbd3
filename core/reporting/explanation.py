"""Decomposes a forecast into labelled contributions, and ranks a model's inputs by importance."""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints, compute_observed_mean, count_observed, iter_row_blocks
from core.common.progress import Progress
from core.ensembles.importance import compute_importance_shares
from core.features.covariates import EffectType
from core.features.history import DEFAULT_ROLLING_WINDOWS
from core.models.base import Effects
from core.models.forecast import Forecast, ForecastSource
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import build_plan
from core.planning.query import PlanLine, query_plan
from core.preprocessing.closures import detect_closures
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections
from core.reporting.promotion_uplift import compute_promotion_uplift, detect_past_promotions
from core.reporting.sampling import sample_by_size
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Selection
from core.timeseries.panel import Panel
from core.timeseries.resampler import PeriodResampler

ACTUALS_LABEL = "sales so far"
CLOSURE_LABEL = "closed"
PAST_PROMOTIONS_LABEL = "past promotions"
PEERS_LABEL = "similar series"
# A cell is one series in one period. A tree model needs several milliseconds to compute a cell's effects.
MAX_EXPLAINED_CELLS = 200
# With a smaller share of the baseline's periods unpromoted, their mean is too noisy to report.
MIN_UNPROMOTED_SHARE = 0.25


@dataclass(frozen=True)
class ForecastExplanation:
    """A sum of forecast cells, decomposed so that ``forecast = baseline + sum(contributions.values())``.

    ``baseline`` is the same sum with each cell replaced by its series' mean over the last
    ``baseline_period_count`` observed periods.
    """

    baseline: float
    baseline_period_count: int
    contributions: dict[str, float]
    forecast: float
    # The number of cells that the model forecast, and the number of those whose effects were computed.
    modelled_cell_count: int
    explained_cell_count: int

    @property
    def is_estimated(self) -> bool:
        """Whether the division among the effects is from a sample. The baseline, promotion and sum are exact."""
        return self.explained_cell_count < self.modelled_cell_count


class ForecastExplainer:
    """Explains the numbers of one result. The promotion uplift needs a prediction, so it is computed only once."""

    def __init__(self, result: ForecastResult) -> None:
        self.result = result
        self._promotion_uplift: Floats | None = None

    def explain_date_range(
        self, selection: Selection, date_ranges: DateRanges, range_index: int, progress: Progress
    ) -> ForecastExplanation:
        """Decompose the unadjusted ``PlanLine.FINAL`` of ``selection`` in one of ``date_ranges``.

        If that range has begun, its actuals are the last contribution.
        """
        result = self.result
        history = result.history
        if self._promotion_uplift is None:
            self._promotion_uplift = compute_promotion_uplift(
                result.forecast,
                history,
                result.dataset.import_config.corrections,
                progress.create_silent_subtask(),
            )
        horizon_edges = history.period_edges[history.history_length :]
        is_own_period = date_ranges.period is history.period
        cutoff = horizon_edges[0] if is_own_period else result.dataset.actuals_end
        future_edges = np.maximum(date_ranges.edges, cutoff)
        step_edges = PeriodResampler.build_from_boundaries(horizon_edges, future_edges).edges
        start, end = step_edges[range_index : range_index + 2]
        steps = np.arange(history.horizon)
        step_shares = np.clip(end - steps, 0, 1) - np.clip(start - steps, 0, 1)
        series_indices = _find_series_indices(history, selection)
        explanation = _explain_cells(
            result.forecast, history, self._promotion_uplift, series_indices, step_shares, progress
        )
        if date_ranges.edges[range_index] >= cutoff:
            return explanation
        aggregate = query_plan(build_plan(result, PlanConfig()), selection, date_ranges, [PlanLine.ACTUALS])
        actuals = float(np.nan_to_num(aggregate[PlanLine.ACTUALS][0, range_index]))
        return replace(
            explanation,
            contributions=explanation.contributions | {ACTUALS_LABEL: actuals},
            forecast=explanation.forecast + actuals,
        )


def explain_forecast(
    forecast: Forecast,
    history: Panel,
    series_index: int,
    horizon_step: int,
    corrections: Corrections = DEFAULT_CORRECTIONS,
) -> ForecastExplanation:
    """Decompose ``forecast.values[series_index, horizon_step]``. ``corrections`` must be those of the fit."""
    progress = Progress()
    promotion_uplift = compute_promotion_uplift(forecast, history, corrections, progress)
    step_shares = (np.arange(history.horizon) == horizon_step).astype(float)
    return _explain_cells(
        forecast, history, promotion_uplift, np.array([series_index]), step_shares, progress
    )


def _explain_cells(
    forecast: Forecast,
    history: Panel,
    promotion_uplift: Floats,
    series_indices: Ints,
    step_shares: Floats,
    progress: Progress,
) -> ForecastExplanation:
    """Decompose ``sum(forecast.values[series_indices] * step_shares)``.

    The residual that the model's effects do not explain is attributed to the level or, for a series that was
    forecast from its peers, to those.
    """
    steps = np.flatnonzero(step_shares)
    shares = step_shares[steps]
    recent_means, unpromoted_means, baseline_period_count = _compute_recent_means(
        history, series_indices, progress
    )
    baselines = recent_means[:, None] * shares
    values = forecast.values[np.ix_(series_indices, steps)] * shares
    uplifts = promotion_uplift[np.ix_(series_indices, steps)] * shares
    changes = values - baselines

    is_closed = values == 0
    if is_closed.any():
        is_closed &= detect_closures(history)[np.ix_(series_indices, history.history_length + steps)]
    sources = forecast.sources[series_indices, None]
    is_from_peers = (sources == ForecastSource.PEERS) & ~is_closed
    is_own_forecast = ~is_from_peers & ~is_closed

    # The baseline is part of the size, because a cell that is forecast near zero can have large negative effects.
    sizes = np.abs(values) + np.abs(baselines)
    is_modelled = (sources == ForecastSource.MODEL) & ~is_closed & (sizes > 0)
    rows, columns, weights = _sample_cells(changes - uplifts, sizes, is_modelled)
    effects = _sum_effects(
        forecast, series_indices[rows], steps[columns], weights * shares[columns], progress
    )
    effects[EffectType.PROMOTION] = float(uplifts[is_own_forecast].sum())

    contributions = {}
    # The baseline includes past promotions, whose removal would otherwise appear as a fall in the level.
    past_promotions = float(((unpromoted_means - recent_means)[:, None] * shares)[is_modelled].sum())
    if past_promotions:
        contributions[PAST_PROMOTIONS_LABEL] = past_promotions
    if is_own_forecast.any():
        effects.pop(EffectType.LEVEL, None)
        explained_change = past_promotions + sum(effects.values())
        contributions[EffectType.LEVEL.value] = float(changes[is_own_forecast].sum()) - explained_change
    contributions |= {
        effect_type.value: effects[effect_type] for effect_type in EffectType if effects.get(effect_type)
    }
    for label, cell_mask in ((PEERS_LABEL, is_from_peers), (CLOSURE_LABEL, is_closed)):
        if cell_mask.any():
            contributions[label] = float(changes[cell_mask].sum())
    return ForecastExplanation(
        baseline=float(baselines.sum()),
        baseline_period_count=baseline_period_count,
        contributions=contributions,
        forecast=float(values.sum()),
        modelled_cell_count=int(is_modelled.sum()),
        explained_cell_count=len(weights),
    )


def compute_importance_percentages(forecast: Forecast) -> dict[str, float]:
    """Return each input's share of the total importance in percent, in descending order.

    The result is empty for a model that reports no positive importance.
    """
    shares = compute_importance_shares(forecast)
    return {name: 100 * shares[name] for name in sorted(shares, key=lambda name: -shares[name])}


def _find_series_indices(history: Panel, selection: Selection) -> Ints:
    if selection.row is None:
        return np.arange(history.series_count)
    level = history.get_level(selection.columns)
    return np.flatnonzero(level.group_indices == selection.row) if level else np.array([selection.row])


def _compute_recent_means(
    history: Panel, series_indices: Ints, progress: Progress
) -> tuple[Floats, Floats, int]:
    """Return each series' recent mean, that of its unpromoted periods, and the most periods that a mean covers.

    Both means are 0 for a series without history.
    """
    window_length = DEFAULT_ROLLING_WINDOWS[history.period][-1]
    means = np.empty(len(series_indices))
    unpromoted_means = np.empty_like(means)
    max_period_count = 0
    for block in iter_row_blocks(len(series_indices), history.history_length):
        progress.check_cancelled()
        values = history.values[series_indices[block]]
        rank_from_end = np.cumsum(~np.isnan(values[:, ::-1]), axis=1, dtype=np.int32)[:, ::-1]
        values = np.where(rank_from_end <= window_length, values, np.nan)
        unpromoted_values = np.where(detect_past_promotions(history, series_indices[block]), np.nan, values)
        period_counts = count_observed(values)
        is_reliable = count_observed(unpromoted_values) >= MIN_UNPROMOTED_SHARE * period_counts
        means[block] = compute_observed_mean(values)
        unpromoted_means[block] = np.where(
            is_reliable, compute_observed_mean(unpromoted_values), means[block]
        )
        max_period_count = max(max_period_count, int(period_counts.max()))
    return np.nan_to_num(means), np.nan_to_num(unpromoted_means), max_period_count


def _sample_cells(changes: Floats, sizes: Floats, cell_mask: Bools) -> tuple[Ints, Ints, Floats]:
    """Return the rows, columns and weights of a sample of ``cell_mask``.

    It is stratified by the relative change from the baseline, so that rare peaks get their share of the sample.
    """
    rows, columns = np.nonzero(cell_mask)
    cell_sizes = sizes[cell_mask]
    sample_indices, weights = sample_by_size(cell_sizes, changes[cell_mask] / cell_sizes, MAX_EXPLAINED_CELLS)
    return rows[sample_indices], columns[sample_indices], weights


def _sum_effects(
    forecast: Forecast, series_indices: Ints, steps: Ints, weights: Floats, progress: Progress
) -> Effects:
    """The three arrays have one element for each cell."""
    totals: Effects = {}
    cells = zip(series_indices.tolist(), steps.tolist(), weights.tolist(), strict=True)
    for cell_index, (series_index, step, weight) in enumerate(cells):
        progress.report_fraction(cell_index / len(weights))
        for effect_type, effect in forecast.compute_effects(series_index, step).items():
            totals[effect_type] = totals.get(effect_type, 0) + weight * effect
    return totals
