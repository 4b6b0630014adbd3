"""Detects tables whose rows are different measures, such as units and revenue, which must not be summed."""

from dataclasses import replace

from core.common import keywords
from core.common.notices import Notice, SuggestedFix, format_list, quote_text
from core.ingestion.config import ImportConfig
from core.ingestion.reshaping.filters import list_filtered_columns
from core.ingestion.tables.column import Column

# The words are in order of preference.
_MEASURE_WORDS = (
    f"actual actuals ist not unadjusted {keywords.VALUE_KEYWORDS} adjusted budget plan soll forecast price cost "
    "margin profit stock"
).split()
_QUALIFIER_WORDS = {"net", "gross", "total", "average", "avg", "of", "sum", "seasonally"}
MAX_MEASURES = 8


def add_measure_filter(
    columns: list[Column], import_config: ImportConfig
) -> tuple[ImportConfig, list[Notice]]:
    """Filter the first of ``columns`` that names measures to its preferred measure, and report the choice.

    Columns that ``import_config`` already filters are skipped.
    """
    filtered_names = set(map(keywords.normalize_name, list_filtered_columns(import_config)))
    for column in columns:
        if keywords.normalize_name(column.name) in filtered_names:
            continue
        if measures := _rank_measures(column):
            selected_measure, *other_measures = measures
            filters = import_config.filters | {column.name: (selected_measure,)}
            notice = _build_measure_notice(column.name, selected_measure, other_measures)
            return replace(import_config, filters=filters), [notice]
    return import_config, []


def _rank_measures(column: Column) -> list[str]:
    """Return the values of ``column`` in order of preference, or an empty list unless they name measures."""
    if not 1 < len(column.raw_values) <= MAX_MEASURES:
        return []
    words_by_text = {
        text: frozenset(keywords.split_words(text)) - _QUALIFIER_WORDS for text in column.distinct_texts
    }
    word_sets = set(words_by_text.values())
    if len(word_sets) < 2 or not all(words and words <= set(_MEASURE_WORDS) for words in word_sets):
        return []
    return sorted(words_by_text, key=lambda text: min(map(_MEASURE_WORDS.index, words_by_text[text])))


def _build_measure_notice(column_name: str, selected_measure: str, other_measures: list[str]) -> Notice:
    message = (
        f"{quote_text(column_name)} names different measures. {quote_text(selected_measure)} is forecast, "
        f"and not {format_list(map(quote_text, other_measures))}."
    )
    suggested_fixes = tuple(
        SuggestedFix(f"Forecast {measure}", "filters", {column_name: (measure,)})
        for measure in other_measures[:2]
    )
    return Notice("measures", message, suggested_fixes=suggested_fixes)
