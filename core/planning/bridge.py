"""Explains the outlook's variance to the budget, last year or the previous forecast, by group and by cause."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Floats, divide_safely
from core.common.formatting import round_half_up
from core.pipeline.planning_config import Measure
from core.planning.amounts import sum_prorated_outlook
from core.planning.budget import BudgetComparison
from core.planning.last_year import LastYearComparison
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.snapshots import align_snapshot, compute_snapshot_amounts
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level
from core.timeseries.resampler import PeriodResampler

DROPPED_SERIES_LABEL = "No longer forecast"
UNCOMPARED_LABEL = "Not compared"


@dataclass(frozen=True, eq=False)
class Bridge:
    """Each set of changes, with ``uncompared_amount``, leads from ``reference_total`` to ``plan_total``."""

    reference: PlanLine
    measure: Measure
    reference_total: float
    plan_total: float
    # By group or, if there is only one, by period: "change", its "base", and the part of it that is "price".
    changes: pd.DataFrame
    # Volume, price and mix. It is empty without prices, and for a budget.
    changes_by_cause: pd.Series

    @property
    def change(self) -> float:
        return float(self.changes["change"].sum())

    @property
    def uncompared_amount(self) -> float:
        return round(self.plan_total - self.reference_total - self.change, 4)


def build_bridges(plan: Plan, level: Level, date_ranges: DateRanges) -> dict[PlanLine, Bridge]:
    """Return the bridges over the sum of ``date_ranges``, omitting any that has nothing to compare."""
    builder = _BridgeBuilder(plan, level, date_ranges)
    bridges = (
        builder.build_from_budget(),
        builder.build_from_last_year(),
        builder.build_from_previous_forecast(),
    )
    return {bridge.reference: bridge for bridge in bridges if bridge}


class _BridgeBuilder:
    def __init__(self, plan: Plan, level: Level, date_ranges: DateRanges) -> None:
        self._plan = plan
        self._level = level
        self._date_ranges = date_ranges
        self._measures = plan.base_plan.measures[:2]
        self._series_indices = np.arange(plan.panel.series_count)
        self._group_names = level.format_group_names(plan.panel.labels)

    def build_from_budget(self) -> Bridge | None:
        budget = self._plan.plan_config.finance.budget
        if not budget:
            return None
        comparison = BudgetComparison(self._plan, budget, self._date_ranges.edges)
        outlook, base = comparison.compared_amounts
        if np.isnan(base).all():
            return None
        names = comparison.code_names
        group_base = comparison.sum_by_group(base, self._level)
        if self._level.group_count > 1 and np.isclose(np.nansum(group_base), np.nansum(base), rtol=1e-12):
            outlook, base, names = (
                comparison.sum_by_group(outlook, self._level),
                group_base,
                self._group_names,
            )
        changes = self._tabulate_changes(names, change=outlook - base, base=base, price=np.zeros_like(base))
        plan_total = self._sum_line(PlanLine.FINAL, budget.measure)
        reference_total = float(np.nansum(comparison.amounts))
        return Bridge(
            PlanLine.BUDGET, budget.measure, reference_total, plan_total, changes, pd.Series(dtype=float)
        )

    def build_from_last_year(self) -> Bridge | None:
        measure = self._measures[-1]
        comparison = LastYearComparison(self._plan, measure, self._series_indices, self._date_ranges)
        outlooks, references = zip(*map(comparison.compute_amounts, self._measures), strict=True)
        if np.isnan(references[-1]).all():
            return None
        reference_total = self._sum_line(PlanLine.LAST_YEAR, measure)
        return self._build_from_series(PlanLine.LAST_YEAR, reference_total, list(outlooks), list(references))

    def build_from_previous_forecast(self) -> Bridge | None:
        """The previous outlook is the actuals that were known then, and the forecast that was archived."""
        plan = self._plan
        snapshot = plan.plan_config.snapshots[-1] if plan.plan_config.snapshots else None
        if not snapshot or (plan.base_plan.price_column and snapshot.prices is None):
            return None
        series_indices, period_indices = align_snapshot(plan, snapshot)
        edges = self._date_ranges.edges.clip(snapshot.bounds[0], snapshot.bounds[-1])
        if (period_indices < 0).all() or edges[0] == edges[-1]:
            return None
        is_dropped = series_indices < 0
        outlooks, references = [], []
        for measure in self._measures:
            archived = PeriodResampler.build_from_boundaries(snapshot.bounds, edges).resample_values(
                compute_snapshot_amounts(snapshot, measure)
            )
            reference = np.zeros((len(self._series_indices), len(edges) - 1))
            reference[series_indices[~is_dropped]] = archived[~is_dropped]
            outlook = sum_prorated_outlook(plan, measure, self._series_indices, edges)
            # The series that are no longer in the panel follow the panel's.
            references.append(np.nan_to_num(np.vstack([reference, archived[is_dropped]])))
            outlooks.append(np.pad(np.nan_to_num(outlook), ((0, is_dropped.sum()), (0, 0))))
        known_edges = np.array([self._date_ranges.edges[0], max(edges[0], self._date_ranges.edges[0])])
        known_actuals = plan.base_plan.sum_actuals(self._measures[-1], self._series_indices, known_edges)
        reference_total = float(np.nansum(known_actuals) + references[-1].sum())
        return self._build_from_series(PlanLine.PREVIOUS, reference_total, outlooks, references)

    def _build_from_series(
        self, reference: PlanLine, reference_total: float, outlooks: list[Floats], references: list[Floats]
    ) -> Bridge:
        """Each list has series × ranges in units and, if there are prices, in revenue."""
        totals = [np.nansum(amounts, axis=1) for amounts in (*references, *outlooks)]
        has_revenue = len(outlooks) > 1
        price_effects = np.zeros_like(outlooks[0])
        if has_revenue:
            reference_prices = divide_safely(totals[1], totals[0])[:, None]
            price_effects = outlooks[1] - outlooks[0] * reference_prices
        dropped_count = len(outlooks[0]) - len(self._series_indices)
        groups = Level(
            (), np.pad(self._level.group_indices, (0, dropped_count), constant_values=self._level.group_count)
        )
        changes = self._tabulate_changes(
            [*self._group_names, DROPPED_SERIES_LABEL][: groups.group_count],
            change=groups.sum_by_group(outlooks[-1] - references[-1]),
            base=groups.sum_by_group(references[-1]),
            price=groups.sum_by_group(price_effects),
        )
        causes = compute_price_volume_mix(*totals) if has_revenue else {}
        measure = self._measures[-1]
        plan_total = self._sum_line(PlanLine.FINAL, measure)
        return Bridge(
            reference, measure, reference_total, plan_total, changes, pd.Series(causes, dtype=float)
        )

    def _tabulate_changes(self, names: list[str], **amounts: Floats) -> pd.DataFrame:
        """Sum each of ``amounts``, which is groups × ranges, by group or, if there is one group, by range."""
        axis = int(len(names) > 1)
        sums = {name: np.nansum(values, axis=axis) for name, values in amounts.items()}
        table = pd.DataFrame(sums, index=names if axis else self._date_ranges.titles)
        return table.iloc[np.argsort(-abs(sums["change"]), kind="stable")]

    def _sum_line(self, line: PlanLine, measure: Measure) -> float:
        total_level = self._plan.panel.total_level
        return float(np.nansum(query_plan(self._plan, total_level, self._date_ranges, [line], measure)[line]))


def round_steps(start: float, steps: pd.Series, end: float, decimal_places: int) -> pd.Series:
    """Round ``steps`` so that they lead exactly from the rounded ``start`` to the rounded ``end``.

    The remainder goes to the steps that rounding moved furthest the other way.
    """
    scale = 10**decimal_places
    scaled_start, scaled_end = (float(round_half_up(total, decimal_places)) * scale for total in (start, end))
    scaled_steps = steps.to_numpy(float) * scale
    rounded_steps = scaled_steps.round()
    remainder = round(scaled_end - scaled_start - rounded_steps.sum())
    direction = np.sign(remainder)
    order = np.argsort(direction * (rounded_steps - scaled_steps), kind="stable")
    np.add.at(rounded_steps, np.resize(order, abs(remainder)), direction)
    return pd.Series(rounded_steps / scale + 0.0, steps.index)


def compute_price_volume_mix(
    reference_units: Floats, reference_revenue: Floats, plan_units: Floats, plan_revenue: Floats
) -> dict[str, float]:
    """Split the change in revenue into three effects. Each argument has one value per series.

    volume = (Σ plan_units − Σ reference_units) × the average reference price
    price = Σ (plan_revenue − plan_units × the series' reference price), over the series with reference units
    mix = Σ plan_revenue − Σ reference_revenue − volume − price
    """
    average_reference_price = float(divide_safely(reference_revenue.sum(), reference_units.sum(), 0))
    volume_effect = (plan_units.sum() - reference_units.sum()) * average_reference_price
    price_effect = np.nansum(plan_revenue - plan_units * divide_safely(reference_revenue, reference_units))
    mix_effect = plan_revenue.sum() - reference_revenue.sum() - volume_effect - price_effect
    return {"Volume": volume_effect, "Price": price_effect, "Mix": mix_effect}
