"""Assembles the blocks of the PDF, and those that the workbook shares with it."""

from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np
import pandas as pd

from core.common.formatting import format_number
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine
from core.planning.tracking import evaluate_snapshots
from core.reporting.plan_tables import build_decisions_table
from core.reporting.report import headlines, notes
from core.reporting.report.blocks import HeadingBlock, Report, ReportBlock, TableBlock, TextBlock, TitleBlock
from core.reporting.report.chart_blocks import build_outlook_chart, iter_waterfalls
from core.reporting.report.figures import ReportFigures, format_long_date, format_long_range
from core.reporting.report.gaps import describe_gaps
from core.reporting.report.inventory import iter_inventory_blocks
from core.reporting.report.reconciliation import build_actuals_table, build_reconciliation_table
from core.reporting.report.risks import build_risk_table, describe_caveats
from core.reporting.report.statements import FORECAST_LABEL, REFERENCES, Reference, select_cells
from core.reporting.summaries import describe_accuracy
from core.timeseries.calendar import Period
from core.timeseries.dates import SECOND

# Beyond the report year, a longer table has only its totals.
MAX_PERIOD_ROWS = 26
MAX_TABLE_CHARACTERS = 76
MAX_LEAD_TIMES = 13
MAX_REPORT_DECISIONS = 15
MAX_DATA_NOTES = 12
OUTLOOK_COLUMNS = (
    PlanLine.ACTUALS.label,
    FORECAST_LABEL,
    PlanLine.FINAL.label,
    PlanLine.LOWER_80.label,
    PlanLine.UPPER_80.label,
)
TRACKING_NOTE = (
    "Error is absolute, for each series and period. A step adds value by the error that it takes away."
)
UNCOMPARED_NOTE = (
    "A variance is like for like: the final forecast, less the budget or last year, less what is not compared "
    "because only one side has it."
)


def build_pdf_report(plan: Plan) -> Report:
    figures = ReportFigures(plan)
    blocks = [
        *_iter_first_page_blocks(figures),
        *_iter_period_blocks(figures),
        *_iter_group_blocks(figures),
        *_iter_bridge_blocks(figures),
        *_iter_override_blocks(figures),
        *iter_inventory_blocks(figures),
        *iter_risk_blocks(figures),
        HeadingBlock("Track record"),
        *iter_tracking_blocks(plan, [figures.measure], max_rows=MAX_LEAD_TIMES),
        HeadingBlock("From the source rows to the reported actuals"),
        build_reconciliation_table(figures),
        build_actuals_table(figures, Period.YEAR),
        *_iter_list_blocks("Data notes", _limit_notes(list(notes.describe_data(figures)))),
        *_iter_list_blocks("Method", notes.describe_method(figures)),
    ]
    return assemble_report(figures, {"Report": blocks})


def assemble_report(figures: ReportFigures, sheets: dict[str, list[ReportBlock]]) -> Report:
    config = figures.plan.plan_config.finance.report
    parts = config.company, config.title, _describe_as_of_date(figures)
    return Report(sheets, config, footer=" · ".join(filter(None, parts)))


def build_title_block(figures: ReportFigures) -> TitleBlock:
    parts = (
        _describe_as_of_date(figures),
        figures.describe_unit(),
        notes.describe_filters(figures),
        f"Prepared on {format_long_date(np.datetime64(date.today()))}",
    )
    return TitleBlock(figures.plan.plan_config.finance.report, " · ".join(filter(None, parts)))


def iter_explanation_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    """Yield the largest causes of the variance, the change since the previous forecast, and what is left out."""
    if bridge := headlines.select_main_bridge(figures):
        heading = f"Largest differences from {headlines.REFERENCE_NAMES[bridge.reference]}"
        yield from _iter_list_blocks(heading, headlines.describe_causes(figures, bridge))
    yield HeadingBlock("Since the previous forecast")
    yield TextBlock(headlines.describe_revision(figures))
    if gaps := describe_gaps(figures):
        yield from _iter_list_blocks("Left out", gaps)


def iter_risk_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    yield HeadingBlock("Risks and opportunities")
    table = build_risk_table(figures)
    if len(table.frame):
        caption = f"{figures.format_heading(figures.measure)}, {figures.year_label}. They do not add up."
        yield TextBlock(caption, is_muted=True)
        yield table
    yield from (TextBlock(caveat, is_bullet=True) for caveat in describe_caveats(figures))


def iter_tracking_blocks(
    plan: Plan, measures: list[Measure], max_rows: int | None = None
) -> Iterator[ReportBlock]:
    """Yield the backtest accuracy and, for each of ``measures``, the errors of the archived snapshots."""
    yield TextBlock(describe_accuracy(plan.result).replace("It has not", "The forecast has not"))
    for measure in measures:
        tracking = evaluate_snapshots(plan, measure)
        if not tracking.errors.empty:
            yield TextBlock(tracking.describe_accuracy(plan, measure))
            measure_label = plan.base_plan.get_measure_label(measure).lower()
            yield TextBlock(f"In {measure_label}. {TRACKING_NOTE}", is_muted=True)
            has_overrides = (
                tracking.errors["Reason"].nunique() > 1
                or tracking.summarize_total()["Value added by overrides"]
            )
            for column in ("Periods ahead", "Reason")[: 1 + bool(has_overrides)]:
                yield TableBlock(tracking.summarize_by_column(column)[:max_rows])


def build_override_table(figures: ReportFigures) -> pd.DataFrame:
    """Return the decisions, each override with its effect over the whole horizon."""
    plan = figures.plan
    effects = plan.adjusted_forecast.effects
    table = build_decisions_table(plan)
    table.insert(
        table.columns.get_loc("State"),
        f"On {figures.get_measure_name(figures.measure).lower()}",
        np.array([effects.get(id(decision), np.nan) for decision in plan.decisions]).round(6),
    )
    return table


