"""Croston's method for intermittent demand, with its SBA and TSB variants."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from core.common.arrays import divide_safely
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Croston(Model):
    name = "croston"
    title = "Croston"
    summary = "For slow sellers: smooths how much sells and how often, separately."
    family = ModelFamily.STATISTICAL

    variant: Annotated[
        Literal["sba", "classic", "tsb"],
        Param(
            "Variant",
            "SBA corrects the classic method's upward bias. TSB also fades when sales stop.",
            search_space=("sba", "classic", "tsb"),
        ),
    ] = "sba"
    alpha: Annotated[
        float,
        Param(
            "Size smoothing (α)",
            "Higher follows the latest sales more.",
            minimum=0.001,
            maximum=1,
            search_space=(0.02, 0.5),
        ),
    ] = 0.1
    beta: Annotated[
        float,
        Param(
            "Frequency smoothing (β)",
            "The same, for how often there is a sale.",
            minimum=0.001,
            maximum=1,
            search_space=(0.01, 0.5),
        ),
    ] = 0.1

    def estimate_seconds(self, panel: Panel) -> float:
        return 3e-8 * panel.values.size

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        # Both arrays are periods × series.
        observed_mask = ~np.isnan(panel.values.T)
        demand = np.ascontiguousarray(np.nan_to_num(panel.values.T))
        demand_size = np.zeros(panel.series_count)
        demand_interval = np.zeros(panel.series_count)
        periods_since_demand = np.zeros(panel.series_count)
        demand_probability = divide_safely((demand != 0).sum(axis=0), observed_mask.sum(axis=0), default=0)
        for period_index, (period_demand, is_observed) in enumerate(zip(demand, observed_mask, strict=True)):
            has_demand = period_demand != 0
            periods_since_demand += is_observed
            # A smoothing weight of 1 initialises the size and the interval at the first demand.
            is_first_demand = has_demand & (demand_interval == 0)
            size_weight = np.where(is_first_demand, 1, self.alpha * has_demand)
            interval_weight = np.where(is_first_demand, 1, self.beta * has_demand)
            demand_size += size_weight * (period_demand - demand_size)
            demand_interval += interval_weight * (periods_since_demand - demand_interval)
            periods_since_demand *= ~has_demand
            demand_probability += self.beta * is_observed * (has_demand - demand_probability)
            if period_index % 200 == 0:
                progress.report_fraction(period_index / panel.history_length)

        # The interval is updated only when demand occurs, so it cannot reflect that a series is discontinued.
        is_discontinued = periods_since_demand > np.maximum(5 * demand_interval, 10)
        demand_interval = np.where(is_discontinued, periods_since_demand, demand_interval)
        classic_rate = divide_safely(demand_size, demand_interval, default=0)
        rates_by_variant = {
            "classic": classic_rate,
            "sba": (1 - self.beta / 2) * classic_rate,
            "tsb": demand_size * demand_probability,
        }
        return PrecomputedFit(np.repeat(rates_by_variant[self.variant][:, None], panel.horizon, axis=1))
