"""The orders to send: a table for each supplier, as CSV files or as the sheets of a workbook."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from core.common.arrays import Ints
from core.common.atomic_write import FileWriter, write_files_atomically
from core.common.notices import InputError
from core.ingestion.config import InventoryField
from core.ingestion.inventory.records import convert_to_dates
from core.replenishment.orders import OrderPlan
from core.reporting.order_tables import convert_times_to_dates, list_supplier_labels
from core.reporting.report.blocks import HeadingBlock, Report, ReportBlock, TableBlock, TextBlock
from core.reporting.spreadsheet_csv import encode_spreadsheet_csv

# Excel's limit is 31, and a repeated name gets a number.
MAX_NAME_LENGTH = 26
MAX_SUPPLIER_SHEETS = 200
SUMMARY_SHEET_NAME = "Summary"
# Excel reserves the first name, and Windows the others.
_RESERVED_NAMES = (
    "history",
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)),
)


def build_supplier_tables(orders: OrderPlan, series_indices: Ints) -> dict[str, pd.DataFrame]:
    """Return the lines of each supplier among ``series_indices``, without the items that have nothing to order."""
    rows = np.sort(series_indices[orders.quantities[series_indices] > 0])
    due_days = orders.decisions[1]
    due_dates = np.where(
        orders.is_placed,
        convert_to_dates(np.floor(np.nan_to_num(due_days))),
        convert_times_to_dates(orders, orders.arrival_times),
    )
    pack_sizes = orders.parameters[InventoryField.PACK_SIZE]
    columns = {
        "Supplier": list_supplier_labels(orders),
        "Due date": due_dates,
        "Quantity": orders.quantities,
        "Packs": (orders.quantities / np.where(pack_sizes > 0, pack_sizes, np.nan)).round(6),
        "Unit cost": orders.unit_costs,
        "Value": orders.order_values,
    }
    figures = pd.DataFrame(columns).iloc[rows]
    figures = figures.drop(
        columns=[name for name in ("Packs", "Unit cost", "Value") if figures[name].isna().all()]
    )
    keys = orders.plan.panel.keys.iloc[rows].rename(columns={name: f"{name} (key)" for name in columns})
    table = pd.concat([figures[["Supplier"]], keys, figures.iloc[:, 1:]], axis=1)
    return {str(supplier): lines for supplier, lines in table.groupby("Supplier")}


def list_safe_names(names: Iterable[str]) -> list[str]:
    """Return a distinct name for each of ``names`` that is valid both for a file and for a sheet."""
    used_names = {SUMMARY_SHEET_NAME.lower(), *_RESERVED_NAMES}
    safe_names = []
    for name in names:
        stem = " ".join(re.sub(r"[^\w &()-]", " ", name).split())[:MAX_NAME_LENGTH].strip() or "Supplier"
        safe_name, number = stem, 1
        while safe_name.lower() in used_names:
            number += 1
            safe_name = f"{stem} {number}"
        used_names.add(safe_name.lower())
        safe_names.append(safe_name)
    return safe_names


def write_supplier_files(orders: OrderPlan, series_indices: Ints, directory: Path) -> list[Path]:
    """Write a CSV file for each supplier. Its name has the order date, so that it is not taken for another run's."""
    tables = build_supplier_tables(orders, series_indices)
    if not tables:
        raise InputError("There is nothing to order.")

    def write_lines(table: pd.DataFrame, path: Path) -> None:
        numbers = table.select_dtypes(float)
        whole_names = [name for name, values in numbers.items() if not (values.dropna() % 1).any()]
        path.write_bytes(encode_spreadsheet_csv(table.astype(dict.fromkeys(whole_names, "Int64"))))

    writers: dict[Path, FileWriter] = {
        directory / f"Order {_format_order_date(orders)} {name}.csv": partial(write_lines, table)
        for name, table in zip(list_safe_names(tables), tables.values(), strict=True)
    }
    return write_files_atomically(writers, orders.plan.result.dataset.source_paths)


def _format_order_date(orders: OrderPlan) -> str:
    return str(convert_times_to_dates(orders, np.array([orders.supply.start_time]))[0])[:10]


def build_orders_workbook(orders: OrderPlan, series_indices: Ints) -> Report:
    tables = build_supplier_tables(orders, series_indices)
    order_date = _format_order_date(orders)
    summary_blocks: list[ReportBlock] = [HeadingBlock(f"Orders of {order_date}", is_title=True)]
    sheets = {SUMMARY_SHEET_NAME: summary_blocks}
    if tables:
        lines = pd.concat(tables.values())
        groups = lines.assign(Lines=1).groupby("Supplier")
        summary = groups[[name for name in ("Lines", "Quantity", "Value") if name in groups.obj]].sum(
            min_count=1
        )
        summary = (
            pd.concat([summary, summary.sum().to_frame("Total").T]).rename_axis("Supplier").reset_index()
        )
        summary_blocks.append(TableBlock(summary, frozenset([len(summary) - 1])))
        if "Value" in lines and (uncosted_count := lines["Value"].isna().sum()):
            summary_blocks.append(
                TextBlock(f"The value leaves out {uncosted_count} of the lines, which have no cost.")
            )
        if len(tables) > MAX_SUPPLIER_SHEETS:
            tables = {"All suppliers": lines}
        for name, table in zip(list_safe_names(tables), tables.values(), strict=True):
            sheets[name] = [TableBlock(table.reset_index(drop=True))]
    else:
        summary_blocks.append(TextBlock("There is nothing to order."))
    return Report(sheets, orders.plan.plan_config.finance.report, footer=f"Orders of {order_date}")
