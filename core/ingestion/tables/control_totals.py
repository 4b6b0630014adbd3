"""Reconciles the row count and value total of the source files with those of the history."""

import math
from dataclasses import dataclass, replace

ROW_FILTER_REASON = "Rows filtered out"
SERIES_FILTER_REASON = "Series filtered out"
FILTER_REASONS = (ROW_FILTER_REASON, SERIES_FILTER_REASON)
# Models do not learn from these two, but reported actuals include them.
UNFINISHED_REASON = "Unfinished periods"
NEGATIVES_REASON = "Negative values set to zero"


@dataclass(frozen=True)
class ControlTotalEntry:
    reason: str
    row_count: int
    total: float


@dataclass(frozen=True)
class ControlTotals:
    """``source_totals`` minus the sum of ``exclusions`` equals ``used_totals``."""

    source_totals: ControlTotalEntry
    used_totals: ControlTotalEntry
    exclusions: tuple[ControlTotalEntry, ...]

    @classmethod
    def build_from_totals(cls, row_count: int, total: float) -> ControlTotals:
        return cls(
            source_totals=ControlTotalEntry("Read", row_count, total),
            used_totals=ControlTotalEntry("Used", row_count, total),
            exclusions=(),
        )

    def reverse_signs(self) -> ControlTotals:
        source_totals, used_totals, *exclusions = (
            replace(entry, total=-entry.total)
            for entry in (self.source_totals, self.used_totals, *self.exclusions)
        )
        return ControlTotals(source_totals, used_totals, tuple(exclusions))

    def reduce_used_totals(self, row_count: int, total: float, reason: str) -> ControlTotals:
        """Return control totals in which only ``row_count`` rows and ``total`` are used.

        The difference, if there is one, is appended to ``exclusions`` under ``reason``.
        """
        previous = self.used_totals
        # Summing the same numbers in another order changes the last digits.
        if row_count == previous.row_count and math.isclose(total, previous.total, rel_tol=1e-12):
            return self
        exclusion = ControlTotalEntry(reason, previous.row_count - row_count, previous.total - total)
        return replace(
            self,
            used_totals=ControlTotalEntry("Used", row_count, total),
            exclusions=(*self.exclusions, exclusion),
        )
