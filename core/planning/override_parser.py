"""Converts text that is typed or pasted into the plan grid to overrides."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.common.arrays import Bools, Floats
from core.common.formatting import format_localized, get_decimal_separator
from core.common.notices import InputError, quote_text
from core.ingestion.reshaping.sales import MAX_ABSOLUTE_VALUE
from core.ingestion.tables.number_parser import FALSE_TOKENS, TRUE_TOKENS, parse_numbers
from core.pipeline.planning_config import DEFAULT_REASON, ArithmeticOperation, Override, OverrideOperation
from core.pipeline.scopes import Scope
from core.planning.query import PlanAggregate, PlanLine

# A pasted value within this distance of the current one creates no override, so that pasting back a copy changes
# nothing.
PASTE_TOLERANCE = 5.001e-4
_SIGN_CHARACTERS = ("+", "-", "−")


def parse_typed_override(text: str) -> tuple[ArithmeticOperation, float]:
    """Return the operation and amount: "5" and "=-5" set, "+5" adds, and "+5%" changes by a percentage."""
    text = text.strip()
    is_signed = text.startswith(_SIGN_CHARACTERS)
    if text.endswith("%"):
        if not is_signed:
            raise InputError(f"The percentage {quote_text(text)} needs a sign. Type +{text} or -{text}.")
        return "percent", parse_number(text[:-1])
    operation: ArithmeticOperation = "add" if is_signed else "set"
    return operation, parse_number(text.removeprefix("="))


def build_overrides(
    aggregate: PlanAggregate,
    scope: Scope,
    range_indices: Sequence[int],
    operation: OverrideOperation,
    amount: float,
    reason: str,
) -> list[Override]:
    """Return an override for each date range of ``aggregate`` in ``range_indices``, which are ascending.

    A percentage skips locked ranges, unless all are locked. A percentage or an unlock of contiguous ranges is
    merged into one override, which is equivalent. A lock takes the range's current value instead of ``amount``.
    """
    edges = aggregate.date_ranges.edges.astype(str).tolist()
    if operation == "percent":
        is_locked = aggregate[PlanLine.IS_LOCKED][0]
        range_indices = [index for index in range_indices if not is_locked[index]] or range_indices
    if operation in ("percent", "unlock") and _is_contiguous(range_indices):
        index_ranges = [(range_indices[0], range_indices[-1] + 1)]
    else:
        index_ranges = [(index, index + 1) for index in range_indices]
    return [
        Override(
            scope=scope,
            start=edges[start_index],
            stop=edges[stop_index],
            operation=operation,
            amount=float(aggregate[PlanLine.FINAL][0, start_index]) if operation == "lock" else amount,
            reason=reason.strip() or DEFAULT_REASON,
            measure=aggregate.measure,
        )
        for start_index, stop_index in index_ranges
    ]


def _is_contiguous(sorted_indices: Sequence[int]) -> bool:
    return len(sorted_indices) > sorted_indices[-1] - sorted_indices[0]


def parse_cell_numbers(texts: Sequence[str]) -> tuple[Floats, Bools]:
    """Return the numbers, with NaN for an empty text, and a mask of the texts that are neither."""
    cells = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
    values = parse_numbers(cells, "comma" if get_decimal_separator() == "," else "point")
    is_blank = np.asarray(pc.is_in(cells, pa.array(["", "–"])))
    is_word = pc.or_(
        pc.ends_with(cells, "%"), pc.is_in(pc.utf8_lower(cells), pa.array([*TRUE_TOKENS, *FALSE_TOKENS]))
    )
    is_invalid = ~is_blank & (~(abs(values) <= MAX_ABSOLUTE_VALUE) | np.asarray(is_word))
    return np.where(is_blank, np.nan, values), is_invalid


def parse_number(text: str) -> float:
    text = text.strip()
    (value,), (is_invalid,) = parse_cell_numbers([text])
    if abs(value) > MAX_ABSOLUTE_VALUE:
        raise InputError(
            f"{quote_text(text)} exceeds the maximum absolute value of {MAX_ABSOLUTE_VALUE:.0e}."
        )
    if is_invalid or np.isnan(value):
        raise InputError(f"{quote_text(text)} is not a number such as {format_localized(1234.5)}.")
    return float(value)
