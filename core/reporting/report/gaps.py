"""Names what a ratio leaves out because it has no budget, last year, price or cost, with its amount."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.common.formatting import format_number
from core.pipeline.planning_config import Measure
from core.planning.amounts import sum_prorated_outlook
from core.planning.budget import BudgetComparison
from core.planning.last_year import LastYearComparison
from core.reporting.report.figures import ReportFigures
from core.reporting.report.statements import MIN_AMOUNT

MAX_NAMED_GAPS = 3


@dataclass(frozen=True, eq=False)
class Gap:
    """``amounts`` is ``names`` × the ranges of the report year."""

    # It completes a sentence that begins with the amount.
    cause: str
    measure: Measure
    names: list[str]
    amounts: Floats

    @property
    def total(self) -> float:
        return float(np.nansum(self.amounts))


def describe_gaps(figures: ReportFigures) -> list[str]:
    gaps = (*_iter_budget_gaps(figures), *_iter_last_year_gaps(figures), *_iter_money_gaps(figures))
    return [_describe_gap(figures, gap) for gap in gaps if abs(gap.total) >= 100 * MIN_AMOUNT]


def _iter_budget_gaps(figures: ReportFigures) -> Iterator[Gap]:
    plan = figures.plan
    if not (budget := plan.plan_config.finance.budget):
        return
    edges = figures.year_ranges.edges
    comparison = BudgetComparison(plan, budget, edges)
    outlook = sum_prorated_outlook(plan, budget.measure, np.arange(plan.panel.series_count), edges)
    compared_outlook, compared_budget = map(np.nan_to_num, comparison.compared_amounts)
    names = comparison.code_names
    unbudgeted = comparison.sum_series_by_code(outlook) - compared_outlook
    yield Gap(
        "of the final forecast has no budget, and is left out of that comparison",
        budget.measure,
        names,
        unbudgeted,
    )
    cause = "of the budget has no sales or forecast to compare with, and is left out"
    yield Gap(cause, budget.measure, names, comparison.amounts - compared_budget)


def _iter_last_year_gaps(figures: ReportFigures) -> Iterator[Gap]:
    plan, measure, ranges = figures.plan, figures.measure, figures.year_ranges
    series_indices = np.arange(plan.panel.series_count)
    outlook, last_year = LastYearComparison(plan, measure, series_indices, ranges).compute_amounts(measure)
    if np.isnan(last_year).all():
        return
    names = plan.panel.series_names
    amounts = sum_prorated_outlook(plan, measure, series_indices, ranges.edges) - np.nan_to_num(outlook)
    yield Gap(
        "of the final forecast has no figure for last year, and is left out of that comparison",
        measure,
        names,
        amounts,
    )
    posted, prorated = (
        np.nansum(plan.base_plan.sum_actuals(measure, series_indices, ranges.edges, is_prorated), axis=1)
        for is_prorated in (False, True)
    )
    first_range = np.arange(len(ranges.names)) == 0
    cause = "of the actuals comes from posting a week whole in one year, and is left out of the comparisons"
    yield Gap(cause, measure, names, np.outer(posted - prorated, first_range))
    amounts = plan.base_plan.sum_actuals(measure, series_indices, ranges.prior_year_edges, is_prorated=True)
    cause = "of last year has no figure this year, and is left out"
    yield Gap(cause, measure, names, amounts - np.nan_to_num(last_year))


def _iter_money_gaps(figures: ReportFigures) -> Iterator[Gap]:
    plan = figures.plan

    def sum_amounts(measure: Measure) -> Floats:
        return sum_prorated_outlook(
            plan, measure, np.arange(plan.panel.series_count), figures.year_ranges.edges
        )

    names = plan.panel.series_names
    if plan.base_plan.price_column:
        yield Gap(
            "have no price, and are left out of revenue",
            Measure.UNITS,
            names,
            sum_amounts(Measure.UNPRICED_UNITS),
        )
    if plan.base_plan.cost_column:
        cause = "of revenue has no cost, and is left out of the margin"
        yield Gap(cause, Measure.REVENUE, names, sum_amounts(Measure.UNCOSTED_REVENUE))


def _describe_gap(figures: ReportFigures, gap: Gap) -> str:
    """Return a sentence such as "3,000 of the outlook has no budget: South (3,000, Jul 2026 to Dec 2026)"."""
    totals = np.nansum(gap.amounts, axis=1)
    indices = np.flatnonzero(abs(totals) >= MIN_AMOUNT)
    indices = indices[np.argsort(-abs(totals[indices]), kind="stable")]
    titles = figures.year_ranges.names
    items = []
    for index in indices[:MAX_NAMED_GAPS]:
        details = [figures.format_amount(totals[index], gap.measure)] if len(indices) > 1 else []
        ranges = np.flatnonzero(abs(np.nan_to_num(gap.amounts[index])) >= MIN_AMOUNT / len(titles))
        if len(ranges) < len(titles):
            details.append(" to ".join(dict.fromkeys([titles[ranges[0]], titles[ranges[-1]]])))
        items.append(f"{gap.names[index]} ({', '.join(details)})" if details else gap.names[index])
    if len(indices) > MAX_NAMED_GAPS:
        items.append(f"and {format_number(len(indices) - MAX_NAMED_GAPS)} more")
    return f"{figures.format_amount(gap.total, gap.measure)} {gap.cause}: {'; '.join(items)}."
