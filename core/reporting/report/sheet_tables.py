"""Builds the tables that only the workbook contains."""

import numpy as np
import pandas as pd

from core.common.arrays import Floats
from core.common.formatting import format_number
from core.pipeline.planning_config import Measure
from core.pipeline.result import ForecastResult
from core.planning.query import PlanAggregate, PlanLine, query_plan
from core.reporting.plan_tables import build_long_table
from core.reporting.report.blocks import CellRange, Formula, TableBlock
from core.reporting.report.figures import ReportFigures
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Level

METRIC_HEADERS = {"wape": "Error, %", "bias": "Bias, %", "gain": "Gain on naive, %"}
SHEET_LINES = (
    PlanLine.ACTUALS,
    PlanLine.BASELINE,
    PlanLine.ADJUSTMENT,
    PlanLine.FINAL,
    PlanLine.BUDGET,
    PlanLine.LAST_YEAR,
)
# XlsxWriter writes about this many cells in a second and a half.
MAX_DETAIL_CELLS = 200_000
MAX_SHEET_GROUPS = 200


def build_group_sheet_table(figures: ReportFigures, measure: Measure) -> TableBlock:
    """Return a row per line for the total and for each group, with a column per period and per year."""
    plan = figures.plan
    ranges = figures.date_ranges
    total_lines = _select_lines(query_plan(plan, plan.panel.total_level, ranges, SHEET_LINES, measure))
    lines = list(total_lines)
    names, values = ["Total"], np.stack(list(total_lines.values()), axis=1)
    if figures.level.group_count > 1:
        aggregate = query_plan(plan, figures.level, ranges, lines, measure)
        group_names, group_values = _limit_groups(
            figures, np.stack([aggregate[line] for line in lines], axis=1)
        )
        names, values = [*names, *group_names], np.concatenate([values, group_values])
    frame = pd.DataFrame(values.reshape(-1, len(ranges.names)), columns=ranges.titles)
    last_row = len(frame) - 1
    formulas = {}
    for row in range(len(lines)) if len(names) > 1 else ():
        # A budget that cuts across the groups is not their sum.
        is_sum = np.isclose(np.nansum(values[1:, row], axis=0), values[0, row], rtol=1e-12, atol=1e-3)
        for title in np.array(ranges.titles)[is_sum].tolist():
            frame.loc[row, title] = frame[title][len(lines) + row :: len(lines)].sum()
            references = (
                CellRange("Line", len(lines), last_row),
                CellRange("Line", row),
                CellRange(title, len(lines), last_row),
            )
            formulas[row, title] = Formula("SUMIF({0},{1},{2})", references)
    year_titles, years = figures.find_parents(Period.YEAR)
    for year in np.unique(years) if ranges.period is not Period.YEAR else ():
        titles = np.array(ranges.titles)[years == year].tolist()
        frame[year_titles[year]] = frame[titles].sum(axis=1, min_count=1)
        for row in range(len(frame)):
            formulas[row, year_titles[year]] = Formula(
                "SUM({0}:{1})", (CellRange(titles[0], row), CellRange(titles[-1], row))
            )
    frame.insert(0, "Line", np.tile([line.label for line in lines], len(names)))
    header = figures.level.title if figures.level.columns else "Group"
    frame.insert(0, f"{header} (key)" if header in frame else header, np.repeat(names, len(lines)))
    decimal_places = figures.get_period_table(measure).decimal_places
    return TableBlock(frame, frozenset(range(len(lines))), formulas, decimal_places=decimal_places)


