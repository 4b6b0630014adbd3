"""Carries the order settings onto new data, and extends a dataset's horizon to cover them."""

from dataclasses import replace

import numpy as np

from core.common.notices import format_count
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.dataset import Dataset
from core.ingestion.inventory.records import InventoryTable, convert_to_days
from core.pipeline.order_settings import OrderConfig
from core.pipeline.planning_config import PlanConfig
from core.replenishment.inputs import list_tables
from core.replenishment.orders import count_required_periods
from core.replenishment.stock import list_open_order_tables
from core.timeseries.panel import Covariate

Field = InventoryField
STALE_STOCK_MESSAGE = (
    "It is from before the new sales, so there are no orders until the current stock is loaded."
)
ARRIVED_ORDERS_MESSAGE = "They are past or without their due dates, and are taken to have arrived."


def carry_orders_forward(plan_config: PlanConfig, previous: Dataset, dataset: Dataset) -> PlanConfig:
    """Keep what the new files do not replace. Once more has been sold, the earlier stock is never used."""
    config, no_config = plan_config.orders, OrderConfig()
    has_new_sales = dataset.actuals_end > previous.actuals_end
    old_stock, new_stock = (
        list_tables(previous, config, FileRole.STOCK),
        list_tables(dataset, no_config, FileRole.STOCK),
    )
    old_orders = list_tables(previous, config, FileRole.OPEN_ORDERS)
    new_orders = list_open_order_tables(dataset, no_config)
    # An update from the same folder reads the files that were not replaced again.
    is_stock_new = _has_new_table(new_stock, previous)
    are_orders_new = _has_new_table(new_orders, previous)
    tables = [
        table
        for table in list_tables(previous, config, FileRole.ITEM_PARAMETERS)
        if _is_parameter_table_needed(table, previous, dataset)
    ]
    expired_decisions = plan_config.expired_decisions
    if not (is_stock_new or has_new_sales):
        tables += old_stock
    elif old_stock and not is_stock_new:
        expired_decisions += (("Stock on hand", STALE_STOCK_MESSAGE),)
        tables += [table.select_rows(np.zeros(len(table.row_numbers), bool)) for table in new_stock]
    if not are_orders_new:
        if has_new_sales:
            start_day = convert_to_days(dataset.actuals_end)
            old_orders += filter(None, [config.decisions])
            is_due = [(table.values[Field.DUE_DATE] >= start_day).to_numpy() for table in old_orders]
            if arrived_count := sum(int((~mask).sum()) for mask in is_due):
                expired_decisions += ((format_count(arrived_count, "open order"), ARRIVED_ORDERS_MESSAGE),)
            old_orders = [
                replace(table.select_rows(mask), notes=())
                for table, mask in zip(old_orders, is_due, strict=True)
            ]
        tables += old_orders
    keeps_stock = not (is_stock_new or has_new_sales)
    config = replace(
        config,
        tables=tuple(tables),
        settings=tuple(
            setting for setting in config.settings if keeps_stock or setting.field is not Field.ON_HAND
        ),
        decisions=None if has_new_sales or are_orders_new else config.decisions,
    )
    return replace(plan_config, orders=config, expired_decisions=expired_decisions)


def _has_new_table(tables: list[InventoryTable], previous: Dataset) -> bool:
    return any(
        not any(table.keys.equals(old.keys) and table.values.equals(old.values) for old in previous.inventory)
        for table in tables
    )


def _is_parameter_table_needed(table: InventoryTable, previous: Dataset, dataset: Dataset) -> bool:
    """A table gives way to one of ``dataset`` with the same fields, unless it was loaded to override that one."""
    successors = [
        each
        for each in dataset.inventory
        if each.role is table.role and set(table.values) <= set(each.values)
    ]
    return not successors or not (table in previous.inventory or _has_new_table(successors, previous))


def extend_horizon(dataset: Dataset, config: OrderConfig) -> Dataset:
    """Return ``dataset`` itself if it covers the longest lead time plus review period.

    The added periods have no future covariates, as if the files had ended before them.
    """
    panel = dataset.panel
    horizon = count_required_periods(dataset, config)
    if horizon <= panel.horizon:
        return dataset

    def extend_covariate(covariate: Covariate) -> Covariate:
        indices = covariate.column_indices
        added_index = indices[0] if (indices == indices[0]).all() else -1
        added_indices = np.full(max(panel.history_length + horizon - len(indices), 0), added_index)
        return replace(covariate, column_indices=np.append(indices, added_indices))

    return replace(
        dataset,
        import_config=replace(dataset.import_config, horizon=horizon),
        panel=replace(
            panel,
            horizon=horizon,
            covariates=tuple(map(extend_covariate, panel.covariates)),
            weight=extend_covariate(panel.weight) if panel.weight else None,
        ),
        unit_values=tuple(map(extend_covariate, dataset.unit_values)),
        residual_amounts=tuple(map(extend_covariate, dataset.residual_amounts)),
    )
