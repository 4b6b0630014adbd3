"""The prediction intervals and quantiles of one forecast, at any level and over any run of periods."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from threading import RLock

import numpy as np

from core.common.arrays import Bools, Floats, fill_forward
from core.evaluation.metrics import EvaluationSplit
from core.models.forecast import Forecast
from core.postprocessing.coherence import clip_to_part_bounds, find_parent_indices
from core.postprocessing.intervals import (
    INTERVAL_QUANTILES,
    IntervalScores,
    compute_intervals,
    score_intervals,
)
from core.postprocessing.resampling import compute_resampled_intervals
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import count_recent_periods
from core.preprocessing.closures import detect_closures
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections, preprocess_history
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel
from core.timeseries.resampler import PeriodResampler

# The sample of the forecast, and that of each backtest fold.
type Samples = tuple[CalibrationSample, list[CalibrationSample]]
type BoundsCache = dict[tuple[Level | None, bytes | None], dict[str, Floats]]


class IntervalCalibrator:
    """Calibrates on the forecast's backtest folds, and memoises the results. A ``level`` of None is the series.

    The anomalies that ``corrections`` masks are left out of the scales and the fold errors. Several jobs may ask at
    once, so a lock makes each result be computed only once.
    """

    def __init__(
        self,
        history: Panel,
        forecast: Forecast,
        folds: Sequence[tuple[EvaluationSplit, Forecast]],
        corrections: Corrections = DEFAULT_CORRECTIONS,
    ) -> None:
        self._history = history
        self._forecast = forecast
        self._folds = folds
        self._corrections = corrections
        self._season_length = history.period.season_length
        self._lock = RLock()
        self._samples: dict[Level | None, Samples] = {}
        self._masked_samples: dict[Level | None, Samples] = {}
        self._intervals: BoundsCache = {}

    def get_samples(self, level: Level | None = None) -> Samples:
        """Return the samples summed to ``level``, with their anomalies."""
        with self._lock:
            if level not in self._samples:
                if level:
                    sample, folds = self.get_samples()
                    self._samples[level] = (
                        _sum_sample(sample, level),
                        [_sum_sample(fold, level) for fold in folds],
                    )
                else:
                    self._samples[level] = (
                        _build_sample(self._history, self._forecast),
                        [_build_sample(split.panel, fold, split.actuals) for split, fold in self._folds],
                    )
            return self._samples[level]

    def get_intervals(
        self, level: Level | None = None, resampler: PeriodResampler | None = None
    ) -> dict[str, Floats]:
        """Return groups × periods for each name in INTERVAL_QUANTILES, or groups × ``resampler``'s periods."""
        with self._lock:
            return self._get_bounds(level, resampler, INTERVAL_QUANTILES, self._intervals)

    def compute_quantiles(
        self, probabilities: Sequence[float], period_count: int, level: Level | None = None
    ) -> Floats:
        """Return groups × probabilities: the quantiles of the total over the first ``period_count`` periods."""
        if not 1 <= period_count <= self._history.horizon:
            raise ValueError(f"{period_count=} is outside 1 to the horizon, {self._history.horizon}")
        if not all(0 < probability < 1 for probability in probabilities):
            raise ValueError(f"{probabilities=} must be strictly between 0 and 1")
        quantiles = INTERVAL_QUANTILES | {str(probability): probability for probability in probabilities}
        resampler = None
        if period_count > 1:
            edges = self._history.period_edges[self._history.history_length :]
            resampler = PeriodResampler.build_from_boundaries(edges, edges[[0, period_count]])
        bounds = self._get_bounds(level, resampler, quantiles, cache={})
        return np.column_stack([bounds[str(probability)][:, 0] for probability in probabilities])

    def compute_period_quantiles(self, probabilities: Sequence[float]) -> list[Floats]:
        """Return series × horizon for each of ``probabilities``."""
        quantiles = {str(probability): probability for probability in probabilities}
        return list(self._get_bounds(None, None, quantiles, cache={}).values())

    def compute_coverage(self) -> float:
        """Return the share of the last fold's actuals inside the 80% interval, or NaN with under two folds."""
        return self.backtest_scores.coverage if len(self._folds) > 1 else np.nan

    @cached_property
    def backtest_scores(self) -> IntervalScores:
        """There must be at least one fold."""
        folds = self.get_masked_samples(None)[1]
        # An anomaly is not calibrated on, but it is an actual that the interval missed.
        last_fold = replace(folds[-1], actuals=self._folds[-1][0].actuals)
        return score_intervals([*folds[:-1], last_fold], self._season_length)

    def _get_bounds(
        self,
        level: Level | None,
        resampler: PeriodResampler | None,
        quantiles: dict[str, float],
        cache: BoundsCache,
    ) -> dict[str, Floats]:
        key = level, resampler.edges.tobytes() if resampler else None
        if key not in cache:
            sample, folds = self.get_masked_samples(level)
            if resampler:
                input_bounds = self._get_bounds(level, None, quantiles, cache)
                bounds = compute_resampled_intervals(
                    sample, folds, resampler, self._season_length, quantiles, input_bounds
                )
            else:
                bounds = compute_intervals(sample, folds, self._season_length, quantiles)
            # The series come last, so that their limits hold where those of two crossed levels conflict.
            for part_level in (*self._history.levels, None) if level else ():
                if level and (parent_indices := find_parent_indices(level, part_level)) is not None:
                    part_forecast = self.get_masked_samples(part_level)[0].forecast
                    if resampler:
                        part_forecast = resampler.resample_values(
                            part_forecast[:, : int(resampler.edges[-1])]
                        )
                    part_bounds = self._get_bounds(part_level, resampler, quantiles, cache)
                    bounds = clip_to_part_bounds(
                        bounds, part_bounds, part_forecast, parent_indices, quantiles
                    )
            cache[key] = bounds
        return cache[key]

    @cached_property
    def _anomaly_mask(self) -> Bools:
        return preprocess_history(self._history, self._corrections).anomaly_mask

    def get_masked_samples(self, level: Level | None) -> Samples:
        """Return the samples summed to ``level``, with no anomalies and only the history that calibration reads."""
        horizon = self._history.horizon
        period_count = count_recent_periods(horizon, self._season_length) + horizon
        with self._lock:
            if level not in self._masked_samples:
                sample, folds = self.get_samples()
                sample, *folds = (
                    _mask_sample(each, self._anomaly_mask, period_count, level) for each in (sample, *folds)
                )
                self._masked_samples[level] = sample, folds
            return self._masked_samples[level]


