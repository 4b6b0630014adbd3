"""Finds series by their labels, ignoring differences in spacing and case."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools, Ints
from core.common.group_codes import combine_codes
from core.ingestion.tables.column import Column
from core.pipeline.scopes import Scope
from core.timeseries.hierarchy import Selection, SelectionKey
from core.timeseries.panel import Panel


class SeriesLookup:
    def __init__(self, panel: Panel) -> None:
        self._labels = panel.labels
        self._column_by_normalized_name = {keywords.normalize_name(name): name for name in panel.labels}
        self._encoding_cache: dict[str, tuple[Ints, pd.Index]] = {}

    def find_column(self, name: str) -> str | None:
        """Return the panel's spelling of the label column ``name``, or None if it has no such column."""
        return self._column_by_normalized_name.get(keywords.normalize_name(name))

    def compute_series_mask(self, scope: Scope) -> Bools:
        """Mark the series that have all the labels in ``scope``."""
        series_mask = np.ones(len(self._labels), bool)
        for column_name, label in scope:
            series_codes, distinct_labels = self._encode_column(column_name)
            series_mask &= series_codes == distinct_labels.get_indexer(normalize_labels([label]))[0]
        return series_mask

    def match_scopes(self, scopes: Sequence[Scope]) -> Ints:
        """Return the index of each series' scope, or -1. ``scopes`` have the same columns; the last match counts."""
        if len(scopes) == 1:
            return self.compute_series_mask(scopes[0]) - 1
        keys = pd.DataFrame(
            {column: [scope[index][1] for scope in scopes] for index, (column, _) in enumerate(scopes[0])},
            index=range(len(scopes)),
        )
        series_codes, scope_codes = self.match_keys(keys)
        indices_by_code = np.full(max(series_codes.max(), scope_codes.max()) + 1, -1)
        indices_by_code[scope_codes] = np.arange(len(scopes))
        return indices_by_code[series_codes]

    def match_keys(self, keys: pd.DataFrame) -> tuple[Ints, Ints]:
        """Return a code per series and a code per row of ``keys``, which are equal where the labels match."""
        series_count = len(self._labels)
        column_codes = []
        for column_name, column in keys.items():
            series_codes, distinct_labels = self._encode_column(str(column_name))
            key_codes = distinct_labels.get_indexer(normalize_labels(column.fillna("")))
            column_codes.append(np.append(series_codes, key_codes) + 1)
        combined_codes = combine_codes(column_codes, series_count + len(keys))
        return combined_codes[:series_count], combined_codes[series_count:]

    def _encode_column(self, name: str) -> tuple[Ints, pd.Index]:
        """Return each series' index into the distinct normalised labels of column ``name``, and those labels."""
        if name not in self._encoding_cache:
            column_name = self.find_column(name)
            if column_name is None:
                return np.zeros(len(self._labels), int), pd.Index([])
            raw_codes, raw_labels = pd.factorize(self._labels[column_name].fillna(""))
            normalized_codes, distinct_labels = pd.factorize(normalize_labels(raw_labels))
            self._encoding_cache[name] = normalized_codes[raw_codes], pd.Index(distinct_labels)
        return self._encoding_cache[name]


def normalize_labels(labels: Iterable[str]) -> np.ndarray:
    """Normalise ``labels`` in the same way as the labels of imported sales."""
    column = Column.build_from_texts("", list(labels))
    return column.normalized_texts[column.codes]


def build_scopes(panel: Panel, columns: Sequence[str] | None, series_indices: Ints) -> list[Scope]:
    """Return the scope of the group by ``columns``, or else by the keys, that each of the series is in."""
    names = list(panel.keys if columns is None else columns)
    rows = panel.labels[names].iloc[series_indices].fillna("").to_numpy().tolist()
    return [tuple(zip(names, row, strict=True)) for row in rows]


def convert_selection_to_scope(panel: Panel, selection: Selection) -> Scope:
    if selection.row is None:
        return ()
    series_index = panel.build_selection_mask(selection).argmax()
    return build_scopes(panel, selection.columns or None, np.array([series_index]))[0]


def convert_scope_to_selection(panel: Panel, scope: Scope) -> Selection:
    """Return the total if ``panel`` has no such series or group."""
    columns = tuple(column for column, _ in scope)
    if not scope or not set(columns) <= set(panel.labels):
        return Selection()
    labels = tuple(label for _, label in scope)
    return panel.find_selection(SelectionKey(None if columns == tuple(panel.keys) else columns, labels))
