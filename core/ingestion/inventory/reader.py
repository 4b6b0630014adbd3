"""Converts tables of stock, open orders and item parameters to ``InventoryTable`` records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.notices import InputError, Notice, format_list, quote_text
from core.ingestion.config import DATE_JOIN_TARGET, INVENTORY_ROLES, FileRole, ImportConfig, InventoryField
from core.ingestion.inference.inventory_columns import (
    OUTSTANDING_PATTERN,
    PARAMETER_FIELDS,
    STOCK_FILE_KEYWORDS,
    find_field_columns,
    find_quantity_fallback,
    has_stock_column,
    join_name_words,
)
from core.ingestion.inference.joins import infer_join
from core.ingestion.inventory.cells import parse_field
from core.ingestion.inventory.records import InventoryTable, match_labels
from core.ingestion.inventory.rules import (
    InventoryLayoutError,
    apply_row_rules,
    apply_value_rules,
    names_packs,
)
from core.ingestion.reshaping.filters import compute_filter_mask, list_filtered_columns
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.panel import Panel

Field = InventoryField
UNUSED_INVENTORY_CAUSE = "unused_inventory"
_QUANTITY_FIELDS = {FileRole.STOCK: Field.ON_HAND, FileRole.OPEN_ORDERS: Field.QUANTITY}


@dataclass(frozen=True, eq=False)
class InventoryReader:
    panel: Panel
    import_config: ImportConfig

    def read_dataset_tables(
        self, tables: dict[str, Table]
    ) -> tuple[tuple[InventoryTable, ...], list[Notice]]:
        """Read the tables with an inventory role, after the fields that the sales and side tables also have.

        Only an invalid cell in the former stops the load, because a forecast needs none of them.
        """
        config = self.import_config
        side_tables = [tables[name] for name in config.list_files_with_role(FileRole.SIDE)]
        has_stock_file = FileRole.STOCK in config.files.values()
        side_names = [name for table in side_tables for name in table.columns]
        own_features = self.panel.static_features.drop(columns=side_names, errors="ignore")
        sources = []
        if own_features.shape[1]:
            own_table = self._build_table("The sales", pd.concat([self.panel.keys, own_features], axis=1))
            sources.append((own_table, FileRole.ITEM_PARAMETERS))
        for table in side_tables:
            has_stock_name = table.stem.lower() in STOCK_FILE_KEYWORDS.split() and not table.date_column
            if not has_stock_file and (has_stock_name or has_stock_column(table)):
                sources.append((table, FileRole.STOCK))
            elif DATE_JOIN_TARGET not in config.joins.get(table.name, {}).values():
                sources.append((table, FileRole.ITEM_PARAMETERS))
        sources += [
            (tables[name], role) for role in INVENTORY_ROLES for name in config.list_files_with_role(role)
        ]
        records: list[InventoryTable] = []
        notices = []
        for table, role in sources:
            has_role = config.files.get(table.name) is role
            try:
                records += self.read_table(table, role, lists_unused_columns=has_role)
            except InputError as error:
                is_layout_error = isinstance(error, InventoryLayoutError)
                if has_role and not is_layout_error:
                    raise
                if has_role or role is FileRole.STOCK or (has_stock_file and not is_layout_error):
                    notices.append(Notice(UNUSED_INVENTORY_CAUSE, f"Not used for orders. {error}"))
        return tuple(records), notices

    def read_table(
        self, table: Table, role: FileRole, lists_unused_columns: bool = True
    ) -> list[InventoryTable]:
        """Return a record for ``role``, and for a stock table also those of its open orders and parameters."""
        names = find_field_columns(table, role, self.import_config.inventory_columns)
        if role is FileRole.ITEM_PARAMETERS and not names:
            labels = format_list((field.label for field in PARAMETER_FIELDS), len(PARAMETER_FIELDS))
            raise InventoryLayoutError(f"it has none of these columns: {labels}.", table.name)
        key_names = self._find_key_columns(table, role, names.get(Field.SUPPLIER))
        names = find_field_columns(table, role, self.import_config.inventory_columns, key_names.values())
        used_names = {*names.values(), *key_names.values()}
        if (field := _QUANTITY_FIELDS.get(role)) and field not in names:
            if not (fallback_name := find_quantity_fallback(table, used_names)):
                raise InventoryLayoutError(
                    f"it is not clear which column holds {quote_text(field.label)}. Name it {field}, or choose it "
                    f"(--inventory-column {field}=COLUMN). Its columns are: {format_list(table.columns, 12)}.",
                    table.name,
                )
            names[field] = fallback_name
        table = self._apply_filters(table, key_names.values())
        table, notes = apply_row_rules(table, role, names)
        unused_names = [
            name
            for name, column in table.columns.items()
            if name not in {*used_names, *names.values()} and column.is_numeric
        ]
        if unused_names and (lists_unused_columns or Field.LEAD_TIME in names):
            notes.append(
                f"{table.name}: orders do not use these columns: {format_list(map(quote_text, unused_names))}."
            )
        values = pd.DataFrame(
            {field.value: parse_field(table, name, field, self.panel.period) for field, name in names.items()}
        )
        notes += apply_value_rules(
            table, names, values, self.panel.period, names_packs(self.import_config.value or "")
        )
        values = values.drop(columns=[Field.STATUS, Field.UNIT], errors="ignore")
        keys = pd.DataFrame(
            {label: table[name].cells for label, name in key_names.items()}, range(len(table)), dtype="str"
        )
        column_names = key_names | {field.value: name for field, name in names.items()}
        record = InventoryTable(role, table.name, keys, values, table.row_numbers, column_names, tuple(notes))
        if Field.STOCK_DATE in values:
            days = values[Field.STOCK_DATE]
            latest_days = days.groupby(match_labels(keys, keys, list(keys), len(keys))).transform("max")
            record = record.select_rows(~(days < latest_days).to_numpy())
        return list(_split_record(record))

    @staticmethod
    def _build_table(name: str, frame: pd.DataFrame) -> Table:
        columns = {
            str(header): replace(
                Column.build_from_texts(str(header), cells.astype("str").fillna("")), decimal_mark="point"
            )
            for header, cells in frame.items()
        }
        return Table(name, columns, 1 + np.arange(len(frame)))

    def _find_key_columns(self, table: Table, role: FileRole, supplier_name: str | None) -> dict[str, str]:
        """Return the column of ``table`` that matches each label. Only parameters may apply to several series."""
        labels = self.panel.labels
        joins = self.import_config.joins.get(table.name) or infer_join(
            table, self._build_table("", labels), {}
        )
        key_names = {
            label: name for name, label in joins.items() if label in labels and table.find_column(name)
        }
        for key in self.panel.keys if table.name not in self.import_config.joins else ():
            if key not in key_names and (
                name := _find_column_with_labels(table, labels[key], key_names.values())
            ):
                key_names[key] = name
        if role is FileRole.ITEM_PARAMETERS:
            if not key_names and supplier_name and len(table.columns) > 1:
                return {Field.SUPPLIER.value: supplier_name}
            if key_names or len(table) == 1 or self.panel.series_count == 1:
                return key_names
        elif self.panel.series_count == 1 or (key_names and not labels.duplicated(list(key_names)).any()):
            return key_names
        missing_names = [name for name in self.panel.keys if name not in key_names]
        hint = " If stock is shared, forecast by the columns that it has." if key_names else ""
        raise InventoryLayoutError(
            f"it has no column for {format_list(map(quote_text, missing_names))}, which the series of the sales "
            f"are told apart by.{hint}",
            table.name,
        )

    def _apply_filters(self, table: Table, key_names: Iterable[str]) -> Table:
        """A filter on the sales' rows, such as one warehouse, applies to stock too. Their status does not."""
        for name, labels in self.import_config.filters.items():
            if not table.find_column(name) and (alias := _find_column_with_labels(table, labels, key_names)):
                table = table.add_column(replace(table[alias], name=name))
        names = [
            name
            for name in list_filtered_columns(self.import_config, table)
            if table[name].name not in key_names and "status" not in join_name_words(name)
        ]
        if not (names and len(table)):
            return table
        try:
            return table.select_rows(compute_filter_mask(table, self.import_config, names))
        except InputError:
            return table.select_rows(np.zeros(len(table), bool))


