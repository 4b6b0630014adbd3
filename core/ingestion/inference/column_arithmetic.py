"""Tells prices, balances, identifiers and parts of the date from sales, by their values alone."""

from functools import cached_property
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints
from core.common.group_codes import is_constant_within_groups
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

SAMPLE_ROWS = 3000
MAX_ARITHMETIC_COLUMNS = 16
# A relation holds if this fraction of the rows satisfies it, which leaves room for discounts and subtotals.
MIN_MATCHING_FRACTION = 0.7
MIN_EVIDENCE_ROWS = 6
_MEASURE_NAME_WORDS = frozenset(f"{keywords.VALUE_KEYWORDS} net gross total weekly daily monthly".split())


class ColumnArithmetic:
    """Analyses the first rows of the numeric ``columns`` of ``table``."""

    def __init__(self, table: Table, date_name: str, columns: list[Column]) -> None:
        self._table = table
        self._date_column = table[date_name]
        self._columns = columns
        self._numbers = {column: column.distinct_numbers[column.codes[:SAMPLE_ROWS]] for column in columns}

    @cached_property
    def has_repeated_dates(self) -> bool:
        return 1.2 * len(self._date_column.raw_values) < len(self._table) or self._has_times

    def is_never_value(self, column: Column) -> bool:
        """Return whether ``column`` is a running number or a part of the date. A name such as Sales overrules that."""
        if not column.is_integer or has_measure_name(column):
            return False
        return self._is_running_number(column) or self._is_date_number(column)

    def is_unlikely_value(self, column: Column) -> bool:
        """Return whether ``column`` is a price, a balance, a code, or an attribute of a label or of the date."""
        if column in self.price_columns or self.is_balance(column):
            return True
        if has_measure_name(column):
            return False
        numbers = self._numbers[column]
        return (
            _is_code(column)
            or self._is_series_code(column)
            or any(is_constant_within_groups(numbers, groups) for groups in self._label_groups)
        )

    @cached_property
    def price_columns(self) -> set[Column]:
        return {price for _, price in self._factors if price}

    @cached_property
    def quantity_columns(self) -> set[Column]:
        return {quantity for quantity, _ in self._factors}

    @cached_property
    def _has_times(self) -> bool:
        return bool(np.mean(self._date_column.date_candidates[0].astype(np.int64) % 900 != 0) > 0.5)

    @cached_property
    def _label_groups(self) -> list[Ints]:
        """The group indices of each text column, or of the dates, where groups have several rows."""
        columns = list(self._table.columns.values())[:MAX_INFERENCE_COLUMNS]
        labels = (column for column in columns if column is self._date_column or not column.is_numeric)
        groups = (pd.factorize(column.codes[:SAMPLE_ROWS])[0] for column in labels)
        return [indices for indices in groups if indices.max() > 0 and 2 * indices.max() + 2 <= len(indices)]

    @cached_property
    def _factors(self) -> list[tuple[Column, Column | None]]:
        """Each quantity whose product with a price is another column. The price is None if the file omits it."""
        columns = self._columns[:MAX_ARITHMETIC_COLUMNS]
        numbers = {column: abs(self._numbers[column]) for column in columns}
        factors: list[tuple[Column, Column | None]] = []
        for pair in combinations(columns, 2):
            first, second = (numbers[column] for column in pair)
            is_informative = (first * second > 0) & (first != 1) & (second != 1)
            if any(
                _is_mostly_true(
                    np.isclose(first * second, numbers[amount], rtol=0.005, atol=0.01), is_informative
                )
                for amount in columns
                if amount not in pair
            ):
                price, quantity = sorted(pair, key=self._score_quantity)
                factors.append((quantity, price))
        for quantity, amount in permutations(columns, 2) if not factors else ():
            if quantity.is_integer and self._has_price_per_label(numbers[quantity], numbers[amount]):
                factors.append((quantity, None))
        return factors

    def _score_quantity(self, column: Column) -> tuple[bool, bool, bool, float]:
        """A price belongs to its product, or has decimals. Failing that, names decide, and then sizes."""
        numbers = self._numbers[column]
        return (
            not any(is_constant_within_groups(numbers, groups) for groups in self._label_groups)
            or has_measure_name(column),
            not keywords.contains_keyword(column.name, keywords.PRICE_OR_COST_KEYWORDS),
            column.is_integer or keywords.contains_keyword(column.name, keywords.QUANTITY_KEYWORDS),
            -float(np.nanmedian(abs(numbers))),
        )

    def _has_price_per_label(self, quantities: Floats, amounts: Floats) -> bool:
        is_sale = (quantities > 0) & (amounts > 0)
        if is_sale.sum() < MIN_EVIDENCE_ROWS:
            return False
        prices = pd.Series(amounts[is_sale] / quantities[is_sale])
        is_whole = not (amounts[is_sale] % 1).any()
        if prices.std() < 0.01 * prices.mean() or (is_whole and prices.median() < 1):
            return False
        return any(
            np.isclose(prices, prices.groupby(groups[is_sale]).transform("median"), rtol=0.002).mean() > 0.95
            and not is_constant_within_groups(quantities, groups)
            for groups in self._label_groups
        )

    def is_balance(self, column: Column) -> bool:
        """Return whether each step of ``column`` is another column's value, in the file or within each label."""
        others = [
            other
            for other in self._columns[:MAX_ARITHMETIC_COLUMNS]
            if other is not column and len(other.raw_values) > 2
        ]
        orders = [np.argsort(groups, kind="stable") for groups in self._label_groups]
        for order in [np.arange(len(self._numbers[column])), *orders] if others else ():
            steps = abs(np.diff(self._numbers[column][order]))
            for rows in (order[1:], order[:-1]):
                matches = [np.isclose(steps, abs(self._numbers[other][rows]), atol=0.011) for other in others]
                if _is_mostly_true(np.any(matches, axis=0), steps > 1):
                    return True
        return False

    def _is_series_code(self, column: Column) -> bool:
        """Return whether a few whole numbers recur on most dates, and at most once on each."""
        dates, codes = self._date_column.codes[:SAMPLE_ROWS], column.codes[:SAMPLE_ROWS]
        date_count, code_count = len(np.unique(dates)), len(np.unique(codes))
        return (
            column.is_integer
            and date_count >= MIN_EVIDENCE_ROWS
            and code_count > 1
            and len(codes) >= 0.8 * date_count * code_count
            and pd.MultiIndex.from_arrays([dates, codes]).is_unique
        )

    def _is_running_number(self, column: Column) -> bool:
        """Return whether ``column`` counts up or down, in the order of the file or of the dates."""
        numbers = self._numbers[column]
        dates = self._date_column.date_candidates[0][self._date_column.codes[:SAMPLE_ROWS]]
        is_observed = ~np.isnan(numbers)
        numbers, dates = numbers[is_observed], dates[is_observed]
        if len(np.unique(numbers)) < MIN_EVIDENCE_ROWS:
            return False
        steps = np.diff(numbers)
        if not self.has_repeated_dates:
            return numbers[0] in (0, 1) and bool((steps == 1).all())
        is_unique = len(np.unique(numbers)) == len(numbers)
        dated_steps = np.diff(numbers[np.lexsort([numbers, dates])])
        return bool((steps >= 0).all() or (steps <= 0).all() or (is_unique and (dated_steps > 0).all()))

    def _is_date_number(self, column: Column) -> bool:
        dates = pd.DatetimeIndex(self._date_column.date_candidates[0][self._date_column.codes[:SAMPLE_ROWS]])
        numbers = self._numbers[column][dates.notna()]
        dates = dates.dropna()
        if len(np.unique(numbers)) < 3:
            return False
        weekdays = ((dates.day_of_week + shift) % 7 + base for shift in (0, 1, 2) for base in (0, 1))
        parts = (
            dates.day,
            dates.month,
            dates.quarter,
            dates.year,
            dates.day_of_year,
            dates.isocalendar().week,
        )
        return any(
            np.array_equal(numbers, part) for part in (*weekdays, *parts, 100 * dates.year + dates.month)
        )


def has_measure_name(column: Column) -> bool:
    """Return whether ``column`` is named like "Net sales", and not like "Sales document"."""
    words = keywords.split_words(column.name)
    return bool(words) and _MEASURE_NAME_WORDS.issuperset(words)


def _is_mostly_true(is_match: Bools, is_informative: Bools) -> bool:
    return (
        is_informative.sum() >= MIN_EVIDENCE_ROWS and is_match[is_informative].mean() >= MIN_MATCHING_FRACTION
    )


def _is_code(column: Column) -> bool:
    """Return whether ``column`` has whole numbers of one length, that are padded, very long or nearly equal."""
    texts = column.sample_values.to_pylist()
    if not all(map(str.isdecimal, texts)) or len(set(map(len, texts))) != 1 or len(texts[0]) < 4:
        return False
    numbers = list(map(int, texts))
    return min(texts)[0] == "0" or len(texts[0]) > 10 or max(numbers) < 1.02 * min(numbers)
