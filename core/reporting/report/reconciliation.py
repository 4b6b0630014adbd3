"""The tables that tie the reported actuals to the source rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from core.ingestion.tables.control_totals import NEGATIVES_REASON, UNFINISHED_REASON
from core.pipeline.planning_config import Measure
from core.planning.query import PlanLine
from core.reporting.report.blocks import CellRange, Formula, TableBlock
from core.reporting.report.figures import ReportFigures
from core.reporting.report.statements import MIN_AMOUNT, build_sum_formula
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import DateRanges

REPORTED_LABEL = "Reported actuals"
# Sums of the same float64 values in another order differ by less than this share.
RELATIVE_TOLERANCE = 1e-12

# By label: two lists of ranges, whose sums should be equal.
type Checks = dict[str, tuple[list[CellRange], list[CellRange]]]


def build_reconciliation_table(figures: ReportFigures) -> TableBlock:
    """Return the rows and amount that were read, each exclusion as negative values, and their sum."""
    dataset = figures.dataset
    totals = dataset.control_totals
    reported_reasons = {NEGATIVES_REASON} if dataset.ledger else set()
    if not np.array_equal(dataset.slot_edges[[0, -1]], dataset.panel.history_edges[[0, -1]]):
        reported_reasons.add(UNFINISHED_REASON)
    source = totals.source_totals
    rows = [(source.reason.replace("Read", "Source rows", 1), source.row_count, source.total)]
    rows += [
        (entry.reason, -entry.row_count, -entry.total)
        for entry in totals.exclusions
        if entry.reason not in reported_reasons
    ]
    frame = pd.DataFrame(rows, columns=["Step", "Rows", figures.get_measure_name(Measure.UNITS)])
    frame.isetitem(2, frame.iloc[:, 2].round(6))
    ledger = dataset.ledger
    revenue_name = figures.plan.base_plan.valuation.columns.revenue
    if ledger and ledger.source_revenue is not None and revenue_name == ledger.money_columns.revenue_name:
        frame["Revenue"] = [round(ledger.source_revenue, 6), *[np.nan] * (len(frame) - 1)]
        if abs(difference := np.nansum(ledger.amounts[revenue_name]) - ledger.source_revenue) >= MIN_AMOUNT:
            if len(frame) != 2:
                frame.loc[len(frame)] = ["Revenue of the rows above", 0, np.nan, np.nan]
            frame.loc[len(frame) - 1, "Revenue"] = round(difference, 6)
    return _append_total(frame, REPORTED_LABEL, "Reconciliation")


def build_actuals_table(figures: ReportFigures, period: Period | None) -> TableBlock:
    """Return all the actuals by fiscal year, or by the report's own period if ``period`` is None."""
    ranges = _build_actual_ranges(figures, period)
    columns = {
        figures.get_measure_name(measure): figures.query_total(ranges, (PlanLine.ACTUALS,), measure)[
            PlanLine.ACTUALS
        ]
        for measure in figures.plan.base_plan.measures
    }
    frame = pd.DataFrame({"Period": ranges.names} | columns)
    return _append_total(frame, "Total", "Actuals")


def build_checks_table(tables: dict[str, TableBlock], checks: Checks) -> TableBlock:
    """Return a row per check, which compares the sums of ranges of the named ``tables``."""

    def sum_ranges(ranges: list[CellRange]) -> float:
        return sum(
            tables[cells.table_name]
            .frame[cells.column]
            .iloc[cells.start : (cells.last or cells.start) + 1]
            .sum()
            for cells in ranges
        )

    frame = pd.DataFrame(
        [(label, *map(sum_ranges, pair)) for label, pair in checks.items()],
        columns=["Check", "First", "Second"],
    )
    frame["Difference"] = (frame["First"] - frame["Second"]).round(2) + 0.0
    tolerances = 2 * MIN_AMOUNT + RELATIVE_TOLERANCE * frame["First"].abs()
    frame["Result"] = np.where(frame["Difference"].abs() <= tolerances, "OK", "Differs")
    result_template = f'IF(ABS({{0}})<={2 * MIN_AMOUNT}+{RELATIVE_TOLERANCE:.0E}*ABS({{1}}),"OK","Differs")'
    formulas = {}
    for row, (first, second) in enumerate(checks.values()):
        formulas[row, "First"] = Formula.build_sum(first)
        formulas[row, "Second"] = Formula.build_sum(second)
        formulas[row, "Difference"] = Formula(
            "ROUND({0}-{1},2)", (CellRange("First", row), CellRange("Second", row))
        )
        formulas[row, "Result"] = Formula(
            result_template, (CellRange("Difference", row), CellRange("First", row))
        )
    return TableBlock(frame, formulas=formulas, decimal_places=2)


def _build_actual_ranges(figures: ReportFigures, period: Period | None) -> DateRanges:
    plan = figures.plan
    start = figures.dataset.slot_edges[0]
    ranges = plan.build_date_ranges(period, start) if period else figures.build_base_ranges(start)
    return ranges.select_ranges(0, int(np.searchsorted(ranges.edges, plan.actuals_end)))


def _append_total(frame: pd.DataFrame, label: str, name: str) -> TableBlock:
    sums = frame.iloc[:, 1:].sum(min_count=1)
    table = pd.concat([frame, pd.DataFrame([{frame.columns[0]: label, **sums}])], ignore_index=True)
    amounts = frame.select_dtypes("float")
    block = TableBlock(table.astype(frame.dtypes), frozenset([len(frame)]), name=name)
    return replace(
        block,
        formulas={
            (len(frame), column): build_sum_formula(column, range(len(frame))) for column in sums.index
        },
        decimal_places=2 if (amounts.round(2) % 1 > 0).any(axis=None) else 0,
    )
