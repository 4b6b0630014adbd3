"""The planner's changes to an ``OrderConfig``: files, item settings, typed quantities and placed orders."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Floats, Ints
from core.common.formatting import format_localized, format_number, get_decimal_separator
from core.common.notices import EmptyTableError, InputError, format_count, quote_text
from core.common.progress import Progress
from core.ingestion.config import FileRole, ImportConfig, InventoryField
from core.ingestion.dataset import Dataset
from core.ingestion.inference.inventory_columns import STOCK_FILE_KEYWORDS
from core.ingestion.inventory.cells import parse_field
from core.ingestion.inventory.reader import InventoryReader
from core.ingestion.inventory.records import DURATION_FIELDS, PROBABILITY_FIELDS, InventoryTable
from core.ingestion.inventory.rules import InventoryLayoutError
from core.ingestion.readers.source import ParseOptions, read_source
from core.ingestion.redaction import list_user_filters
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.pipeline.order_settings import ItemSetting, OrderConfig
from core.pipeline.planning_config import PlanConfig
from core.pipeline.scopes import Scope, format_scope
from core.replenishment.orders import OrderPlan
from core.timeseries.calendar import Period

Field = InventoryField
PLACED_ORDERS_NAME = "Orders placed in Shelfcast"


def read_inventory_file(
    path: Path, role: FileRole, dataset: Dataset, parse_options: ParseOptions, progress: Progress
) -> list[InventoryTable]:
    """A workbook's other sheets are read too, if their names say that they hold open orders or item parameters."""
    options = replace(parse_options, delimiters={}, header_rows={})
    try:
        sheets = list(read_source([path], options, ImportConfig(), progress).tables.values())
    except EmptyTableError:
        if role is not FileRole.OPEN_ORDERS:
            raise
        values = pd.DataFrame({Field.QUANTITY.value: [], Field.DUE_DATE.value: []}, dtype=float)
        return [InventoryTable(role, path.name, dataset.panel.keys[:0], values, np.zeros(0, int), {})]
    reader = InventoryReader(dataset.panel, dataset.import_config)
    sheets.sort(key=lambda sheet: _guess_sheet_role(sheet) is not role)
    tables = reader.read_table(sheets[0], role)
    for sheet in sheets[1:] if role is FileRole.STOCK else ():
        if (sheet_role := _guess_sheet_role(sheet)) not in (None, role):
            with suppress(InventoryLayoutError):
                tables += reader.read_table(sheet, sheet_role or role)
    has_filters = list_user_filters(dataset)
    return [table.drop_unmatched_rows(dataset.panel.labels) if has_filters else table for table in tables]


def _guess_sheet_role(sheet: Table) -> FileRole | None:
    words_by_role = {
        FileRole.OPEN_ORDERS: keywords.OPEN_ORDER_KEYWORDS,
        FileRole.STOCK: STOCK_FILE_KEYWORDS,
        FileRole.ITEM_PARAMETERS: f"parameter supplier {keywords.PRODUCT_KEYWORDS}",
    }
    return next(
        (role for role, words in words_by_role.items() if keywords.contains_keyword(sheet.stem, words)), None
    )


def add_inventory_tables(config: OrderConfig, tables: list[InventoryTable]) -> OrderConfig:
    """Replace the tables with the same role or, of parameters, the same file name.

    New stock replaces typed stock. New open orders include those that were placed, so they end the order run.
    """
    roles, file_names = {table.role for table in tables}, {table.file_name for table in tables}
    kept_tables = (
        table
        for table in config.tables
        if (
            table.file_name not in file_names
            if table.role is FileRole.ITEM_PARAMETERS
            else table.role not in roles
        )
    )
    has_orders = FileRole.OPEN_ORDERS in roles or any(Field.ON_ORDER in table.values for table in tables)
    return replace(
        config,
        tables=(*kept_tables, *tables),
        settings=tuple(
            setting
            for setting in config.settings
            if not (FileRole.STOCK in roles and setting.field is Field.ON_HAND)
        ),
        decisions=None if has_orders else config.decisions,
    )


def parse_setting(scope: Scope, field: Field, text: str, period: Period) -> ItemSetting:
    """Read ``text`` as a cell of a file is read, with the decimal separator of the user's locale."""
    if field is Field.SUPPLIER:
        return ItemSetting(scope, field, text=text.strip())
    column = Column.build_from_texts(field.label, [text])
    column = replace(column, decimal_mark="comma" if get_decimal_separator() == "," else "point")
    try:
        number = float(
            parse_field(Table("", {field.label: column}, np.ones(1, int)), field.label, field, period)[0]
        )
    except InputError as error:
        cause = str(error).partition("” in column ")[2].partition("” ")[2].partition(" Correct the file")[0]
        raise InputError(f"{field.label}: {quote_text(text)} {cause}") from error
    if np.isnan(number):
        raise InputError(f"{field.label}: {quote_text(text)} is not a number.")
    return ItemSetting(scope, field, number)