def _limit_groups(figures: ReportFigures, values: Floats) -> tuple[list[str], Floats]:
    """Sum the smallest groups of ``values`` (groups × lines × ranges) into one, if there are too many."""
    names = figures.level.format_group_names(figures.plan.panel.labels)
    if len(names) <= MAX_SHEET_GROUPS + 1 or figures.plan.plan_config.finance.report.has_full_detail:
        return names, values
    order = np.argsort(-np.nansum(abs(values), axis=(1, 2)), kind="stable")
    largest, others = np.sort(order[:MAX_SHEET_GROUPS]), values[order[MAX_SHEET_GROUPS:]]
    other_sums = np.where(np.isnan(others).all(axis=0), np.nan, np.nansum(others, axis=0))
    return (
        [*(names[index] for index in largest), f"{format_number(len(others))} others"],
        np.concatenate([values[largest], other_sums[None]]),
    )


def choose_detail_level(figures: ReportFigures) -> Level | None:
    """Return None for every series if that fits ``MAX_DETAIL_CELLS``, or else the finest level that does."""
    plan = figures.plan
    panel = plan.panel
    column_count = len(panel.labels.columns) + 4 + 3 * len(plan.base_plan.measures)
    max_groups = MAX_DETAIL_CELLS // (column_count * len(figures.date_ranges.names))
    if panel.series_count <= max_groups or plan.plan_config.finance.report.has_full_detail:
        return None
    levels = [
        level for level in (panel.total_level, *panel.levels) if level.group_count <= max(max_groups, 1)
    ]
    return max(levels, key=lambda level: level.group_count)


def get_detail_header(figures: ReportFigures, line: PlanLine, measure: Measure) -> str:
    return f"{line.label} {measure}" if figures.plan.base_plan.price_column else line.label


def build_detail_table(figures: ReportFigures, level: Level | None) -> TableBlock:
    """Return a row per group and date range, with its longer fiscal periods and a column per line and measure."""
    plan = figures.plan
    date_ranges = figures.date_ranges
    lines = {}
    for measure in plan.base_plan.measures:
        aggregate = query_plan(plan, level, date_ranges, SHEET_LINES, measure)
        for line, values in _select_lines(aggregate).items():
            lines[get_detail_header(figures, line, measure)] = values
    # The aggregates of all measures have the same groups and date ranges, so the last one labels the rows.
    table = build_long_table(aggregate, lines)
    for period in (Period.QUARTER, Period.YEAR):
        if period.duration_days > date_ranges.period.duration_days:
            titles, parents = figures.find_parents(period)
            names = np.array([title.removesuffix(" (part)") for title in titles])[parents]
            header = f"Fiscal {period.noun}"
            table = table.rename(columns={header: f"{header} (key)"})
            table.insert(
                len(level.columns if level else plan.panel.labels.columns),
                header,
                np.resize(names, len(table)),
            )
    return TableBlock(table, name="Detail")


def _select_lines(aggregate: PlanAggregate) -> dict[PlanLine, Floats]:
    """Return the lines that have values, without the adjustment of a plan that has none."""
    lines = aggregate.populated_lines | {PlanLine.FINAL: aggregate[PlanLine.FINAL]}
    return {
        line: values
        for line, values in lines.items()
        if aggregate.plan.is_adjusted or line is not PlanLine.ADJUSTMENT
    }


def build_model_scores_table(result: ForecastResult) -> pd.DataFrame:
    """Return the backtest scores of each model that succeeded."""
    leaderboard = result.backtest.leaderboard.loc[list(result.successful_results)]
    table = leaderboard[list(METRIC_HEADERS)].rename(columns=METRIC_HEADERS)
    model_titles = [
        f"{model_result.title} (in use)" if model_result is result.selected else model_result.title
        for model_result in result.successful_results.values()
    ]
    table.insert(0, "Model", model_titles)
    return table


def build_group_errors_table(result: ForecastResult, level: Level) -> pd.DataFrame:
    """Return the selected model's backtest errors for each group of ``level``, a level of ``result.history``."""
    group_names = np.array(level.format_group_names(result.history.labels))
    errors = result.backtest.compute_errors_by_group(
        result.effective, group_names[level.group_indices].tolist()
    )
    table = errors[["sales", "wape", "bias"]].rename(columns={"sales": "Sold"} | METRIC_HEADERS)
    return table.rename_axis("Group").reset_index()
