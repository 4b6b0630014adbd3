"""Computes and formats the numbers that the PDF and the workbook have in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from core.analysis.hierarchy_tree import find_groupable_columns
from core.common import keywords
from core.common.arrays import Floats
from core.common.formatting import format_compact_number, format_number
from core.ingestion.dataset import Dataset
from core.ingestion.redaction import redact_dataset
from core.pipeline.planning_config import Measure
from core.planning.bridge import Bridge, build_bridges
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.reporting.report.blocks import TableBlock
from core.reporting.report.statements import MIN_AMOUNT, STATEMENT_LINES, StatementRow, build_statement
from core.timeseries.calendar import Period
from core.timeseries.dates import SECOND
from core.timeseries.fiscal_calendar import MONTH_NAMES, DateRanges
from core.timeseries.hierarchy import Level

MAX_REPORT_GROUPS = 12
# Sentences and tiles abbreviate amounts from this size.
MIN_ABBREVIATED_AMOUNT = 100_000
YEAR_TO_DATE_LABEL = "Year to date"
YEAR_TO_GO_LABEL = "Year to go"
UNASSIGNED_LABEL = "In no group"
BOUNDS = (PlanLine.LOWER_80, PlanLine.UPPER_80)


@dataclass(frozen=True, eq=False)
class ReportFigures:
    """The report year is the fiscal year in which the forecast begins, as far as the data and the horizon cover it."""

    plan: Plan
    _period_tables: dict[Measure, TableBlock] = field(default_factory=dict, init=False)

    @property
    def measure(self) -> Measure:
        """The primary measure: revenue if there are prices, and otherwise units."""
        return Measure.REVENUE if self.plan.base_plan.price_column else Measure.UNITS

    @cached_property
    def dataset(self) -> Dataset:
        return redact_dataset(self.plan.result.dataset)

    @cached_property
    def level(self) -> Level:
        """The level of the configured ``group_column``, which defaults to the budget's, or to the coarsest."""
        panel = self.plan.panel
        finance = self.plan.plan_config.finance
        find_column = self.plan.base_plan.series_lookup.find_column
        budget_columns = list(filter(None, map(find_column, finance.budget.keys))) if finance.budget else []
        groupable_columns = find_groupable_columns(panel)
        default_columns = sorted(groupable_columns, key=lambda name: name not in budget_columns)[:1]
        if not default_columns and panel.series_count > 1:
            default_columns = list(panel.keys)
        column = find_column(finance.group_column or "")
        level = panel.get_level((column,) if column else tuple(default_columns))
        assert level
        return level

    @cached_property
    def date_ranges(self) -> DateRanges:
        """Fiscal months, or the data's periods if they are longer, from the start of the report year."""
        year_start = self.plan.build_date_ranges(Period.YEAR).edges[0]
        return self.build_base_ranges(max(year_start, self.plan.result.dataset.slot_edges[0]))

    @cached_property
    def year_ranges(self) -> DateRanges:
        """Those of ``date_ranges`` that make up the report year."""
        return self.date_ranges.select_ranges(0, len(self._period_rows[self.year_row].parts))

    @cached_property
    def year_rows(self) -> list[int]:
        """The index of each year in a period table."""
        titles, _ = self.find_parents(Period.YEAR)
        return [index for index, row in enumerate(self._period_rows) if row.label in titles]

    @property
    def year_row(self) -> int:
        return self.year_rows[0]

    @cached_property
    def year_label(self) -> str:
        return self._get_longer_ranges(Period.YEAR).titles[0]

    @cached_property
    def bridges(self) -> dict[PlanLine, Bridge]:
        return build_bridges(self.plan, self.level, self.year_ranges)

    def build_base_ranges(self, start: np.datetime64) -> DateRanges:
        period = self.plan.panel.period
        is_longer = period.duration_days > Period.MONTH.duration_days
        return self.plan.build_date_ranges(period if is_longer else Period.MONTH, start)

    def find_parents(self, period: Period) -> tuple[list[str], np.ndarray]:
        """Return the titles of the quarters or years, and the index among them of each of ``date_ranges``."""
        ranges = self._get_longer_ranges(period)
        edges = self.date_ranges.edges
        return ranges.titles, np.searchsorted(ranges.edges, edges[:-1] + np.diff(edges) // 2, "right") - 1

    def get_period_table(self, measure: Measure) -> TableBlock:
        """Return the grand total by month, quarter and year, with the year to date and to go."""
        if measure not in self._period_tables:
            lines = self.query_total(self.date_ranges, STATEMENT_LINES, measure)
            bounds = self._compute_period_bounds(lines) if measure is self.measure else {}
            self._period_tables[measure] = build_statement("Period", self._period_rows, lines, bounds)
        return self._period_tables[measure]

    def get_year_totals(self, measure: Measure) -> pd.Series:
        """Return the report year's row of the period table, by column, without the empty cells."""
        return self.get_period_table(measure).frame.iloc[self.year_row].dropna()

    def build_group_table(self, measure: Measure) -> TableBlock:
        """Return the report year of the largest groups, of the others together, and of the total."""
        aggregate = query_plan(self.plan, self.level, self.year_ranges, STATEMENT_LINES, measure)
        sums = pd.DataFrame(
            {line: pd.DataFrame(values).sum(axis=1, min_count=1) for line, values in aggregate.lines.items()}
        )
        sums.index = self.level.format_group_names(self.plan.panel.labels)
        sums = sums.sort_values(PlanLine.FINAL, ascending=False, kind="stable")
        if len(sums) > MAX_REPORT_GROUPS + 1:
            others = sums[MAX_REPORT_GROUPS:]
            other_sums = others.sum(min_count=1).rename(f"{format_number(len(others))} others")
            sums = pd.concat([sums[:MAX_REPORT_GROUPS], other_sums.to_frame().T])
        # A budget may be for groups without sales, or for a level that cuts across these groups.
        total_lines = self.query_total(self.year_ranges, STATEMENT_LINES, measure)
        unassigned = pd.DataFrame(total_lines).sum() - sums.sum()
        if abs(sums[PlanLine.BUDGET_BASE].sum() - np.nansum(total_lines[PlanLine.BUDGET_BASE])) > 1:
            sums[[PlanLine.BUDGET, PlanLine.BUDGET_BASE, PlanLine.BUDGET_VARIANCE]] = np.nan
        elif abs(unassigned[PlanLine.BUDGET]) > 100 * MIN_AMOUNT:
            sums = pd.concat([sums, unassigned[[PlanLine.BUDGET]].rename(UNASSIGNED_LABEL).to_frame().T])
        rows = [StatementRow(name, [index]) for index, name in enumerate(sums.index)]
        rows.append(StatementRow("Total", range(len(sums)), is_total=True))
        return build_statement(
            self.level.title, rows, {line: sums[line].to_numpy(float) for line in STATEMENT_LINES}, {}
        )

    def query_total(
        self, date_ranges: DateRanges, lines: tuple[PlanLine, ...], measure: Measure
    ) -> dict[PlanLine, Floats]:
        aggregate = query_plan(self.plan, self.plan.panel.total_level, date_ranges, lines, measure)
        return {line: values[0] for line, values in aggregate.lines.items()}

    def get_measure_name(self, measure: Measure) -> str:
        return measure.capitalize() if self.plan.base_plan.price_column else "Sales"

    def format_heading(self, measure: Measure) -> str:
        """Return the name of ``measure``, followed by its currency if it has one."""
        name = self.get_measure_name(measure)
        currency = self._get_currency(measure)
        return f"{name} ({currency})" if currency else name

    def describe_unit(self) -> str:
        value_name = self.plan.base_plan.value_label
        name = self.get_measure_name(self.measure)
        if currency := self._get_currency(self.measure):
            return f"{name} in {currency}"
        if self.plan.base_plan.price_column:
            return f"{name} in the currency of the source files"
        if keywords.contains_keyword(value_name, keywords.QUANTITY_KEYWORDS):
            return "Sales in units"
        return "Sales in the unit of the source files"

    def format_amount(
        self, value: float, measure: Measure | None = None, is_signed: bool = False, digit_count: int = 3
    ) -> str:
        """Format ``value`` for a sentence, with the currency of ``measure``, which defaults to the primary one."""
        value = round(value, 2)
        sign = "−" if value < 0 else "+" if is_signed and value else ""
        currency = self._get_currency(measure or self.measure)
        separator = "\xa0" if currency[-1:].isalpha() else ""
        is_large = abs(value) >= MIN_ABBREVIATED_AMOUNT
        number = format_compact_number(abs(value), digit_count) if is_large else format_number(abs(value))
        suffix = "\xa0units" if measure is Measure.UNITS and self.measure is not Measure.UNITS else ""
        return f"{sign}{currency}{separator}{number}{suffix}"

    def format_year_range(self) -> tuple[str, str]:
        """Return the bounds of the report year, with enough digits to tell them from its outlook."""
        totals = self.get_year_totals(self.measure)
        values = [totals.get(line.label, 0) for line in (*BOUNDS, PlanLine.FINAL)]
        for digit_count in (3, 4, 5):
            texts = [self.format_amount(value, digit_count=digit_count) for value in values]
            if len(set(texts)) == len(texts):
                break
        return texts[0], texts[1]

    def _get_currency(self, measure: Measure) -> str:
        # Without a price column, a configured currency can only be that of the sales values themselves.
        base_plan = self.plan.base_plan
        is_quantity = base_plan.price_column or keywords.contains_keyword(
            base_plan.value_label, keywords.QUANTITY_KEYWORDS
        )
        return "" if measure is Measure.UNITS and is_quantity else self.plan.plan_config.finance.currency

    def _get_longer_ranges(self, period: Period) -> DateRanges:
        """A quarter or year that began before the report's first range is incomplete."""
        start, stop = self.date_ranges.edges[:2]
        ranges = self.plan.build_date_ranges(period, start + (stop - start) // 2)
        return ranges.clip_start(start)

    @cached_property
    def _period_rows(self) -> list[StatementRow]:
        ranges = self.date_ranges
        quarter_titles, quarters = self.find_parents(Period.QUARTER)
        year_titles, years = self.find_parents(Period.YEAR)
        if ranges.period is Period.YEAR:
            return [StatementRow(year_titles[year], [index]) for index, year in enumerate(years)]
        closed_count = int(np.count_nonzero(ranges.edges[1:] <= self.plan.actuals_end))
        rows = []
        for index, title in enumerate(ranges.titles):
            rows.append(StatementRow(title, [index]))
            quarter_parts = np.flatnonzero(quarters == quarters[index]).tolist()
            if ranges.period is not Period.QUARTER and index == quarter_parts[-1]:
                rows.append(StatementRow(quarter_titles[quarters[index]], quarter_parts, is_total=True))
            year_parts = np.flatnonzero(years == years[index]).tolist()
            if index == year_parts[-1]:
                if year_parts[0] == 0 and 0 < closed_count < len(year_parts):
                    rows.append(StatementRow(YEAR_TO_DATE_LABEL, year_parts[:closed_count], is_total=True))
                    rows.append(StatementRow(YEAR_TO_GO_LABEL, year_parts[closed_count:], is_total=True))
                rows.append(StatementRow(year_titles[years[index]], year_parts, is_total=True))
        return rows

    def _compute_period_bounds(self, lines: dict[PlanLine, Floats]) -> dict[PlanLine, Floats]:
        """Each row's interval is calibrated for its own sum, so it is not the sum of its parts' intervals."""
        rows = self._period_rows
        has_forecast = ~np.isnan(lines[PlanLine.BASELINE])
        finals = np.nan_to_num(lines[PlanLine.FINAL])
        _, quarters = self.find_parents(Period.QUARTER)
        _, years = self.find_parents(Period.YEAR)
        widths = {}
        for parents in (years, quarters, np.arange(len(years))):
            cuts = np.append(np.unique(parents, return_index=True)[1], len(parents))
            ranges = replace(
                self.date_ranges,
                edges=self.date_ranges.edges[cuts],
                prior_year_edges=self.date_ranges.prior_year_edges[cuts],
            )
            sums = self.query_total(ranges, (PlanLine.FINAL, *BOUNDS), self.measure)
            for index, (start, stop) in enumerate(pairwise(cuts)):
                future_parts = tuple(start + np.flatnonzero(has_forecast[start:stop]))
                widths[future_parts] = {
                    line: sums[line][index] - sums[PlanLine.FINAL][index] for line in BOUNDS
                }
        widths[()] = dict.fromkeys(BOUNDS, np.nan)
        row_widths = [widths[tuple(part for part in row.parts if has_forecast[part])] for row in rows]
        row_finals = np.array([finals[list(row.parts)].sum() for row in rows])
        return {line: (row_finals + [width[line] for width in row_widths]).round(6) for line in BOUNDS}


def format_long_date(timestamp: np.datetime64) -> str:
    """Format ``timestamp`` in the style "1 March 2024"."""
    date = timestamp.astype("datetime64[D]").item()
    return f"{date.day} {MONTH_NAMES[date.month - 1]} {date.year}"


def format_long_range(edges: np.ndarray) -> str:
    return f"{format_long_date(edges[0])} to {format_long_date(edges[-1] - SECOND)}"
