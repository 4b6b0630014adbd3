"""Learns from the backtest how errors persist, and how far the policy's target must move to do what it promises."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints, divide_safely, has_sales
from core.pipeline.result import ForecastResult
from core.postprocessing.intervals import compute_intervals
from core.preprocessing.corrections import Anomaly, preprocess_history
from core.replenishment.demand import DEMAND_QUANTILES, build_demand_forecast
from core.replenishment.policy import CARRY_OVER_CYCLE_COUNT, OrderObjective, Policy
from core.replenishment.replay import ReplayFold, create_policy_rule, replay_rule, round_to_periods

MAX_SAMPLED_SERIES = 400
# The recent mean of a rule of cover is taken over a quarter of a year, within these numbers of periods.
COVER_HISTORY_RANGE = (3, 28)
PRIOR_CORRELATION = 0.15
MAX_CORRELATION = 0.8
# The weight of the prior, as a number of series in a fold.
PRIOR_SERIES_COUNT = 10
# Standardised errors are clipped, so that one odd sale does not set the correlation.
MAX_SCORE = 4
# In standard deviations of a normal distribution.
CANDIDATE_SHIFTS = np.array([-0.8, -0.4, 0, 0.4, 0.8])
# With this many replayed cycles, half of the best shift is applied.
SHRINKAGE_CYCLE_COUNT = 100
# Too much stock costs for longer than too little if demand then changes, so a rise is applied only in part.
UPWARD_COST_SHIFT_SHARE = 0.5


@dataclass(frozen=True)
class TypicalPolicy:
    """The medians of the items that have ``objective``, so that editing one item does not recalibrate the others."""

    objective: OrderObjective
    lead_time: float
    review_period: float
    target: float
    has_backorders: bool

    def expand_to_series(self, series_count: int) -> Policy:
        values = self.lead_time, self.review_period, self.objective, self.target
        return round_to_periods(Policy(*(np.full(series_count, value) for value in values)))


@dataclass(frozen=True)
class Calibration:
    correlation: float = PRIOR_CORRELATION
    shift: float = 0.0


def get_replay_folds(result: ForecastResult, stop: int | None = None) -> tuple[Ints, list[ReplayFold]]:
    """Return a sample of the series that is even by size, and their backtest folds up to ``stop``, earliest first.

    The other folds calibrate each one's quantiles, so that they are as good as the forecast's own.
    """
    return result.history.memoize_result(
        (ReplayFold, result.effective, stop), lambda: _build_replay_folds(result, stop)
    )


def calibrate_policy(folds: Sequence[ReplayFold], typical: TypicalPolicy) -> Calibration:
    correlation = estimate_correlation(folds, round(typical.lead_time + typical.review_period))
    scores = np.zeros((2, len(CANDIDATE_SHIFTS)))
    cycle_count = 0.0
    for fold in folds:
        fold_scores, fold_cycle_count = _score_shifts(fold, typical, correlation)
        scores += fold_scores
        cycle_count += fold_cycle_count
    if not (cycle_count and scores[1].all()):
        return Calibration(correlation)
    losses = scores[0] / scores[1]
    shifts = np.linspace(CANDIDATE_SHIFTS[0], CANDIDATE_SHIFTS[-1], 61)
    if typical.objective is OrderObjective.COST:
        distances = np.polynomial.Polynomial.fit(CANDIDATE_SHIFTS, losses, 3)(shifts)
    else:
        distances = abs(np.interp(shifts, CANDIDATE_SHIFTS, losses) - (1 - typical.target))
    # Among shifts that do equally well, the smallest wins.
    best_shift = shifts[(distances + 1e-6 * abs(shifts)).argmin()]
    if typical.objective is OrderObjective.COST and best_shift > 0:
        best_shift *= UPWARD_COST_SHIFT_SHARE
    return Calibration(correlation, float(best_shift * cycle_count / (cycle_count + SHRINKAGE_CYCLE_COUNT)))


def estimate_correlation(folds: Sequence[ReplayFold], period_count: int) -> float:
    """Return the mean correlation between a series' errors that are fewer than ``period_count`` periods apart."""
    products = squares = series_count = 0.0
    for fold in folds:
        errors = divide_safely(fold.actuals - fold.demand.means, fold.demand.deviations)
        scores = errors.clip(-MAX_SCORE, MAX_SCORE)
        series_count += np.count_nonzero((~np.isnan(scores)).sum(axis=1) > 1)
        for lag in range(1, min(max(period_count, 2), scores.shape[1])):
            early_scores, late_scores = scores[:, :-lag], scores[:, lag:]
            pair_count = max(period_count, 2) - lag
            products += pair_count * np.nansum(early_scores * late_scores)
            squares += pair_count * np.nansum(early_scores**2 + late_scores**2) / 2
    if not squares:
        return PRIOR_CORRELATION
    weight = series_count / (series_count + PRIOR_SERIES_COUNT)
    return float(np.clip(weight * products / squares + (1 - weight) * PRIOR_CORRELATION, 0, MAX_CORRELATION))


