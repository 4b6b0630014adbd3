"""Overrides, new items, scenarios and finance settings.

They identify series by label and periods by date, so they remain valid when the data is replaced.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

import pandas as pd

from core.common.arrays import Floats, Ints
from core.common.formatting import format_localized
from core.pipeline.order_settings import OrderConfig
from core.pipeline.scopes import Scope, format_date_range, format_label, format_scope
from core.pipeline.series_settings import (
    AdoptedScenario,
    Elasticity,
    HistoryCorrection,
    ModelPin,
    PlannedEvent,
    ReviewMark,
)
from core.timeseries.dates import MONTH, Dates
from core.timeseries.fiscal_calendar import FiscalCalendar

ArithmeticOperation = Literal["set", "add", "percent"]
type OverrideOperation = Literal["set", "add", "percent", "lock", "unlock", "end", "reset"]
PaperSize = Literal["a4", "letter"]
DEFAULT_REASON = "No reason given"
# A gesture that makes more overrides gets one entry in the audit log.
MAX_AUDITED_OVERRIDES = 24


class Measure(StrEnum):
    UNITS = "units"
    REVENUE = "revenue"
    MARGIN = "margin"
    # What revenue and margin leave out. Reports name these amounts, and no view offers them.
    UNPRICED_UNITS = "unpriced_units"
    UNCOSTED_REVENUE = "uncosted_revenue"


@dataclass(frozen=True)
class Override:
    """A change to the total of the series in ``scope``, from ``start`` up to but excluding ``stop``.

    "lock" sets the total and protects it from later overrides. "end" locks it at zero, and "reset" takes
    back the earlier overrides.
    """

    scope: Scope
    start: str
    stop: str
    operation: OverrideOperation
    amount: float = 0.0
    reason: str = DEFAULT_REASON
    measure: Measure = Measure.UNITS

    @property
    def operation_label(self) -> str:
        if self.operation in ("unlock", "end", "reset"):
            return self.operation.capitalize()
        label = _format_operation(self.operation, self.amount)
        return label if self.measure is Measure.UNITS else f"{label} {self.measure}"

    def __str__(self) -> str:
        date_range = format_date_range(self.start, self.stop)
        return f"{self.operation_label}: {format_scope(self.scope)}, {date_range}"


@dataclass(frozen=True)
class NewItem:
    """Series with ``name`` in key ``column``, forecast from ``start`` as ``percent`` of ``reference_scope``.

    A successor takes that demand away from ``reference_scope``, and inherits its history once ``start`` has passed.
    """

    reference_scope: Scope
    column: str
    name: str
    percent: float
    start: str
    # The days over which it rises in a straight line to its full level.
    ramp_days: int = 0
    is_successor: bool = False

    def __str__(self) -> str:
        percent_text = format_localized(self.percent, "g")
        reference_text = format_scope(self.reference_scope)
        label = format_label(self.column, self.name)
        dates = f"from {self.start[:10]}" + (f", over {self.ramp_days} days" if self.ramp_days else "")
        if self.is_successor:
            return f"{label} replaces {reference_text}, at {percent_text}% of its units, {dates}"
        return f"New {label}: {percent_text}% of {reference_text}, {dates}"


@dataclass(frozen=True)
class CovariateChange:
    """A change to a future covariate or, if ``is_event``, to an event. An ``amount`` of 0 cancels the event."""

    scope: Scope
    start: str
    stop: str
    covariate_name: str
    operation: ArithmeticOperation
    amount: float
    is_event: bool = False
    # The label to set, if the covariate is categorical.
    text_value: str | None = None

    def __str__(self) -> str:
        if self.is_event:
            action = "Takes place" if self.amount else "Is called off"
        elif self.text_value is not None:
            action = f"Set to {self.text_value}"
        else:
            action = _format_operation(self.operation, self.amount)
        date_range = format_date_range(self.start, self.stop)
        return f"{self.covariate_name}. {action}: {format_scope(self.scope)}, {date_range}"


@dataclass(frozen=True)
class Scenario:
    name: str
    changes: tuple[CovariateChange, ...] = ()


@dataclass(frozen=True, eq=False)
class Budget:
    """``values`` is the rows of ``keys`` × the periods between ``bounds``, at the file's own level and period."""

    file_name: str
    measure: Measure
    keys: pd.DataFrame
    bounds: Dates
    # NaN where there is no budget.
    values: Floats
    # What a month in ``bounds`` stands for: the nearest fiscal month; that or the calendar month, as the values
    # suggest; or a label such as FY26 P01, dated from January whichever month the fiscal year begins in.
    month_meaning: Literal["fiscal", "inferred", "label"] = "fiscal"

    def compute_dated_bounds(self, fiscal_calendar: FiscalCalendar) -> Dates:
        """Return ``bounds``, with fiscal labels moved to the months in which their year runs."""
        if self.month_meaning != "label" or (self.bounds != self.bounds.astype("datetime64[M]")).any():
            return self.bounds
        shift = (13 - fiscal_calendar.first_month) % 12 * MONTH
        return (self.bounds.astype("datetime64[M]") - shift).astype("datetime64[s]")


