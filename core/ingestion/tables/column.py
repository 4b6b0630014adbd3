"""A dictionary-encoded text column. Conversions are lazy, and apply only to its distinct values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints
from core.ingestion.tables.date_parser import DATE_ORDERS, DateOrder, infer_date_orders, parse_dates
from core.ingestion.tables.number_parser import (
    DecimalMark,
    infer_decimal_mark,
    is_error_token,
    is_null_token,
    parse_numbers,
)
from core.timeseries.dates import Dates

SAMPLE_SIZE = 200
LARGE_COLUMN_ROWS = 50_000
_MIN_NUMERIC_FRACTION = 0.8
_MIN_DATE_FRACTION = 0.6
_MAX_CATEGORY_CODES = 8


@dataclass(frozen=True, eq=False)
class Column:
    """A text column whose cells, as written in the file, are ``raw_values[codes]``.

    The ``*_values``, ``*_texts`` and ``*_value_mask`` properties and ``distinct_numbers`` describe ``raw_values``.
    Except for ``sample_values``, indexing them with ``codes`` gives one element per row.
    """

    name: str
    codes: Ints
    raw_values: pa.Array
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None

    @classmethod
    def build_from_array(cls, name: str, cells: pa.Array | pa.ChunkedArray) -> Column:
        array = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        # Millions of row numbers are slow to hash, and increasing values are already distinct.
        if _is_large_increasing_sequence(array):
            return cls(name, np.arange(len(array), dtype=np.int32), array)
        encoded = pc.dictionary_encode(array)
        code_dtype = np.int16 if len(encoded.dictionary) < 2**15 else np.int32
        return cls(name, encoded.indices.to_numpy().astype(code_dtype), encoded.dictionary)

    @classmethod
    def concatenate_columns(cls, columns: Sequence[Column]) -> Column:
        """Stack ``columns``, keeping the name and date order of the first, and the first decimal mark that is set."""
        merged = cls.build_from_array(
            columns[0].name, pa.concat_arrays([column.raw_values for column in columns])
        )
        offsets = np.cumsum([0, *(len(column.raw_values) for column in columns)])
        codes = [
            merged.codes[offset:][column.codes] for offset, column in zip(offsets, columns, strict=False)
        ]
        decimal_mark = next((column.decimal_mark for column in columns if column.decimal_mark), None)
        return replace(
            columns[0], codes=np.concatenate(codes), raw_values=merged.raw_values, decimal_mark=decimal_mark
        )

    @classmethod
    def build_from_texts(cls, name: str, texts: Iterable[str]) -> Column:
        return cls.build_from_array(name, pa.array(texts, pa.string()))

    @property
    def cells(self) -> NDArray[np.object_]:
        """The trimmed text of each row."""
        return self.distinct_texts[self.codes]

    @property
    def filled_row_mask(self) -> Bools:
        return ~self.blank_value_mask[self.codes]

    def select_rows(self, rows: Ints | Bools) -> Column:
        """Return a column of ``rows``, without the raw values that they do not use."""
        codes, value_indices = pd.factorize(self.codes[rows])
        return replace(
            self, codes=codes.astype(self.codes.dtype), raw_values=self.raw_values.take(value_indices)
        )

    @cached_property
    def trimmed_values(self) -> pa.Array:
        return pc.utf8_trim(self.raw_values, " \t\r\n\0\xa0\u200b\ufeff")

    @cached_property
    def blank_value_mask(self) -> Bools:
        return pc.equal(self.trimmed_values, "").to_numpy(zero_copy_only=False)

    @cached_property
    def distinct_texts(self) -> NDArray[np.object_]:
        return self.trimmed_values.to_numpy(zero_copy_only=False)

    @cached_property
    def normalized_texts(self) -> NDArray[np.object_]:
        """The distinct values in the form in which keys are compared."""
        return self._normalize_values().to_numpy(zero_copy_only=False)

    def _normalize_values(self) -> pa.Array:
        """Apply NFKC, collapse whitespace, drop a full stop after a final letter, and convert to lower case."""
        texts = pc.replace_substring_regex(
            pc.utf8_normalize(self.trimmed_values, "NFKC"), r"[\s\p{Zs}]+", " "
        )
        # A spreadsheet or script writes 7 as 7.0 if the column has a blank cell, so that suffix is dropped too.
        return pc.utf8_lower(pc.replace_substring_regex(texts, r"^(\d+)\.0$|(\pL)\.$", r"\1\2"))

    @cached_property
    def group_indices(self) -> Ints:
        """The group index of each row. Rows with the same normalised text are in the same group."""
        if pc.all(pc.ascii_is_decimal(self.raw_values)).as_py():
            # Digits need no normalisation, and the column may contain millions of row numbers.
            return self.codes.astype(np.int32, copy=False)
        return pc.dictionary_encode(self._normalize_values()).indices.to_numpy()[self.codes]

    @cached_property
    def distinct_count(self) -> int:
        """The number of distinct normalised texts."""
        return int(self.group_indices.max(initial=-1)) + 1

    @cached_property
    def null_value_mask(self) -> Bools:
        """Whether each distinct value is empty or a null token such as "N/A"."""
        return is_null_token(self.trimmed_values)

    @cached_property
    def error_value_mask(self) -> Bools:
        """Whether each distinct value is a spreadsheet error such as "#REF!"."""
        return is_error_token(self.trimmed_values)

    @cached_property
    def sample_values(self) -> pa.Array:
        """An evenly spaced sample of the non-null distinct values, with fewer than 2 × ``SAMPLE_SIZE`` elements."""
        non_null_indices = np.flatnonzero(~self.null_value_mask)
        stride = max(1, len(non_null_indices) // SAMPLE_SIZE)
        return self.trimmed_values.take(non_null_indices[::stride])

    @cached_property
    def inferred_decimal_mark(self) -> DecimalMark | None:
        return infer_decimal_mark([self.sample_values])

    @cached_property
    def distinct_numbers(self) -> Floats:
        return parse_numbers(self.trimmed_values, self.inferred_decimal_mark or self.decimal_mark or "point")

    @property
    def numbers(self) -> Floats:
        """The number in each row, or NaN if the cell is not a number."""
        return self.distinct_numbers[self.codes]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most non-null cells are numbers. A few unreadable cells are errors, and do not make it text."""
        if not np.isfinite(parse_numbers(self.sample_values, self.inferred_decimal_mark or "point")).any():
            return len(self.sample_values) > 0 and bool(is_error_token(self.sample_values).all())
        if self._has_category_codes():
            return False
        number_count = np.isfinite(self.numbers).sum()
        non_null_count = np.count_nonzero(~(self.null_value_mask | self.error_value_mask)[self.codes])
        return bool(number_count >= _MIN_NUMERIC_FRACTION * non_null_count)

    def _has_category_codes(self) -> bool:
        """Return whether the values are a few short codes, of which some are letters, such as 0, a and b."""
        non_numeric_values = self.trimmed_values.filter(
            np.isnan(self.distinct_numbers) & ~self.null_value_mask
        )
        return (
            len(non_numeric_values) > 0
            and len(self.raw_values) <= _MAX_CATEGORY_CODES
            and all(text.isalpha() and len(text) <= 2 for text in non_numeric_values.to_pylist())
        )

    @cached_property
    def is_integer(self) -> bool:
        return self.is_numeric and not (np.nan_to_num(self.distinct_numbers) % 1).any()

    @cached_property
    def is_date(self) -> bool:
        """Whether most sampled values are dates. Years and Excel serial numbers need a date keyword in ``name``."""
        texts = self.sample_values.to_pylist()
        has_date_name = keywords.contains_keyword(self.name, keywords.DATE_KEYWORDS)
        if self.is_numeric and not has_date_name:
            # Eight-digit numbers are unlikely all to be valid dates by coincidence, but shorter ones often are.
            return all(len(text) == 8 for text in texts) and not np.isnat(parse_dates(texts, "ymd")).any()
        date_fractions = (
            np.mean(~np.isnat(parse_dates(texts, order, allow_bare_numbers=has_date_name)))
            for order in DATE_ORDERS
        )
        return bool(texts) and any(fraction >= _MIN_DATE_FRACTION for fraction in date_fractions)

    @cached_property
    def date_candidates(self) -> list[Dates]:
        """The distinct values as dates, once per plausible date order. Several arrays mean that it is ambiguous."""
        texts = self.distinct_texts.tolist()
        if keywords.contains_keyword(self.name, "week wk kw woche"):
            # Up to 202412, only the name shows that these are weeks and not months.
            texts = [re.sub(r"^(\d{4})-?(\d\d)$", r"\1-W\2", text) for text in texts]

        @cache
        def parse_with_order(order: DateOrder) -> Dates:
            return parse_dates(texts, order, allow_bare_numbers=True)

        orders = [self.date_order] if self.date_order else infer_date_orders(texts, parse_with_order)
        return [parse_with_order(order) for order in orders]


def _is_large_increasing_sequence(cells: pa.Array) -> bool:
    return (
        len(cells) > LARGE_COLUMN_ROWS
        and _are_increasing_integers(cells[:SAMPLE_SIZE])
        and _are_increasing_integers(cells)
    )


def _are_increasing_integers(cells: pa.Array) -> bool:
    try:
        return bool((np.diff(cells.cast(pa.int64()).to_numpy()) > 0).all())
    except pa.ArrowInvalid:
        return False
