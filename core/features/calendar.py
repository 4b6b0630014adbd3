"""Features that depend only on the date."""

import numpy as np
import pandas as pd

from core.common.arrays import Floats
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

SECONDS_PER_DAY = 86_400


def compute_date_parts(panel: Panel, training_length: int) -> dict[str, Floats]:
    """Return the date parts by feature name, each with one value per past and future period.

    A part is omitted if the panel's period is too long to resolve it. Monthly and yearly parts are also omitted
    until the ``training_length`` periods cover their cycle.
    """
    dates = pd.DatetimeIndex(panel.dates)
    period_days = panel.period.duration_days
    training_days = (training_length + 1) * period_days
    date_parts = {
        "hour": (dates.hour, panel.period is Period.HOUR),
        "weekday": (dates.day_of_week, period_days < 7),
        "weekend": (dates.day_of_week >= 5, period_days < 7),
        "day of month": (dates.day, period_days < 28 and training_days > 60),
        "month": (dates.month, period_days < 365 and training_days >= 364),
        "day of year": (dates.day_of_year, period_days < 28 and training_days >= 364),
        "year": (dates.year, training_days >= 364),
    }
    return {
        name: np.asarray(values, np.float32)
        for name, (values, is_applicable) in date_parts.items()
        if is_applicable
    }


def compute_fourier_terms(panel: Panel, yearly_order: int, weekly_order: int) -> dict[str, Floats]:
    """Return cos and sin of 2π · harmonic · day / cycle length, for each cycle that the history covers.

    The daily cycle has order ``2 * weekly_order``. Harmonics above the Nyquist frequency are omitted.
    """
    period_days = panel.period.duration_days
    if period_days > 28:
        day_numbers = panel.period_numbers * period_days
    else:
        day_numbers = panel.dates.astype(np.int64) / SECONDS_PER_DAY
    cycles = (("yearly", 365.25, yearly_order), ("weekly", 7, weekly_order), ("daily", 1, 2 * weekly_order))
    terms = {}
    for cycle_name, cycle_days, order in cycles:
        if panel.history_length * period_days < 0.99 * cycle_days:
            continue
        periods_per_cycle = cycle_days / period_days
        max_harmonic = min(order, int(periods_per_cycle / 2 + 1e-9))
        for harmonic in range(1, max_harmonic + 1):
            angle = 2 * np.pi * harmonic * day_numbers / cycle_days
            terms[f"{cycle_name} cos {harmonic}"] = np.cos(angle)
            # At the Nyquist frequency, the sine is collinear with the cosine.
            if 2 * harmonic < periods_per_cycle - 1e-9:
                terms[f"{cycle_name} sin {harmonic}"] = np.sin(angle)
    return terms
