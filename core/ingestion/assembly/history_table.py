"""Combines the history files into one table and identifies its dates and values, for any layout."""

from dataclasses import dataclass, replace

from core.common.notices import InputError, Notice, SuggestedFix, format_count, format_list, quote_text
from core.ingestion.config import (
    DATE_FROM_HEADERS,
    VALUE_FROM_CELLS,
    VALUE_FROM_COLUMNS,
    VALUE_FROM_ROW_COUNT,
    FileRole,
    ImportConfig,
)
from core.ingestion.inference.columns import infer_date_column
from core.ingestion.inference.products import (
    find_product_candidates,
    find_restated_columns,
    infer_product_columns,
    is_total_column,
)
from core.ingestion.inference.units import add_currency_column
from core.ingestion.inference.value_column import infer_value_column
from core.ingestion.reshaping.fill_down import fill_outer_labels, fill_repeated_fields
from core.ingestion.reshaping.melting import build_total_column_notices, make_unique_column_name, melt_columns
from core.ingestion.reshaping.sections import add_section_column
from core.ingestion.reshaping.stacking import stack_tables
from core.ingestion.reshaping.wide_tables import find_period_columns, find_summary_columns, parse_period_dates
from core.ingestion.tables.table import Table

PRODUCT_COLUMN_NAME = "Product"


@dataclass(frozen=True, eq=False)
class HistoryTable:
    table: Table
    # These name columns of ``table``, which may be reshaped. ``import_config`` refers to the source files.
    date_column_name: str
    value_column_name: str
    import_config: ImportConfig
    notices: tuple[Notice, ...] = ()


def build_history_table(
    tables: dict[str, Table],
    future_table: Table | None,
    template_table: Table | None,
    import_config: ImportConfig,
) -> HistoryTable:
    """Stack the history files, which may be long, have a column per period, or have a column per product."""
    sections = [
        add_section_column(tables[name]) for name in import_config.list_files_with_role(FileRole.HISTORY)
    ]
    history_tables = [table for table, _ in sections]
    history = _build_from_layout(history_tables, tables, future_table, template_table, import_config)
    is_wide = history.date_column_name == DATE_FROM_HEADERS
    value_names = (
        find_period_columns(history.table, tables.values()) if is_wide else [history.value_column_name]
    )
    return replace(
        history,
        table=add_currency_column(history.table, value_names[-1]) if value_names else history.table,
        notices=(*(notice for _, notices in sections for notice in notices), *history.notices),
    )


def _build_from_layout(
    history_tables: list[Table],
    tables: dict[str, Table],
    future_table: Table | None,
    template_table: Table | None,
    import_config: ImportConfig,
) -> HistoryTable:
    if import_config.date == DATE_FROM_HEADERS or (
        not import_config.date and find_period_columns(history_tables[0], tables.values())
    ):
        return _build_from_period_columns(history_tables, tables, import_config)

    table = stack_tables(history_tables)
    date_name = table[import_config.date].name if import_config.date else infer_date_column(table)
    table = fill_repeated_fields(table, date_name)
    notices = [notice for notice in table.notices if notice.cause == "filled_down"]
    history = _build_from_dated_rows(table, date_name, future_table, template_table, import_config)
    return replace(history, notices=(*notices, *history.notices))


def _build_from_dated_rows(
    table: Table,
    date_name: str,
    future_table: Table | None,
    template_table: Table | None,
    import_config: ImportConfig,
) -> HistoryTable:
    keys = import_config.by or ()
    product_names = import_config.products or ()
    if import_config.value and "," in import_config.value and not table.find_column(import_config.value):
        product_names = tuple(import_config.value.split(","))
        import_config = replace(import_config, value=VALUE_FROM_COLUMNS)
    elif import_config.value == VALUE_FROM_COLUMNS and not product_names:
        product_names = tuple(column.name for column in find_product_candidates(table, date_name))
    elif not (import_config.value or future_table or template_table):
        product_names = tuple(name for name in infer_product_columns(table, date_name) if name not in keys)
    if product_names and import_config.value in (None, VALUE_FROM_COLUMNS):
        return _build_from_product_columns(table, date_name, product_names, import_config)

    value_name = import_config.value or infer_value_column(
        table, date_name, keys, future_table, template_table
    )
    if value_name != VALUE_FROM_ROW_COUNT:
        value_name = table[value_name].name
    if date_name == value_name:
        raise InputError(f"{quote_text(date_name)} cannot be both the date and the value.", table.name)
    return HistoryTable(
        table=table,
        date_column_name=date_name,
        value_column_name=value_name,
        import_config=replace(import_config, date=date_name, value=value_name, products=None),
    )


