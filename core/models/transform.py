"""Transforms of the target, and the conversion of effects from a transformed scale to units."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.features.covariates import EffectType
from core.models.base import Effects, Objective
from core.models.forecast import can_be_negative

# No transform is applied if series that can be negative exceed this share of the total absolute value.
MAX_NEGATIVE_SERIES_SHARE = 0.001
MAX_BOXCOX_SAMPLE_SIZE = 50_000
# Keeps the inverse transform finite in float32.
MAX_LOG_VALUE = 80


@dataclass(frozen=True)
class TargetTransform:
    """The Box-Cox transform ((y + 1)^power - 1) / power. A power of 0 is log1p, and None is the identity."""

    power: float | None = None

    @classmethod
    def build_from_data(cls, name: str, objective: Objective, values: Floats) -> TargetTransform:
        """Return the transform called ``name`` for ``values`` (series × periods).

        "auto" is log1p for ``Objective.LOG`` and otherwise the identity. Every ``name`` gives the identity
        if series that can be negative exceed ``MAX_NEGATIVE_SERIES_SHARE``.
        """
        if name == "auto" and objective is Objective.LOG:
            name = "log1p"
        if name not in ("log1p", "boxcox"):
            return cls()
        absolute_totals = np.nansum(np.abs(values), axis=1)
        if absolute_totals[can_be_negative(values)].sum() > MAX_NEGATIVE_SERIES_SHARE * absolute_totals.sum():
            return cls()
        non_negative_values = values[values >= 0]
        if name == "log1p" or not len(non_negative_values) or np.ptp(non_negative_values) == 0:
            return cls(power=0)
        from scipy.stats import boxcox_normmax

        stride = 1 + len(non_negative_values) // MAX_BOXCOX_SAMPLE_SIZE
        power = boxcox_normmax(non_negative_values[::stride] + 1.0, method="mle")
        return cls(power=float(np.clip(power, 0, 1)))

    def apply_forward(self, values: Floats) -> Floats:
        if self.power is None:
            return values
        log_values = np.log1p(np.maximum(values, 0))
        return np.expm1(self.power * log_values) / self.power if self.power else log_values

    def apply_inverse(self, values: Floats) -> Floats:
        if self.power is None:
            return values
        values = np.maximum(values, 0)
        if self.power:
            values = np.log1p(self.power * values) / self.power
        return np.expm1(np.minimum(values, MAX_LOG_VALUE))


def convert_effects_to_units(
    base: float, parts: dict[EffectType, float], to_units: Callable[[Floats], Floats]
) -> Effects:
    """Convert the effects ``parts``, which are additive on a model's scale, to units.

    Starting from ``base`` plus the level effect, the effects are added in the order of ``EffectType``. Each
    result is the change that its effect causes in ``to_units`` of the cumulative sum.
    """
    effect_types = [
        effect_type
        for effect_type in EffectType
        if effect_type in parts and effect_type is not EffectType.LEVEL
    ]
    level = base + parts.get(EffectType.LEVEL, 0)
    cumulative_units = to_units(np.cumsum([level, *(parts[effect_type] for effect_type in effect_types)]))
    return dict(zip(effect_types, np.diff(cumulative_units).tolist(), strict=True))


def sum_by_effect_type(groups: Iterable[EffectType], amounts: Iterable[float]) -> dict[EffectType, float]:
    """Return the total of ``amounts`` per effect type. ``groups`` has the effect type of each amount."""
    totals: dict[EffectType, float] = {}
    for effect_type, amount in zip(groups, amounts, strict=True):
        totals[effect_type] = totals.get(effect_type, 0) + float(amount)
    return totals
