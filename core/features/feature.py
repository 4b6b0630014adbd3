"""The columns and rows of a global model's feature matrix."""

from dataclasses import dataclass
from enum import Enum, auto

from core.common.arrays import Floats, Ints
from core.features.covariates import EffectType


class FeatureUnit(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    # SALES and SPREAD features are normalised by the series' level before they reach a model.
    SALES = auto()
    SPREAD = auto()


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    # Forward selection includes or excludes all features of a family together.
    family: str
    effect_type: EffectType
    values: Floats
    unit: FeatureUnit = FeatureUnit.NUMBER


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """The series, origin and target period of each matrix row.

    ``series_indices`` index a LagBuffer, whose first series has the index ``series_offset`` in the panel.
    """

    series_indices: Ints
    origins: Ints
    target_periods: Ints
    series_offset: int = 0
