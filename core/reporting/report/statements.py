"""Builds a table of the outlook and its variances, in which each total and variance also has its formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common.arrays import Floats, divide_safely
from core.planning.amounts import add_observed
from core.planning.query import PlanLine
from core.reporting.report.blocks import CellRange, Formula, TableBlock

FORECAST_LABEL = PlanLine.FORECAST.label
# From this size, a table shows whole numbers throughout.
MIN_WHOLE_NUMBER_AMOUNT = 1000
# Smaller differences are floating-point noise.
MIN_AMOUNT = 0.005


@dataclass(frozen=True)
class Reference:
    """What the outlook is compared with."""

    line: PlanLine
    variance_line: PlanLine
    base_line: PlanLine

    @property
    def uncompared_label(self) -> str:
        return f"Not compared ({self.line.label.lower()})"

    @property
    def percent_label(self) -> str:
        return f"{self.variance_line.label}, %"


BUDGET = Reference(PlanLine.BUDGET, PlanLine.BUDGET_VARIANCE, PlanLine.BUDGET_BASE)
LAST_YEAR = Reference(PlanLine.LAST_YEAR, PlanLine.LAST_YEAR_VARIANCE, PlanLine.LAST_YEAR_BASE)
REFERENCES = (BUDGET, LAST_YEAR)
STATEMENT_LINES = (
    PlanLine.ACTUALS,
    PlanLine.BASELINE,
    PlanLine.ADJUSTMENT,
    PlanLine.FINAL,
    *(
        line
        for reference in REFERENCES
        for line in (reference.line, reference.variance_line, reference.base_line)
    ),
)


@dataclass(frozen=True)
class StatementRow:
    label: str
    # Indices into the lines' values. A row that is not a total has exactly one.
    parts: Sequence[int]
    is_total: bool = False


def build_statement(
    label_header: str, rows: list[StatementRow], lines: dict[PlanLine, Floats], bounds: dict[PlanLine, Floats]
) -> TableBlock:
    """``lines`` has ``STATEMENT_LINES`` for each part, and ``bounds`` has a value for each of ``rows``."""
    builder = _StatementBuilder(rows)
    actuals, baseline, adjustment = (lines[line] for line in STATEMENT_LINES[:3])
    builder.add_input(PlanLine.ACTUALS.label, actuals)
    if np.nansum(abs(adjustment)):
        builder.add_input(PlanLine.BASELINE.label, baseline)
        builder.add_input(PlanLine.ADJUSTMENT.label, adjustment)
        builder.add_sum(FORECAST_LABEL, PlanLine.BASELINE.label, PlanLine.ADJUSTMENT.label)
    else:
        builder.add_input(FORECAST_LABEL, baseline)
    builder.add_sum(PlanLine.FINAL.label, PlanLine.ACTUALS.label, FORECAST_LABEL)
    builder.columns |= {line.label: values for line, values in bounds.items()}
    for reference in REFERENCES:
        builder.add_comparison(reference, lines)
    if label_header in builder.columns:
        label_header += " (key)"
    frame = pd.DataFrame({label_header: [row.label for row in rows]} | builder.columns)
    is_large = frame.select_dtypes("number").abs().max(axis=None) >= MIN_WHOLE_NUMBER_AMOUNT
    return TableBlock(
        frame,
        total_rows=frozenset(index for index, row in enumerate(rows) if row.is_total),
        formulas=builder.formulas,
        decimal_places=0 if is_large else None,
    )


def select_cells(table: TableBlock, rows: Sequence[int], columns: Sequence[str]) -> TableBlock:
    """Return a table of ``rows``, with its labels and those of ``columns`` that it has, without formulas."""
    frame = table.frame.iloc[list(rows)]
    names = [name for name in columns if name in frame and frame[name].notna().any()]
    total_rows = frozenset(index for index, row in enumerate(rows) if row in table.total_rows)
    return replace(table, frame=frame[[frame.columns[0], *names]], total_rows=total_rows, formulas={})


def build_sum_formula(column: str, rows: Sequence[int]) -> Formula:
    """Return the sum of the ascending ``rows``, with one reference for each run of them."""
    runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) > 1) + 1)
    return Formula.build_sum([CellRange(column, int(run[0]), int(run[-1])) for run in runs])


class _StatementBuilder:
    """Each method adds a column's values and the formulas that give them. A column with no value is omitted."""

    def __init__(self, rows: list[StatementRow]) -> None:
        self._rows = rows
        self._row_by_part = {row.parts[0]: index for index, row in enumerate(rows) if not row.is_total}
        self.columns: dict[str, Floats] = {}
        self.formulas: dict[tuple[int, str], Formula] = {}

    def add_input(self, name: str, part_values: Floats) -> None:
        if np.isnan(part_values).all():
            return
        values = pd.Series(part_values)
        self.columns[name] = np.array([values.iloc[list(row.parts)].sum(min_count=1) for row in self._rows])
        for index, row in enumerate(self._rows):
            if row.is_total:
                self.formulas[index, name] = build_sum_formula(
                    name, [self._row_by_part[part] for part in row.parts]
                )

    def add_sum(self, name: str, *terms: str) -> None:
        names = [term for term in terms if term in self.columns]
        values = np.full(len(self._rows), np.nan)
        for term in names:
            values = add_observed(values, self.columns[term])
        self._add_derived(name, values, "+".join(f"{{{index}}}" for index in range(len(names))), names)

    def add_comparison(self, reference: Reference, lines: dict[PlanLine, Floats]) -> None:
        """variance = outlook − reference − what is not compared, and the percentage is of the compared reference."""
        amounts, variances, bases = (
            lines[line] for line in (reference.line, reference.variance_line, reference.base_line)
        )
        self.add_input(reference.line.label, amounts)
        if np.isnan(variances).all() or np.isnan(amounts).all():
            return
        terms = [PlanLine.FINAL.label, reference.line.label]
        uncompared = np.nan_to_num(lines[PlanLine.FINAL]) - np.nan_to_num(amounts) - np.nan_to_num(variances)
        if (is_uncompared := abs(uncompared) >= MIN_AMOUNT + 1e-7 * np.nan_to_num(abs(amounts))).any():
            terms.append(reference.uncompared_label)
            self.add_input(reference.uncompared_label, np.where(is_uncompared, uncompared.round(6), np.nan))
        base_label = reference.line.label
        if (abs(np.nan_to_num(amounts) - np.nan_to_num(bases)) >= MIN_AMOUNT).any():
            base_label = reference.base_line.label
            self.add_input(base_label, bases)
        outlook, *subtrahends = (np.nan_to_num(self.columns[term]) for term in terms)
        is_compared = [not np.isnan(variances[list(row.parts)]).all() for row in self._rows]
        variance = np.where(is_compared, (outlook - sum(subtrahends)).round(6) + 0.0, np.nan)
        template = "-".join(f"{{{index}}}" for index in range(len(terms)))
        self._add_derived(reference.variance_line.label, variance, f"ROUND({template},6)", terms)
        percent = 100 * divide_safely(variance, np.maximum(self.columns[base_label], 0))
        self._add_derived(
            reference.percent_label, percent, "{0}/{1}", [reference.variance_line.label, base_label]
        )

    def _add_derived(self, name: str, values: Floats, template: str, terms: list[str]) -> None:
        self.columns[name] = values
        for index in range(len(self._rows)):
            self.formulas[index, name] = Formula(template, tuple(CellRange(term, index) for term in terms))
