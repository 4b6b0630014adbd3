"""The result of loading: the panel, the resolved import options and the submission to fill."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.common.notices import Notice
from core.ingestion.assembly.ledger import Ledger
from core.ingestion.assembly.provenance import RowProvenance
from core.ingestion.assembly.quality_checks import ANOMALY_CAUSES, iter_quality_notices
from core.ingestion.config import ImportConfig
from core.ingestion.inference.grouping import Grouping
from core.ingestion.inventory.records import InventoryTable
from core.ingestion.signatures import TableSignatures
from core.ingestion.tables.control_totals import ControlTotals
from core.timeseries.dates import Dates
from core.timeseries.panel import Covariate, Panel


@dataclass(frozen=True, eq=False)
class Submission:
    """A submission template, mapped to the panel.

    ``series_indices`` holds the series of each template row, or -1 if it is filtered out. ``period_indices``
    is template rows × ``output_columns``, and holds the panel period of each cell to fill.
    """

    # The raw text of every column except ``output_columns``, under the table's column names.
    cells: pd.DataFrame
    raw_headers: dict[str, str]
    delimiter: str
    output_columns: tuple[str, ...]
    series_indices: Ints
    period_indices: Ints
    # Whether the source files use a comma as the decimal separator.
    uses_decimal_comma: bool


@dataclass(frozen=True, eq=False)
class Dataset:
    import_config: ImportConfig
    panel: Panel
    submission: Submission | None
    notices: tuple[Notice, ...]
    source_paths: tuple[Path, ...]
    control_totals: ControlTotals
    # The number of panel series that have no row in the history.
    forecast_only_series_count: int
    # The first and last dates that have a value, before any filter or cleaning.
    first_date: np.datetime64
    last_date: np.datetime64
    # The match rate (0 to 1) of each side table and holiday table, by file name.
    join_match_rates: dict[str, float]
    # The names that a side table's column can be joined on, in addition to the date.
    join_targets: tuple[str, ...]
    # The distinct values of each filterable column, before filters.
    filter_choices: dict[str, list[str]]

    # Whether each source row covers whole weeks, in which case ``weeks_dated_by_end`` matters.
    has_weekly_rows: bool
    # Other suitable aggregations, if the source rows are order lines.
    suggested_groupings: tuple[Grouping, ...]
    # Low-severity notices, which appear only in ``quality_notices``.
    minor_notices: tuple[Notice, ...]
    # The value of one unit in each column that may hold money, in double precision.
    unit_values: tuple[Covariate, ...]
    table_signatures: TableSignatures
    # None if ``panel`` holds the source rows exactly, and in a project of format 1.
    ledger: Ledger | None = None
    # Only a project of format 1 has these: the amounts of the periods in which returns cancel the units.
    residual_amounts: tuple[Covariate, ...] = ()
    inventory: tuple[InventoryTable, ...] = ()
    # None after ``drop_provenance``, which moves the quality checks' notices to ``minor_notices``.
    provenance: RowProvenance | None = None
    # The sum over all series in each period. The loading job computes it, because every chart needs it.
    period_totals: Floats = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "period_totals", self.panel.period_totals)

    @property
    def slot_edges(self) -> Dates:
        """The finest dates between which actuals are known."""
        return self.ledger.slot_edges if self.ledger else self.panel.history_edges

    @property
    def actuals_end(self) -> np.datetime64:
        """The end of the actuals. It lies within the forecast's first period if that period has begun."""
        return self.slot_edges[-1]

    @property
    def source_row_count(self) -> int:
        return self.control_totals.source_totals.row_count

    @property
    def control_total(self) -> float:
        """The sum of the values read from the source files, before exclusions."""
        return self.control_totals.source_totals.total

    @cached_property
    def quality_notices(self) -> tuple[Notice, ...]:
        """``notices``, ``minor_notices`` and, if there is a ``provenance``, the quality checks' notices."""
        notices = (*self.notices, *self.minor_notices)
        if self.provenance is None:
            return notices
        return (*notices, *iter_quality_notices(self.panel, self.provenance, self.import_config.corrections))

    @property
    def anomaly_notices(self) -> list[Notice]:
        return [notice for notice in self.quality_notices if notice.cause in ANOMALY_CAUSES]

    def drop_provenance(self) -> Dataset:
        """Run the quality checks, keep their notices in ``minor_notices``, and return a copy without provenance.

        The checks need ``provenance`` to locate source rows, but it is as large as the source files.
        """
        return replace(self, provenance=None, minor_notices=self.quality_notices[len(self.notices) :])

    @property
    def horizon(self) -> int:
        """The requested number of periods. ``panel.horizon`` is longer if the template requires it."""
        return self.import_config.horizon or self.panel.horizon
