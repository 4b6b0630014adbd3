"""The array type of dates, and time deltas with explicit units for date arithmetic."""

import numpy as np
from numpy.typing import NDArray

from core.common.arrays import Ints

type Dates = NDArray[np.datetime64]

SECOND = np.timedelta64(1, "s")
DAY = np.timedelta64(1, "D")
MONTH = np.timedelta64(1, "M")
YEAR = np.timedelta64(1, "Y")
# Days from the epoch, Thursday 1970-01-01, to the first Monday.
FIRST_MONDAY_OFFSET = 4


def compute_weekday(dates: Dates) -> Ints:
    """Return the weekday of each of ``dates``, from 0 (Monday) to 6 (Sunday)."""
    return (dates.astype("datetime64[D]").astype(np.int64) - FIRST_MONDAY_OFFSET) % 7
