"""The timeline, the mutable state and the result of joining columns and tables to the sales."""

from dataclasses import dataclass, field, replace

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Ints
from core.common.notices import InputError, Notice, quote_text
from core.ingestion.assembly.price_list import PriceList
from core.ingestion.assembly.provenance import RowProvenance
from core.ingestion.assembly.series_index import append_static_feature
from core.ingestion.config import ColumnRole
from core.ingestion.inference.money_columns import MoneyColumns
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar
from core.timeseries.dates import Dates
from core.timeseries.panel import Covariate, Event

# Any column up to this size keeps a double-precision copy, because the user may choose it as the price.
MAX_UNNAMED_UNIT_VALUE_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class JoinTimeline:
    calendar: Calendar
    period_numbers: Ints
    # Series × history periods: the cells with sales, which a join is expected to match.
    sales_mask: Bools
    # The period after the last sale in the files, regardless of the date filter. Only values from this
    # period on count as known in the future.
    future_start_index: int
    provenance: RowProvenance

    @property
    def history_length(self) -> int:
        return self.sales_mask.shape[1]

    @property
    def period_edges(self) -> Dates:
        return self.calendar.compute_start_dates(np.append(self.period_numbers, self.period_numbers[-1] + 1))


@dataclass(frozen=True, eq=False)
class JoinedCovariates:
    """The final state of a CovariateAccumulator. Panel, Dataset and ImportConfig document the fields."""

    series_table: Table
    static_feature_names: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    unit_values: tuple[Covariate, ...]
    money_columns: MoneyColumns
    price_lists: tuple[PriceList, ...]
    events: tuple[Event, ...]
    weight: Covariate | None
    roles: dict[tuple[str, str], ColumnRole]
    joins: dict[str, dict[str, str]]
    join_match_rates: dict[str, float]
    join_targets: tuple[str, ...]
    notices: tuple[Notice, ...]
    minor_notices: tuple[Notice, ...]


@dataclass
class CovariateAccumulator:
    """Collects the covariates, static features and events, and the roles and joins inferred for them."""

    series_table: Table
    static_feature_names: list[str] = field(default_factory=list)
    covariates: list[Covariate] = field(default_factory=list)
    unit_values: list[Covariate] = field(default_factory=list)
    money_columns: MoneyColumns = field(default_factory=MoneyColumns)
    price_lists: list[PriceList] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    weight: Covariate | None = None
    roles: dict[tuple[str, str], ColumnRole] = field(default_factory=dict)
    joins: dict[str, dict[str, str]] = field(default_factory=dict)
    join_match_rates: dict[str, float] = field(default_factory=dict)
    # The columns of calendar tables that other tables can join on, by normalised name.
    calendar_columns: dict[str, Column] = field(default_factory=dict)
    # For each of ``calendar_columns``, the row of each period, or -1.
    calendar_rows: dict[str, Ints] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    # Low-severity notices, which are shown only under data health.
    minor_notices: list[Notice] = field(default_factory=list)

    def has_column(self, name: str) -> bool:
        if self.series_table.find_column(name):
            return True
        normalized_name = keywords.normalize_name(name)
        return any(
            keywords.normalize_name(covariate.name) == normalized_name for covariate in self.covariates
        )

    def make_unique_name(self, name: str, file_name: str) -> str:
        return f"{name} ({file_name})" if self.has_column(name) else name

    def add_static_feature(self, file_name: str, column: Column, source_rows: Ints) -> None:
        """``source_rows`` holds the row of ``column`` for each series, or -1."""
        name = self.make_unique_name(column.name, file_name)
        self.series_table = append_static_feature(self.series_table, name, column, source_rows)
        self.static_feature_names.append(name)

    def add_static_weight(self, table: Table, column_name: str, source_rows: Ints, period_count: int) -> None:
        """Set a weight that is constant over time. ``source_rows`` holds each series' row of ``table``, or -1."""
        values = np.full((len(table) + 1, 2), np.nan, np.float32)
        values[:-1, 0] = table.parse_number_column(column_name)
        self.weight = Covariate(
            name=column_name,
            values=values,
            row_indices=source_rows,
            column_indices=np.zeros(period_count, int),
            is_known_future=True,
        )

    def add_covariate(
        self, file_name: str, covariate: Covariate, role: ColumnRole, history_length: int
    ) -> None:
        """Add a weight or a covariate. One without values after ``history_length`` becomes a past covariate."""
        exact_values = covariate.values
        covariate = replace(covariate, values=exact_values.astype(np.float32, copy=False))
        if role is ColumnRole.WEIGHT:
            if covariate.labels:
                raise InputError(
                    f"{quote_text(covariate.name)} holds text, so it cannot be a weight.", file_name
                )
            self.weight = covariate
            return
        if covariate.is_known_future and not covariate.compute_coverage(history_length):
            message = f"{file_name}: {quote_text(covariate.name)} has no future values, so it is used as history only."
            self.notices.append(Notice("no_future_values", message))
            covariate = replace(covariate, is_known_future=False)
        covariate = replace(covariate, name=self.make_unique_name(covariate.name, file_name))
        self.covariates.append(covariate)
        can_be_money = exact_values.size <= MAX_UNNAMED_UNIT_VALUE_CELLS or keywords.contains_keyword(
            covariate.name, keywords.PRICE_OR_COST_KEYWORDS
        )
        if (
            can_be_money
            and covariate.name not in self.money_columns.names
            and not np.array_equal(exact_values, covariate.values, equal_nan=True)
        ):
            self.unit_values.append(replace(covariate, values=exact_values))

    def build_result(self) -> JoinedCovariates:
        calendar_column_names = [column.name for column in self.calendar_columns.values()]
        return JoinedCovariates(
            series_table=self.series_table,
            static_feature_names=tuple(self.static_feature_names),
            covariates=tuple(self.covariates),
            unit_values=tuple(self.unit_values),
            money_columns=self.money_columns,
            price_lists=tuple(self.price_lists),
            events=tuple(self.events),
            weight=self.weight,
            roles=self.roles,
            joins=self.joins,
            join_match_rates=self.join_match_rates,
            join_targets=(*self.series_table.columns, *calendar_column_names),
            notices=tuple(self.notices),
            minor_notices=tuple(self.minor_notices),
        )
