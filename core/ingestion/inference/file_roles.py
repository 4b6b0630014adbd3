"""Infers the role of each file from its name, columns and dates."""

from collections import defaultdict

import numpy as np

from core.common import keywords
from core.common.group_codes import combine_codes
from core.common.notices import InputError, format_list
from core.ingestion.config import INVENTORY_ROLES, FileRole, InventoryField
from core.ingestion.inference.inventory_columns import find_field_columns, infer_inventory_roles
from core.ingestion.inference.value_column import find_value_candidates, rank_value_columns
from core.ingestion.reshaping.wide_tables import find_period_columns
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table


def infer_file_roles(
    tables: dict[str, Table],
    configured_roles: dict[str, FileRole],
    date_name: str | None,
    value_name: str | None,
) -> dict[str, FileRole]:
    """Return the role of each of ``tables``, inferring those that are not in ``configured_roles``.

    A table that has the columns ``date_name`` and ``value_name`` is preferred as the history.
    """
    roles = {name: role for name, role in configured_roles.items() if name in tables}
    period_names = {name: find_period_columns(table, tables.values()) for name, table in tables.items()}

    def list_unassigned_tables() -> list[Table]:
        return [table for name, table in tables.items() if name not in roles]

    def score_table(table: Table) -> tuple:
        required_names = [name for name in (date_name, value_name) if name]
        return _score_history_table(table, period_names[table.name], list(tables.values()), required_names)

    if len(tables) > 1:
        roles = (
            infer_inventory_roles([table for table in tables.values() if not _is_application_output(table)])
            | roles
        )
    templates = [table for table in list_unassigned_tables() if _is_template(table)]
    if templates and FileRole.TEMPLATE not in roles.values() and len(tables) > 1:
        roles |= _assign_template_roles(templates)
    if len(list_unassigned_tables()) > 1:
        for table in list_unassigned_tables():
            if _is_application_output(table) and table not in templates:
                roles[table.name] = FileRole.IGNORED
    inventory_tables = [
        tables[name]
        for name, role in roles.items()
        if role in INVENTORY_ROLES and name not in configured_roles
    ]
    roles |= dict.fromkeys(find_copies([*list_unassigned_tables(), *inventory_tables]), FileRole.IGNORED)
    history = next((tables[name] for name, role in roles.items() if role is FileRole.HISTORY), None)
    if history is None:
        if not list_unassigned_tables():
            raise InputError(
                f"None of the files ({format_list(tables)}) is marked as history. "
                "Choose the one that holds past sales."
            )
        history = max(list_unassigned_tables(), key=score_table)
        roles[history.name] = FileRole.HISTORY
    for table in list_unassigned_tables():
        if period_names[history.name] and period_names[table.name]:
            roles[table.name] = _infer_wide_table_role(history, table, period_names)
        else:
            roles[table.name] = _infer_table_role(history, table)
    return {name: roles[name] for name in tables}


def find_copies(tables: list[Table]) -> dict[str, str]:
    """Return the name of the original of each table whose cells equal another's. The shortest name is the original."""
    originals: dict[tuple[int, tuple[str, ...]], list[Table]] = defaultdict(list)
    original_names = {}
    for table in sorted(tables, key=lambda table: len(table.name)):
        similar_tables = originals[len(table), tuple(table.columns)]
        if original := next((other for other in similar_tables if _has_same_cells(table, other)), None):
            original_names[table.name] = original.name
        else:
            similar_tables.append(table)
    return original_names


def _has_same_cells(table: Table, other_table: Table) -> bool:
    return all(
        column.raw_values.equals(other_table[name].raw_values)
        and np.array_equal(column.codes, other_table[name].codes)
        for name, column in reversed(table.columns.items())
    )


def _assign_template_roles(candidates: list[Table]) -> dict[str, FileRole]:
    """Select the template among ``candidates``, preferring one whose last column is a placeholder."""

    def score_template(table: Table) -> tuple[bool, bool]:
        last_column = list(table.columns.values())[-1]
        return _is_placeholder(last_column), keywords.contains_keyword(table.name, keywords.TEMPLATE_KEYWORDS)

    template = max(candidates, key=score_template)
    # Another candidate with the same columns is the template as an earlier run filled it in.
    roles = {
        table.name: FileRole.IGNORED for table in candidates if list(table.columns) == list(template.columns)
    }
    roles[template.name] = FileRole.TEMPLATE
    return roles