def _build_from_period_columns(
    history_tables: list[Table], tables: dict[str, Table], import_config: ImportConfig
) -> HistoryTable:
    if import_config.value not in (None, VALUE_FROM_CELLS):
        raise InputError(
            "it has a column per period, so its values are the cells and not one column.",
            history_tables[0].name,
        )
    all_tables = tables.values()
    summary_columns = {table.name: find_summary_columns(table, all_tables) for table in history_tables}
    notices = [
        notice
        for file_name, column_names in summary_columns.items()
        for notice in build_total_column_notices(file_name, column_names)
    ]
    wide_tables = [table.drop_columns(summary_columns[table.name]) for table in history_tables]
    wide_tables = [fill_outer_labels(table, find_period_columns(table, all_tables)) for table in wide_tables]
    notices += [notice for table in wide_tables for notice in table.notices if notice.cause == "filled_down"]

    first_table = wide_tables[0]
    if all(
        table.has_columns(first_table.columns) and first_table.has_columns(table.columns)
        for table in wide_tables
    ):
        date_name = DATE_FROM_HEADERS
        value_name = VALUE_FROM_CELLS
        stacked_table = stack_tables(wide_tables)
    else:
        # The tables cover different periods, as with one sheet per year, so they can only be stacked long.
        date_name = make_unique_column_name(first_table, "Period")
        value_name = make_unique_column_name(first_table, "Sales")
        long_tables = []
        for table in wide_tables:
            period_names = find_period_columns(table, all_tables)
            date_texts = parse_period_dates(table, all_tables).astype(str).tolist()
            long_tables.append(melt_columns(table, period_names, date_name, value_name, date_texts))
        stacked_table = stack_tables(long_tables)
    return HistoryTable(
        table=stacked_table,
        date_column_name=date_name,
        value_column_name=value_name,
        import_config=replace(import_config, date=DATE_FROM_HEADERS, value=VALUE_FROM_CELLS),
        notices=tuple(notices),
    )


def _build_from_product_columns(
    table: Table, date_name: str, requested_names: tuple[str, ...], import_config: ImportConfig
) -> HistoryTable:
    product_columns = [table[name] for name in dict.fromkeys(requested_names)]
    product_names = tuple(column.name for column in product_columns)
    total_names = [
        name
        for name, column in table.columns.items()
        if name not in product_names and column.is_numeric and is_total_column(column, product_columns)
    ]
    total_names += [
        name for name in find_restated_columns(table, date_name, product_names) if name not in total_names
    ]
    notices = build_total_column_notices(table.name, total_names)
    if not import_config.value:
        message = (
            f"{table.name}: {format_count(len(product_names), 'column')} are each taken as a series: "
            f"{format_list(product_names, 8)}."
        )
        fix = SuggestedFix(f"Only {product_names[0]}", "value", product_names[0])
        notices.append(Notice("product_columns", message, len(product_names), suggested_fixes=(fix,)))
    key_name = make_unique_column_name(table, PRODUCT_COLUMN_NAME)
    value_name = make_unique_column_name(table, "Sales")
    return HistoryTable(
        table=melt_columns(table.drop_columns(total_names), product_names, key_name, value_name),
        date_column_name=date_name,
        value_column_name=value_name,
        import_config=replace(
            import_config, date=date_name, value=VALUE_FROM_COLUMNS, products=product_names
        ),
        notices=tuple(notices),
    )
