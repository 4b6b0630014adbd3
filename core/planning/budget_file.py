"""Reads a budget file at its own level and period, and refuses one that cannot be compared with the sales."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Floats, divide_safely
from core.common.formatting import format_compact_number
from core.common.group_codes import combine_codes
from core.common.notices import (
    AmbiguousInputError,
    Answer,
    InputError,
    SuggestedFix,
    format_flag,
    format_list,
    quote_text,
)
from core.common.progress import Progress
from core.ingestion.config import AbsentPolicy, FileRole, ImportConfig
from core.ingestion.dataset import Dataset
from core.ingestion.loader import build_dataset
from core.ingestion.readers.source import ParseOptions, SourceTables, read_source
from core.ingestion.redaction import list_user_filters
from core.ingestion.reshaping.filters import compute_filter_mask, list_filtered_columns
from core.ingestion.reshaping.wide_tables import find_period_columns
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import DATE_ORDERS
from core.ingestion.tables.table import Table
from core.pipeline.planning_config import Budget, FinanceConfig, Measure
from core.pipeline.series_lookup import SeriesLookup, normalize_labels
from core.planning.actuals import Actuals
from core.planning.budget_labels import convert_annual_table, find_currencies, parse_scale
from core.planning.money_columns import SelectedColumns
from core.planning.unit_prices import Valuation
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY
from core.timeseries.panel import Panel

# A text column matches a label column of the sales if more than this fraction of its texts are labels there.
LABEL_MATCH_THRESHOLD = 0.5
MAX_VERSIONS = 30
ALL_VERSIONS = "all"
# A budget that is further than this factor from the recent sales is probably in another unit.
MAX_SCALE_RATIO = 5
# One that is this much above filtered sales probably covers what the filter leaves out.
MAX_FILTERED_RATIO = 1.25
_VERSION_KEYWORDS = "version scenario revision round cycle szenario"
_VERSION_LABEL_PATTERN = re.compile(
    r"(.* )?(budget|plan|forecast|original|revised|reforecast|draft|final|approved|stretch|target|actuals?"
    r"|v|rev|fc|cogs|costs?|margin|profit|opex|expenses?|units|volume|quantity|qty)( .*)?"
)
_MONEY_KEYWORDS = "revenue turnover umsatz eur usd gbp chf jpy euro euros dollars"


@dataclass(frozen=True)
class BudgetOptions:
    """The answers to the questions that a budget can raise. None leaves each to inference."""

    # The name of a sheet, of a column, or of a value in a column of versions.
    version: str | None = None
    measure: Measure | None = None


def read_budget(
    path: Path,
    sales: Dataset,
    parse_options: ParseOptions,
    finance: FinanceConfig,
    options: BudgetOptions,
    progress: Progress,
) -> Budget:
    """Read the budget at ``path``, in long or wide layout.

    If its dates are ambiguous and exactly one date order makes them overlap the forecast, that order is used.
    """
    reader = _BudgetReader(
        path, finance, Actuals(Valuation.build_from_config(sales, finance)), options, progress
    )
    try:
        return reader.read_file(parse_options)
    except InputError as error:
        suggested_orders = [
            fix.option_value for fix in error.suggested_fixes if fix.option_name == "date_order"
        ]
        valid_budgets = []
        for date_order in DATE_ORDERS:
            if date_order in suggested_orders:
                with suppress(InputError):
                    valid_budgets.append(reader.read_file(replace(parse_options, date_order=date_order)))
        if len(valid_budgets) != 1:
            raise
        return valid_budgets[0]


@dataclass(frozen=True, eq=False)
class _BudgetReader:
    path: Path
    finance: FinanceConfig
    actuals: Actuals
    options: BudgetOptions
    progress: Progress

    @property
    def sales(self) -> Dataset:
        return self.actuals.valuation.dataset

    def read_file(self, parse_options: ParseOptions) -> Budget:
        """Import the file with the same loader as the sales."""
        budget_options = ParseOptions(
            encoding=parse_options.encoding,
            decimal=parse_options.decimal,
            date_order=parse_options.date_order,
        )
        source = read_source(
            [self.path], budget_options, ImportConfig(), self.progress.create_subtask(0, 0.5)
        )
        annual_tables = {name: convert_annual_table(table) for name, table in source.tables.items()}
        source = replace(
            source, tables={name: annual_tables[name] or table for name, table in source.tables.items()}
        )
        versions = {
            label: self._import_version(source, *version, is_annual=bool(annual_tables[version[0].name]))
            for label, version in self._find_versions(source).items()
        }
        budget, description = self._select_version(versions)
        self._validate_currency(budget, description)
        forecast_edges = self.sales.panel.period_edges[self.sales.panel.history_length :]
        bounds = budget.compute_dated_bounds(self.finance.fiscal_calendar)
        if bounds[-1] <= forecast_edges[0] - 180 * DAY or bounds[0] >= forecast_edges[-1]:
            first_date, last_date = (bounds[[0, -1]] - [0 * DAY, DAY]).astype("datetime64[D]")
            cause = f"the budget covers {first_date} to {last_date}, which is outside the forecast horizon."
            raise InputError(cause, budget.file_name)
        if self.options.measure not in (None, *self.actuals.valuation.columns.measures):
            cause = (
                f"the sales have no {self.options.measure} to compare it with, for want of a price or a cost."
            )
            raise InputError(cause, budget.file_name)
        return replace(budget, measure=self.options.measure or self._infer_measure(budget, description))

    def _find_versions(self, source: SourceTables) -> dict[str, tuple[Table, str | None]]:
        """Return the rows and the value column of each sheet, column or label that may be the budget."""
        tables = list(source.tables.values())
        tables = [table for table in tables if keywords.contains_keyword(table.stem, "budget")] or tables[:1]
        tables = [table for table in tables if table.date_column or find_period_columns(table, ())] or tables[
            :1
        ]
        if len(tables) > 1:
            return {table.stem: (table, next(iter(self._find_value_names(table)), None)) for table in tables}
        table = tables[0]
        value_names = self._find_value_names(table)
        if len(value_names) > 1:
            return {name: (table, name) for name in value_names}
        value_name = next(iter(value_names), None)
        if column := self._find_version_column(table, value_name):
            labels = column.cells[np.unique(column.group_indices, return_index=True)[1]]
            versions = {
                label: (table.select_rows(column.group_indices == index), value_name)
                for index, label in enumerate(labels)
            }
            return versions | {ALL_VERSIONS: (table, value_name)}
        return {"": (table, value_name)}

    def _find_value_names(self, table: Table) -> list[str]:
        label_columns = _match_label_columns(table, self.sales.panel)
        return [
            name
            for name, column in (table.columns.items() if table.date_column else ())
            if name not in label_columns
            and column.is_numeric
            and not column.is_date
            and keywords.contains_keyword(name, "budget")
            and not keywords.contains_keyword(
                name, f"{keywords.PRICE_OR_COST_KEYWORDS} {_VERSION_KEYWORDS} year"
            )
        ]

    def _find_version_column(self, table: Table, value_name: str | None) -> Column | None:
        """Return a column that repeats the budget under several labels. A finer breakdown is summed instead."""
        label_columns = _match_label_columns(table, self.sales.panel)
        key_columns = [*(table[name] for name in label_columns), *filter(None, [table.date_column])]
        cell_codes = combine_codes((column.group_indices for column in key_columns), len(table))
        if cell_codes.max() + 1 == len(table):
            return None
        period_names = find_period_columns(table, ())
        for name, column in table.columns.items():
            is_candidate = column not in key_columns and name not in (value_name, *period_names)
            if not is_candidate or not 1 < column.distinct_count <= MAX_VERSIONS:
                continue
            labels = [" ".join(keywords.split_words(text)) for text in column.distinct_texts]
            if keywords.contains_keyword(name, _VERSION_KEYWORDS) or any(
                map(_VERSION_LABEL_PATTERN.fullmatch, labels)
            ):
                return column
        return None

    def _import_version(
        self, source: SourceTables, table: Table, value_name: str | None, is_annual: bool
    ) -> tuple[Budget, str]:
        """Return the budget, and the names and sample cells that may tell its measure."""
        sales_options = self.sales.import_config
        try:
            table = table.select_rows(
                compute_filter_mask(table, sales_options, list_filtered_columns(sales_options, table))
            )
        except InputError as error:
            raise InputError("none of its rows passes the filters of the sales.", table.name) from error
        label_columns = _match_label_columns(table, self.sales.panel)
        import_config = ImportConfig(
            files={table.name: FileRole.HISTORY},
            value=value_name,
            by=tuple(label_columns),
            period=Period.YEAR if is_annual else None,
            absent=AbsentPolicy.MISSING,
            duplicates="add",
            unfinished="keep",
            statuses="ignore",
            unreadable=sales_options.unreadable,
        )
        dataset = build_dataset(
            replace(source, tables={table.name: table}), import_config, self.progress.create_subtask(0.5, 1)
        )
        panel = dataset.panel
        keys = panel.keys.rename(columns=label_columns)
        values = Actuals(Valuation(dataset, SelectedColumns())).sum_by_series(
            Measure.UNITS, np.arange(panel.series_count), panel.history_edges
        )
        series_codes, row_codes = SeriesLookup(self.sales.panel).match_keys(keys)
        is_matched = np.isin(row_codes, series_codes)
        if not is_matched.any():
            raise InputError(f"none of its names in {format_list(keys)} is in the sales.", table.name)
        rows = is_matched if list_user_filters(self.sales) else slice(None)
        # Sales with undated fiscal labels are on the same nominal dates as the budget's.
        has_fiscal_labels = (is_annual or _has_fiscal_labels(dataset)) and not _has_fiscal_labels(self.sales)
        scale = parse_scale(dataset.import_config.value or "")
        if scale > 1:
            scale /= parse_scale(self._describe_sales_columns())
        budget = Budget(
            table.name,
            Measure.UNITS,
            keys[rows],
            panel.history_edges,
            scale * values[rows],
            "label" if has_fiscal_labels else "inferred",
        )
        value_column = (
            table.find_column(dataset.import_config.value or "") or list(table.columns.values())[-1]
        )
        return (
            budget,
            f"{dataset.import_config.value} {table.name} {value_column.sample_values[:1].to_pylist()}",
        )

    def _describe_sales_columns(self) -> str:
        columns = self.actuals.valuation.columns
        return columns.revenue or columns.price or self.sales.import_config.value or ""

    def _validate_currency(self, budget: Budget, description: str) -> None:
        currencies = find_currencies(description)
        sales_currencies = find_currencies(f"{self._describe_sales_columns()} {self.finance.currency}")
        if currencies and sales_currencies and currencies.isdisjoint(sales_currencies):
            cause = (
                f"the budget is in {max(currencies)}, and the sales are in {max(sales_currencies)}. "
                "Convert it to their currency."
            )
            raise InputError(cause, budget.file_name)

    def _select_version(self, versions: dict[str, tuple[Budget, str]]) -> tuple[Budget, str]:
        requested_label = keywords.normalize_name(self.options.version or "")
        for label, version in versions.items():
            if keywords.normalize_name(label) == requested_label or (
                len(versions) == 1 and not requested_label
            ):
                return version[0], f"{version[1]} {label}"
        suggested_answers = [
            Answer(
                SuggestedFix("All, added together" if label == ALL_VERSIONS else label, "version", label),
                format_flag("budget-version", label),
                float(np.nansum(budget.values)),
            )
            for label, (budget, _) in versions.items()
            if label
        ]
        if not suggested_answers:
            raise InputError(f"it has no version {quote_text(self.options.version or '')}.", self.path.name)
        raise AmbiguousInputError(
            "it holds several budgets. Which is to be compared?", self.path.name, suggested_answers
        )

    def _infer_measure(self, budget: Budget, description: str) -> Measure:
        """Infer the measure from ``description``, or else from the size of ``budget``, and check that size."""
        measures = self.actuals.valuation.columns.measures
        value_name = self.sales.import_config.value or ""
        is_money = keywords.contains_keyword(description, _MONEY_KEYWORDS) or bool(
            set(description) & set("$€£¥₹")
        )
        is_quantity = keywords.contains_keyword(description, keywords.QUANTITY_KEYWORDS)
        if keywords.contains_keyword(description, "margin"):
            if Measure.MARGIN not in measures and not keywords.contains_keyword(value_name, "margin"):
                raise InputError(
                    "it is a budget of margin, and the sales have no price and cost.", budget.file_name
                )
            candidates = measures[-1:]
        elif Measure.REVENUE in measures:
            candidates = [Measure.UNITS] if is_quantity else [Measure.REVENUE, Measure.UNITS][: 2 - is_money]
        else:
            candidates = [Measure.UNITS]
            has_quantities = keywords.contains_keyword(value_name, keywords.QUANTITY_KEYWORDS)
            has_money = not has_quantities and keywords.contains_keyword(value_name, _MONEY_KEYWORDS)
            if (is_money and not is_quantity and has_quantities) or (
                is_quantity and not is_money and has_money
            ):
                cause = (
                    f"the budget is in {'money' if is_money else 'units'}, and the sales are {quote_text(value_name)}, "
                    "with no price to convert them. Add prices to the sales, or give a budget in their measure."
                )
                raise InputError(cause, budget.file_name)
        unmatched_filters = [name for name in list_user_filters(self.sales) if name not in budget.keys]
        max_ratio = MAX_FILTERED_RATIO if unmatched_filters and budget.keys.columns.empty else MAX_SCALE_RATIO
        ratios = {measure: self._compute_scale_ratio(budget, measure) for measure in candidates}
        for measure, ratio in ratios.items():
            if np.isnan(ratio) or 1 / MAX_SCALE_RATIO <= ratio <= max_ratio:
                return measure
        hint = (
            "include what the sales' filter leaves out"
            if max_ratio < MAX_SCALE_RATIO
            else "be in another unit"
        )
        question = (
            f"the budget is {format_compact_number(ratios[candidates[0]], 2)} times the recent sales, so it may "
            f"{hint}. Correct it or, if it is right, say what it measures."
        )
        suggested_answers = [
            Answer(
                SuggestedFix(f"It is in {measure if len(measures) > 1 else value_name}", "measure", measure),
                format_flag("budget-in", measure),
                float(np.nansum(budget.values)),
            )
            for measure in measures
        ]
        raise AmbiguousInputError(question, budget.file_name, suggested_answers)

    def _compute_scale_ratio(self, budget: Budget, measure: Measure) -> float:
        """Return the daily budget over the daily sales of the last year, for the series that it covers."""
        series_codes, row_codes = SeriesLookup(self.sales.panel).match_keys(budget.keys)
        is_budgeted = ~np.isnan(budget.values) & np.isin(row_codes, series_codes)[:, None]
        series_indices = np.flatnonzero(np.isin(series_codes, row_codes[is_budgeted.any(axis=1)]))
        end = self.sales.actuals_end
        edges = np.array([max(end - 365 * DAY, self.sales.slot_edges[0]), end])
        sales = np.nansum(self.actuals.sum_by_series(measure, series_indices, edges, is_prorated=True))
        budget_rates: Floats = divide_safely(
            np.nansum(budget.values, axis=1), is_budgeted @ (np.diff(budget.bounds) / DAY)
        )
        return float(divide_safely(np.nansum(budget_rates), sales / (np.diff(edges)[0] / DAY)))


def _has_fiscal_labels(dataset: Dataset) -> bool:
    return any(notice.cause == "fiscal_labels" for notice in dataset.notices)


def _match_label_columns(table: Table, panel: Panel) -> dict[str, str]:
    """Map the names of columns of ``table`` to label columns of ``panel``, by name or else by their values."""
    label_by_normalized_name = {keywords.normalize_name(name): name for name in panel.labels}
    label_names = list(label_by_normalized_name.values())
    label_by_column = {}
    for column_name, column in table.columns.items():
        if label_name := label_by_normalized_name.get(keywords.normalize_name(column_name)):
            label_by_column[column_name] = label_name
        elif not (column.is_numeric or column.is_date):
            match_rates = {name: _compute_match_rate(column, panel.labels[name]) for name in label_names}
            if match_rates and max(match_rates.values()) > LABEL_MATCH_THRESHOLD:
                label_by_column[column_name] = max(match_rates, key=match_rates.__getitem__)
    # If several columns match the same label column, the first one is used.
    column_by_label = {
        label_name: column_name for column_name, label_name in reversed(label_by_column.items())
    }
    return {column_name: label_name for label_name, column_name in column_by_label.items()}


def _compute_match_rate(column: Column, labels: pd.Series) -> float:
    return np.isin(column.normalized_texts, normalize_labels(labels.dropna().unique())).mean()
