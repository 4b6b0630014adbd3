"""Runs a model on a panel, and applies fallbacks to the series that the model cannot forecast."""

from dataclasses import dataclass, replace
from enum import IntEnum
from weakref import WeakValueDictionary

import numpy as np

from core.common.arrays import Bools, Floats, Ints, apply_blockwise, count_observed, divide_safely
from core.common.notices import Notice, format_count, format_list
from core.common.progress import Progress
from core.models.base import Effects, FittedModel, Model, Objective
from core.models.fallbacks import compute_recent_mean
from core.models.period_lengths import LengthAdjustedFit
from core.models.quantiles import QuantileForecast
from core.preprocessing.closures import detect_closures
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections, preprocess_history
from core.preprocessing.inactivity import detect_discontinued_series
from core.preprocessing.like_items import forecast_from_peers
from core.timeseries.panel import MIN_OBSERVATIONS, Panel

# A forecast above this multiple of the series' largest absolute value has diverged, and is not growth.
MAX_FORECAST_RATIO = 10
# The share of negative observations above which a series may have a negative forecast.
NEGATIVE_SHARE_THRESHOLD = 0.05


class ForecastSource(IntEnum):
    """The model or fallback that produced the forecast of a series."""

    MODEL = 0
    CONSTANT = 1
    NO_SALES = 2
    TOO_SHORT = 3
    FAILED = 4
    PEERS = 5
    DISCONTINUED = 6
    PINNED = 7

    @property
    def explanation(self) -> str:
        return _SOURCE_EXPLANATIONS[self]


_SOURCE_EXPLANATIONS = {
    ForecastSource.MODEL: "forecast by the model",
    ForecastSource.CONSTANT: "always the same value, which is continued",
    ForecastSource.NO_SALES: "no sales so far, so forecast as zero",
    ForecastSource.TOO_SHORT: "too little history for the model, so forecast as the recent average",
    ForecastSource.FAILED: "the model gave no plausible forecast, so the recent average is used",
    ForecastSource.PEERS: "no history, so forecast from similar series",
    ForecastSource.DISCONTINUED: "no sales for half a year or more, so forecast as zero",
    ForecastSource.PINNED: "forecast by the model that is pinned to it",
}

# The ``Notice.cause`` of each source that is reported in a notice.
NOTICE_CAUSES = {
    ForecastSource.NO_SALES: "no_sales",
    ForecastSource.TOO_SHORT: "too_short",
    ForecastSource.FAILED: "failed",
    ForecastSource.PEERS: "peers",
    ForecastSource.DISCONTINUED: "dead",
}


@dataclass(frozen=True)
class MemberFailure:
    member_id: str
    title: str
    # The history length of the forecast that failed.
    cutoff: int
    message: str


@dataclass(frozen=True, eq=False)
class Forecast:
    # Series × horizon.
    values: Floats
    # The ``ForecastSource`` of each series.
    sources: Ints
    fitted_model: FittedModel | None
    # The series that ``fitted_model`` was fitted to.
    modelled_mask: Bools
    elapsed_seconds: float = 0
    quantiles: QuantileForecast | None = None
    # The ensemble members that were excluded from this forecast.
    member_failures: tuple[MemberFailure, ...] = ()

    def compute_effects(self, series: int, step: int) -> Effects:
        """Return the effects for row ``series`` at horizon index ``step``. A fallback has no effects."""
        if not self.fitted_model or self.sources[series] != ForecastSource.MODEL:
            return {}
        modelled_index = int(self.modelled_mask[:series].sum())
        return self.fitted_model.compute_effects(modelled_index, step)

    def predict_with_covariates(self, panel: Panel, progress: Progress) -> Floats:
        """Predict with the same fit on ``panel``, a preprocessed history with other future covariates."""
        values = self.values.copy()
        if self.fitted_model:
            values[self.modelled_mask] = self.fitted_model.predict(
                panel.select_series(self.modelled_mask), progress
            )
        is_model_forecast = self.sources == ForecastSource.MODEL
        return clip_forecast(np.where(is_model_forecast[:, None], values, self.values), panel)

    def build_notices(self, names: list[str]) -> list[Notice]:
        """Return a notice for each source in ``NOTICE_CAUSES`` that occurs. ``names`` labels the series."""
        notices = []
        for source, cause in NOTICE_CAUSES.items():
            series_indices = np.flatnonzero(self.sources == source)
            if len(series_indices):
                count_text = format_count(len(series_indices), "series", "series")
                example_names = format_list((names[series_index] for series_index in series_indices), 3)
                message = f"{count_text}: {source.explanation} ({example_names})."
                notices.append(Notice(cause, message, occurrence_count=len(series_indices)))
        return notices


