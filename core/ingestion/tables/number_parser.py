"""Parses numbers as people and spreadsheets write them."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.common.arrays import Floats

DecimalMark = Literal["point", "comma"]

NULL_TOKENS = pa.array(["", "-", "--", "–", "—", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "<na>"])
# The text that stands for a formula whose result the workbook does not hold.
UNCALCULATED_FORMULA = "#UNCALCULATED!"
# Spreadsheet errors in any language, such as #REF!, #NAME?, #N/A and #DIV/0!, and the #### of a narrow column.
_ERROR_PATTERN = r"^(#[\pL/0¡¿_ ]+[!?]|#N/?[ADV]|#{3,}|Err:\d+)$"
TRUE_TOKENS = ("true", "yes", "wahr", "vrai")
FALSE_TOKENS = ("false", "no", "falsch", "faux")

# Numbers that Arrow can cast directly, by decimal mark.
_PLAIN_NUMBER_PATTERNS = {"point": r"^-?\d+(\.\d+)?$", "comma": r"^-?\d+$"}
_UNSIGNED_NUMBER_PATTERNS = {
    "point": r"^(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    "comma": r"^(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
CURRENCY_PATTERN = r"(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł"
_CURRENCY_AFFIX_PATTERN = rf"^([-−+(]?)\s*(?:{CURRENCY_PATTERN})\s*|\p{{Zs}}*(?:{CURRENCY_PATTERN})$"
# A space or an apostrophe as the thousands separator.
_DIGIT_GROUP_PATTERN = r"(\d)[\p{Zs}'’](\d{3})"
_NEGATIVE_PATTERN = r"^[-−–]|-$|^\(.*\)$"
# One of the four groups captures the text without its sign, parentheses and percent sign.
_MAGNITUDE_PATTERN = r"^(?:[-−–+](.*?)|(.*?)-|\((.*)\)|(.*?))\p{Zs}*%?$"
_AMBIGUOUS_SEPARATOR_PATTERN = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"


def is_null_token(texts: pa.Array) -> np.ndarray:
    """Return whether each of ``texts`` is in ``NULL_TOKENS``, ignoring case."""
    return pc.is_in(pc.utf8_lower(texts), NULL_TOKENS).to_numpy(zero_copy_only=False)


def is_error_token(texts: pa.Array) -> np.ndarray:
    return pc.match_substring_regex(texts, _ERROR_PATTERN).to_numpy(zero_copy_only=False)


def parse_numbers(texts: pa.Array, decimal_mark: DecimalMark) -> Floats:
    """Return the trimmed ``texts`` as floats, with NaN for each text that is not a number under ``decimal_mark``.

    Thousands separators, currencies, percentages, accounting negatives such as "(300)" and Boolean tokens are valid.
    """
    if pc.all(pc.match_substring_regex(texts, _PLAIN_NUMBER_PATTERNS[decimal_mark])).as_py():
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    texts = pc.utf8_normalize(texts, "NFKC")
    signed_texts = _strip_grouping_and_currency(texts)
    is_negative = pc.match_substring_regex(signed_texts, _NEGATIVE_PATTERN).to_numpy(zero_copy_only=False)
    is_percentage = pc.ends_with(signed_texts, "%").to_numpy(zero_copy_only=False)
    values = _parse_magnitudes(signed_texts, decimal_mark)
    values = np.where(is_negative, -values, values) / np.where(is_percentage, 100, 1)
    lowercase_texts = pc.utf8_lower(texts)
    for tokens, value in ((TRUE_TOKENS, 1), (FALSE_TOKENS, 0)):
        values[pc.is_in(lowercase_texts, pa.array(tokens)).to_numpy(zero_copy_only=False)] = value
    return np.where(np.isfinite(values), values, np.nan)


def _strip_grouping_and_currency(texts: pa.Array) -> pa.Array:
    """Remove spaces and apostrophes between digit groups, and a leading or trailing currency."""
    # Matches cannot overlap, so one pass removes only every second separator.
    for _ in range(2):
        texts = pc.replace_substring_regex(texts, _DIGIT_GROUP_PATTERN, r"\1\2")
    return pc.replace_substring_regex(texts, _CURRENCY_AFFIX_PATTERN, r"\1")


def _parse_magnitudes(signed_texts: pa.Array, decimal_mark: DecimalMark) -> Floats:
    """Parse ``signed_texts``, ignoring signs, parentheses and percent signs. An invalid text gives NaN."""
    digits = pc.replace_substring_regex(signed_texts, _MAGNITUDE_PATTERN, r"\1\2\3\4")
    digits = pc.utf8_trim_whitespace(digits)
    is_valid = pc.and_(
        pc.match_substring_regex(digits, _UNSIGNED_NUMBER_PATTERNS[decimal_mark]),
        pc.match_substring_regex(digits, r"^[.,]?\d"),
    )
    thousands_separator = "," if decimal_mark == "point" else "."
    digits = pc.replace_substring(digits, thousands_separator, "")
    digits = pc.if_else(is_valid, pc.replace_substring(digits, ",", "."), None)
    return pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)


def infer_decimal_mark(samples: Iterable[pa.Array]) -> DecimalMark | None:
    """Return the decimal mark under which more texts in ``samples`` are numbers, or None if the counts are equal.

    A sample is ignored unless more than half of its texts are numbers under one of the marks.
    """
    point_margin = 0
    for texts in samples:
        point_count = np.isfinite(parse_numbers(texts, "point")).sum()
        comma_count = np.isfinite(parse_numbers(texts, "comma")).sum()
        if max(point_count, comma_count) * 2 > len(texts):
            point_margin += int(point_count - comma_count)
    if point_margin == 0:
        return None
    return "point" if point_margin > 0 else "comma"


def has_ambiguous_separator(texts: pa.Array) -> np.ndarray:
    """Return whether each text is like "1.234", whose separator could be a decimal mark or a thousands separator."""
    return pc.match_substring_regex(texts, _AMBIGUOUS_SEPARATOR_PATTERN).to_numpy(zero_copy_only=False)
