"""The tables and texts that present an ``OrderPlan``: orders.csv, the worklist, and the arithmetic of a quantity."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, divide_safely
from core.common.formatting import format_fixed, format_headline_number, format_number
from core.common.notices import format_count, quote_text
from core.ingestion.config import INVENTORY_ROLES, InventoryField
from core.ingestion.inventory.records import convert_to_dates
from core.replenishment.editing import format_setting
from core.replenishment.inputs import list_tables
from core.replenishment.orders import OrderPlan, OrderStatus
from core.replenishment.policy import OrderObjective
from core.timeseries.panel import Panel

Field = InventoryField
NO_SUPPLIER_LABEL = "No supplier"
OBJECTIVE_LABELS = {
    OrderObjective.CYCLE_SERVICE: "cycle service level",
    OrderObjective.FILL_RATE: "fill rate",
    OrderObjective.COST: "critical ratio",
}


def convert_times_to_dates(orders: OrderPlan, times: Floats) -> np.ndarray:
    """Return the day of each of ``times``, or NaT."""
    days = np.floor(orders.timeline.convert_to_days(times))
    return np.where(np.isnan(days), np.datetime64("NaT", "s"), convert_to_dates(np.nan_to_num(days)))


def list_supplier_labels(orders: OrderPlan) -> np.ndarray:
    suppliers = orders.parameters.suppliers
    return np.where(suppliers == "", NO_SUPPLIER_LABEL, suppliers)


def build_orders_table(orders: OrderPlan) -> pd.DataFrame:
    """Return a row for each series. Times are in periods, and a figure that cannot be computed is empty."""

    def format_dates(times: Floats) -> pd.Series:
        return pd.Series(convert_times_to_dates(orders, times)).dt.strftime("%Y-%m-%d").fillna("")

    policy = orders.policy
    columns = {
        "quantity": orders.quantities,
        "status": np.array([status.value for status in OrderStatus])[orders.status_indices],
        "supplier": orders.parameters.suppliers.astype(str),
        "arrival_date": format_dates(orders.arrival_times),
        "stock_out_date": format_dates(orders.stock_out_times),
        "unit_cost": orders.unit_costs,
        "order_value": orders.order_values,
        "suggested_quantity": orders.suggested_quantities,
        "need": orders.requirements.needs,
        "forecast_demand": orders.protection_demand,
        "safety_stock": orders.safety_stock,
        "order_up_to_level": orders.order_up_to_levels,
        "on_hand": orders.supply.on_hand,
        "on_order": orders.on_order,
        "lost_before_arrival": orders.lost_sales,
        "reorder_point": orders.reorder_points,
        "excess_stock": orders.excess_units,
        "lead_time": policy.lead_times,
        "review_period": policy.review_periods,
        "minimum_order": orders.parameters[Field.MINIMUM_ORDER],
        "pack_size": orders.pack_sizes,
        "target_type": np.array([label.replace(" ", "_") for label in OBJECTIVE_LABELS.values()])[
            policy.objectives
        ],
        "target": policy.targets,
    }
    table = pd.DataFrame(columns)
    exact_names = [
        "quantity",
        "suggested_quantity",
        "unit_cost",
        "on_hand",
        "on_order",
        "pack_size",
        "minimum_order",
    ]
    numbers = table.select_dtypes(float)
    table[list(numbers)] = numbers.round(dict.fromkeys(numbers, 4) | dict.fromkeys(exact_names, 6)) + 0.0
    keys = orders.plan.panel.keys.rename(
        columns={name: f"{name} (key)" for name in columns if name != "supplier"}
    )
    return pd.concat([keys, table.drop(columns="supplier") if "supplier" in keys else table], axis=1)


def select_worklist_series(orders: OrderPlan, lists_all: bool, query: str) -> Bools:
    """Mark the series that need action, or all, whose name or supplier has every word of ``query``."""
    series_mask = (orders.status_indices <= list(OrderStatus).index(OrderStatus.PLACED)) | lists_all
    series_mask |= ~np.isnan(orders.decisions[0])
    if words := query.split():
        texts = pd.Series(
            get_series_names(orders.plan.panel) + " " + list_supplier_labels(orders), dtype="str"
        )
        for word in words:
            series_mask = series_mask & texts.str.contains(word, case=False, regex=False).to_numpy()
    return series_mask


def build_worklist(orders: OrderPlan, series_mask: Bools) -> pd.DataFrame:
    """Return the series in ``series_mask`` by urgency, indexed by series.

    If any has a supplier, they are grouped under a row with that supplier's totals, whose index is negative.
    """
    panel = orders.plan.panel
    rows = orders.urgency_order[series_mask[orders.urgency_order]]
    table = pd.DataFrame(
        {
            "Item": pd.Series(get_series_names(panel)[rows], rows, object),
            "Status": pd.Series(
                np.array([status.label for status in OrderStatus], object)[orders.status_indices[rows]],
                rows,
                object,
            ),
            "Runs out": convert_times_to_dates(orders, orders.stock_out_times[rows]),
            "On hand": orders.supply.on_hand[rows],
            "On order": orders.on_order[rows],
            "Order": orders.quantities[rows],
            "Value": orders.order_values[rows],
        },
        rows,
    )
    if (orders.parameters.suppliers != "").any() and len(rows):
        codes, suppliers = pd.factorize(list_supplier_labels(orders)[rows])
        totals = table[["Order", "Value"]].groupby(codes).sum(min_count=1)
        totals = totals.assign(Item=suppliers, Status="").set_axis(-1 - totals.index)
        table = pd.concat([totals, table])[table.columns]
        table = table.iloc[np.argsort(np.append(np.arange(len(suppliers)), codes), kind="stable")]
    return table if orders.has_costs else table.drop(columns="Value")


def get_series_names(panel: Panel) -> np.ndarray:
    return panel.memoize_result(get_series_names, lambda: np.array(panel.series_names, object))


def build_shortage_table(orders: OrderPlan) -> pd.DataFrame:
    """List the items that run out before a new order can arrive, by the sales at risk."""
    units = orders.requirements.early_shortages
    has_prices = not np.isnan(orders.unit_prices).all()
    columns = {
        "Runs out": convert_times_to_dates(orders, orders.stock_out_times),
        "Order arrives": convert_times_to_dates(orders, orders.arrival_times),
        "Units short": units,
        "Sales at risk" if has_prices else "At cost": units
        * (orders.unit_prices if has_prices else orders.unit_costs),
    }
    return _build_ranked_table(orders, columns, (orders.stock_out_times < orders.arrival_times) & (units > 0))


def build_excess_table(orders: OrderPlan) -> pd.DataFrame:
    protection_weeks = (
        (orders.end_times - orders.supply.start_time) * orders.plan.panel.period.duration_days / 7
    )
    position = orders.supply.on_hand + orders.on_order
    columns = {
        "Weeks of cover": (divide_safely(position, orders.protection_demand) * protection_weeks).round(),
        "On hand and order": position,
        "Excess units": orders.excess_units,
        "At cost": orders.excess_units * orders.unit_costs,
    }
    return _build_ranked_table(orders, columns, orders.excess_units > 0)


def _build_ranked_table(
    orders: OrderPlan, columns: dict[str, np.ndarray], series_mask: np.ndarray
) -> pd.DataFrame:
    """The last of ``columns`` is money, and is left out if no item has it."""
    rows = np.flatnonzero(series_mask)
    names = orders.plan.panel.series_names
    if np.isnan(list(columns.values())[-1]).all():
        columns.popitem()
    table = pd.DataFrame(
        {"Item": [names[row] for row in rows]} | {name: values[rows] for name, values in columns.items()},
        rows,
    )
    return table.sort_values(table.columns[-1], ascending=False)


def describe_inventory_files(orders: OrderPlan) -> Iterator[str]:
    dataset, config = orders.plan.result.dataset, orders.plan.plan_config.orders
    for table in (table for role in INVENTORY_ROLES for table in list_tables(dataset, config, role)):
        names = table.column_names
        columns = (
            f"{Field(name).label.lower()} from {quote_text(names[name])}"
            for name in table.values
            if name in names
        )
        count_text = format_count(len(table.row_numbers), "row")
        yield f"{table.file_name}, {count_text} of {table.role.label}: {', '.join(columns)}."


def describe_target(orders: OrderPlan, series_index: int) -> str:
    objective = OrderObjective(orders.policy.objectives[series_index])
    if objective is OrderObjective.COST:
        return "the lowest cost"
    percent_text = format_setting(
        Field.SERVICE_LEVEL, orders.policy.targets[series_index], orders.plan.panel.period
    )
    return f"a {OBJECTIVE_LABELS[objective]} of {percent_text}"


def describe_targets(orders: OrderPlan) -> str:
    """Say what the planned items' quantities aim for, and what becomes of a shortage."""
    rows = np.flatnonzero(orders.is_planned)
    if not len(rows):
        return ""
    first_rows = np.unique((orders.policy.objectives + orders.policy.targets)[rows], return_index=True)[1]
    targets = list(dict.fromkeys(describe_target(orders, row) for row in rows[first_rows][:50]))
    shortage_text = "are backordered" if orders.supply.has_backorders else "are lost sales"
    return f"The aim is {targets[0] if len(targets) == 1 else 'set by item'}, and shortages {shortage_text}."


