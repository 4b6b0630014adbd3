"""Fits a model with a design matrix to each series separately, in parallel processes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from joblib import cpu_count

from core.common.arrays import Floats, Ints
from core.common.processes import map_in_processes
from core.common.progress import Progress
from core.features.design_matrix import DesignMatrix
from core.models.regression.regression_fit import RegressionFit
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel

MAX_SERIES_PER_TASK = 25


@dataclass(frozen=True, eq=False)
class SeriesFit:
    """One series' row of the corresponding ``RegressionFit`` fields."""

    base_values: Floats
    coefficients: Floats
    seasonal_component: Floats | float = 0
    # A short label for the selected specification, such as the ARIMA orders.
    specification: str = ""


# The arguments are a series' history, and its design matrix over the history and the horizon.
type SeriesFitter = Callable[[Floats, Floats], SeriesFit]


def fit_per_series(
    series_fitter: SeriesFitter,
    design_factory: Callable[[Panel], DesignMatrix],
    panel: Panel,
    transform: TargetTransform,
    progress: Progress,
) -> RegressionFit:
    """Call ``series_fitter`` for each series of ``panel``, and combine the results.

    A series whose fit raises gets a NaN forecast, which triggers the fallback. If every series fails,
    RuntimeError is raised with the error message of the first.
    """
    design = design_factory(panel)
    batch_size = min(MAX_SERIES_PER_TASK, math.ceil(panel.series_count / (4 * cpu_count())))
    batches = [
        np.arange(batch_start, min(batch_start + batch_size, panel.series_count))
        for batch_start in range(0, panel.series_count, batch_size)
    ]
    batch_results = map_in_processes(_fit_batch, (series_fitter, design, transform), batches, progress)
    results = list(chain.from_iterable(batch_results))
    fits = {
        series_index: result for series_index, result in enumerate(results) if isinstance(result, SeriesFit)
    }
    if not fits:
        raise RuntimeError(results[0])

    base_values = np.full((panel.series_count, panel.horizon), np.nan)
    seasonal_component = np.zeros((panel.series_count, panel.horizon))
    coefficients: dict[int, Floats] = {
        series_index: np.zeros(len(design.build_series_block(series_index).terms))
        for series_index in range(panel.series_count)
        if series_index not in fits
    }
    for series_index, fit in fits.items():
        base_values[series_index] = fit.base_values
        seasonal_component[series_index] = fit.seasonal_component
        coefficients[series_index] = fit.coefficients
    return RegressionFit(
        design_factory=design_factory,
        design=design,
        base_values=base_values,
        coefficients=coefficients,
        transform=transform,
        seasonal_component=seasonal_component,
        description=_describe_most_common_specification(fits.values(), panel.series_count),
    )


def _describe_most_common_specification(fits: Iterable[SeriesFit], series_count: int) -> str:
    specification, fit_count = Counter(fit.specification for fit in fits).most_common(1)[0]
    if not specification:
        return ""
    return f"The commonest form was {specification}, for {fit_count / series_count:.0%} of the series."


def _fit_batch(
    shared_inputs: tuple[SeriesFitter, DesignMatrix, TargetTransform], series_indices: Ints
) -> list[SeriesFit | str]:
    """Return the fit, or the error message, for each of ``series_indices``."""
    series_fitter, design, transform = shared_inputs
    results: list[SeriesFit | str] = []
    for series_index in series_indices:
        values = transform.apply_forward(design.panel.values[series_index].astype(float))
        try:
            results.append(series_fitter(values, design.build_series_block(series_index).build_matrix(0)))
        except Exception as error:
            results.append(f"{type(error).__name__}: {error}")
    return results
