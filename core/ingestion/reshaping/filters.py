"""Applies the user's filters to the history rows and to the series table."""

import hashlib
from collections.abc import Collection, Iterable

import numpy as np

from core.common import keywords
from core.common.arrays import Bools
from core.common.notices import InputError, format_list, quote_text
from core.ingestion.config import ImportConfig
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

MAX_FILTER_CHOICES = 5000
# A project stores an excluded value only as a digest, so that it does not hold the name.
_DIGEST_PREFIX = "sha256:"


def list_filtered_columns(import_config: ImportConfig, table: Table | None = None) -> list[str]:
    """Return the names of the columns that have a filter, limited to those of ``table`` if it is given."""
    names = dict.fromkeys([*import_config.filters, *import_config.excluded])
    return [name for name in names if table is None or table.find_column(name)]


def validate_exclusions(table: Table, import_config: ImportConfig, column_names: Collection[str]) -> None:
    """Raise InputError if an exclusion filter on one of ``column_names`` matches no value, as a typo would."""
    for name in import_config.excluded.keys() & column_names:
        values = import_config.excluded[name]
        if not (any(map(_is_digest, values)) or _match_values(table[name], values).any()):
            raise InputError(
                f"No row has {format_list(map(quote_text, values))} in column "
                f"{quote_text(name)}. Its values are: {format_list(table[name].distinct_texts, 12)}."
            )


def digest_values(values: Iterable[str]) -> list[str]:
    column = Column.build_from_texts("", list(values))
    return [
        text if _is_digest(text) else _DIGEST_PREFIX + hashlib.sha256(text.encode()).hexdigest()
        for text in column.normalized_texts[column.codes]
    ]


def restore_excluded_values(
    excluded: dict[str, tuple[str, ...]], choices: dict[str, list[str]]
) -> dict[str, tuple[str, ...]]:
    """Replace each digest in ``excluded`` with the value among its column's ``choices`` that has it."""
    choices = {keywords.normalize_name(name): values for name, values in choices.items()}
    restored = {}
    for name, values in excluded.items():
        candidates = choices.get(keywords.normalize_name(name), []) if any(map(_is_digest, values)) else []
        values_by_digest = dict(zip(digest_values(candidates), candidates, strict=True))
        restored[name] = tuple(values_by_digest.get(value, value) for value in values)
    return restored


def _is_digest(value: str) -> bool:
    return value.startswith(_DIGEST_PREFIX)


def _match_values(column: Column, values: tuple[str, ...]) -> Bools:
    if any(map(_is_digest, values)):
        return np.isin(digest_values(column.distinct_texts), digest_values(values))
    return np.isin(column.normalized_texts, Column.build_from_texts(column.name, values).normalized_texts)


def compute_filter_mask(table: Table, import_config: ImportConfig, column_names: Collection[str]) -> Bools:
    """Return the mask of the rows of ``table`` that pass the filters on ``column_names``."""
    row_mask = np.ones(len(table), bool)
    for filters, is_inclusion in ((import_config.filters, True), (import_config.excluded, False)):
        for name in filters.keys() & column_names:
            row_mask &= (_match_values(table[name], filters[name]) == is_inclusion)[table[name].codes]
    if not row_mask.any():
        raise InputError("No series passes the filters.")
    return row_mask


def collect_filter_choices(columns: list[Column]) -> dict[str, list[str]]:
    """Return the sorted distinct values of each categorical column, for selection in a filter list."""
    return {
        column.name: sorted(set(column.distinct_texts))
        for column in columns[:MAX_INFERENCE_COLUMNS]
        if 1 < len(column.raw_values) <= MAX_FILTER_CHOICES
        and (len(column.raw_values) <= 50 or column.is_integer or not column.is_numeric)
    }
