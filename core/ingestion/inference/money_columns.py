"""Finds the prices, costs and revenue in the sales rows, and whether each is per unit or a row's total."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Floats, Ints, divide_safely
from core.ingestion.inference.column_arithmetic import MAX_ARITHMETIC_COLUMNS
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table

SAMPLE_ROWS = 5000
# Revenue over units × price lies in this range, which leaves room for discounts and for tax.
REVENUE_RATIO_RANGE = (0.4, 1.3)
MIN_FILLED_FRACTION = 0.9
# A price is already net if it is lower than this share of the usual one in the rows with a discount.
MIN_GROSS_PRICE_RATIO = 0.97
TYPICAL_COST_SHARE = 0.55
# One reading is certain if its spread within a series is this many times smaller than the other's.
DECISIVE_SPREAD_RATIO = 3
_REVENUE_KEYWORDS = (
    f"{keywords.REVENUE_KEYWORDS} total subtotal importe montant betrag erlös omzet ricavo receita tutar"
)
_NON_REVENUE_KEYWORDS = (
    "tax vat mwst discount rabatt profit margin freight shipping fee commission budget plan target forecast "
    "paid due balance stock weight ytd last prior number id rank"
)
_DISCOUNT_KEYWORDS = "discount disc rabatt remise descuento sconto korting"
_TOTAL_KEYWORDS = "total amount extended ext line value cogs gesamt"
_PER_UNIT_KEYWORDS = "unit per each avg average stück einzel"


@dataclass(frozen=True)
class Discount:
    name: str
    price_name: str
    # The value that stands for the whole price: 1 or 100. It is 0 if the discount is a row's amount.
    full_rate: float

    def compute_revenue(self, table: Table, value_name: str) -> Floats:
        gross_amounts = table[value_name].numbers * table[self.price_name].numbers
        discounts = abs(np.nan_to_num(table[self.name].numbers))
        if self.full_rate:
            return gross_amounts * (1 - discounts / self.full_rate)
        return gross_amounts - np.sign(gross_amounts) * discounts


@dataclass(frozen=True)
class MoneyColumns:
    per_unit_names: tuple[str, ...] = ()
    total_names: tuple[str, ...] = ()
    # The one of ``total_names`` that is the row's revenue, or an empty string.
    revenue_name: str = ""
    # If the rows have no revenue, it is computed from the price and this discount.
    discount: Discount | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.per_unit_names, *self.total_names)

    def read_totals(self, table: Table, name: str, value_name: str) -> Floats:
        if self.discount and name == self.revenue_name:
            return self.discount.compute_revenue(table, value_name)
        return table[name].numbers

    def compute_row_amounts(self, sales: SalesTable, name: str) -> Floats:
        """Return each row's amount. Where the sign of the units was reversed, a total takes their sign."""
        # Parsing reports unreadable cells with their file and row.
        numbers = sales.table.parse_number_column(
            self.discount.name if self.discount and name == self.revenue_name else name
        )
        if name not in self.total_names:
            return numbers * sales.values
        totals = self.read_totals(sales.table, name, sales.value_name)
        is_reversed = sales.table[sales.value_name].numbers * sales.values < 0
        return np.where(is_reversed, np.copysign(totals, sales.values), totals)


def find_money_columns(sales: SalesTable, columns: list[Column], series_indices: Ints) -> MoneyColumns:
    """Classify ``columns``, on a sample of the rows that have sales. ``series_indices`` is each row's series."""
    all_columns = columns[: 4 * MAX_ARITHMETIC_COLUMNS]
    columns = [column for column in all_columns if _has_money_name(column.name)]
    if sales.is_wide or not (columns := [column for column in columns if column.is_numeric]):
        return MoneyColumns()
    rows = np.flatnonzero(sales.values > 0)
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    units, series_indices = sales.values[rows], series_indices[rows]
    numbers = {column.name: abs(column.distinct_numbers[column.codes[rows]]) for column in columns}
    cost_names = [name for name in numbers if keywords.contains_keyword(name, keywords.ANY_COST_KEYWORDS)]
    price_names = [
        name
        for name in numbers
        if name not in cost_names and keywords.contains_keyword(name, keywords.PRICE_KEYWORDS)
    ]
    unit_price_names = [
        name for name in price_names if not _is_row_total(name, numbers[name], units, series_indices)
    ]
    prices = numbers[min(unit_price_names, key=len)] if unit_price_names else None
    revenue_names = [
        name
        for name in numbers
        if name not in (*cost_names, *unit_price_names)
        and not sales.table.is_melted
        and not keywords.is_revenue_name(sales.value_name)
        and _is_revenue(name, numbers[name], units, prices, series_indices)
    ]
    revenue_name = max(revenue_names, key=_rank_revenue_name, default="")
    discount = None
    has_quantities = not (sales.table.is_melted or keywords.is_revenue_name(sales.value_name))
    if prices is not None and has_quantities and not revenue_name:
        price_name = min(unit_price_names, key=len)
        other_columns = [column for column in all_columns if column.name not in price_names]
        if discount := _infer_discount(other_columns, rows, price_name, prices, series_indices):
            revenue_name = f"{sales.value_name} × {price_name}, less {discount.name}"
            revenue_names = [revenue_name]
    if prices is None and revenue_name:
        prices = numbers[revenue_name] / units
    total_cost_names = [
        name for name in cost_names if _is_row_total(name, numbers[name], units, series_indices, prices)
    ]
    return MoneyColumns(
        per_unit_names=(*unit_price_names, *(name for name in cost_names if name not in total_cost_names)),
        total_names=(*revenue_names, *total_cost_names),
        revenue_name=revenue_name,
        discount=discount,
    )


