"""Defines the import options: file roles, column roles, joins, filters and cleaning policies."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from core.common.labelled_enum import LabelledEnum
from core.preprocessing.corrections import Corrections
from core.timeseries.calendar import Period


class FileRole(LabelledEnum):
    HISTORY = "history"
    FUTURE = "future", "rows to forecast"
    SIDE = "side", "side table"
    HOLIDAYS = "holidays", "holiday table"
    TEMPLATE = "template", "submission template"
    STOCK = "stock", "stock on hand"
    OPEN_ORDERS = "open-orders", "open orders"
    ITEM_PARAMETERS = "item-parameters", "item parameters"
    IGNORED = "ignored"


INVENTORY_ROLES = (FileRole.STOCK, FileRole.OPEN_ORDERS, FileRole.ITEM_PARAMETERS)


class InventoryField(LabelledEnum):
    """What a column of a stock, open order or item parameter table holds."""

    ON_HAND = "on_hand", "On hand"
    ON_ORDER = "on_order", "On order"
    STOCK_DATE = "stock_date", "Date of the stock"
    QUANTITY = "quantity", "Quantity"
    RECEIVED = "received", "Already received"
    DUE_DATE = "due_date", "Due date"
    STATUS = "status", "Status"
    UNIT = "unit", "Unit of measure"
    SUPPLIER = "supplier", "Supplier"
    LEAD_TIME = "lead_time", "Lead time"
    REVIEW_PERIOD = "review_period", "Review period"
    MINIMUM_ORDER = "minimum_order", "Minimum order"
    PACK_SIZE = "pack_size", "Pack size"
    UNIT_COST = "unit_cost", "Unit cost"
    SERVICE_LEVEL = "service_level", "Cycle service level"
    FILL_RATE = "fill_rate", "Fill rate"
    HOLDING_COST = "holding_cost", "Holding cost"
    SHORTAGE_COST = "shortage_cost", "Shortage cost"


class ColumnRole(LabelledEnum):
    KNOWN = "known", "known ahead"
    PAST = "past", "history only"
    STATIC = "static", "fixed attribute"
    WEIGHT = "weight"
    IGNORED = "ignored"


class AbsentPolicy(LabelledEnum):
    """The meaning of a period without a row.

    Only ZERO is an observation of demand; the others are missing values.
    """

    ZERO = "zero", "no sales"
    MISSING = "missing", "not recorded"
    CLOSED = "closed"
    OUT_OF_STOCK = "out-of-stock", "out of stock"


class NegativePolicy(StrEnum):
    KEEP = "keep"
    ZERO = "zero"


# The join target of a side table's date column. Every other target is a column name.
DATE_JOIN_TARGET = "(the date)"
# ``ImportConfig.date`` and ``ImportConfig.value`` for a table that has one column per period.
DATE_FROM_HEADERS = "(column headers)"
VALUE_FROM_CELLS = "(cells)"
# ``ImportConfig.value`` for order lines that have no quantity.
VALUE_FROM_ROW_COUNT = "(rows)"
# ``ImportConfig.value`` for a table that has one column per product.
VALUE_FROM_COLUMNS = "(columns)"
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


RestatementPolicy = Literal["replace", "add", "keep"]


@dataclass(frozen=True)
class FileUpdate:
    """Files that were added to a project, whose history then ended at ``closed_until``.

    Their rows before that date replace the earlier ones, are added to them, or give way to them.
    """

    paths: tuple[Path, ...]
    closed_until: str
    policy: RestatementPolicy = "replace"


@dataclass(frozen=True)
class ImportConfig:
    """The user's import options.

    None, or a missing dictionary entry, means that the option is inferred. Loading returns a config that
    includes the inferred values.
    """

    files: dict[str, FileRole] = field(default_factory=dict)
    date: str | None = None
    value: str | None = None
    # The names of the product columns, when ``value`` is VALUE_FROM_COLUMNS.
    products: tuple[str, ...] | None = None
    by: tuple[str, ...] | None = None
    # The keys are (file name, column name).
    roles: dict[tuple[str, str], ColumnRole] = field(default_factory=dict)
    # Maps each side table's name to {column name: join target}.
    joins: dict[str, dict[str, str]] = field(default_factory=dict)
    # The column that holds each field, in every table that has such a column. An empty name means none.
    inventory_columns: dict[InventoryField, str] = field(default_factory=dict)
    period: Period | None = None
    weeks_dated_by_end: bool | None = None
    # The first weekday when rows are summed to weeks; 0 is Monday.
    week_start: int = 0
    # The date of the first period, when periods are numbered and not dated.
    first_date: str | None = None
    horizon: int | None = None
    # Both are keyed by column name: ``filters`` has the values to include, ``excluded`` those to exclude.
    filters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    excluded: dict[str, tuple[str, ...]] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    absent: AbsentPolicy | None = None
    negatives: NegativePolicy = NegativePolicy.KEEP
    duplicates: Literal["once", "add"] | None = None
    unreadable: Literal["stop", "skip"] = "stop"
    unfinished: Literal["drop", "keep"] = "drop"
    outliers: Literal["keep", "correct"] = "correct"
    stock_outs: Literal["keep", "correct"] = "correct"
    short: Literal["keep", "drop"] = "keep"
    dead: Literal["zero", "forecast"] = "zero"
    # Rows that restate the sum of others. With None, the user is asked where the evidence is mixed.
    total_rows: Literal["drop", "keep"] | None = None
    # Whether cancelled orders and other documents are left out, and credit notes subtracted.
    statuses: Literal["apply", "ignore"] = "apply"
    # Whether sales that are written as negative numbers, such as stock issues, are reversed.
    signs: Literal["infer", "keep"] = "infer"
    # In chronological order.
    updates: tuple[FileUpdate, ...] = ()

    @property
    def corrections(self) -> Corrections:
        return Corrections(
            mask_outliers=self.outliers == "correct",
            mask_stock_outs=self.stock_outs == "correct",
            zero_discontinued=self.dead == "zero",
        )

    def list_files_with_role(self, role: FileRole) -> list[str]:
        return [name for name, file_role in self.files.items() if file_role is role]
