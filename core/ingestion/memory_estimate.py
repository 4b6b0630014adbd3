"""Estimates the memory that a forecast needs, and suggests a later start date if the history is too large."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from core.common.formatting import format_localized
from core.common.memory import DEFAULT_WORKING_BYTES, format_bytes, get_available_memory
from core.common.notices import InputError, SuggestedFix
from core.timeseries.calendar import Calendar
from core.timeseries.dates import DAY, SECOND
from core.timeseries.panel import MIN_OBSERVATIONS

SUGGESTED_HISTORY_DAYS = {
    "5 years": 1826,
    "2 years": 731,
    "year": 365,
    "180 days": 180,
    "90 days": 90,
    "30 days": 30,
}
MAX_SUGGESTIONS = 3
MEMORY_SAFETY_FACTOR = 1.25
MAX_CELLS = 250_000_000


@dataclass(frozen=True)
class WorkloadSize:
    """The dimensions of a forecast run that determine its memory use."""

    series_count: int
    history_length: int
    horizon: int
    # Each cutoff has a separate copy of the history.
    cutoff_count: int = 2
    model_count: int = 2
    # The number of future covariate values in one period.
    covariate_row_count: int = 0
    # The peak memory that a model needs per history value.
    working_bytes: int = DEFAULT_WORKING_BYTES

    @property
    def cell_count(self) -> int:
        return self.series_count * (self.history_length + self.horizon)

    @property
    def estimated_bytes(self) -> int:
        """The memory for the history and the forecasts. The coefficients come from measured runs."""
        bytes_per_history_value = self.working_bytes + 4 * self.cutoff_count
        bytes_per_period = self.series_count * bytes_per_history_value + 5 * self.covariate_row_count
        bytes_per_forecast_value = 100 + 8 * self.cutoff_count * self.model_count
        history_bytes = self.history_length * bytes_per_period
        forecast_bytes = self.series_count * self.horizon * bytes_per_forecast_value
        return history_bytes + forecast_bytes


def check_workload_size(
    workload: WorkloadSize, calendar: Calendar, last_period_number: int, file: str | None = None
) -> None:
    """Raise ``InputError`` if ``workload`` exceeds ``MAX_CELLS`` or the available memory.

    ``last_period_number`` is the last period of the history. The error suggests start dates that would fit.
    """
    available_bytes = get_available_memory()
    history_end = calendar.compute_start_dates(np.array([last_period_number + 1]))[0] - SECOND

    def is_within_limits(candidate: WorkloadSize) -> bool:
        return candidate.cell_count <= MAX_CELLS and candidate.estimated_bytes <= available_bytes

    def is_feasible_start(start_date: np.datetime64) -> bool:
        first_period_number = int(calendar.compute_period_numbers(np.array([start_date]))[0])
        history_length = last_period_number + 1 - first_period_number
        if history_length < MIN_OBSERVATIONS:
            return False
        return is_within_limits(
            replace(workload, history_length=round(MEMORY_SAFETY_FACTOR * history_length))
        )

    if not is_within_limits(workload):
        cause = _describe_exceeded_limit(workload, available_bytes)
        raise build_size_limit_error(cause, file, last_date=history_end, is_feasible_start=is_feasible_start)


def _describe_exceeded_limit(workload: WorkloadSize, available_bytes: int) -> str:
    period_count = workload.history_length + workload.horizon
    dimensions = (
        f"{format_localized(workload.series_count)} series × {format_localized(period_count)} periods"
    )
    if workload.cell_count > MAX_CELLS:
        return f"{dimensions} exceeds the limit of {format_localized(MAX_CELLS)} values."
    return (
        f"{dimensions} would need about {format_bytes(workload.estimated_bytes)} of memory, and "
        f"{format_bytes(available_bytes)} is available."
    )


def build_size_limit_error(
    cause: str, file: str | None, last_date: np.datetime64, is_feasible_start: Callable[[np.datetime64], bool]
) -> InputError:
    """Return an error that states ``cause`` and suggests up to ``MAX_SUGGESTIONS`` start dates, earliest first.

    ``is_feasible_start`` returns whether the history from a given date to ``last_date`` is within the limits.
    """
    last_day = last_date.astype("datetime64[D]")
    fixes = []
    for duration_label, day_count in SUGGESTED_HISTORY_DAYS.items():
        start_date = last_day - (day_count - 1) * DAY
        if is_feasible_start(start_date):
            fixes.append(SuggestedFix(f"Use the last {duration_label}", "start", str(start_date)))
    if fixes:
        hint = f"{fixes[0].label} (--start {fixes[0].option_value}), or less."
    else:
        hint = "Use fewer series or a longer period."
    return InputError(f"{cause} {hint}", file, suggested_fixes=tuple(fixes[:MAX_SUGGESTIONS]))