def _is_application_output(table: Table) -> bool:
    """Return whether ``table`` is a forecast, an order list or a model comparison that this application wrote."""
    is_forecast = table.has_columns(["date", "forecast", "upper_95"])
    is_order_list = table.has_columns(["quantity", "order_up_to_level", "reorder_point"])
    return is_forecast or is_order_list or table.has_columns(["model", "wape", "fell_back"])


def _is_placeholder(column: Column) -> bool:
    """Return whether ``column`` holds only nulls or one constant number."""
    return bool(column.null_value_mask.all()) or (len(column.raw_values) == 1 and column.is_numeric)


def _is_template(table: Table) -> bool:
    id_column, *other_columns = table.columns.values()
    if not other_columns or find_field_columns(table, FileRole.ITEM_PARAMETERS, {}).keys() - {
        InventoryField.UNIT_COST
    }:
        return False
    if keywords.contains_keyword(table.name, keywords.TEMPLATE_KEYWORDS):
        # The name alone is not enough, because users also keep actuals in a file named "template".
        return _is_placeholder(other_columns[-1]) or keywords.contains_keyword(table.name, "submission")
    return (
        all(map(_is_placeholder, other_columns))
        and id_column.distinct_count == len(table) > 1
        and not id_column.is_date
    )


def _score_history_table(
    table: Table, period_names: list[str], all_tables: list[Table], required_names: list[str]
) -> tuple:
    """Return a sort key that is highest for the most probable history among ``all_tables``."""
    if period_names:
        is_usable = True
        has_sales_values = True
        has_future_table = False
    else:
        value_columns = find_value_candidates(table)
        has_order_column = keywords.contains_keyword(" ".join(table.columns), keywords.ORDER_KEYWORDS)
        is_usable = bool(table.date_column and (value_columns or has_order_column))
        has_sales_values = any(
            keywords.contains_keyword(column.name, keywords.VALUE_KEYWORDS) for column in value_columns
        )
        has_future_table = any(
            _is_future_table(table, candidate) for candidate in all_tables if candidate is not table
        )
    evidence_score = _score_history_name(table.name) + int(has_sales_values) + 2 * int(has_future_table)
    value_count = len(table) * max(1, len(period_names))
    return table.has_columns(required_names), is_usable, evidence_score, value_count


def _score_history_name(file_name: str) -> int:
    """Return the evidence in ``file_name`` for (positive) or against (negative) the history role."""
    weighted_keywords = (
        (2, "train training history historical actuals"),
        (1, keywords.HISTORY_KEYWORDS),
        (
            -2,
            f"{keywords.FUTURE_KEYWORDS} {keywords.HOLIDAY_KEYWORDS} {keywords.RETURN_KEYWORDS} "
            "price prices budget plan",
        ),
    )
    return sum(weight for weight, words in weighted_keywords if keywords.contains_keyword(file_name, words))


def _parse_distinct_dates(table: Table) -> np.ndarray:
    """Return the date of each distinct, valid text in the date column of ``table``, if it has one."""
    dates = table.date_column.date_candidates[0] if table.date_column else np.zeros(0, "datetime64[s]")
    return dates[~np.isnat(dates)]


def _is_future_table(history: Table, table: Table) -> bool:
    """Return whether ``table`` has later dates and the identifying columns of ``history``, but not its value."""
    event_keywords = f"{keywords.PROMOTION_KEYWORDS} {keywords.HOLIDAY_KEYWORDS}"
    if not _has_later_dates(history, table) or keywords.contains_keyword(table.name, event_keywords):
        return False
    shared_columns = [
        history[name]
        for name in table.columns
        if history.find_column(name) and not _is_placeholder(table[name])
    ]
    if all(column in shared_columns or _is_placeholder(column) for column in find_value_candidates(history)):
        return False
    if _has_same_columns(history, table) and history.date_column:
        # A later export may leave a sparse column empty, but not the value.
        value_columns = rank_value_columns(history, history.date_column.name, (), None, None)
        if value_columns and all((table[column.name].distinct_numbers > 0).any() for column in value_columns):
            return False
    label_columns = [column for column in shared_columns if column.is_integer or not column.is_numeric]
    min_distinct_count = 0.9 * len(history)
    if any(column.distinct_count >= min_distinct_count for column in label_columns):
        return True
    row_codes = combine_codes((column.group_indices for column in label_columns), len(history))
    return bool(row_codes.max() + 1 >= min_distinct_count)