def list_arithmetic_steps(orders: OrderPlan, series_index: int) -> list[tuple[str, str]]:
    """Return the label and the text of each figure that leads to a planned series' quantity."""
    row, period, parameters = series_index, orders.plan.panel.period, orders.parameters
    days = parameters[Field.LEAD_TIME][row] + parameters[Field.REVIEW_PERIOD][row]
    need = orders.requirements.needs[row]
    decimal_places = 0 if orders.order_up_to_levels[row] >= 100 else 1
    demand, on_hand, on_order, lost, need = np.round(
        [
            orders.protection_demand[row],
            orders.supply.on_hand[row],
            orders.on_order[row],
            orders.lost_sales[row],
            need,
        ],
        decimal_places,
    )
    steps = [
        (f"Forecast for {format_setting(Field.LEAD_TIME, days, period)}", demand),
        # It takes the rounding, so that the figures add up as they are shown.
        ("+ Safety stock", need - demand + on_hand + on_order + lost),
        ("− On hand", on_hand),
        ("− On order", on_order),
        *([("− Lost before it arrives", lost)] if lost else []),
        ("= Need", need),
    ]
    texts = [(label, format_fixed(value, decimal_places)) for label, value in steps]
    rules = [
        f"{label} {format_number(value)}"
        for label, value in (
            ("packs of", parameters[Field.PACK_SIZE][row]),
            ("at least", parameters[Field.MINIMUM_ORDER][row]),
        )
        if value > 0 and value != 1 and need > 0
    ]
    return [*texts, (", ".join(["Suggested", *rules]), format_number(orders.suggested_quantities[row]))]


def describe_orders(orders: OrderPlan, series_indices: Ints | slice = slice(None)) -> str:
    quantities = orders.quantities[series_indices]
    is_due = orders.is_pending[series_indices]
    text = (
        f"{format_count(int(is_due.sum()), 'item')} to order, {format_number(quantities[is_due].sum())} units"
    )
    values = orders.order_values[series_indices][is_due]
    if orders.has_costs:
        text += f", worth {format_headline_number(np.nansum(values))}"
        if uncosted_count := int(np.isnan(values).sum()):
            text += f" without the {format_number(uncosted_count)} that have no cost"
    return f"{text}."
