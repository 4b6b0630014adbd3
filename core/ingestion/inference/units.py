"""Finds rows that cannot be added to each other: those in different currencies, units or directions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from core.common import keywords
from core.common.group_codes import is_constant_within_groups
from core.common.notices import (
    AmbiguousInputError,
    Answer,
    SuggestedFix,
    format_flag,
    format_list,
    quote_text,
)
from core.ingestion.config import VALUE_FROM_ROW_COUNT, ImportConfig
from core.ingestion.inference.statuses import find_status_columns
from core.ingestion.reshaping.filters import compute_filter_mask, list_filtered_columns
from core.ingestion.reshaping.melting import make_unique_column_name
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.tables.column import Column
from core.ingestion.tables.number_parser import CURRENCY_PATTERN
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

MAX_UNIT_COUNT = 40
MAX_ANSWERS = 4
SAMPLE_COUNT = 3
# Receipts and issues both reach this fraction of all movements. Returns are a smaller part of sales.
MIN_DIRECTION_FRACTION = 0.3
_CURRENCY_KEYWORDS = "currency ccy curr währung waehrung devise moneda divisa valuta moeda валюта"
_MAJOR_CURRENCY_PATTERN = re.compile(r"usd|eur|gbp|jpy|chf|cny|cad|aud|inr|sek|nok|dkk|pln|brl|mxn|[$€£¥₹]")
# An amount with such a word in its name has been converted, and the currency column describes another one.
_CONVERTED_KEYWORDS = "base home company reporting converted functional usd eur gbp chf jpy"
_UNIT_NAME_PATTERN = re.compile(
    r"(base |sales |product )?(uo?m|unit|unit of measure(ment)?|me|\w*einheit|unidad|unité)"
)
_UNIT_PATTERN = re.compile(
    r"(ea|each|pc|pce|piece|unit|st|stk|stück|case|cs|box|boxe|bx|carton|ctn|pack|pk|pallet|pal|plt|dozen|dz|kg|g|t"
    r"|ton|tonne|lb|oz|l|ml|litre|liter|gal|m|roll|bag|bottle)s?"
)
_PIECE_PATTERN = re.compile(r"(ea|each|pc|pce|piece|unit|st|stk|stück)s?")
# A column with such a name describes the product.
_PACKAGING_KEYWORDS = "pack packaging package container format size verpackung"
_SIZE_WORDS = frozenset("sml")


def add_currency_column(table: Table, value_name: str) -> Table:
    """If the cells of ``value_name`` have different currency symbols, add a column of those symbols."""
    column = table.find_column(value_name)
    if not column or not pc.any(pc.match_substring_regex(column.sample_values, CURRENCY_PATTERN)).as_py():
        return table
    matches = pc.extract_regex(column.trimmed_values, f"(?P<currency>{CURRENCY_PATTERN})")
    symbols = Column.build_from_array(
        make_unique_column_name(table, "Currency"), pc.struct_field(matches, "currency").fill_null("")
    )
    if np.count_nonzero(~symbols.blank_value_mask) < 2:
        return table
    return table.add_column(replace(symbols, codes=symbols.codes[column.codes]))


def find_unit_columns(sales: SalesTable, import_config: ImportConfig) -> list[str]:
    """Return the columns of currencies or units that must be keys, because the user has kept several of them.

    Raises AmbiguousInputError if the user has not yet said which rows to use.
    """
    table = sales.table
    filtered_names = list_filtered_columns(import_config, table)
    chosen_names = {
        column.name
        for name in (*import_config.filters, *(import_config.by or ()))
        if (column := table.find_column(name))
    }
    key_names = []
    for column in (
        sales.extra_columns[:MAX_INFERENCE_COLUMNS] if sales.value_name != VALUE_FROM_ROW_COUNT else ()
    ):
        if not 1 < len(column.raw_values) <= MAX_UNIT_COUNT:
            continue
        unit_noun = _classify_column(column, sales.value_name)
        if not (unit_noun or _has_two_directions(column, sales)):
            continue
        selected = sales.select_rows(compute_filter_mask(table, import_config, filtered_names))
        selected_column = selected.table[column.name]
        if len(set(selected_column.normalized_texts) - {""}) < 2:
            continue
        if unit_noun and column.name in chosen_names:
            key_names.append(column.name)
        elif unit_noun:
            question = f"several {unit_noun}, which cannot be added. Which are to be forecast?"
            raise _build_question(question, selected, selected_column, are_units=True)
        elif not chosen_names and _has_two_directions(selected_column, selected):
            question = "movements in both directions, which would cancel out. Which are the sales?"
            raise _build_question(question, selected, selected_column, are_units=False)
    return key_names


def _classify_column(column: Column, value_name: str) -> str:
    """Return "currencies" or "units" if ``column`` holds those of the values, and otherwise an empty string."""
    labels = set(column.normalized_texts[~column.null_value_mask])
    if len(labels) < 2 or column.is_numeric:
        return ""
    is_quantity = keywords.contains_keyword(value_name, keywords.QUANTITY_KEYWORDS)
    is_currency = keywords.contains_keyword(column.name, _CURRENCY_KEYWORDS) or (
        max(map(len, labels)) <= 3
        and sum(bool(_MAJOR_CURRENCY_PATTERN.fullmatch(label)) for label in labels) >= 2
    )
    if is_currency:
        return (
            "" if is_quantity or keywords.contains_keyword(value_name, _CONVERTED_KEYWORDS) else "currencies"
        )
    if all(map(_PIECE_PATTERN.fullmatch, labels)):
        return ""
    unit_count = sum(bool(_UNIT_PATTERN.fullmatch(label)) for label in labels)
    has_unit_name = bool(_UNIT_NAME_PATTERN.fullmatch(" ".join(keywords.split_words(column.name))))
    is_unit = (has_unit_name and (unit_count > 0 or "unit" not in column.name.lower())) or (
        unit_count == len(labels)
        and labels.isdisjoint(_SIZE_WORDS)
        and not keywords.contains_keyword(column.name, f"{keywords.PRODUCT_KEYWORDS} {_PACKAGING_KEYWORDS}")
    )
    is_money = not is_quantity and keywords.contains_keyword(
        value_name, "revenue turnover amount value umsatz"
    )
    return "units" if is_unit and not is_money else ""


def _has_two_directions(column: Column, sales: SalesTable) -> bool:
    """Return whether ``column`` decides the sign of the values, and both signs are common, as in a stock ledger."""
    totals = sales.row_totals
    negative_fraction = -totals[totals < 0].sum() / (abs(totals).sum() or 1)
    return (
        MIN_DIRECTION_FRACTION < negative_fraction < 0.9
        and not keywords.contains_keyword(column.name, keywords.KEY_KEYWORDS)
        and not find_status_columns([column])
        and is_constant_within_groups(np.where(totals == 0, np.nan, np.sign(totals)), column.group_indices)
    )


def _build_question(question: str, sales: SalesTable, column: Column, are_units: bool) -> AmbiguousInputError:
    def build_answer(label: str, texts: list[str]) -> Answer:
        row_mask = np.isin(column.distinct_texts, texts)[column.codes]
        samples = pd.unique(sales.values[row_mask].ravel()[:1000])[:SAMPLE_COUNT]
        return Answer(
            SuggestedFix(label, "filters", {column.name: tuple(texts)}),
            format_flag("only", f"{column.name}={','.join(texts)}"),
            float(sales.row_totals[row_mask].sum()) if len(texts) == 1 or not are_units else None,
            tuple(f"{value:.15g}" for value in samples if not np.isnan(value)),
        )

    _, first_rows, row_counts = np.unique(column.group_indices, return_index=True, return_counts=True)
    texts = column.cells[first_rows[np.argsort(-row_counts, kind="stable")]].tolist()
    suggested_answers = [build_answer(f"Only {text}", [text]) for text in filter(None, texts)][
        : MAX_ANSWERS - 1
    ]
    question = f"{quote_text(column.name)} holds {format_list(filter(None, texts))}: {question}"
    return AmbiguousInputError(
        question,
        sales.table.name,
        [*suggested_answers, build_answer("All, as separate series" if are_units else "All, netted", texts)],
    )
