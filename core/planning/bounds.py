"""Carries the model's prediction intervals, which are in units, over to a plan with overrides or in money."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely
from core.planning.plan import Plan
from core.timeseries.hierarchy import Level
from core.timeseries.resampler import PeriodResampler

# A lower bound of zero is scaled to zero only up to rounding.
RELATIVE_TOLERANCE = 1e-6


def compute_width_scales(adjusted: Floats, baseline: Floats) -> Floats:
    """An interval keeps its width relative to the value inside it or, around zero, its absolute width."""
    return np.where(baseline > 0, abs(divide_safely(adjusted, baseline, 1)), 1)


@dataclass(frozen=True, eq=False)
class PlanBounds:
    """A width is a bound's signed distance from the forecast. Widths are keyed by the bound's name."""

    plan: Plan
    # None if the date ranges are the periods of the horizon.
    resampler: PeriodResampler | None
    range_count: int

    def compute_series_widths(self, series_indices: Ints, adjusted: Floats) -> dict[str, Floats]:
        baseline, widths = self._get_model_widths(None, self.plan.base_plan.source_indices[series_indices])
        scales = compute_width_scales(adjusted, baseline)
        return {name: width * scales for name, width in widths.items()}

    def compute_group_widths(
        self, level: Level, series_indices: Ints, adjusted: Floats, series_values: Floats | None
    ) -> dict[str, Floats]:
        """``series_indices`` are the members of the groups in ``adjusted``.

        ``series_values`` is their final forecast, or None if that is the model's own. A group keeps the
        correlation between its series' errors, so a small series with a high price or a large override widens it.
        """
        group_indices, local_indices = np.unique(level.group_indices[series_indices], return_inverse=True)
        result_level, result_rows = self.plan.base_plan.map_to_result_level(level)
        baseline, widths = self._get_model_widths(result_level, result_rows[group_indices])
        scales = compute_width_scales(adjusted, baseline)
        if series_values is None:
            return {name: width * scales for name, width in widths.items()}

        series_baseline, series_widths = self._get_model_widths(
            None, self.plan.base_plan.source_indices[series_indices]
        )
        series_scales = compute_width_scales(series_values, series_baseline)
        # The model's interval of a group does not include the series that new items add.
        is_modelled = (series_indices < self.plan.result.history.series_count)[:, None]
        groups = Level((), local_indices)

        def sum_variances(part_widths: Floats) -> tuple[Floats, Floats]:
            """Return the squared width of each group if its parts are independent, and if they move together."""
            return groups.sum_by_group(part_widths**2), groups.sum_by_group(abs(part_widths)) ** 2

        adjusted_widths = {}
        for name, width in widths.items():
            independent, correlated = sum_variances(series_widths[name] * is_modelled)
            correlations = divide_safely(width**2 - independent, correlated - independent, 0).clip(0, 1)
            model_variances = independent + correlations * (correlated - independent)
            part_widths = series_widths[name] * series_scales
            independent, correlated = sum_variances(part_widths)
            variances = independent + correlations * (correlated - independent)
            magnitudes = abs(width) * np.where(
                model_variances > 0, np.sqrt(divide_safely(variances, model_variances, 0)), scales
            )
            widest_parts = np.zeros_like(magnitudes)
            np.maximum.at(widest_parts, local_indices, abs(part_widths))
            magnitudes = np.maximum(magnitudes, widest_parts)
            if name.startswith("lower"):
                is_negative = series_values + part_widths < -RELATIVE_TOLERANCE * abs(series_values)
                can_be_negative = groups.sum_by_group(is_negative.astype(float)) > 0
                magnitudes = -np.where(can_be_negative, magnitudes, np.minimum(magnitudes, adjusted))
            adjusted_widths[name] = magnitudes
        return adjusted_widths

    def _get_model_widths(self, level: Level | None, rows: Ints) -> tuple[Floats, dict[str, Floats]]:
        """Return the model's forecast and widths for the groups ``rows`` of ``level``."""
        result = self.plan.result
        baseline = (
            result.calibrator.get_samples(level)[0].forecast[rows, : result.dataset.horizon].astype(float)
        )
        if self.resampler:
            baseline = self.resampler.resample_values(baseline)
        intervals = result.calibrator.get_intervals(level, self.resampler)
        return baseline, {
            name: bound[rows, : self.range_count] - baseline for name, bound in intervals.items()
        }
