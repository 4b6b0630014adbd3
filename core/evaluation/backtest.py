"""The predictions of all models on the same backtest folds, and the scores that derive from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from core.common.arrays import Floats, divide_safely
from core.evaluation.metrics import METRICS, EvaluationSplit, Metric
from core.evaluation.windows import Window
from core.models.base import Model
from core.models.forecast import Forecast, ForecastSource, MemberFailure

FALLBACK_SOURCES = (ForecastSource.TOO_SHORT, ForecastSource.FAILED)


@dataclass(frozen=True, eq=False)
class StandaloneBacktest:
    """A model's folds on the windows that it has when it is not compared with other models."""

    windows: tuple[Window, ...]
    folds: tuple[Forecast, ...]


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One model's forecast and backtest folds, or its ``failure_message`` if it has no forecast."""

    label: str
    title: str
    settings_text: str
    forecast: Forecast | None = None
    folds: tuple[Forecast, ...] = ()
    failure_message: str = ""
    # The model as it was run, after any tuning.
    model: Model | None = None
    # The source of the forecast's weights, reconciliation and intervals. None if that source is ``folds``.
    standalone_backtest: StandaloneBacktest | None = None
    # ``IntervalScores.pinball`` in the last fold, if there is one.
    pinball: float | None = None

    @property
    def member_failures(self) -> list[MemberFailure]:
        """One failure for each member that failed in any fold or in the forecast, preferring the latest."""
        forecasts = (*self.folds, self.forecast) if self.forecast else ()
        failures = {
            failure.member_id: failure for forecast in forecasts for failure in forecast.member_failures
        }
        return list(failures.values())

    @cached_property
    def fold_predictions(self) -> Floats:
        """The predictions as series × the periods of all folds, in order."""
        return np.hstack([fold.values for fold in self.folds])


@dataclass(frozen=True, eq=False)
class Backtest:
    splits: tuple[EvaluationSplit, ...]
    model_results: tuple[ModelResult, ...]
    baseline: ModelResult
    # The leaderboard is sorted by this metric.
    metric: Metric
    # The split of each window in the models' standalone backtests. The leaderboard does not use them.
    standalone_splits: dict[Window, EvaluationSplit]

    @property
    def windows(self) -> tuple[Window, ...]:
        return tuple(Window(split.panel.history_length, split.panel.horizon) for split in self.splits)

    @cached_property
    def actuals(self) -> Floats:
        return np.hstack([split.actuals for split in self.splits]).astype(float)

    @cached_property
    def period_indices(self) -> np.ndarray:
        return np.concatenate(
            [split.panel.history_length + np.arange(split.panel.horizon) for split in self.splits]
        )

    def get_calibration_folds(self, model_result: ModelResult) -> list[tuple[EvaluationSplit, Forecast]]:
        """Return the folds that calibrate the intervals of ``model_result``, each with its split."""
        if standalone := model_result.standalone_backtest:
            splits = [self.standalone_splits[window] for window in standalone.windows]
            return list(zip(splits, standalone.folds, strict=True))
        return list(zip(self.splits, model_result.folds, strict=True))

    def compute_score(self, model_result: ModelResult, metric: Metric) -> float:
        return metric.compute_mean_score(self.splits, (fold.values for fold in model_result.folds))

    def compute_bias(self, model_result: ModelResult) -> float:
        """Return the total error as a percentage of the absolute actuals."""
        errors = model_result.fold_predictions - self.actuals
        return float(100 * divide_safely(np.nansum(errors), np.nansum(abs(self.actuals))))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """One row per model, indexed by label, best first.

        Percentages are on a scale of 100. A failed model has a failure message and no scores.
        """
        baseline_score = self.compute_score(self.baseline, self.metric)
        table = pd.DataFrame(
            [self._build_leaderboard_row(result, baseline_score) for result in self.model_results],
            index=[result.label for result in self.model_results],
        )
        numeric_columns = [*METRICS, "r2", "bias", "gain", "seconds", "fell_back", "pinball"]
        table = table.reindex(columns=["model", *numeric_columns, "settings", "failure", "failed_members"])
        table = table.astype(dict.fromkeys(numeric_columns, float))
        return table.sort_values(["failure", self.metric.name], kind="stable")

    def _build_leaderboard_row(self, model_result: ModelResult, baseline_score: float) -> dict[str, object]:
        row: dict[str, object] = {
            "model": model_result.label,
            "settings": model_result.settings_text,
            "failure": model_result.failure_message,
            "failed_members": "; ".join(
                f"{failure.member_id}: {failure.message}" for failure in model_result.member_failures
            ),
        }
        if not model_result.forecast:
            return row
        forecasts = (model_result.forecast, *model_result.folds)
        row["seconds"] = sum(forecast.elapsed_seconds for forecast in forecasts)
        row["fell_back"] = np.isin(model_result.forecast.sources, FALLBACK_SOURCES).sum()
        row["pinball"] = model_result.pinball
        if not self.splits:
            return row
        return row | self._compute_leaderboard_scores(model_result, baseline_score)

    def _compute_leaderboard_scores(
        self, model_result: ModelResult, baseline_score: float
    ) -> dict[str, float]:
        """Return every metric, R², the bias and the gain over ``baseline_score``, by column name."""
        scores = {name: self.compute_score(model_result, metric) for name, metric in METRICS.items()}
        errors = model_result.fold_predictions - self.actuals
        residual_sum_of_squares = np.nansum(errors**2)
        total_sum_of_squares = np.nansum((self.actuals - np.nanmean(self.actuals)) ** 2)
        scores["r2"] = float(1 - divide_safely(residual_sum_of_squares, total_sum_of_squares))
        scores["bias"] = self.compute_bias(model_result)
        scores["gain"] = 100 * (1 - scores[self.metric.name] / baseline_score) if baseline_score else np.nan
        return scores

    def compute_wape_by_step(self, model_result: ModelResult) -> Floats:
        """Return the WAPE at each horizon step, over all series and folds."""

        def sum_absolute_by_step(values: Floats) -> Floats:
            return np.nansum(abs(values).reshape(len(self.actuals), len(self.splits), -1), axis=(0, 1))

        absolute_errors = sum_absolute_by_step(model_result.fold_predictions - self.actuals)
        return 100 * divide_safely(absolute_errors, sum_absolute_by_step(self.actuals))

    def compute_errors_by_group(self, model_result: ModelResult, groups: Sequence[object]) -> pd.DataFrame:
        """Return the sales, absolute error, WAPE and bias of each group, largest error first.

        ``groups`` holds the group label of each series.
        """
        errors = model_result.fold_predictions - self.actuals
        values_by_column = {"sales": abs(self.actuals), "error": abs(errors), "bias": errors}
        series_sums = pd.DataFrame(
            {name: np.nansum(values, axis=1) for name, values in values_by_column.items()}
        )
        table = series_sums.groupby(np.asarray(groups), sort=False).sum()
        sales = table["sales"].to_numpy()
        table = table.assign(
            wape=100 * divide_safely(table["error"].to_numpy(), sales),
            bias=100 * divide_safely(table["bias"].to_numpy(), sales),
        )
        return table[["sales", "error", "wape", "bias"]].sort_values("error", ascending=False, kind="stable")