def format_setting(field: Field, number: float, period: Period) -> str:
    """Return a text that ``parse_setting`` reads back."""
    if np.isnan(number):
        return ""
    if field in DURATION_FIELDS:
        period_count = round(number / period.duration_days, 6)
        has_unit_name = period in (Period.WEEK, Period.MONTH) and period_count % 1 == 0
        count, noun = (period_count, period.noun) if has_unit_name else (round(number, 2), "day")
        return f"{format_localized(count, 'g')} {noun}{'' if count == 1 else 's'}"
    if field in PROBABILITY_FIELDS:
        return f"{format_localized(100 * number, 'g')}%"
    return format_localized(number * period.duration_days if field is Field.HOLDING_COST else number, ".10g")


def apply_settings(config: OrderConfig, settings: list[ItemSetting]) -> OrderConfig:
    keys = {(setting.scope, setting.field) for setting in settings}
    kept_settings = (setting for setting in config.settings if (setting.scope, setting.field) not in keys)
    return replace(config, settings=(*kept_settings, *settings))


def set_item_setting(
    plan_config: PlanConfig, scope: Scope, field: Field, text: str, period: Period
) -> PlanConfig:
    """An empty ``text`` removes the setting."""
    config = plan_config.orders
    subject = f"{field.label} of {format_scope(scope)}" if scope else f"Default {field.label.lower()}"
    if text.strip():
        config = apply_settings(config, [parse_setting(scope, field, text, period)])
        return plan_config.record_changes((f"{subject}: {text.strip()}", ""), orders=config)
    settings = tuple(
        setting for setting in config.settings if (setting.scope, setting.field) != (scope, field)
    )
    if settings == config.settings:
        return plan_config
    return plan_config.record_changes((f"Removed. {subject}", ""), orders=replace(config, settings=settings))


def set_quantity(orders: OrderPlan, series_index: int, text: str) -> PlanConfig:
    """An empty ``text`` goes back to the suggested quantity. Either way, the order is no longer placed."""
    panel = orders.plan.panel
    quantity = parse_setting((), Field.QUANTITY, text, panel.period).number if text.strip() else np.nan
    if quantity < 0:
        raise InputError(f"A quantity cannot be negative, but it is {quote_text(text)}.")
    quantity_text = format_number(quantity) if text.strip() else "as suggested"
    message = f"Order for {panel.series_names[series_index]}: {quantity_text}"
    return _store_decisions(orders, np.array([series_index]), quantity, np.nan, message)


def place_orders(orders: OrderPlan, series_indices: Ints) -> PlanConfig:
    """Fix the quantities of those ``series_indices`` that have something to order, and record when they are due."""
    rows = series_indices[orders.is_pending[series_indices]]
    if not len(rows):
        raise InputError("There is nothing to order in the selection.")
    arrival_times = np.nan_to_num(orders.arrival_times[rows], nan=orders.supply.start_time)
    quantities = orders.quantities[rows]
    message = f"Placed {format_count(len(rows), 'order line')}, of {format_number(quantities.sum())} units"
    return _store_decisions(orders, rows, quantities, orders.timeline.convert_to_days(arrival_times), message)


def _store_decisions(
    orders: OrderPlan, rows: Ints, quantities: Floats | float, due_days: Floats | float, message: str
) -> PlanConfig:
    all_quantities, all_due_days = (values.copy() for values in orders.decisions)
    all_quantities[rows], all_due_days[rows] = quantities, due_days
    indices = np.flatnonzero(~np.isnan(all_quantities))
    table = InventoryTable(
        FileRole.OPEN_ORDERS,
        PLACED_ORDERS_NAME,
        orders.plan.panel.keys.iloc[indices].reset_index(drop=True),
        pd.DataFrame(
            {Field.QUANTITY.value: all_quantities[indices], Field.DUE_DATE.value: all_due_days[indices]}
        ),
        1 + np.arange(len(indices)),
        {},
    )
    # The rows' series are known, which saves matching their labels after every edit.
    orders.plan.panel.memoize_result((InventoryTable, table), lambda: indices)
    plan_config = orders.plan.plan_config
    config = replace(plan_config.orders, decisions=table if len(indices) else None)
    return plan_config.record_changes((message, ""), orders=config)
