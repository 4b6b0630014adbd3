"""A fit whose forecast is rescaled to match the reconciled forecast or the stored one."""

from dataclasses import dataclass

from core.common.arrays import Floats
from core.common.progress import Progress
from core.models.base import Effects, FitSummary, FittedModel
from core.models.forecast import Forecast
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class RescaledFit(FittedModel):
    base_forecast: Forecast
    # The rescaled forecast divided by ``base_forecast``, as series × horizon.
    ratio: Floats
    fit_summary: FitSummary

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        return self.base_forecast.predict_with_covariates(panel, progress) * self.ratio

    def compute_effects(self, series: int, step: int) -> Effects:
        ratio = float(self.ratio[series, step])
        return {
            effect_type: ratio * effect
            for effect_type, effect in self.base_forecast.compute_effects(series, step).items()
        }

    def compute_importance(self) -> dict[str, float]:
        """The fit takes precedence, because a stored summary can have member weights as its importance."""
        return (self.base_forecast.fitted_model or self.fit_summary).compute_importance()

    def get_member_weights(self) -> dict[str, float]:
        return self.fit_summary.get_member_weights()

    def get_series_weights(self) -> dict[str, Floats]:
        return self.fit_summary.get_series_weights()

    def describe_fit(self) -> str:
        return self.fit_summary.describe_fit()

    def summarize_fit(self) -> str:
        return self.fit_summary.summarize_fit()
