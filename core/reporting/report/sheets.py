"""Assembles the blocks of each sheet of the workbook."""

from collections.abc import Iterator
from dataclasses import replace

from core.planning.plan import Plan
from core.planning.query import PlanLine
from core.reporting.plan_tables import build_audit_log_table
from core.reporting.report import contents, headlines, notes, reconciliation, sheet_tables
from core.reporting.report.blocks import (
    MAX_SHEET_ROWS,
    CellRange,
    HeadingBlock,
    Report,
    ReportBlock,
    TableBlock,
    TextBlock,
)
from core.reporting.report.chart_blocks import convert_to_table, iter_waterfalls
from core.reporting.report.figures import ReportFigures
from core.reporting.report.inventory import iter_inventory_blocks
from core.reporting.report.statements import REFERENCES
from core.timeseries.hierarchy import Level


def build_workbook_report(plan: Plan) -> Report:
    figures = ReportFigures(plan)
    detail_level = sheet_tables.choose_detail_level(figures)
    sheets: dict[str, list[ReportBlock]] = {"Summary": list(_iter_summary_blocks(figures))}
    for measure in plan.base_plan.measures:
        sheet_name = f"{figures.get_measure_name(measure)} by group"
        sheets[sheet_name] = [sheet_tables.build_group_sheet_table(figures, measure)]
    sheets["Detail"] = [sheet_tables.build_detail_table(figures, detail_level)]
    if figures.bridges:
        sheets["Bridges"] = list(_iter_bridge_blocks(figures))
    if inventory_blocks := list(iter_inventory_blocks(figures)):
        sheets["Inventory"] = inventory_blocks
    sheets["Accuracy"] = [
        HeadingBlock("Accuracy", is_title=True),
        *contents.iter_tracking_blocks(plan, plan.base_plan.measures[:2]),
        *_iter_backtest_blocks(figures),
    ]
    sheets["Overrides"] = list(_iter_override_blocks(figures))
    earlier_blocks = [*sheets["Summary"], *sheets["Detail"]]
    sheets["Checks"] = list(_iter_check_blocks(figures, earlier_blocks))
    sheets["Notes"] = list(_iter_note_blocks(figures, detail_level))
    return contents.assemble_report(figures, sheets)


def _iter_summary_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    """Yield the headlines and each measure's tables. The primary measure comes first, and only it has a chart."""
    yield contents.build_title_block(figures)
    yield from map(TextBlock, headlines.describe_outlook(figures))
    yield from contents.iter_explanation_blocks(figures)
    for measure in dict.fromkeys([figures.measure, *figures.plan.base_plan.measures]):
        heading = figures.format_heading(measure)
        table = replace(figures.get_period_table(measure), name=measure)
        if measure is figures.measure:
            line_columns = tuple(
                reference.line.label for reference in REFERENCES if reference.line.label in table.frame
            )
            table = replace(table, bar_columns=(PlanLine.FINAL.label,), line_columns=line_columns)
        yield HeadingBlock(f"{heading} by period")
        if any(reference.uncompared_label in table.frame for reference in REFERENCES):
            yield TextBlock(contents.UNCOMPARED_NOTE, is_muted=True)
        yield table
        if figures.level.group_count > 1:
            yield HeadingBlock(f"{heading} by {figures.level.title}, {figures.year_label}")
            yield figures.build_group_table(measure)


def _iter_bridge_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    yield HeadingBlock("Bridges", is_title=True)
    for reference, bridge in figures.bridges.items():
        yield from contents.describe_bridge(figures, reference)
        yield from map(convert_to_table, iter_waterfalls(figures, bridge))


def _iter_backtest_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    result = figures.plan.result
    if not result.backtest.splits:
        return
    yield HeadingBlock("Models, in the backtest")
    yield TableBlock(sheet_tables.build_model_scores_table(result))
    result_level, _ = figures.plan.base_plan.map_to_result_level(figures.level)
    if result_level and 1 < result_level.group_count <= sheet_tables.MAX_SHEET_GROUPS:
        yield HeadingBlock(f"By {result_level.title}, in the backtest")
        yield TableBlock(sheet_tables.build_group_errors_table(result, result_level))


def _iter_override_blocks(figures: ReportFigures) -> Iterator[ReportBlock]:
    plan = figures.plan
    yield HeadingBlock("Overrides", is_title=True)
    if plan.is_adjusted:
        yield TableBlock(contents.build_override_table(figures))
    else:
        yield TextBlock("There are none: the final forecast is the baseline forecast.")
    if plan.plan_config.audit_log:
        yield HeadingBlock("Audit trail")
        yield TableBlock(build_audit_log_table(plan))


def _iter_check_blocks(figures: ReportFigures, earlier_blocks: list[ReportBlock]) -> Iterator[ReportBlock]:
    steps = reconciliation.build_reconciliation_table(figures)
    actuals = reconciliation.build_actuals_table(figures, None)
    tables = {
        block.name: block for block in (*earlier_blocks, steps, actuals) if isinstance(block, TableBlock)
    }
    yield HeadingBlock("Checks", is_title=True)
    yield HeadingBlock("From the source rows to the reported actuals")
    yield steps
    yield HeadingBlock("Checks")
    yield TextBlock("Each compares two figures that were worked out separately.", is_muted=True)
    yield reconciliation.build_checks_table(tables, _list_checks(figures, tables))
    yield HeadingBlock("Actuals by period")
    yield actuals


def _list_checks(figures: ReportFigures, tables: dict[str, TableBlock]) -> reconciliation.Checks:
    steps, actuals, detail = (tables[name].frame for name in ("Reconciliation", "Actuals", "Detail"))
    checks = {
        f"{name}: source rows, and actuals by period": (
            [CellRange(name, len(steps) - 1, table_name="Reconciliation")],
            [CellRange(name, len(actuals) - 1, table_name="Actuals")],
        )
        for name in steps.columns[2:]
    }
    # A formula cannot sum a table that continues on another sheet.
    for measure in figures.plan.base_plan.measures if len(detail) < MAX_SHEET_ROWS else ():
        header = sheet_tables.get_detail_header(figures, PlanLine.FINAL, measure)
        checks[f"{figures.get_measure_name(measure)} final forecast: Summary's years, and Detail"] = (
            [CellRange(PlanLine.FINAL.label, row, table_name=measure) for row in figures.year_rows],
            [CellRange(header, 0, len(detail) - 1, "Detail")],
        )
    return checks


def _iter_note_blocks(figures: ReportFigures, detail_level: Level | None) -> Iterator[ReportBlock]:
    yield HeadingBlock("Assumptions and data notes", is_title=True)
    yield HeadingBlock("Assumptions")
    yield from map(TextBlock, notes.describe_method(figures))
    if detail_level:
        grain = f"summed by {detail_level.title}" if detail_level.columns else "the total"
        yield TextBlock(
            f"The Detail sheet is {grain}, to keep it small. Export with full detail to list every series."
        )
    yield from contents.iter_risk_blocks(figures)
    yield HeadingBlock("Data notes")
    yield from map(TextBlock, notes.describe_data(figures))