def describe_bridge(figures: ReportFigures, reference: PlanLine) -> tuple[HeadingBlock, TextBlock]:
    bridge = figures.bridges[reference]
    caption = f"{figures.format_heading(bridge.measure)}, {format_long_range(figures.year_ranges.edges)}."
    if len(bridge.changes_by_cause) and figures.plan.panel.series_count > 1:
        caption += " Volume is at the old average price; mix is the shift between series."
    heading = HeadingBlock(f"From {headlines.REFERENCE_NAMES[reference]} to the final forecast")
    return heading, TextBlock(caption, is_muted=True)


def _describe_as_of_date(figures: ReportFigures) -> str:
    return f"As of {format_long_date(figures.plan.actuals_end - SECOND)}"


def _iter_first_page_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    yield build_title_block(figures)
    yield headlines.build_tiles(figures)
    yield from map(TextBlock, headlines.describe_outlook(figures))
    yield HeadingBlock(f"{figures.format_heading(figures.measure)} by {figures.date_ranges.period.noun}")
    yield build_outlook_chart(figures)
    yield from iter_explanation_blocks(figures)


def _iter_period_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    table = figures.get_period_table(figures.measure)
    rows = [
        row
        for row in range(len(table.frame))
        if len(table.frame) <= MAX_PERIOD_ROWS or row <= figures.year_row or row in table.total_rows
    ][: 2 * MAX_PERIOD_ROWS]
    heading = figures.format_heading(figures.measure)
    yield HeadingBlock(f"{heading}: actuals and forecast", starts_new_page=True)
    yield select_cells(table, rows, OUTLOOK_COLUMNS)
    if any(reference.line.label in table.frame for reference in REFERENCES):
        yield from _iter_variance_blocks(f"{heading}: variances", table, rows)
    for measure in figures.plan.base_plan.measures:
        if measure is not figures.measure:
            table = figures.get_period_table(measure)
            total_rows = [row for row in rows if row in table.total_rows] or rows
            yield from _iter_variance_blocks(figures.format_heading(measure), table, total_rows)


def _iter_group_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    if figures.level.group_count > 1:
        table = figures.build_group_table(figures.measure)
        heading = f"{figures.format_heading(figures.measure)} by {figures.level.title}, {figures.year_label}"
        yield from _iter_variance_blocks(heading, table, range(len(table.frame)))


def _iter_variance_blocks(heading: str, table: TableBlock, rows: Iterable[int]) -> Iterator[ReportBlock]:
    """Yield one table or, if that would need a small font, one for each reference."""
    rows = list(rows)

    def select_comparison(references: Iterable[Reference], rows: list[int]) -> TableBlock:
        columns = [
            label
            for reference in references
            for label in (
                reference.line.label,
                reference.uncompared_label,
                reference.variance_line.label,
                reference.percent_label,
            )
        ]
        return select_cells(table, rows, [PlanLine.FINAL.label, *columns])

    tables = [select_comparison(REFERENCES, rows)]
    frame = tables[0].frame
    if (
        sum(max(8, *map(len, table.format_cells(frame[name]))) for name in frame.columns[1:])
        > MAX_TABLE_CHARACTERS
    ):
        tables = [
            select_comparison(
                [reference],
                [row for row in rows if row <= np.flatnonzero(table.frame[reference.line.label].notna())[-1]],
            )
            for reference in REFERENCES
            if reference.line.label in frame
        ]
    yield HeadingBlock(heading)
    if any(reference.uncompared_label in frame for reference in REFERENCES):
        yield TextBlock(UNCOMPARED_NOTE, is_muted=True)
    yield tables[0]
    for second_table in tables[1:]:
        yield TextBlock(f"{heading}, continued.", is_muted=True)
        yield second_table


def _iter_bridge_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    for reference, bridge in figures.bridges.items():
        yield from describe_bridge(figures, reference)
        for index, waterfall in enumerate(iter_waterfalls(figures, bridge)):
            if index:
                yield TextBlock(f"From {headlines.REFERENCE_NAMES[reference]}, by cause.", is_muted=True)
            yield waterfall


def _iter_override_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    """Yield the ``MAX_REPORT_DECISIONS`` applied decisions with the largest effects, in their order."""
    yield HeadingBlock("Overrides")
    table = build_override_table(figures)
    table = table[table["State"] == "Applied"].drop(columns="State")
    if table.empty:
        yield TextBlock("There are none: the final forecast is the baseline forecast.")
        return
    caption = "Each effect is over the whole forecast."
    if len(table) > MAX_REPORT_DECISIONS:
        caption += f" These are the largest of {format_number(len(table))}; the workbook has them all."
    yield TextBlock(caption, is_muted=True)
    largest_rows = table.iloc[:, -1].abs().fillna(np.inf).nlargest(MAX_REPORT_DECISIONS).index
    yield TableBlock(table.loc[sorted(largest_rows)])


def _iter_list_blocks(heading: str, paragraphs: Iterable[str]) -> Iterator[ReportBlock]:
    yield HeadingBlock(heading)
    yield from (TextBlock(paragraph, is_bullet=True) for paragraph in paragraphs)


def _limit_notes(paragraphs: list[str]) -> list[str]:
    if len(paragraphs) <= MAX_DATA_NOTES + 1:
        return paragraphs
    remaining_count = format_number(len(paragraphs) - MAX_DATA_NOTES)
    return [*paragraphs[:MAX_DATA_NOTES], f"The workbook has {remaining_count} more notes."]
