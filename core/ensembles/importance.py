"""Combines the feature importance of an ensemble's members."""

from collections import defaultdict
from collections.abc import Iterable

from core.models.base import HISTORY_INPUT_NAME
from core.models.forecast import Forecast


def combine_importances(member_forecasts: list[Forecast], weights: Iterable[float]) -> dict[str, float]:
    """Divide each member's weight among its inputs, because the members' importance scales are not comparable."""
    combined: defaultdict[str, float] = defaultdict(float)
    for forecast, weight in zip(member_forecasts, weights, strict=True):
        if weight > 0:
            for name, share in (compute_importance_shares(forecast) or {HISTORY_INPUT_NAME: 1}).items():
                combined[name] += float(weight) * share
    return dict(combined)


def compute_importance_shares(forecast: Forecast) -> dict[str, float]:
    """Return the positive importances of ``forecast.fitted_model``, scaled to a sum of 1."""
    importances = forecast.fitted_model.compute_importance() if forecast.fitted_model else {}
    importances = {name: importance for name, importance in importances.items() if importance > 0}
    total_importance = sum(importances.values())
    return {name: importance / total_importance for name, importance in importances.items()}