@dataclass(frozen=True, eq=False)
class PastUnitValues:
    """A fixed price or cost, for each row of ``keys``, that applied before ``stop`` and has since been replaced."""

    column_name: str
    keys: pd.DataFrame
    values: Floats
    stop: str


@dataclass(frozen=True)
class ReportConfig:
    title: str = "Sales forecast"
    company: str = ""
    # A PNG image in Base64, or an empty string.
    logo: str = ""
    paper: PaperSize = "a4"
    # Whether the workbook lists every series, however long that takes.
    has_full_detail: bool = False


@dataclass(frozen=True, eq=False)
class ForecastSnapshot:
    """A forecast that was archived when new data arrived. The value arrays are series × periods."""

    # It is empty for a backtest window, which is never stored.
    archived_at: str
    keys: pd.DataFrame
    bounds: Dates
    naive: Floats
    statistical: Floats
    adjusted: Floats
    prices: Floats | None
    # For each value, the index in ``reasons`` of its last change, or -1 if it is unchanged.
    reason_indices: Ints
    reasons: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{'Forecast' if self.archived_at else 'Backtest'} from {str(self.bounds[0])[:10]}"


@dataclass(frozen=True)
class AuditEntry:
    timestamp: str
    text: str
    reason: str = ""


@dataclass(frozen=True)
class FinanceConfig:
    # For each column, None means that it is inferred, and an empty name means that there is none.
    price_column: str | None = None
    cost_column: str | None = None
    currency: str = ""
    fiscal_calendar: FiscalCalendar = field(default_factory=FiscalCalendar)
    budget: Budget | None = None
    # The column that reports are grouped by. None selects the coarsest level.
    group_column: str | None = None
    # The column that holds each row's own revenue.
    revenue_column: str | None = None
    # In chronological order.
    past_unit_values: tuple[PastUnitValues, ...] = ()
    report: ReportConfig = field(default_factory=ReportConfig)


type Decision = NewItem | PlannedEvent | AdoptedScenario | Override


@dataclass(frozen=True)
class PlanConfig:
    # Overrides are applied in order.
    overrides: tuple[Override, ...] = ()
    new_items: tuple[NewItem, ...] = ()
    scenarios: tuple[Scenario, ...] = ()
    finance: FinanceConfig = field(default_factory=FinanceConfig)
    snapshots: tuple[ForecastSnapshot, ...] = ()
    # The description and the cause of each decision that the last update did not carry forward.
    expired_decisions: tuple[tuple[str, str], ...] = ()
    audit_log: tuple[AuditEntry, ...] = ()
    # The probabilities of the quantile columns of forecast.csv, in ascending order.
    quantiles: tuple[float, ...] = ()
    # Where two records of one kind cover the same series, the later one counts.
    history_corrections: tuple[HistoryCorrection, ...] = ()
    pins: tuple[ModelPin, ...] = ()
    events: tuple[PlannedEvent, ...] = ()
    elasticities: tuple[Elasticity, ...] = ()
    adopted_scenarios: tuple[AdoptedScenario, ...] = ()
    review_marks: tuple[ReviewMark, ...] = ()
    orders: OrderConfig = field(default_factory=OrderConfig)

    def record_changes(self, *audit_messages: tuple[str, str], **changes: Any) -> PlanConfig:
        """Replace the fields in ``changes``, and log an entry for each (text, reason) in ``audit_messages``."""
        entries = (AuditEntry(get_current_timestamp(), text, reason) for text, reason in audit_messages)
        return replace(self, audit_log=(*self.audit_log, *entries), **changes)

    def add_overrides(self, *overrides: Override) -> PlanConfig:
        if len(overrides) > MAX_AUDITED_OVERRIDES:
            summary = f"{format_localized(len(overrides))} overrides, of which the first is: {overrides[0]}"
            audit_messages = [(summary, overrides[0].reason)]
        else:
            audit_messages = [(str(override), override.reason) for override in overrides]
        return self.record_changes(*audit_messages, overrides=(*self.overrides, *overrides))

    def remove_records(self, *records: Decision | HistoryCorrection | ModelPin) -> PlanConfig:
        removed_ids = set(map(id, records))
        field_names = "overrides", "new_items", "events", "adopted_scenarios", "history_corrections", "pins"
        changes: dict[str, Any] = {
            name: tuple(record for record in getattr(self, name) if id(record) not in removed_ids)
            for name in field_names
        }
        return self.record_changes(*((f"Removed. {record}", "") for record in records), **changes)


def get_current_timestamp() -> str:
    return datetime.now().isoformat(" ", "seconds")


def _format_operation(operation: OverrideOperation, amount: float) -> str:
    number_format = "+,.12g" if operation in ("add", "percent") else ",.12g"
    amount_text = format_localized(round(amount, 2), number_format)
    match operation:
        case "set":
            return f"Set to {amount_text}"
        case "lock":
            return f"Lock at {amount_text}"
        case "add":
            return f"Change by {amount_text}"
        case _:
            return f"Change by {amount_text}%"
