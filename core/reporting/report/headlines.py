"""The tiles and sentences that say where the year will close, and why."""

from collections.abc import Iterator

import numpy as np

from core.common.formatting import format_percent
from core.common.notices import format_count
from core.pipeline.planning_config import Measure
from core.planning.bridge import Bridge
from core.planning.query import PlanLine
from core.reporting.report.blocks import Tile, TilesBlock
from core.reporting.report.figures import ReportFigures, format_long_range
from core.reporting.report.statements import FORECAST_LABEL
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY, SECOND

CAUSE_COUNT = 3
# A smaller change would be formatted as 0.0%.
MIN_CHANGE_PERCENT = 0.05
# A smaller part of a change is not mentioned as its price effect.
MIN_PRICE_SHARE = 0.1
# A tile says how much of the outlook it compares, if that is less than this share.
MIN_WHOLE_SHARE = 0.98
REFERENCE_NAMES = {
    PlanLine.BUDGET: "budget",
    PlanLine.LAST_YEAR: "last year",
    PlanLine.PREVIOUS: "the previous forecast",
}


def build_tiles(figures: ReportFigures) -> TilesBlock:
    totals = figures.get_year_totals(figures.measure)
    outlook = figures.format_amount(totals.get(PlanLine.FINAL.label, 0))
    tiles = [
        Tile(f"Final forecast for {figures.year_label}", outlook, " to ".join(figures.format_year_range()))
    ]
    for reference, bridge in figures.bridges.items():
        amount = figures.format_amount(bridge.change, bridge.measure, is_signed=True)
        percent = format_percent(_compute_change_percent(bridge), signed=True)
        if reference is PlanLine.PREVIOUS:
            tiles.append(Tile("Since last forecast", percent, amount))
        else:
            compared_share = _compute_compared_share(bridge)
            note = amount
            if compared_share < MIN_WHOLE_SHARE:
                note = f"{amount}, on {format_percent(100 * compared_share, decimal_places=0)} of it"
            tiles.append(Tile(f"On {REFERENCE_NAMES[reference]}", percent, note))
    if len(tiles) < 4 and (margin := _compute_margin(figures)):
        tiles.append(Tile("Margin", format_percent(margin[1]), figures.format_amount(margin[0])))
    return TilesBlock(tuple(tiles))


def describe_outlook(figures: ReportFigures) -> Iterator[str]:
    """Yield a paragraph on the year's total, and one on its comparisons, margin and overrides."""
    yield _describe_year_total(figures)
    sentences = [
        _describe_comparison(figures, bridge)
        for reference, bridge in figures.bridges.items()
        if reference is not PlanLine.PREVIOUS
    ]
    if PlanLine.LAST_YEAR not in figures.bridges:
        sentences.append("The history is too short to compare it with last year.")
    if figures.plan.plan_config.finance.budget and PlanLine.BUDGET not in figures.bridges:
        sentences.append("The budget covers none of it.")
    if margin := _compute_margin(figures):
        is_partial = _sum_uncosted_revenue(figures) != 0
        sentences.append(
            f"The margin should be {figures.format_amount(margin[0])}, or {format_percent(margin[1])} of "
            f"{'the revenue that has a cost' if is_partial else 'revenue'}."
        )
    if adjustment := figures.get_year_totals(figures.measure).get(PlanLine.ADJUSTMENT.label):
        verb = "add" if adjustment > 0 else "take away"
        sentences.append(f"The planner's overrides {verb} {figures.format_amount(abs(adjustment))}.")
    yield " ".join(sentences)


def select_main_bridge(figures: ReportFigures) -> Bridge | None:
    """Return the bridge from the budget, or else from last year, unless nothing in it changes."""
    bridges = (figures.bridges.get(reference) for reference in (PlanLine.BUDGET, PlanLine.LAST_YEAR))
    return next((bridge for bridge in bridges if bridge and any(describe_causes(figures, bridge))), None)


def describe_causes(figures: ReportFigures, bridge: Bridge) -> Iterator[str]:
    """Yield a sentence for each of the largest changes in ``bridge``."""
    for name, change, base, price in bridge.changes[:CAUSE_COUNT].itertuples():
        if 100 * abs(change) <= MIN_CHANGE_PERCENT * abs(base):
            continue
        amount = figures.format_amount(abs(change), bridge.measure)
        # The previous forecast's base is only the part of the year that it forecast.
        has_percent = base > 0 and bridge.reference is not PlanLine.PREVIOUS
        percent = f" ({format_percent(100 * abs(change) / base)})" if has_percent else ""
        sentence = f"{name} is {amount}{percent} {_get_direction(change)} {REFERENCE_NAMES[bridge.reference]}"
        if abs(price) >= MIN_PRICE_SHARE * abs(change):
            price_text, rest_text = (
                figures.format_amount(part, is_signed=True) for part in (price, change - price)
            )
            has_rest = abs(change - price) >= 0.005 * abs(change)
            sentence += (
                f": {price_text} from price, and {rest_text} from volume and mix"
                if has_rest
                else ", from price"
            )
        yield f"{sentence}."


