"""Exponential smoothing in Hyndman's component form, vectorised over series and parameter candidates."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from core.common.arrays import (
    Floats,
    Ints,
    compute_observed_mean,
    count_observed,
    divide_safely,
    fill_forward,
)
from core.common.progress import Progress
from core.models.seasonality import (
    MIN_SEASONAL_CYCLES,
    compute_centred_mean,
    compute_seasonal_indices,
    find_first_observed,
    has_cycles,
)

# Older observations no longer affect the smoothed state, and would only add run time.
MAX_SMOOTHING_PERIODS = 730
# Series × candidates per batch: few enough for the states to stay in the CPU cache.
BATCH_CELLS = 30_000
MIN_SLOPE_OBSERVATIONS = 8
INITIAL_LEVEL_PERIODS = 10
# The slope needs a longer window than the level, over whose window it would be mostly noise.
MIN_INITIAL_SLOPE_PERIODS = 24
PARAMETER_NAMES = ("alpha", "beta", "gamma", "phi")
PARAMETER_GRIDS = {"alpha": (0.03, 0.15, 0.4, 0.8), "beta": (0.01, 0.12), "gamma": (0.01, 0.2), "phi": (0.9,)}
PARAMETER_BOUNDS = {"alpha": (0.001, 0.999), "beta": (0.0, 0.5), "gamma": (0.0, 0.9), "phi": (0.8, 0.98)}
PARAMETER_STEP_SIZES = {"alpha": 0.16, "beta": 0.08, "gamma": 0.14, "phi": 0.07}
# The multiplier of ``PARAMETER_STEP_SIZES`` in each iteration of the parameter search.
STEP_SCALES = (1, 0.6, 0.3, 0.15)


@dataclass(frozen=True)
class SmoothingSpec:
    """``trend`` is "none", "additive" or "damped". A parameter that is None is estimated per series."""

    trend: str = "none"
    season_length: int = 1
    is_multiplicative: bool = False
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    phi: float | None = None

    @property
    def fixed_parameters(self) -> dict[str, float]:
        """The parameters that are not estimated: those that are set, and those of absent components."""
        parameters = {
            name: getattr(self, name) for name in PARAMETER_NAMES if getattr(self, name) is not None
        }
        if self.trend == "none":
            parameters["beta"] = 0.0
        if self.trend != "damped":
            parameters["phi"] = 1.0
        if self.season_length == 1:
            parameters["gamma"] = 0.0
        return parameters


@dataclass(frozen=True, eq=False)
class InitialState:
    """The state of each series before its first observation."""

    level: Floats
    slope: Floats
    # Series × seasonal position, where position 0 is that of the first period.
    seasonal_indices: Floats
    # The index of the first period whose error is scored; see ``find_scoring_start``.
    scoring_start: Ints

    def select_series(self, series_slice: slice) -> InitialState:
        return InitialState(
            level=self.level[series_slice],
            slope=self.slope[series_slice],
            seasonal_indices=self.seasonal_indices[series_slice],
            scoring_start=self.scoring_start[series_slice],
        )


@dataclass(frozen=True, eq=False)
class SmoothingResult:
    # Series × horizon.
    forecast: Floats
    # The forecast minus its level and trend.
    seasonal_component: Floats
    # One-step forecasts of the periods that are scored, and NaN elsewhere.
    fitted_values: Floats
    # Series × ``PARAMETER_NAMES``.
    parameters: Floats


class _FilterResult(NamedTuple):
    """The errors and the final state, as candidates × series."""

    sum_squared_errors: Floats
    level: Floats
    slope: Floats
    # Has the seasonal position as an additional first axis.
    seasonal_indices: Floats


def truncate_history(values: Floats, season_length: int) -> Floats:
    """Return a copy of the last ``MAX_SMOOTHING_PERIODS`` periods, or of four seasons if that is longer.

    A series without an observation in those periods gets its last observation in the first of them.
    """
    period_count = max(MAX_SMOOTHING_PERIODS, 4 * season_length)
    recent_values = values[:, -period_count:].copy()
    is_all_missing = np.isnan(recent_values).all(axis=1)
    recent_values[is_all_missing, 0] = fill_forward(values[is_all_missing])[:, -1]
    return recent_values


def find_scoring_start(values: Floats, season_length: int) -> Ints:
    """Return the index of the first period whose one-step error is scored, for each series.

    A seasonal series with fewer than three cycles skips its first cycle: its initial seasonal indices are
    estimated from that cycle, and would fit it trivially.
    """
    has_season = has_cycles(values, season_length, MIN_SEASONAL_CYCLES)
    skips_first_cycle = has_season & ~has_cycles(values, season_length, min_cycles=3)
    return find_first_observed(values) + np.where(skips_first_cycle, season_length, 0)


def estimate_initial_state(values: Floats, spec: SmoothingSpec) -> InitialState:
    """Estimate the seasonal indices, and then the level and slope from the first deseasonalised values."""
    season_length = spec.season_length
    period_indices = np.arange(values.shape[1])
    # The number of periods since each series' first observation.
    ages = period_indices - find_first_observed(values)[:, None]
    if season_length > 1:
        seasonal_indices = _estimate_initial_seasonal_indices(values, ages, spec)
        remove_season = np.divide if spec.is_multiplicative else np.subtract
        deseasonalized = remove_season(values, seasonal_indices[:, period_indices % season_length])
    else:
        neutral_index = 1.0 if spec.is_multiplicative else 0.0
        seasonal_indices = np.full((len(values), season_length), neutral_index, np.float32)
        deseasonalized = values

    level_mask = ages < INITIAL_LEVEL_PERIODS
    level = compute_observed_mean(np.where(level_mask, deseasonalized, np.nan), default=0)
    slope = np.zeros(len(values), np.float32)
    if spec.trend != "none":
        slope = _estimate_initial_slope(deseasonalized, ages, season_length)
        # Extrapolate the level from the centre of its window back to the period before the first observation.
        level_ages = np.where(level_mask & ~np.isnan(deseasonalized), ages, np.nan)
        level = level - slope * (compute_observed_mean(level_ages, default=0) + 1)
    return InitialState(
        level=level,
        slope=slope,
        seasonal_indices=seasonal_indices,
        scoring_start=find_scoring_start(values, season_length),
    )


def _estimate_initial_seasonal_indices(values: Floats, ages: Ints, spec: SmoothingSpec) -> Floats:
    """Decompose the whole history of a series with at least three cycles, and otherwise its first cycle."""
    has_three_cycles = has_cycles(values, spec.season_length, min_cycles=3)[:, None]
    first_cycle = np.where(ages < spec.season_length, values, np.nan)
    trend = np.where(
        has_three_cycles,
        compute_centred_mean(values, spec.season_length),
        compute_observed_mean(first_cycle)[:, None],
    )
    estimation_values = np.where(has_three_cycles, values, first_cycle)
    return compute_seasonal_indices(estimation_values, trend, spec.season_length, spec.is_multiplicative)


def _estimate_initial_slope(deseasonalized: Floats, ages: Ints, season_length: int) -> Floats:
    """Return the least-squares slope at the start of each series, or 0 with too few observations."""
    window_length = max(MIN_INITIAL_SLOPE_PERIODS, 2 * season_length)
    window_ages = np.where((ages < window_length) & ~np.isnan(deseasonalized), ages, np.nan)
    centred_ages = window_ages - compute_observed_mean(window_ages)[:, None]
    covariance = compute_observed_mean(centred_ages * deseasonalized)
    slope = divide_safely(covariance, compute_observed_mean(centred_ages**2), default=0).astype(np.float32)
    slope[count_observed(window_ages) < MIN_SLOPE_OBSERVATIONS] = 0
    return slope


def fit_smoothing(
    values: Floats,
    spec: SmoothingSpec,
    horizon: int,
    progress: Progress,
    initial_state: InitialState | None = None,
) -> SmoothingResult:
    """Estimate the free parameters of each series by least squares, and forecast ``horizon`` periods.

    ``values`` is series × periods. ``initial_state`` defaults to the result of ``estimate_initial_state``.
    """
    initial_state = initial_state or estimate_initial_state(values, spec)
    parameters = _estimate_parameters(values, spec, initial_state, progress)
    fitted_values = np.full(values.shape[::-1], np.nan, np.float32)
    final_state = _run_filter(values, spec, initial_state, parameters.T[:, None], fitted_values=fitted_values)

    # The trend at horizon h is level + (φ + φ² + … + φʰ) × slope.
    phi = parameters[:, 3:].astype(float)
    damping_sums = np.cumsum(phi ** np.arange(1, horizon + 1), axis=1)
    trend = final_state.level.T + damping_sums * final_state.slope.T
    seasonal_positions = (values.shape[1] + np.arange(horizon)) % spec.season_length
    seasonal_indices = final_state.seasonal_indices[seasonal_positions, 0].T
    forecast = trend * seasonal_indices if spec.is_multiplicative else trend + seasonal_indices
    return SmoothingResult(
        forecast=forecast,
        seasonal_component=forecast - trend,
        fitted_values=fitted_values.T,
        parameters=parameters,
    )


def _estimate_parameters(
    values: Floats, spec: SmoothingSpec, initial_state: InitialState, progress: Progress
) -> Floats:
    """Return series × ``PARAMETER_NAMES``, searching for the free parameters in batches of series."""
    fixed_parameters = spec.fixed_parameters
    grid_axes = [
        (fixed_parameters[name],) if name in fixed_parameters else PARAMETER_GRIDS[name]
        for name in PARAMETER_NAMES
    ]
    grid = np.array(list(product(*grid_axes)), np.float32)
    free_indices = [index for index, name in enumerate(PARAMETER_NAMES) if name not in fixed_parameters]
    batch_size = BATCH_CELLS // max(len(grid), 2 * len(free_indices) + 1)
    parameters = np.empty((len(values), len(PARAMETER_NAMES)), np.float32)
    for batch_start in range(0, len(values), batch_size):
        batch = slice(batch_start, batch_start + batch_size)
        if free_indices:
            parameters[batch] = _search_parameters(
                values[batch],
                spec,
                initial_state=initial_state.select_series(batch),
                grid=grid,
                free_indices=free_indices,
                progress=progress,
            )
        else:
            parameters[batch] = grid
        progress.report_fraction(min(batch.stop / len(values), 1))
    return parameters


def _search_parameters(
    values: Floats,
    spec: SmoothingSpec,
    initial_state: InitialState,
    grid: Floats,
    free_indices: list[int],
    progress: Progress,
) -> Floats:
    """Return series × parameters: the best row of ``grid``, refined by a pattern search.

    Each iteration tries one step in both directions along each parameter in ``free_indices``.
    """
    series_indices = np.arange(len(values))

    def select_best_candidate(candidates: Floats) -> Floats:
        """Reduce parameters × candidates × series to parameters × series, by the lowest squared error."""
        progress.check_cancelled()
        errors = _run_filter(values, spec, initial_state, candidates).sum_squared_errors
        return candidates[:, np.nan_to_num(errors, nan=np.inf).argmin(axis=0), series_indices]

    grid_candidates = np.broadcast_to(grid.T[:, :, None], (len(PARAMETER_NAMES), len(grid), len(values)))
    best_parameters = select_best_candidate(grid_candidates)
    for step_scale in STEP_SCALES:
        # Candidate 0 keeps the current parameters.
        candidates = np.repeat(best_parameters[:, None], 1 + 2 * len(free_indices), axis=1)
        for candidate_index, (parameter_index, sign) in enumerate(product(free_indices, (-1, 1)), start=1):
            name = PARAMETER_NAMES[parameter_index]
            trial_values = best_parameters[parameter_index] + sign * step_scale * PARAMETER_STEP_SIZES[name]
            candidates[parameter_index, candidate_index] = np.clip(trial_values, *PARAMETER_BOUNDS[name])
        best_parameters = select_best_candidate(candidates)
    return best_parameters.T


def _run_filter(
    values: Floats,
    spec: SmoothingSpec,
    initial_state: InitialState,
    parameters: Floats,
    fitted_values: Floats | None = None,
) -> _FilterResult:
    """Run the smoothing recursion for ``parameters`` (parameters × candidates × series).

    A missing value has zero error, so only the trend advances the state. If ``fitted_values`` (periods ×
    series) is passed, it receives the first candidate's one-step forecasts of the scored periods.
    """
    alpha, beta, gamma, phi = np.ascontiguousarray(parameters)
    level = np.broadcast_to(initial_state.level, alpha.shape).astype(np.float32)
    slope = np.broadcast_to(initial_state.slope, alpha.shape).astype(np.float32)
    seasonal_indices = np.repeat(
        initial_state.seasonal_indices.T[:, None].astype(np.float32), len(alpha), axis=1
    )
    sum_squared_errors = np.zeros(alpha.shape, np.float32)

    period_indices = np.arange(values.shape[1])[:, None]
    start_indices = find_first_observed(values)
    # These arrays are periods × series.
    actuals = np.ascontiguousarray(np.nan_to_num(values.T))
    observed_mask = np.ascontiguousarray(~np.isnan(values.T))
    started_mask = period_indices >= start_indices
    scored_mask = observed_mask & (period_indices >= initial_state.scoring_start)
    with np.errstate(all="ignore"):
        for period_index in range(start_indices.min(), len(actuals)):
            if spec.trend != "none":
                slope = np.where(started_mask[period_index], slope * phi, slope)
                level += slope * started_mask[period_index]
            # This is a view, so the update below modifies ``seasonal_indices``.
            seasonal_index = seasonal_indices[period_index % spec.season_length]
            forecast = level * seasonal_index if spec.is_multiplicative else level + seasonal_index
            error = (actuals[period_index] - forecast) * observed_mask[period_index]
            is_scored = scored_mask[period_index]
            if fitted_values is not None:
                fitted_values[period_index, is_scored] = forecast[0, is_scored]
            sum_squared_errors += error * error * is_scored
            level_change = alpha * (error / seasonal_index if spec.is_multiplicative else error)
            if spec.season_length > 1:
                seasonal_index += gamma * (error / level if spec.is_multiplicative else error)
            level += level_change
            if spec.trend != "none":
                slope += beta * level_change
    return _FilterResult(sum_squared_errors, level, slope, seasonal_indices)
