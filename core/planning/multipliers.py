"""The factors by which future events and adopted scenarios change the forecast, before any override."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, divide_safely
from core.common.notices import InputError
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_settings import AdoptedScenario, PlannedEvent
from core.planning.effect_estimates import estimate_uplifts
from core.timeseries.dates import Dates
from core.timeseries.panel import Panel

NO_UPLIFT_MESSAGE = "No past event of this name has sales to measure. Type its uplift, or add a past one."


@dataclass(frozen=True, eq=False)
class Multiplier:
    decision: PlannedEvent | AdoptedScenario
    series_indices: Ints
    bounds: Dates
    # ``series_indices`` × the ranges between ``bounds``.
    factors: Floats
    # The change in revenue that does not come from ``factors``.
    price_effect: float = 0


def build_event_multiplier(
    event: PlannedEvent,
    events: tuple[PlannedEvent, ...],
    actuals: Panel,
    series_indices: Ints,
    source_indices: Ints,
) -> Multiplier:
    """``source_indices`` gives the series of ``actuals`` that stands for each of ``series_indices``."""
    if event.uplift_percent is not None:
        uplifts = np.full(len(series_indices), event.uplift_percent / 100)
    elif slopes := estimate_uplifts(actuals, events, event.name):
        mean_uplift = np.average(slopes.values, weights=slopes.volumes + 1e-9)
        uplifts = (
            pd.Series(slopes.values, slopes.series_indices)
            .reindex(source_indices)
            .fillna(mean_uplift)
            .to_numpy()
        )
    else:
        raise InputError(NO_UPLIFT_MESSAGE)
    bounds = np.array([parse_timestamp(event.start), parse_timestamp(event.stop)])
    return Multiplier(event, series_indices, bounds, np.maximum(1 + uplifts[:, None], 0))


def compute_remaining_factors(
    scenario: AdoptedScenario, rows: Ints, forecast: Floats, panel: Panel
) -> Floats:
    """Return the factors of ``rows``, less the part of the change that their ``forecast`` has made by itself."""
    factors = scenario.factors[rows]
    steps = np.searchsorted(panel.period_edges[panel.history_length :], scenario.bounds[:-1], "right") - 1
    remaining = divide_safely(
        scenario.units[rows].astype(float), forecast.take(steps, axis=1, mode="clip"), 1
    )
    return np.where(
        scenario.in_data_mask[rows], remaining.clip(np.minimum(factors, 1), np.maximum(factors, 1)), factors
    )