def _has_later_dates(history: Table, table: Table) -> bool:
    """Return whether ``table`` starts after ``history`` starts, and enough of its dates follow its end."""
    history_dates = _parse_distinct_dates(history)
    dates = _parse_distinct_dates(table)
    if not len(history_dates) or not len(dates):
        return False
    # If series end on different dates, many of the requested dates precede the last date of the history.
    min_later_fraction = 0 if keywords.contains_keyword(table.name, "test") else 0.5
    later_fraction = (dates > history_dates.max()).mean()
    return bool(dates.min() > history_dates.min() and later_fraction > min_later_fraction)


def _has_same_columns(history: Table, table: Table) -> bool:
    return history.has_columns(table.columns) and table.has_columns(history.columns)


def _infer_wide_table_role(history: Table, table: Table, period_names: dict[str, list[str]]) -> FileRole:
    """Return HISTORY if the wide ``table`` holds more of the sales in the wide ``history``, otherwise IGNORED.

    A shorter copy, or prices in the same layout, must not be stacked. ``period_names`` is keyed by table name.
    """

    def collect_label_names(wide_table: Table) -> set[str]:
        return {
            keywords.normalize_name(name)
            for name, column in wide_table.columns.items()
            if not column.is_numeric and name not in period_names[wide_table.name]
        }

    table_period_names = period_names[table.name]
    is_continuation = (
        collect_label_names(history) == collect_label_names(table)
        and not history.has_columns(table_period_names)
        and not _is_placeholder(table[table_period_names[0]])
    )
    if keywords.contains_keyword(table.name, "price prices budget plan target forecast cost stock"):
        return FileRole.IGNORED
    return FileRole.HISTORY if is_continuation or _has_same_columns(history, table) else FileRole.IGNORED


def _infer_table_role(history: Table, table: Table) -> FileRole:
    """Infer the role of ``table`` relative to ``history``, when at most one of them is wide."""
    if _is_future_table(history, table):
        return FileRole.FUTURE
    if _has_same_columns(history, table):
        is_plan = keywords.contains_keyword(table.name, "budget plan target forecast")
        return FileRole.IGNORED if is_plan else FileRole.HISTORY
    if keywords.contains_keyword(table.name, "test") and _has_later_dates(history, table):
        return FileRole.FUTURE
    shared_columns = [
        column for column in table.columns.values() if history.find_column(column.name) and not column.is_date
    ]
    is_per_series = len(shared_columns) > 1
    return FileRole.HOLIDAYS if not is_per_series and _is_holiday_table(table) else FileRole.SIDE


def _is_holiday_table(table: Table) -> bool:
    """Return whether ``table`` has irregularly spaced dates, with names and without measurements."""
    dates = np.unique(_parse_distinct_dates(table).astype("datetime64[D]"))
    if not len(dates):
        return False
    columns = [column for column in table.columns.values() if not column.is_date]
    if any(map(_is_measurement_column, columns)):
        return False
    interval_days = np.diff(dates).astype(int)
    is_irregular = len(interval_days) == 0 or interval_days.max() > 4 * interval_days.min() + 3
    holiday_columns = [
        column for column in columns if keywords.contains_keyword(column.name, keywords.HOLIDAY_KEYWORDS)
    ]
    if not holiday_columns and not keywords.contains_keyword(table.name, keywords.HOLIDAY_KEYWORDS):
        range_days = np.ptp(dates).astype(int) + 1
        is_sparse = len(dates) < 0.5 * range_days / max(1, interval_days.min(initial=1))
        return is_irregular and is_sparse
    if is_irregular:
        return True
    numeric_column_count = sum(column.is_numeric for column in columns)
    has_holiday_flag = any(column.is_numeric and column.distinct_count == 2 for column in holiday_columns)
    has_nulls = any(column.null_value_mask.any() for column in columns)
    is_calendar = numeric_column_count > 1 or has_holiday_flag or has_nulls
    return not is_calendar and len(dates) < 30


def _is_measurement_column(column: Column) -> bool:
    return (
        column.is_numeric
        and column.distinct_count > 2
        and not keywords.contains_keyword(column.name, f"{keywords.KEY_KEYWORDS} window")
    )