def _build_sample(history: Panel, forecast: Forecast, actuals: Floats | None = None) -> CalibrationSample:
    closed_mask = detect_closures(history)[:, history.history_length :]
    return CalibrationSample(
        history.values, forecast.values, actuals, closed_mask, model_quantiles=forecast.quantiles
    )


def _mask_sample(
    sample: CalibrationSample, anomaly_mask: Bools, period_count: int, level: Level | None
) -> CalibrationSample:
    """Return ``sample`` without its anomalies, cut to ``period_count`` periods of history and summed to ``level``."""
    cutoff = sample.history.shape[1]
    history_mask = anomaly_mask[:, :cutoff][:, -period_count:]
    history = np.where(history_mask, np.float32(np.nan), sample.history[:, -period_count:])
    actuals = sample.actuals
    if actuals is not None:
        actuals = np.where(anomaly_mask[:, cutoff : cutoff + actuals.shape[1]], np.float32(np.nan), actuals)
    if level is None:
        return replace(sample, history=history, actuals=actuals)
    # A missing part would appear as a drop in its group's sales.
    history = np.where(history_mask, fill_forward(history), history)
    return _sum_sample(replace(sample, history=history, actuals=actuals), level)


def _sum_sample(sample: CalibrationSample, level: Level) -> CalibrationSample:
    forecast = sample.forecast
    actuals = sample.actuals
    if actuals is not None:
        # A cell with no actual is left out of both sums.
        forecast = np.where(np.isnan(actuals), 0, forecast)
        actuals = level.sum_by_group(actuals)
    is_group_closed = level.summing_matrix @ np.logical_not(sample.closed_mask) == 0
    return CalibrationSample(
        level.sum_by_group(sample.history),
        level.sum_by_group(forecast.astype(float)),
        actuals,
        is_group_closed,
    )
