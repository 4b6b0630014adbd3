"""Makes the parsed values net sales: applies signs and statuses, and drops periods that have not happened."""

from dataclasses import replace

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Floats, has_sales
from core.common.formatting import format_localized
from core.common.notices import Notice, SuggestedFix, format_count, format_list, quote_text
from core.ingestion.config import ImportConfig
from core.ingestion.inference.statuses import RowStatus, StatusColumn, find_status_columns
from core.ingestion.reshaping.filters import (
    collect_filter_choices,
    compute_filter_mask,
    list_filtered_columns,
)
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.reshaping.stacking import is_credit_file_name
from core.ingestion.tables.control_totals import ControlTotals
from core.timeseries.calendar import Period, infer_period

MIN_NEGATIVE_FRACTION = 0.9
# Shorter runs of days without sales are holidays.
MIN_PLACEHOLDER_DAYS = 7
# This many periods before the placeholders must each have sales in several series.
MIN_ACTIVE_PERIODS = 3
_SIGNED_MEASURE_KEYWORDS = "profit loss margin income result balance cash variance gewinn ergebnis saldo"
_IGNORE_STATUSES_FIX = SuggestedFix("Count every row as a sale", "statuses", "ignore")


class SalesRules:
    """Each method updates ``sales``, accounts for the change in ``control_totals``, and adds a notice."""

    def __init__(self, sales: SalesTable, control_totals: ControlTotals, import_config: ImportConfig) -> None:
        self.sales = sales
        self.control_totals = control_totals
        self.notices: list[Notice] = []
        self._import_config = import_config
        # The labels of each status column, before any rows are left out.
        self.status_choices: dict[str, list[str]] = {}

    def reverse_negative_sales(self) -> None:
        """Stock issues and ledger credits are sales that are written as negative numbers."""
        sales = self.sales
        totals = sales.row_totals
        if self._import_config.signs == "keep" or not (totals < 0).any():
            return
        filtered_names = list_filtered_columns(self._import_config, sales.table)
        totals = totals[compute_filter_mask(sales.table, self._import_config, filtered_names)]
        is_negative = -totals[totals < 0].sum() > MIN_NEGATIVE_FRACTION * abs(totals).sum()
        if is_negative and not keywords.contains_keyword(sales.value_name, _SIGNED_MEASURE_KEYWORDS):
            self.sales = replace(sales, values=0 - sales.values)
            self.control_totals = self.control_totals.reverse_signs()
            message = (
                f"{sales.table.name}: the sales are written as negative numbers, so every sign is reversed."
            )
            self.notices.append(
                Notice("signs", message, suggested_fixes=(SuggestedFix("Keep the signs", "signs", "keep"),))
            )

    def apply_statuses(self) -> None:
        """A column that the user selects values of is left to the user, except that its credits still count."""
        if self._import_config.statuses == "ignore":
            return
        table = self.sales.table
        chosen_names = {table[name].name for name in self._import_config.filters if table.find_column(name)}
        dropped_mask = np.zeros(len(table), bool)
        credit_mask = self._find_credit_files()
        for status_column in find_status_columns(self.sales.extra_columns):
            self.status_choices |= collect_filter_choices([status_column.column])
            credit_mask |= self._select_positive_labels(status_column, RowStatus.CREDIT)
            if status_column.column.name not in chosen_names:
                row_mask = self._select_positive_labels(status_column, RowStatus.CANCELLED)
                row_mask |= status_column.build_row_mask(RowStatus.OTHER_DOCUMENT)
                self._report_rows(row_mask & ~dropped_mask, status_column, "are not sales, and are left out")
                dropped_mask |= row_mask
        if dropped_mask.all():
            return
        credit_mask &= ~dropped_mask
        self._report_rows(credit_mask, None, "are returns or credit notes, and are subtracted")
        self._replace_sales(self.sales.select_rows(~dropped_mask), "Cancelled, or not sales")
        if credit_mask.any():
            signs = np.where(credit_mask[~dropped_mask], np.float32(-1), np.float32(1))
            values = (self.sales.values.T * signs).T
            self._replace_sales(replace(self.sales, values=values), "Credits, subtracted and not added")

    def drop_placeholder_periods(self) -> None:
        """Drop the last periods if they are 0 throughout, which has never happened before, as in a yearly template."""
        sales = self.sales
        dates = sales.observed_dates
        is_sale = has_sales(sales.values)
        sale_dates = sales.dates[is_sale.any(axis=0) if sales.is_wide else is_sale]
        if self._import_config.unfinished == "keep" or not len(sale_dates) or sale_dates.max() == dates[-1]:
            return
        date_indices = np.searchsorted(dates, sales.dates).clip(max=len(dates) - 1)
        sale_counts = np.bincount(date_indices, is_sale.sum(axis=0) if sales.is_wide else is_sale)
        first_index, last_index = np.flatnonzero(sale_counts)[[0, -1]]
        zero_count = len(dates) - 1 - last_index
        # One series that stops has been discontinued, unless its zeros are still to come.
        has_stopped_together = last_index - first_index >= MIN_ACTIVE_PERIODS and (
            sale_counts[last_index + 1 - MIN_ACTIVE_PERIODS : last_index + 1].min() > 1
        )
        is_future = dates[last_index] <= np.datetime64("today") < dates[-1]
        is_unprecedented = (
            sale_counts[first_index:last_index].all()
            and zero_count * infer_period(dates).duration_days >= MIN_PLACEHOLDER_DAYS
        )
        # A sheet with a column per month is laid out to the end of its year.
        is_year_template = (
            sales.table.is_melted
            and infer_period(dates) is Period.MONTH
            and len(dates) % 12 == 0
            and zero_count < 12 <= last_index
        )
        if not (is_future or ((has_stopped_together or is_year_template) and is_unprecedented)):
            return
        date_mask = ~np.isin(sales.dates, dates[last_index + 1 :])
        self._replace_sales(sales.select_dates(date_mask), "Periods that have not happened")
        message = (
            f"{sales.table.name}: the last {format_count(int(zero_count), 'period')}, from "
            f"{dates[last_index + 1].astype('datetime64[D]')}, have only zeros, and are taken not to have happened yet."
        )
        fix = SuggestedFix("Take them as no sales", "unfinished", "keep")
        self.notices.append(Notice("placeholders", message, int(zero_count), suggested_fixes=(fix,)))

    def _select_positive_labels(self, status_column: StatusColumn, status: RowStatus) -> Bools:
        """A label whose rows already have a negative sum reverses earlier sales as it is."""
        codes = status_column.column.codes
        return status_column.build_row_mask(status) & (np.bincount(codes, self.sales.row_totals) > 0)[codes]

    def _find_credit_files(self) -> Bools:
        table = self.sales.table
        if not table.stacked_file_names:
            return np.zeros(len(table), bool)
        is_credit = np.array([is_credit_file_name(name) for name in table.stacked_file_names])
        totals: Floats = np.bincount(table.row_file_indices, self.sales.row_totals, len(is_credit))
        return (is_credit & (totals > 0) & ~is_credit.all())[table.row_file_indices]

    def _replace_sales(self, sales: SalesTable, reason: str) -> None:
        self.sales = sales
        self.control_totals = self.control_totals.reduce_used_totals(
            sales.table.source_row_count, sales.total, reason
        )

    def _report_rows(self, row_mask: Bools, status_column: StatusColumn | None, outcome: str) -> None:
        if not row_mask.any():
            return
        table = self.sales.table
        row_count = int(row_mask.sum())
        description = "some rows"
        if status_column:
            labels = map(quote_text, dict.fromkeys(status_column.column.cells[row_mask]))
            description = f"rows whose {quote_text(status_column.column.name)} is {format_list(labels)}"
        message = f"{table.name}: {description} {outcome} ({format_localized(row_count)})."
        locations = table.format_row_locations(row_mask)
        self.notices.append(Notice("statuses", message, row_count, locations, (_IGNORE_STATUSES_FIX,)))