def _score_shifts(fold: ReplayFold, typical: TypicalPolicy, correlation: float) -> tuple[Floats, float]:
    """Return the numerator and the denominator of each candidate's loss, and the number of cycles of one."""
    series_count = len(fold.actuals)
    fold = fold.select_series(np.tile(np.arange(series_count), len(CANDIDATE_SHIFTS)))
    policy = typical.expand_to_series(len(fold.actuals)).shift_targets(
        np.repeat(CANDIDATE_SHIFTS, series_count)
    )
    # Service is judged on the forecast as it was made, because a corrected one would seem to have spare buffer. Cost
    # is not, because stock from a forecast that is never corrected would pile up.
    rule = create_policy_rule(
        fold, policy, correlation, follows_sales=typical.objective is OrderObjective.COST
    )
    pack_sizes = fold.demand.is_whole.astype(float)
    outcome = replay_rule(fold, policy, rule, typical.has_backorders, 0 * pack_sizes, pack_sizes)
    match typical.objective:
        case OrderObjective.CYCLE_SERVICE:
            parts = outcome.short_cycle_counts, outcome.cycle_counts
        case OrderObjective.FILL_RATE:
            parts = outcome.shortages, outcome.demand
        case OrderObjective.COST:
            holding_cost = (1 / typical.target - 1) / policy.review_periods
            # Stock that outlasts the fold is still paid for, at the rate at which it was selling.
            rates = divide_safely(outcome.demand, outcome.period_counts, np.inf)[:, None]
            later_sales = rates * (1 + np.arange(CARRY_OVER_CYCLE_COUNT * int(typical.review_period)))
            later_stock = np.maximum(outcome.final_stock[:, None] - later_sales, 0).sum(axis=1)
            parts = outcome.shortages + holding_cost * (outcome.closing_stock + later_stock), outcome.demand
    sums = np.reshape(parts, (2, len(CANDIDATE_SHIFTS), series_count)).sum(axis=2)
    return sums, float(outcome.cycle_counts[:series_count].sum())


def _build_replay_folds(result: ForecastResult, stop: int | None) -> tuple[Ints, list[ReplayFold]]:
    history = result.history
    season_length = history.period.season_length
    recent_count = int(np.clip(history.period.periods_per_year // 4, *COVER_HISTORY_RANGE))
    samples = result.calibrator.get_masked_samples(None)[1][:stop]
    if not samples:
        return np.zeros(0, int), []
    # The sample depends only on what was known before the first fold.
    sizes = np.nan_to_num(samples[0].forecast).sum(axis=1)
    candidates = np.argsort(sizes, kind="stable")[np.count_nonzero(~has_sales(sizes.clip(min=0))) :]
    positions = (np.arange(MAX_SAMPLED_SERIES) + 0.5) / MAX_SAMPLED_SERIES * len(candidates)
    rows = np.unique(candidates[positions.astype(int)]) if len(candidates) else candidates
    if not len(rows):
        return rows, []
    samples = [sample.select_series(rows) for sample in samples]
    values = np.where(_find_censored_cells(result)[rows], np.nan, history.values[rows]).astype(float)
    folds = []
    splits = result.backtest.get_calibration_folds(result.effective)[:stop]
    for index, (sample, (split, _)) in enumerate(zip(samples, splits, strict=True)):
        cutoff = split.panel.history_length
        other_samples = [*samples[:index], *samples[index + 1 :]]
        bounds = compute_intervals(
            replace(sample, actuals=None), other_samples, season_length, DEMAND_QUANTILES
        )
        actuals = values[:, cutoff : cutoff + split.panel.horizon]
        demand = build_demand_forecast(sample, bounds.values(), season_length)
        folds.append(ReplayFold(demand, actuals, values[:, :cutoff][:, -recent_count:]))
    return rows, folds


def _find_censored_cells(result: ForecastResult) -> Bools:
    """A spike is demand that stock had to meet, so only the anomalies that hide demand are left out."""
    preprocessed = preprocess_history(result.history, result.dataset.import_config.corrections)
    return preprocessed.build_mask(
        *(kind for kind in preprocessed.anomaly_indices if kind is not Anomaly.OUTLIER)
    )
