"""Matches the rows of two tables by their key columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from core.common.arrays import Ints, find_first_indices
from core.common.group_codes import combine_codes
from core.ingestion.tables.column import Column


def match_rows(query_columns: Sequence[Column], lookup_columns: Sequence[Column]) -> Ints:
    """Return, for each row of ``query_columns``, the index of the first matching row of ``lookup_columns``, or -1.

    The columns are paired by position, and rows match if all their normalised texts are equal.
    """
    # Each array holds the codes of the lookup rows, followed by those of the query rows.
    column_codes = []
    for query_column, lookup_column in zip(query_columns, lookup_columns, strict=True):
        query_texts, lookup_texts = _align_leading_zeros(query_column, lookup_column)
        text_codes = pd.factorize(np.concatenate([lookup_texts, query_texts]))[0]
        query_text_codes = text_codes[len(lookup_texts) :]
        column_codes.append(
            np.concatenate([text_codes[lookup_column.codes], query_text_codes[query_column.codes]])
        )
    lookup_row_count = len(lookup_columns[0].codes)
    key_codes = combine_codes(column_codes, len(column_codes[0]))
    key_count = int(key_codes.max(initial=0)) + 1
    first_lookup_rows = find_first_indices(key_codes[:lookup_row_count], key_count)
    return first_lookup_rows[key_codes[lookup_row_count:]]


def _align_leading_zeros(*columns: Column) -> list[np.ndarray]:
    """Return each column's normalised texts, without leading zeros if a spreadsheet has removed them from one.

    If a column holds both 007 and 7, its zeros are significant.
    """
    texts = [column.normalized_texts for column in columns]
    has_zeros = [
        pc.any(pc.match_substring_regex(column.trimmed_values, r"^0\d+$")).as_py() for column in columns
    ]
    if all(has_zeros) or not any(has_zeros):
        return texts
    stripped_texts = [np.array([re.sub(r"^0+(?=\d+$)", "", text) for text in each], object) for each in texts]
    is_lossless = all(len(set(old)) == len(set(new)) for old, new in zip(texts, stripped_texts, strict=True))
    return stripped_texts if is_lossless else texts
