"""Finds the series that restate the sum of other series, whatever they are called."""

from collections.abc import Callable, Iterator

import numpy as np

from core.common.arrays import Bools, Floats, Ints

# A series that is named like a total may differ from its parts by this fraction, and any other by the second.
NAMED_TOLERANCE = 0.01
UNNAMED_TOLERANCE = 0.002
MIN_MATCHING_FRACTION = 0.9
# Without a name, a sum is no coincidence only if its parts vary independently in this many periods, by this many
# times its own error.
MIN_INFORMATIVE_PERIODS = 6
MIN_NOISE_TO_ERROR_RATIO = 10
MIN_INFORMATIVE_TOTAL = 5
# Beyond this, only a total of all series is looked for.
MAX_SUBTOTAL_SERIES = 1000
MAX_CANDIDATE_RUNS = 3


def find_aggregates(values: Floats, is_named: Callable[[int], bool]) -> dict[int, Ints]:
    """Return the parts of each row of ``values`` (series × periods) that is the sum of other rows.

    The parts are all other rows, or the adjacent rows on one side.
    ``is_named`` tells if a row is named like a total.
    """
    parts_by_row: dict[int, Ints] = {}
    filled = np.nan_to_num(values)
    totals = filled.sum(axis=1)
    is_detail = np.ones(len(values), bool)
    while True:
        found_count = len(parts_by_row)
        rows = np.flatnonzero(is_detail & (totals != 0))
        if len(rows) > MAX_SUBTOTAL_SERIES:
            rows = rows[[totals[rows].argmax()]]
        for row in rows[np.argsort(abs(totals[rows]))].tolist():
            for parts in _iter_candidate_parts(row, totals, is_detail):
                if _is_sum(values[row], filled[parts], is_named(row)):
                    parts_by_row[row] = parts
                    is_detail[row] = False
                    break
        if len(parts_by_row) == found_count:
            return parts_by_row


def _iter_candidate_parts(row: int, totals: Floats, is_detail: Bools) -> Iterator[Ints]:
    rows = np.flatnonzero(is_detail)
    for side in (rows[rows > row], rows[rows < row][::-1]):
        is_close = np.isclose(totals[side].cumsum(), totals[row], rtol=NAMED_TOLERANCE) & (totals[side] != 0)
        lengths = np.flatnonzero(is_close) + 1
        errors = abs(totals[side].cumsum()[lengths - 1] - totals[row])
        yield from (side[:length] for length in lengths[np.argsort(errors)][:MAX_CANDIDATE_RUNS])
    # A total that only some periods have is smaller than its parts.
    if len(rows) > 1 and abs(totals[row]) >= abs(totals[rows]).max():
        yield rows[rows != row]


def _is_sum(total: Floats, parts: Floats, is_named: bool) -> bool:
    is_observed = ~np.isnan(total)
    total, parts = total[is_observed], parts[:, is_observed]
    errors = abs(total - parts.sum(axis=0))
    rounding = np.sqrt(len(parts) + 1) * (not (total % 1).any()) * (abs(total) > 10 * len(parts))
    for unit in (10, 100, 1000) if len(total) >= MIN_INFORMATIVE_PERIODS else ():
        if not (total % unit).any() and (parts % unit).any():
            rounding = np.maximum(rounding, unit / 2 * (abs(total) > 20 * unit))
    tolerances = np.maximum((NAMED_TOLERANCE if is_named else UNNAMED_TOLERANCE) * abs(total), rounding)
    if np.mean(errors <= tolerances) < MIN_MATCHING_FRACTION:
        return False
    if is_named:
        return len(parts) > 1 or not errors.any()
    is_informative = (np.count_nonzero(parts, axis=0) > 1) & (abs(total) >= MIN_INFORMATIVE_TOTAL)
    if is_informative.sum() < MIN_INFORMATIVE_PERIODS:
        return False
    # Series of 100, 200 and 300 that share a pattern also add up, but their shares do not fluctuate.
    shares = parts[:, is_informative] / total[is_informative]
    noise = np.median(abs(np.diff(shares, 2)).max(axis=0)) * np.median(abs(total[is_informative]))
    return bool(noise > MIN_NOISE_TO_ERROR_RATIO * np.median(errors) + 2 * np.median(rounding) + 1e-6)
