"""Error metrics. Each skips the cells whose actual is missing, and is NaN where it is undefined."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.common.arrays import Floats, apply_blockwise, compute_observed_mean, divide_safely
from core.common.formatting import format_localized
from core.features.holidays import build_holiday_mask
from core.models.base import Objective
from core.timeseries.panel import Panel

HOLIDAY_WEIGHT = 5


@dataclass(frozen=True, eq=False)
class EvaluationSplit:
    """A training ``panel`` and the held-out ``actuals`` (series × horizon) that follow its history."""

    panel: Panel
    actuals: Floats

    @cached_property
    def weights(self) -> Floats:
        """The WMAE weights: the weight column if there is one, or else HOLIDAY_WEIGHT on holidays and 1 elsewhere."""
        cutoff = self.panel.history_length
        if self.panel.weight:
            return np.nan_to_num(self.panel.weight.build_dense_array()[:, cutoff:], nan=1)
        return np.where(build_holiday_mask(self.panel)[:, cutoff:], HOLIDAY_WEIGHT, 1.0)

    @cached_property
    def absolute_scale(self) -> Floats:
        """The MASE denominator of each series."""
        return _compute_mean_absolute_difference(self.panel.values, self.panel.period.season_length)

    @cached_property
    def squared_scale(self) -> Floats:
        """The RMSSE denominator of each series."""
        return _compute_mean_squared_difference(self.panel.values)


@apply_blockwise
def _compute_mean_absolute_difference(values: Floats, season_length: int) -> Floats:
    """Return each row's mean absolute difference at lag ``season_length``, or at lag 1 if that is 0 or undefined."""
    seasonal_means = compute_observed_mean(np.abs(values[:, season_length:] - values[:, :-season_length]))
    return np.where(seasonal_means > 0, seasonal_means, compute_observed_mean(np.abs(np.diff(values))))


@apply_blockwise
def _compute_mean_squared_difference(values: Floats) -> Floats:
    return compute_observed_mean(np.diff(values).astype(float) ** 2)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    objective: Objective
    # Its arguments are the actuals, the forecast and the split.
    score_function: Callable[[Floats, Floats, EvaluationSplit], Floats]
    is_percent: bool = False

    def compute_score(self, split: EvaluationSplit, forecast: Floats) -> float:
        return float(self.score_function(split.actuals.astype(float), forecast.astype(float), split))

    def compute_mean_score(self, splits: Sequence[EvaluationSplit], forecasts: Iterable[Floats]) -> float:
        """Return the mean over the splits in which the score is defined."""
        scores = [self.compute_score(split, values) for split, values in zip(splits, forecasts, strict=True)]
        return float(compute_observed_mean(np.array(scores)))

    def format_score(self, score: float) -> str:
        if np.isnan(score):
            return "–"
        if self.is_percent:
            return f"{format_localized(score, ',.1f')}%"
        if abs(score) >= 100:
            return format_localized(score, ",.0f")
        # From 99.95, "#.3g" would round to "100." with a trailing decimal point.
        return format_localized(score, "#.3g" if abs(score) < 99.95 else ".0f")


def _compute_overall_mean(values: Floats) -> Floats:
    return compute_observed_mean(values.ravel())


def _compute_clipped_log(values: Floats) -> Floats:
    return np.log1p(np.maximum(values, 0))


def _compute_wape(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    return 100 * divide_safely(_compute_mae(actuals, forecast, split), _compute_overall_mean(abs(actuals)))


def _compute_mae(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    return _compute_overall_mean(abs(actuals - forecast))


def _compute_wmae(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    weights = np.where(np.isnan(actuals), np.nan, split.weights)
    mean_weighted_error = _compute_overall_mean(weights * abs(actuals - forecast))
    return divide_safely(mean_weighted_error, _compute_overall_mean(weights))


def _compute_rmse(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    return np.sqrt(_compute_overall_mean((actuals - forecast) ** 2))


def _compute_rmsle(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    squared_errors = (_compute_clipped_log(actuals) - _compute_clipped_log(forecast)) ** 2
    return np.sqrt(_compute_overall_mean(squared_errors))


def _compute_smape(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    relative_errors = abs(actuals - forecast) / np.maximum(abs(actuals) + abs(forecast), 1e-12)
    return 200 * _compute_overall_mean(relative_errors)


def _compute_mape(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    return 100 * _compute_overall_mean(divide_safely(abs(actuals - forecast), abs(actuals)))


def _compute_mase(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    mae_by_series = compute_observed_mean(abs(actuals - forecast))
    return _compute_overall_mean(divide_safely(mae_by_series, split.absolute_scale))


def _compute_rmsse(actuals: Floats, forecast: Floats, split: EvaluationSplit) -> Floats:
    mse_by_series = compute_observed_mean((actuals - forecast) ** 2)
    return _compute_overall_mean(np.sqrt(divide_safely(mse_by_series, split.squared_scale)))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("wape", "Error as a share of sales", Objective.ABSOLUTE, _compute_wape, is_percent=True),
        Metric("mae", "Average error", Objective.ABSOLUTE, _compute_mae),
        Metric("wmae", "Weighted average error", Objective.ABSOLUTE, _compute_wmae),
        Metric("rmse", "Root mean squared error", Objective.SQUARED, _compute_rmse),
        Metric("rmsle", "Error on the log scale", Objective.LOG, _compute_rmsle),
        Metric("smape", "Symmetric percentage error", Objective.RELATIVE, _compute_smape, is_percent=True),
        Metric("mape", "Percentage error", Objective.RELATIVE, _compute_mape, is_percent=True),
        Metric("mase", "Scaled average error", Objective.RELATIVE, _compute_mase),
        Metric("rmsse", "Scaled squared error", Objective.SQUARED, _compute_rmsse),
    )
}


def get_objective(metric_name: str | None) -> Objective:
    """Return the metric's objective. The default is squared error, because forecasts of the mean are additive."""
    return METRICS[metric_name].objective if metric_name else Objective.SQUARED
