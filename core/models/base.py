"""The interfaces of models and of their fits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar, Literal

from core.common.arrays import Floats
from core.common.memory import DEFAULT_WORKING_BYTES
from core.common.parameters import get_parameters
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.models.quantiles import QuantileForecast
from core.timeseries.panel import Panel

type Effects = dict[EffectType, float]

# The name, in feature importance, of an input that is not divided into lags and means.
HISTORY_INPUT_NAME = "past sales"


class Objective(Enum):
    """The error type that a model minimises, which determines the statistic that it forecasts."""

    SQUARED = "the mean, so that totals are unbiased"
    ABSOLUTE = "the median, with large series counting most"
    RELATIVE = "the median, with every series counting the same"
    LOG = "the mean on the log scale"

    @property
    def targets_median(self) -> bool:
        return self in (Objective.ABSOLUTE, Objective.RELATIVE)


class ModelFamily(Enum):
    BASELINE = "Baselines"
    STATISTICAL = "Statistical"
    REGRESSION = "Regression"
    TREES = "Trees, over all series"
    NEURAL = "Neural networks"
    ENSEMBLE = "Combinations"


class FittedModel(ABC):
    """The result of ``Model.fit``. Only ``predict`` is required; the other methods have empty defaults."""

    @abstractmethod
    def predict(self, panel: Panel, progress: Progress) -> Floats:
        """Return the forecast as series × horizon, with NaN for a series that failed.

        ``panel`` is the training panel, or a copy of it with different future covariates.
        """

    def predict_quantiles(self, panel: Panel) -> QuantileForecast | None:
        """Return the model's native quantiles, or None to have them calibrated on its backtest."""
        return None

    def compute_effects(self, series: int, step: int) -> Effects:
        """Return each effect type's contribution, in units, to row ``series`` at horizon index ``step``.

        The remainder of the forecast is the level of the series.
        """
        return {}

    def compute_importance(self) -> dict[str, float]:
        """Return the importance of each feature by name, on any scale that all features share."""
        return {}

    def get_member_weights(self) -> dict[str, float]:
        """Return the weight of each ensemble member by its id. Other models have no members."""
        return {}

    def get_series_weights(self) -> dict[str, Floats]:
        """Return each member's weight for each series by its id, or nothing if all series share the weights."""
        return {}

    def describe_fit(self) -> str:
        """Return a sentence on the choices that were made automatically during fitting."""
        return ""

    def summarize_fit(self) -> str:
        """Return the part of ``describe_fit`` that every reader of the forecast should see."""
        return ""


@dataclass(frozen=True)
class Model(ABC):
    """A frozen dataclass whose ``Annotated`` fields are its hyperparameters."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    family: ClassVar[ModelFamily]
    # The peak memory use of a fit, per value of the history.
    peak_bytes_per_value: ClassVar[int] = DEFAULT_WORKING_BYTES
    # Whether its fits override ``predict_quantiles``.
    has_quantiles: ClassVar[bool] = False
    # The reconciliation method that the option "auto" resolves to for this model.
    default_reconciliation: ClassVar[Literal["auto", "bottom_up"]] = "bottom_up"

    @property
    def standalone_fold_count(self) -> int:
        """The number of backtest folds when the model is not compared with other models."""
        return 1

    @property
    def totals_model(self) -> Model:
        """The model that forecasts the aggregate series used to reconcile this model's forecasts."""
        return self

    @property
    def backtest_sample_size(self) -> int | None:
        """The number of series that a backtest forecasts with this model, or None for all of them."""
        return None

    def __post_init__(self) -> None:
        for parameter in get_parameters(type(self)):
            parameter.validate_value(getattr(self, parameter.name))

    @abstractmethod
    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel: ...

    def estimate_seconds(self, panel: Panel) -> float:
        """Return the approximate duration of one fit and prediction for ``panel`` on a laptop."""
        return 2e-8 * panel.values.size


@dataclass(frozen=True, eq=False)
class PrecomputedFit(FittedModel):
    """The fit of a model without covariates: a stored forecast and its seasonal component.

    Both arrays are series × horizon.
    """

    values: Floats
    seasonal_component: Floats | None = None
    description: str = ""

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        return self.values

    def compute_effects(self, series: int, step: int) -> Effects:
        if self.seasonal_component is None:
            return {}
        return {EffectType.SEASON: float(self.seasonal_component[series, step])}

    def describe_fit(self) -> str:
        return self.description


@dataclass(frozen=True, eq=False)
class FitSummary(FittedModel):
    """The metadata that is saved for a fit. Predictions and effects require refitting the model."""

    description: str
    summary: str
    feature_importance: dict[str, float]
    member_weights: dict[str, float] = field(default_factory=dict)
    series_weights: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def build_from_fit(cls, fitted: FittedModel) -> FitSummary:
        return cls(
            description=fitted.describe_fit(),
            summary=fitted.summarize_fit(),
            feature_importance=fitted.compute_importance(),
            member_weights=fitted.get_member_weights(),
            series_weights=fitted.get_series_weights(),
        )

    def append_sentence(self, sentence: str) -> FitSummary:
        """Return a copy with ``sentence`` appended to both ``description`` and ``summary``."""
        return replace(
            self,
            description=f"{self.description} {sentence}".strip(),
            summary=f"{self.summary} {sentence}".strip(),
        )

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        raise LookupError("A fit summary contains no model parameters. Refit the model before predicting.")

    def compute_importance(self) -> dict[str, float]:
        return self.feature_importance

    def get_member_weights(self) -> dict[str, float]:
        return self.member_weights

    def get_series_weights(self) -> dict[str, Floats]:
        return self.series_weights

    def describe_fit(self) -> str:
        return self.description

    def summarize_fit(self) -> str:
        return self.summary
