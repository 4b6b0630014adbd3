"""Aggregates a budget to the plan's groups and dates, and compares the outlook with it like for like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.common.notices import format_count, format_list
from core.pipeline.planning_config import Budget
from core.planning.amounts import sum_prorated_outlook
from core.planning.plan import Plan
from core.timeseries.dates import Dates
from core.timeseries.hierarchy import Level, format_row_names
from core.timeseries.resampler import PeriodResampler


@dataclass(frozen=True, eq=False)
class BudgetComparison:
    """Its arrays are codes × the ranges between ``edges``. A code is one combination of the budget's labels."""

    plan: Plan
    budget: Budget
    edges: Dates

    @cached_property
    def amounts(self) -> Floats:
        """The whole budget, spread over its days."""
        return self._sum_intervals(self._interval_budget)

    @cached_property
    def compared_amounts(self) -> tuple[Floats, Floats]:
        """The outlook and the budget where both are known, and NaN where nothing is."""
        all_series = np.arange(self.plan.panel.series_count)
        outlook = sum_prorated_outlook(self.plan, self.budget.measure, all_series, self._interval_edges)
        outlook = self.sum_series_by_code(outlook)
        is_comparable = ~np.isnan(outlook + self._interval_budget)
        outlook, budget = (
            self._sum_intervals(np.where(is_comparable, amounts, np.nan))
            for amounts in (outlook, self._interval_budget)
        )
        return outlook, budget

    @cached_property
    def code_names(self) -> list[str]:
        labels = self.plan.panel.labels
        lookup = self.plan.base_plan.series_lookup
        series_keys = pd.DataFrame(
            {name: labels.get(lookup.find_column(name), "") for name in self.budget.keys}, labels.index
        )
        names = pd.Series([*format_row_names(series_keys), *format_row_names(self.budget.keys)])
        return names.groupby(np.concatenate(self._codes)).first().tolist()

    def sum_series_by_code(self, values: Floats) -> Floats:
        return self._sum_by_code(values, self._codes[0])

    def sum_by_group(self, values: Floats, level: Level | None) -> Floats:
        """The budget is never shared out, so a group that shares a code with another group is NaN."""
        if level and level.group_count == 1:
            return pd.DataFrame(values).sum(min_count=1).to_numpy(float)[None]
        group_indices = level.group_indices if level else np.arange(self.plan.panel.series_count)
        pairs = pd.DataFrame({"code": self._codes[0], "group": group_indices}).drop_duplicates()
        is_shared = pairs.duplicated("code", keep=False) & pairs["code"].isin(self._codes[1])
        group_values = pd.DataFrame(values[pairs["code"]]).groupby(pairs["group"].to_numpy()).sum(min_count=1)
        group_values.loc[pairs["group"][is_shared].unique()] = np.nan
        return group_values.to_numpy(float)

    @cached_property
    def _codes(self) -> tuple[Ints, Ints]:
        """The code of each series, and of each budget row. They are numbered from 0 without gaps."""
        series_codes, row_codes = self.plan.base_plan.series_lookup.match_keys(self.budget.keys)
        codes = pd.factorize(np.append(series_codes, row_codes))[0]
        return codes[: len(series_codes)], codes[len(series_codes) :]

    @cached_property
    def _bounds(self) -> Dates:
        return _align_to_fiscal_months(self.plan, self.budget)

    @cached_property
    def _interval_edges(self) -> Dates:
        inner_edges = np.append(self._bounds, self.plan.result.dataset.slot_edges[0])
        return np.union1d(self.edges, inner_edges.clip(self.edges[0], self.edges[-1]))

    @cached_property
    def _interval_budget(self) -> Floats:
        resampler = PeriodResampler.build_from_boundaries(self._bounds, self._interval_edges)
        return self._sum_by_code(resampler.resample_values(self.budget.values), self._codes[1])

    def _sum_by_code(self, values: Floats, codes: Ints) -> Floats:
        code_count = np.concatenate(self._codes).max() + 1
        return pd.DataFrame(values).groupby(codes).sum(min_count=1).reindex(range(code_count)).to_numpy(float)

    def _sum_intervals(self, values: Floats) -> Floats:
        return PeriodResampler.build_from_boundaries(self._interval_edges, self.edges).resample_values(values)


def _align_to_fiscal_months(plan: Plan, budget: Budget) -> Dates:
    """Return the bounds of ``budget``, moved to the fiscal months if its months stand for those.

    A budget for a 4-4-5 calendar has a larger third month, so its daily rate is steadier on the fiscal months.
    """
    fiscal_calendar = plan.plan_config.finance.fiscal_calendar
    bounds = budget.compute_dated_bounds(fiscal_calendar)
    if (bounds != bounds.astype("datetime64[M]")).any():
        return bounds
    month_starts = fiscal_calendar.compute_month_starts(plan.panel.calendar, bounds[0], bounds[-1])
    fiscal_bounds = month_starts[abs(month_starts - bounds[:, None]).argmin(axis=1)]
    totals = np.nansum(budget.values, axis=0)

    def measure_roughness(edges: Dates) -> float:
        return float(abs(np.diff(totals / np.diff(edges).astype(float))).sum())

    is_fiscal = budget.month_meaning != "inferred" or measure_roughness(fiscal_bounds) < measure_roughness(
        bounds
    )
    return fiscal_bounds if is_fiscal else bounds


def describe_budget(plan: Plan, budget: Budget) -> str:
    """Describe the file, level and measure of ``budget``, and its rows that match no series."""
    level_text = f"by {' and '.join(budget.keys)}" if len(budget.keys.columns) else "as one total"
    measure_label = plan.base_plan.get_measure_label(budget.measure).lower()
    description = f"The budget is that of {budget.file_name}, {level_text}, in {measure_label}."
    series_codes, budget_codes = plan.base_plan.series_lookup.match_keys(budget.keys)
    unmatched_keys = budget.keys[~np.isin(budget_codes, series_codes)]
    if len(unmatched_keys):
        description += (
            f" No series matches {format_count(len(unmatched_keys), 'row')} of it "
            f"({format_list(format_row_names(unmatched_keys), 3)}), which no variance includes."
        )
    return description