def compute_forecast(
    model: Model,
    panel: Panel,
    objective: Objective,
    progress: Progress,
    corrections: Corrections = DEFAULT_CORRECTIONS,
    sample_size: int | None = None,
) -> Forecast:
    """Preprocess ``panel``, fit ``model`` to the eligible series, and apply fallbacks to the others.

    With a ``sample_size``, only that many series are eligible, and the rest count as failed.
    """
    preprocessed_panel = preprocess_history(panel, corrections).panel.equalize_period_lengths()
    history = preprocessed_panel.values
    min_values = np.fmin.reduce(history, axis=1)
    max_values = np.fmax.reduce(history, axis=1)
    max_magnitudes = np.nan_to_num(np.maximum(-min_values, max_values))
    sources = np.select(
        [max_magnitudes == 0, count_observed(history) < MIN_OBSERVATIONS, min_values == max_values],
        [ForecastSource.NO_SALES, ForecastSource.TOO_SHORT, ForecastSource.CONSTANT],
        default=ForecastSource.MODEL,
    )

    if sample_size and sample_size < panel.series_count:
        is_sampled = np.random.default_rng(0).permutation(panel.series_count) < sample_size
        sources[~is_sampled & (sources == ForecastSource.MODEL)] = ForecastSource.FAILED

    modelled_mask = sources == ForecastSource.MODEL
    values = np.zeros((panel.series_count, panel.horizon), np.float32)
    fitted_model = None
    quantiles = None
    if modelled_mask.any():
        training_panel = preprocessed_panel
        if not modelled_mask.all():
            training_panel = preprocessed_panel.select_series(modelled_mask)
        # Fits retain their panel, so those that are alive at the same time share one copy.
        live_panels: WeakValueDictionary[object, Panel] = panel.memoize_result(
            compute_forecast, WeakValueDictionary
        )
        training_panel = live_panels.setdefault((corrections, modelled_mask.tobytes()), training_panel)
        fitted_model = model.fit(training_panel, objective, progress.create_subtask(0, 0.9))
        predict_progress = progress.create_subtask(0.9, 1)
        values[modelled_mask] = fitted_model.predict(training_panel, predict_progress).clip(-1e30, 1e30)
        quantiles = fitted_model.predict_quantiles(training_panel)
        # The comparison is False for NaN, so a missing forecast also counts as a failure.
        is_plausible = np.abs(values).max(axis=1) <= MAX_FORECAST_RATIO * max_magnitudes
        sources[modelled_mask & ~is_plausible] = ForecastSource.FAILED

    fallback_mask = np.isin(sources, [ForecastSource.TOO_SHORT, ForecastSource.FAILED])
    fallback_window = max(panel.period.season_length, 4)
    values[fallback_mask] = compute_recent_mean(history[fallback_mask], fallback_window)[:, None]
    constant_mask = sources == ForecastSource.CONSTANT
    values[constant_mask] = max_values[constant_mask, None]
    if corrections.zero_discontinued:
        # Discontinued series stay in the training panel, so that a model learns that sales can stop.
        discontinued_mask = detect_discontinued_series(panel.values, panel.period)
        values[discontinued_mask] = 0
        sources[discontinued_mask] = ForecastSource.DISCONTINUED
    if panel.calendar.fiscal_weeks:
        lengths = panel.relative_lengths[panel.history_length :]
        fitted_model = fitted_model and LengthAdjustedFit(fitted_model, values[modelled_mask], lengths)
        quantiles = quantiles and replace(quantiles, values=quantiles.values * lengths)
        values *= lengths
    values = clip_forecast(values, panel)
    if panel.new_series_mask is not None and panel.new_series_mask.any() and max_magnitudes.any():
        values[panel.new_series_mask] = forecast_from_peers(panel, values, max_magnitudes > 0)
        sources[panel.new_series_mask] = ForecastSource.PEERS

    if quantiles:
        quantiles = _expand_quantiles(quantiles, panel, modelled_mask, sources)
    return Forecast(
        values=values,
        sources=sources,
        fitted_model=fitted_model,
        modelled_mask=modelled_mask,
        quantiles=quantiles,
    )


def _expand_quantiles(
    quantiles: QuantileForecast, panel: Panel, modelled_mask: Bools, sources: Ints
) -> QuantileForecast:
    """Return ``quantiles`` with a row for every series of ``panel``: NaN where a fallback replaced the model."""
    values = np.full((len(quantiles.probabilities), panel.series_count, panel.horizon), np.nan, np.float32)
    values[:, modelled_mask] = quantiles.values
    values[:, sources != ForecastSource.MODEL] = np.nan
    clipped_values = np.stack([clip_forecast(quantile_values, panel) for quantile_values in values])
    return QuantileForecast(quantiles.probabilities, clipped_values)


def clip_forecast(values: Floats, panel: Panel) -> Floats:
    """Return ``values`` with closures set to zero, and floored at zero unless the series can be negative."""
    clipped_values = np.where(can_be_negative(panel.values)[:, None], values, np.maximum(values, 0))
    clipped_values[detect_closures(panel)[:, panel.history_length :]] = 0
    return clipped_values


@apply_blockwise
def can_be_negative(history: Floats) -> Bools:
    """Return whether each row of ``history`` is often negative, or has only negative observations or none.

    This distinguishes a measure such as profit from sales with an occasional return.
    """
    if not (history < 0).any():
        return count_observed(history) == 0
    negative_counts = np.count_nonzero(history < 0, axis=1)
    observed_counts = count_observed(history)
    negative_shares = divide_safely(negative_counts.astype(float), observed_counts, default=0)
    is_often_negative = (negative_counts > 1) & (negative_shares > NEGATIVE_SHARE_THRESHOLD)
    return is_often_negative | (negative_counts == observed_counts)
