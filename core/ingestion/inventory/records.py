"""The parsed rows of an inventory file, which identify series by label, and the valid range of each field."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.tables.column import Column
from core.ingestion.tables.row_matching import match_rows
from core.timeseries.dates import DAY, Dates

Field = InventoryField
DURATION_FIELDS = (Field.LEAD_TIME, Field.REVIEW_PERIOD)
PROBABILITY_FIELDS = (Field.SERVICE_LEVEL, Field.FILL_RATE)
MAX_DURATION_DAYS = 1500
MAX_NUMBER = 1e12
# The simulated paths cannot resolve a rarer shortage.
MAX_PROBABILITY = 0.999
MIN_PROBABILITY = 0.05
_EPOCH = np.datetime64(0, "s")


@dataclass(frozen=True, eq=False)
class InventoryTable:
    """``values`` has a column for each field, with NaN for an empty cell.

    Durations are in days, a holding cost is per day and dates are days since 1970, so none depends on the period.
    """

    role: FileRole
    file_name: str
    keys: pd.DataFrame
    values: pd.DataFrame
    row_numbers: Ints
    # The source column of each field and of each key.
    column_names: dict[str, str]
    # What was done with rows and columns that were not read as they stand.
    notes: tuple[str, ...] = ()

    def select_rows(self, row_mask: Bools) -> InventoryTable:
        if row_mask.all():
            return self
        keys, values = (frame[row_mask].reset_index(drop=True) for frame in (self.keys, self.values))
        return replace(self, keys=keys, values=values, row_numbers=self.row_numbers[row_mask])

    def find_series_indices(self, labels: pd.DataFrame) -> Ints:
        """Return, for each row, the first row of ``labels`` that it matches, or -1."""
        return match_labels(self.keys, labels, list(self.keys), len(self.row_numbers))

    def drop_unmatched_rows(self, labels: pd.DataFrame) -> InventoryTable:
        if not set(self.keys) <= set(labels):
            return self
        return self.select_rows(self.find_series_indices(labels) >= 0)


def match_labels(query: pd.DataFrame, lookup: pd.DataFrame, names: list[str], row_count: int) -> Ints:
    """Return the first row of ``lookup`` with the same ``names`` as each of the ``row_count`` rows of ``query``."""
    if not names:
        return np.zeros(row_count, int)
    if not (row_count and len(lookup) and all(name in query and name in lookup for name in names)):
        return np.full(row_count, -1)
    query_columns, lookup_columns = (
        [Column.build_from_texts(name, frame[name].fillna("")) for name in names] for frame in (query, lookup)
    )
    return match_rows(query_columns, lookup_columns)


def convert_to_days(dates: Dates | np.datetime64) -> Floats:
    return np.asarray((dates - _EPOCH) / DAY)


def convert_to_dates(days: Floats) -> Dates:
    return _EPOCH + (np.asarray(days) * 86_400).round().astype("timedelta64[s]")


def normalize_values(field: Field, values: Floats, unit_days: Floats | float) -> Floats:
    """Convert ``values`` as users write them, with times in units of ``unit_days``, to the stored units."""
    if field in DURATION_FIELDS:
        return values * unit_days
    if field is Field.HOLDING_COST:
        return values / unit_days
    return np.where(values > 1, values / 100, values) if field in PROBABILITY_FIELDS else values


def find_invalid_values(field: Field, values: Floats) -> tuple[Bools, str]:
    """Return the mask of the normalised ``values`` that are outside the range of ``field``, and that range."""
    if field in PROBABILITY_FIELDS:
        requirement = f"from {MIN_PROBABILITY:.0%} to {MAX_PROBABILITY:.1%}"
        return (values < MIN_PROBABILITY) | (values > MAX_PROBABILITY + 1e-9), requirement
    if field is Field.LEAD_TIME:
        return (values < 0) | (values > MAX_DURATION_DAYS), f"from 0 to {MAX_DURATION_DAYS} days"
    if field is Field.REVIEW_PERIOD:
        return (values <= 0) | (values > MAX_DURATION_DAYS), f"above 0 and at most {MAX_DURATION_DAYS} days"
    if field in (Field.HOLDING_COST, Field.SHORTAGE_COST):
        return (values <= 0) | (values > MAX_NUMBER), f"above 0 and at most {MAX_NUMBER:g}"
    if field in (Field.ON_HAND, Field.ON_ORDER, Field.RECEIVED, Field.QUANTITY):
        return abs(values) > MAX_NUMBER, f"at most {MAX_NUMBER:g}"
    return (values < 0) | (values > MAX_NUMBER), f"from 0 to {MAX_NUMBER:g}"