def _infer_discount(
    columns: list[Column], rows: Ints, price_name: str, prices: Floats, series_indices: Ints
) -> Discount | None:
    """Return the only discount among ``columns``, unless ``prices`` in ``rows`` have already fallen by it."""
    columns = [
        column
        for column in columns
        if keywords.contains_keyword(column.name, _DISCOUNT_KEYWORDS) and column.is_numeric
    ]
    if len(columns) != 1:
        return None
    (column,) = columns
    values = abs(np.nan_to_num(column.distinct_numbers))
    discounts = values[column.codes[rows]]
    is_flag = set(values) <= {0, 1}
    sample = pd.DataFrame({"price": prices, "is_discounted": discounts > 0, "series": series_indices})
    means = sample.pivot_table("price", "series", "is_discounted").reindex(columns=[False, True]).dropna()
    if is_flag or (len(means) and (means[True] / means[False]).median() < MIN_GROSS_PRICE_RATIO):
        return None
    has_rate_name = "%" in column.name or keywords.contains_keyword(column.name, "percent pct rate prozent")
    looks_like_rate = not keywords.contains_keyword(column.name, _TOTAL_KEYWORDS) and (
        values.max() < 1 or (values.max() <= 100 and not (values % 0.5).any())
    )
    full_rate = 0 if not (has_rate_name or looks_like_rate) else 1 if values.max() <= 1 else 100
    return Discount(column.name, price_name, full_rate)


def _has_money_name(name: str) -> bool:
    return keywords.contains_keyword(
        name, f"{keywords.PRICE_KEYWORDS} {keywords.ANY_COST_KEYWORDS} {_REVENUE_KEYWORDS}"
    )


def _rank_revenue_name(name: str) -> tuple[bool, bool, bool, int]:
    words = keywords.split_words(name)
    is_gross = not {"gross", "brutto", "incl", "list"}.isdisjoint(words)
    return "net" in words or "netto" in words, not is_gross, "revenue" in words, -len(name)


def _is_revenue(
    name: str, amounts: Floats, units: Floats, prices: Floats | None, series_indices: Ints
) -> bool:
    if keywords.contains_keyword(
        name, f"{_NON_REVENUE_KEYWORDS} {_PER_UNIT_KEYWORDS} {keywords.QUANTITY_KEYWORDS}"
    ):
        return False
    if np.count_nonzero(amounts > 0) <= MIN_FILLED_FRACTION * len(amounts):
        return False
    if prices is None:
        # Without a price to check against, only the name or a steady amount per unit is evidence.
        return _compare_spreads(amounts, units, series_indices) > 0 or (
            _compare_spreads(amounts, units, series_indices) == 0 and keywords.is_revenue_name(name)
        )
    ratios = divide_safely(amounts, units * prices)
    ratios = ratios[np.isfinite(ratios)]
    is_in_range = (ratios >= REVENUE_RATIO_RANGE[0]) & (ratios <= REVENUE_RATIO_RANGE[1])
    return bool(is_in_range.sum() > 0.8 * len(ratios))


def _is_row_total(
    name: str, numbers: Floats, units: Floats, series_indices: Ints, prices: Floats | None = None
) -> bool:
    """Decide by the values within each series, then by their size beside ``prices``, and last by ``name``."""
    if keywords.contains_keyword(name, _PER_UNIT_KEYWORDS):
        return False
    if evidence := _compare_spreads(numbers, units, series_indices):
        return evidence > 0
    has_total_name = keywords.contains_keyword(name, _TOTAL_KEYWORDS)
    if prices is None or has_total_name or not (is_usable := (numbers > 0) & (prices > 0)).any():
        return has_total_name
    shares = numbers[is_usable] / prices[is_usable] / TYPICAL_COST_SHARE
    return bool(np.mean(np.log(shares / units[is_usable]) ** 2) < np.mean(np.log(shares) ** 2) / 2)


def _compare_spreads(numbers: Floats, units: Floats, series_indices: Ints) -> int:
    """Return 1 if ``numbers`` vary in proportion to ``units``, -1 if they ignore them, and 0 if that is unclear."""
    is_usable = numbers > 0
    logs = pd.DataFrame({"number": np.log(numbers[is_usable]), "units": np.log(units[is_usable])})
    deviations = logs - logs.groupby(series_indices[is_usable]).transform("mean")
    if not deviations["units"].abs().mean() > 0.01:
        return 0
    per_unit_spread = deviations["number"].abs().mean()
    total_spread = (deviations["number"] - deviations["units"]).abs().mean()
    return int(DECISIVE_SPREAD_RATIO * total_spread < per_unit_spread) - int(
        DECISIVE_SPREAD_RATIO * per_unit_spread < total_spread
    )