def describe_revision(figures: ReportFigures) -> str:
    """Describe the change in the report year since the previous forecast."""
    bridge = figures.bridges.get(PlanLine.PREVIOUS)
    if not bridge:
        return "There is no earlier forecast of this period to compare with."
    causes = " ".join(describe_causes(figures, bridge))
    if abs(_compute_change_percent(bridge)) < MIN_CHANGE_PERCENT:
        return f"The final forecast is level with the previous forecast. {causes}".strip()
    verb = "risen" if bridge.change > 0 else "fallen"
    sentence = f"The final forecast has {verb} by {figures.format_amount(abs(bridge.change))}"
    if abs(bridge.uncompared_amount) >= 1:
        return f"{sentence}, over the dates that the previous forecast covered. {causes}".strip()
    return f"{sentence}, from {figures.format_amount(bridge.reference_total)}. {causes}".strip()


def _describe_year_total(figures: ReportFigures) -> str:
    totals = figures.get_year_totals(figures.measure)
    outlook, actuals, forecast = (
        figures.format_amount(totals.get(label, 0))
        for label in (PlanLine.FINAL.label, PlanLine.ACTUALS.label, FORECAST_LABEL)
    )
    lower_bound, upper_bound = figures.format_year_range()
    year = figures.plan.build_date_ranges(Period.YEAR)
    edges = figures.year_ranges.edges
    is_whole = figures.year_label == year.names[0]
    subject = (
        f"{year.names[0]} should close at" if is_whole else f"From {format_long_range(edges)}, we expect"
    )
    parts = f": {actuals} of actuals and {forecast} of forecast" if PlanLine.ACTUALS.label in totals else ""
    text = (
        f"{subject} {outlook}{parts}. Four times in five, the outcome should be between {lower_bound} and "
        f"{upper_bound}."
    )
    if not year.is_complete[0]:
        text += (
            f" The forecast stops early: the whole year needs a horizon of {_describe_year_horizon(figures)}."
        )
    return text


def _describe_year_horizon(figures: ReportFigures) -> str:
    plan = figures.plan
    calendar = plan.panel.calendar
    years = plan.plan_config.finance.fiscal_calendar.build_date_ranges(
        calendar, Period.YEAR, plan.actuals_end, plan.actuals_end + 400 * DAY
    )
    first_number, last_number = calendar.compute_period_numbers(
        np.array([plan.horizon_start, years.edges[1] - SECOND])
    )
    return format_count(int(last_number - first_number) + 1, calendar.period.noun)


def _describe_comparison(figures: ReportFigures, bridge: Bridge) -> str:
    percent = _compute_change_percent(bridge)
    base = figures.format_amount(bridge.changes["base"].sum(), bridge.measure)
    target = f"the budget of {base}" if bridge.reference is PlanLine.BUDGET else f"last year's {base}"
    subject = "It" if bridge.measure is figures.measure else f"In {bridge.measure}, it"
    if abs(bridge.uncompared_amount) >= 1:
        subject = f"Like for like, {subject[0].lower()}{subject[1:]}"
    if _compute_compared_share(bridge) < MIN_WHOLE_SHARE:
        amount = figures.format_amount(bridge.changes["base"].sum() + bridge.change, bridge.measure)
        subject = f"The {amount} that can be compared"
    if np.isnan(percent):
        amount = figures.format_amount(abs(bridge.change), bridge.measure)
        return f"{subject} is {amount} {_get_direction(bridge.change)} {target}."
    if abs(percent) < MIN_CHANGE_PERCENT:
        return f"{subject} is level with {target}."
    return f"{subject} is {format_percent(abs(percent))} {_get_direction(percent)} {target}."


def _compute_change_percent(bridge: Bridge) -> float:
    """A change since the previous forecast is a share of that whole outlook, its actuals included."""
    base = bridge.reference_total if bridge.reference is PlanLine.PREVIOUS else bridge.changes["base"].sum()
    return float(100 * bridge.change / base) if base > 0 else np.nan


def _compute_compared_share(bridge: Bridge) -> float:
    return float(bridge.changes["base"].sum() + bridge.change) / (bridge.plan_total or np.nan)


def _get_direction(change: float) -> str:
    return "above" if change > 0 else "below"


def _sum_uncosted_revenue(figures: ReportFigures) -> float:
    totals = figures.query_total(figures.year_ranges, (PlanLine.FINAL,), Measure.UNCOSTED_REVENUE)
    return float(np.nansum(totals[PlanLine.FINAL]))


def _compute_margin(figures: ReportFigures) -> tuple[float, float] | None:
    """Return the report year's margin, and its percentage of the revenue that has a cost."""
    if Measure.MARGIN not in figures.plan.base_plan.measures:
        return None
    margin, revenue = (
        figures.get_year_totals(measure).get(PlanLine.FINAL.label, 0)
        for measure in (Measure.MARGIN, Measure.REVENUE)
    )
    costed_revenue = revenue - _sum_uncosted_revenue(figures)
    return (margin, 100 * margin / costed_revenue) if costed_revenue >= 0.01 else None
