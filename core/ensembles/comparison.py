"""The base class of ensembles whose members are the other models that the user selected."""

from dataclasses import dataclass, field

from core.ensembles.members import EnsembleMember
from core.evaluation.forecast_cache import EnsembleModel
from core.models.base import Model, ModelFamily, Objective
from core.models.baseline.seasonal_mean import SeasonalMean
from core.models.statistical.theta import Theta
from core.models.trees.lightgbm import LightGBM
from core.timeseries.panel import Panel

DEFAULT_MEMBERS = tuple(
    EnsembleMember(model.name, model.title, model) for model in (SeasonalMean(), Theta(), LightGBM())
)


@dataclass(frozen=True)
class ComparisonEnsemble(EnsembleModel):
    family = ModelFamily.ENSEMBLE

    # ForecastConfig replaces these with the other selected models, if there are any.
    members: tuple[EnsembleMember, ...] = field(default=DEFAULT_MEMBERS, kw_only=True)

    @property
    def standalone_fold_count(self) -> int:
        return 3

    def get_member_models(self, panel: Panel, objective: Objective) -> tuple[Model, ...]:
        return tuple(member.model for member in self.members)
