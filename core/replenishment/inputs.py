"""Matches the inventory tables and the planner's settings to the series, and lists what was done with odd rows."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, take_with_default
from core.common.notices import Notice, format_count, format_list
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.dataset import Dataset
from core.ingestion.inference.inventory_columns import PARAMETER_FIELDS
from core.ingestion.inventory.records import InventoryTable, match_labels
from core.pipeline.order_settings import ItemSetting, OrderConfig
from core.pipeline.series_lookup import SeriesLookup, normalize_labels
from core.replenishment.policy import OrderObjective
from core.timeseries.panel import Panel

Field = InventoryField
DEFAULT_SERVICE_LEVEL = 0.95
NUMBER_FIELDS = tuple(each for each in PARAMETER_FIELDS if each is not Field.SUPPLIER)
OBJECTIVES_BY_FIELD = {
    Field.HOLDING_COST: OrderObjective.COST,
    Field.SHORTAGE_COST: OrderObjective.COST,
    Field.SERVICE_LEVEL: OrderObjective.CYCLE_SERVICE,
    Field.FILL_RATE: OrderObjective.FILL_RATE,
}


def list_tables(dataset: Dataset, config: OrderConfig, role: FileRole) -> list[InventoryTable]:
    dataset_tables, plan_tables = (
        [table for table in tables if table.role is role] for tables in (dataset.inventory, config.tables)
    )
    return (
        [*dataset_tables, *plan_tables] if role is FileRole.ITEM_PARAMETERS else plan_tables or dataset_tables
    )


def has_stock(dataset: Dataset, config: OrderConfig) -> bool:
    return bool(list_tables(dataset, config, FileRole.STOCK))


def find_row_series(panel: Panel, table: InventoryTable) -> Ints:
    """Return the series of each row of ``table``, or -1."""
    return panel.memoize_result((InventoryTable, table), lambda: table.find_series_indices(panel.labels))


def describe_rows(table: InventoryTable, row_mask: Bools, noun: str, action: str) -> list[Notice]:
    """Return a notice on the rows in ``row_mask``, if any. ``noun`` has a field for their count."""
    if not row_mask.any():
        return []
    names = table.keys[row_mask][:200].astype(str).agg(" · ".join, axis=1) if table.keys.shape[1] else []
    locations = [f"row {row} ({name})" for row, name in zip(table.row_numbers[row_mask], names, strict=False)]
    locations = locations or [f"row {row}" for row in table.row_numbers[row_mask][:200]]
    count = int(row_mask.sum())
    message = (
        f"{table.file_name}: {noun.format(format_count(count, 'row'))}: {format_list(locations, 3)}. {action}"
    )
    return [Notice("orders", message, count, tuple(f"{table.file_name}, {text}" for text in locations))]


def describe_series(panel: Panel, series_mask: Bools, noun: str, action: str) -> list[Notice]:
    """Return a notice on the series in ``series_mask``, if any. ``noun`` has a field for their count."""
    if not series_mask.any():
        return []
    names = [panel.series_names[index] for index in np.flatnonzero(series_mask)[:200]]
    count = int(series_mask.sum())
    message = f"{noun.format(format_count(count, 'item'))}: {format_list(names, 3)}. {action}"
    return [Notice("orders", message, count, tuple(names))]


@dataclass(eq=False)
class ItemParameters:
    """The value of each field for each series, in the units of ``InventoryTable``, or NaN.

    The defaults come first, then the files, then the settings from the widest scope to the narrowest.
    """

    panel: Panel
    dataset: Dataset
    config: OrderConfig
    notices: list[Notice] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        series_count = self.panel.series_count
        self.numbers: dict[Field, Floats] = {
            each: np.full(series_count, np.nan) for each in (*NUMBER_FIELDS, Field.ON_HAND)
        }
        self.suppliers = np.full(series_count, "", object)
        self.objectives = np.full(series_count, OrderObjective.CYCLE_SERVICE)
        # The objective that applies if one of the two costs is missing.
        self._service_objectives = self.objectives.copy()
        # The series to which neither a file nor a setting of their own gives a lead time.
        self._default_lead_mask: Bools = np.ones(series_count, bool)
        settings = sorted(self.config.settings, key=self._rank_setting)
        tables = list_tables(self.dataset, self.config, FileRole.ITEM_PARAMETERS)
        # Other tables and settings may be keyed by supplier, so every series gets its own first.
        for fields in ((Field.SUPPLIER,), (*NUMBER_FIELDS, Field.ON_HAND)):
            relevant_settings = [setting for setting in settings if setting.field in fields]
            self._apply_settings([setting for setting in relevant_settings if not setting.scope])
            self._default_lead_mask = np.ones(series_count, bool)
            for table in sorted(tables, key=lambda table: len(set(table.keys) & set(self.panel.keys))):
                self._apply_table(table, [each for each in fields if each in table.values])
            self._apply_settings([setting for setting in relevant_settings if setting.scope])
        self._fill_missing_values()

    def __getitem__(self, number_field: Field) -> Floats:
        return self.numbers[number_field]

    @cached_property
    def _lookup(self) -> SeriesLookup:
        return self.panel.memoize_result(SeriesLookup, lambda: SeriesLookup(self.panel))

    def _rank_setting(self, setting: ItemSetting) -> tuple[int, bool]:
        """A scope with more keys is narrower. Between equals, the later setting counts."""
        columns = {column for column, _ in setting.scope}
        return len(columns), columns <= set(self.panel.keys)

    def _assign_values(self, target_field: Field, series_mask: Bools, values: np.ndarray) -> None:
        if target_field is Field.SUPPLIER:
            self.suppliers[series_mask] = values
            return
        self.numbers[target_field][series_mask] = values
        if target_field is Field.LEAD_TIME:
            self._default_lead_mask &= ~series_mask
        if (objective := OBJECTIVES_BY_FIELD.get(target_field)) is not None:
            self.objectives[series_mask] = objective
            if objective is not OrderObjective.COST:
                self._service_objectives[series_mask] = objective

    def _apply_settings(self, settings: list[ItemSetting]) -> None:
        for (target_field, columns), group in groupby(
            settings, lambda setting: (setting.field, tuple(column for column, _ in setting.scope))
        ):
            records = list(group)
            if columns == (Field.SUPPLIER,) and target_field is not Field.SUPPLIER:
                indices = self._match_suppliers([record.scope[0][1] for record in records])
            else:
                indices = self._lookup.match_scopes([record.scope for record in records])
            values = np.array([record.text or record.number for record in records], object)
            self._assign_values(target_field, indices >= 0, values[indices[indices >= 0]])

    def _match_suppliers(self, names: list[str]) -> Ints:
        codes, suppliers = pd.factorize(self.suppliers)
        indices = {name: index for index, name in enumerate(normalize_labels(names))}
        return np.array([indices.get(name, -1) for name in normalize_labels(suppliers)])[codes]

    def _apply_table(self, table: InventoryTable, fields: list[Field]) -> None:
        if not (fields and len(table.row_numbers)):
            return
        is_by_supplier = not set(table.keys) <= set(self.panel.labels)
        if is_by_supplier:
            labels = pd.DataFrame({Field.SUPPLIER.value: self.suppliers})
            values, conflict_mask = _match_table(table, labels)
        else:
            values, conflict_mask = self.panel.memoize_result(
                (ItemParameters, table), lambda: _match_table(table, self.panel.labels)
            )
        for each in sorted(fields, key=lambda each: each in (Field.SERVICE_LEVEL, Field.FILL_RATE)):
            series_mask = values[each].notna().to_numpy()
            self._assign_values(each, series_mask, values[each].to_numpy()[series_mask])
        is_first_pass = Field.SUPPLIER in fields or Field.SUPPLIER not in table.values
        if is_first_pass:
            self.notices += describe_rows(
                table, conflict_mask, "{} with other parameters for the same item", "The first value is used."
            )
        if is_first_pass and not is_by_supplier:
            stock_names = {each.file_name for each in list_tables(self.dataset, self.config, FileRole.STOCK)}
            if table.file_name not in stock_names:
                self.notices += [Notice("orders", note) for note in table.notes]
                unmatched_mask = find_row_series(self.panel, table) < 0
                self.notices += describe_rows(
                    table, unmatched_mask, "{} without a series in the sales", "Not used."
                )

    def _fill_missing_values(self) -> None:
        lead_times = self.numbers[Field.LEAD_TIME]
        is_missing = np.isnan(lead_times)
        if not self._default_lead_mask.all():
            noun = "{} without a lead time"
            self.notices += describe_series(
                self.panel, self._default_lead_mask & ~is_missing, noun, "The default lead time is used."
            )
            if is_missing.any():
                medians = pd.Series(lead_times).groupby(self.suppliers).transform("median")
                lead_times[is_missing] = medians.fillna(np.nanmedian(lead_times))[is_missing]
                action = "The median of the same supplier's items is used, or else that of all items."
                self.notices += describe_series(self.panel, is_missing, noun, action)
        defaults = {
            Field.REVIEW_PERIOD: self.panel.period.duration_days,
            Field.MINIMUM_ORDER: 0,
            Field.PACK_SIZE: 0,
            Field.SERVICE_LEVEL: DEFAULT_SERVICE_LEVEL,
        }
        for each, default in defaults.items():
            self.numbers[each][np.isnan(self.numbers[each])] = default
        lacks_cost = (self.objectives == OrderObjective.COST) & np.isnan(
            self[Field.HOLDING_COST] + self[Field.SHORTAGE_COST]
        )
        self.objectives[lacks_cost] = self._service_objectives[lacks_cost]
        self.notices += describe_series(
            self.panel,
            lacks_cost,
            "{} with only one of the holding and shortage costs",
            "The service level is used.",
        )


def _match_table(table: InventoryTable, labels: pd.DataFrame) -> tuple[pd.DataFrame, Bools]:
    """Return the first value of each field for each row of ``labels``, and the rows of ``table`` that differ."""
    names = list(table.keys)
    first_rows = match_labels(table.keys, table.keys, names, len(table.row_numbers))
    first_values = table.values.groupby(first_rows).transform("first")
    conflict_mask = (table.values.notna() & table.values.ne(first_values)).any(axis=1).to_numpy()
    rows = match_labels(labels, table.keys, names, len(labels))
    values = {
        name: take_with_default(column.to_numpy(), rows, np.nan) for name, column in first_values.items()
    }
    return pd.DataFrame(values, dtype=object).astype(
        {name: float for name in values if name != Field.SUPPLIER}
    ), conflict_mask