def _find_column_with_labels(table: Table, labels: Iterable[str], used_names: Iterable[str]) -> str | None:
    """Return the only other column of text that has all of ``labels``, such as Location for the sales' Store."""
    texts = set(map(keywords.normalize_name, set(labels)))
    names = [
        name
        for name, column in table.columns.items()
        if name not in used_names and not column.is_numeric and texts <= set(column.normalized_texts)
    ]
    return names[0] if len(names) == 1 else None


def _split_record(record: InventoryTable) -> Iterator[InventoryTable]:
    values = record.values
    if record.role is FileRole.OPEN_ORDERS:
        quantities = values[Field.QUANTITY]
        is_outstanding = re.search(OUTSTANDING_PATTERN, join_name_words(record.column_names[Field.QUANTITY]))
        if Field.RECEIVED in values and not is_outstanding:
            quantities = (quantities - values[Field.RECEIVED].fillna(0)).clip(lower=quantities.clip(upper=0))
        frame = {Field.QUANTITY.value: quantities, Field.DUE_DATE.value: values.get(Field.DUE_DATE, np.nan)}
        yield replace(record, values=pd.DataFrame(frame))
        return
    parameters = values[[name for name in values if name in PARAMETER_FIELDS]]
    if record.role is FileRole.STOCK:
        # An order in this table has no due date, and gives way to a table of open orders.
        yield replace(record, values=values.drop(columns=list(parameters)))
        record = replace(record, role=FileRole.ITEM_PARAMETERS, notes=())
    if parameters.shape[1]:
        yield replace(record, values=parameters)
