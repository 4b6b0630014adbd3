"""The output of a run: every model's forecast and backtest."""

from dataclasses import dataclass, replace
from functools import cached_property

from core.evaluation.backtest import Backtest, ModelResult
from core.ingestion.dataset import Dataset
from core.models.forecast import Forecast
from core.pipeline.config import ForecastConfig
from core.pipeline.pinned_forecasts import PinnedForecast, overlay_pinned_forecasts
from core.postprocessing.calibrator import IntervalCalibrator
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class ForecastResult:
    config: ForecastConfig
    dataset: Dataset
    # The dataset's panel as the models saw it: with holidays, and with the periods before a launch missing.
    history: Panel
    backtest: Backtest
    # The models' labels in leaderboard order.
    ranking: tuple[str, ...]
    # True for a forecast that has no backtest yet, from the members that have finished so far.
    is_provisional: bool = False
    # One for each of ``config.pins``.
    pinned_forecasts: tuple[PinnedForecast, ...] = ()
    # True if the dataset's prices are a scenario's, which already include those that the plan has adopted.
    is_scenario: bool = False

    @property
    def successful_results(self) -> dict[str, ModelResult]:
        """The results that have a forecast, by label, best first."""
        by_label = {result.label: result for result in self.backtest.model_results if result.forecast}
        return {label: by_label[label] for label in self.ranking if label in by_label}

    @property
    def selected(self) -> ModelResult:
        """The model that the configuration names, or else the best one."""
        results = self.successful_results
        return results.get(self.config.selected_model or "") or next(iter(results.values()))

    @cached_property
    def effective(self) -> ModelResult:
        """The selected model's result, with the pinned series forecast by their own models."""
        return overlay_pinned_forecasts(self.selected, self.backtest.windows, self.pinned_forecasts)

    @property
    def forecast(self) -> Forecast:
        assert self.effective.forecast
        return self.effective.forecast

    @cached_property
    def calibrator(self) -> IntervalCalibrator:
        folds = self.backtest.get_calibration_folds(self.effective)
        return IntervalCalibrator(self.history, self.forecast, folds, self.dataset.import_config.corrections)

    def select_model(self, label: str | None) -> ForecastResult:
        """Every model's forecast is already in the result, so this needs no fit."""
        if label == self.config.selected_model:
            return self
        return replace(self, config=replace(self.config, selected_model=label))
