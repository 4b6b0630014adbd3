"""Command-line options for reading the data. They correspond to the settings of the import wizard."""

import argparse
import csv
from datetime import date
from enum import Enum
from typing import Any, get_args

from core.ingestion.config import (
    DATE_JOIN_TARGET,
    VALUE_FROM_COLUMNS,
    WEEKDAYS,
    AbsentPolicy,
    ColumnRole,
    FileRole,
    ImportConfig,
    InventoryField,
    NegativePolicy,
)
from core.ingestion.readers.source import ParseOptions
from core.ingestion.tables.date_parser import DATE_ORDERS
from core.ingestion.tables.number_parser import DecimalMark
from core.pipeline.config import ForecastConfig
from core.timeseries.calendar import Period

DELIMITER_ALIASES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}
# Maps an ``ImportConfig`` field to (choices, help text). The first choice is the default.
CLEANING_OPTIONS = {
    "unreadable": (
        ("stop", "skip"),
        "skip takes an unreadable number as empty, and leaves out a row with a bad date",
    ),
    "unfinished": (
        ("drop", "keep"),
        "a first or last period that the rows cover only in part, or last periods of only zeros",
    ),
    "outliers": (
        ("correct", "keep"),
        "correct keeps models from learning from one-off peaks, dips and shutdowns",
    ),
    "stock_outs": (("correct", "keep"), "the same, for long runs without sales"),
    "statuses": (("apply", "ignore"), "apply leaves out cancelled orders and subtracts credit notes"),
    "signs": (("infer", "keep"), "infer reverses sales that are written as negative numbers"),
    "short": (("keep", "drop"), "series with under four periods"),
    "dead": (("zero", "forecast"), "series that have long stopped selling"),
}
# argparse copies the default list before it appends, so the options can share it.
REPEATABLE_OPTION: dict[str, Any] = {"action": "append", "default": []}


def build_input_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    _add_parse_arguments(parser)
    _add_inference_arguments(parser)
    _add_cleaning_arguments(parser)
    _add_filter_arguments(parser)
    return parser


def _add_parse_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the files are written")
    group.add_argument(
        "--delimiter",
        type=_parse_delimiter,
        metavar="[FILE=]MARK",
        help="a character, or tab",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--header-row",
        type=_parse_header_row,
        metavar="[FILE=]N",
        help="counted from 1; 0 for none",
        **REPEATABLE_OPTION,
    )
    group.add_argument("--date-order", choices=DATE_ORDERS, help="how to read 01/02/03")
    group.add_argument("--decimal", choices=get_args(DecimalMark), help="how to read 1.234")
    group.add_argument("--encoding", metavar="NAME", help="the files' text encoding, such as cp1250")


def _add_inference_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("to overrule a guess")
    group.add_argument(
        "--file",
        type=_parse_file_role,
        metavar="FILE=ROLE",
        help=f"one of {', '.join(_get_members_by_value(FileRole))}",
        **REPEATABLE_OPTION,
    )
    group.add_argument("--date", metavar="COLUMN", help="the column of dates")
    group.add_argument(
        "--value",
        metavar="COLUMN",
        help="the column to forecast; A,B,C for a column per product",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--by",
        metavar="COLUMN",
        action="extend",
        nargs="+",
        help='the columns that identify a series; "" for one total',
    )
    group.add_argument(
        "--role",
        type=_parse_column_role,
        metavar="FILE:COLUMN=ROLE",
        help=f"one of {', '.join(_get_members_by_value(ColumnRole))}",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--join",
        type=_parse_column_assignment,
        metavar="FILE:COLUMN=KEY",
        help=f'what a side table\'s column matches, or "{DATE_JOIN_TARGET}"',
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--inventory-column",
        type=_parse_inventory_column,
        metavar="FIELD=COLUMN",
        help=f"FIELD is one of {', '.join(InventoryField)}",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--period", choices=[period.value for period in Period], help="sum the rows to this period"
    )
    group.add_argument(
        "--week-start", type=str.lower, choices=WEEKDAYS, default=WEEKDAYS[0], help="when summing to weeks"
    )
    group.add_argument(
        "--week-date", choices=("first", "last"), help="which day of its week a weekly row's date is"
    )
    group.add_argument(
        "--first-date", type=parse_iso_date, metavar="DATE", help="where periods are numbered and not dated"
    )
    group.add_argument("--horizon", type=int, metavar="N", help="how many periods to forecast")
    group.add_argument(
        "--absent",
        choices=list(_get_members_by_value(AbsentPolicy)),
        help="what a period without a row means",
    )


def _add_cleaning_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data health")
    group.add_argument(
        "--negatives",
        choices=list(_get_members_by_value(NegativePolicy)),
        default="keep",
        help="keep negative values, or set them to zero",
    )
    group.add_argument(
        "--duplicates",
        choices=("once", "add"),
        help="exact repeats of a row; order lines are added, others count once",
    )
    group.add_argument(
        "--total-rows", choices=("drop", "keep"), help="rows that look like the sum of other rows"
    )
    for field_name, (choices, help_text) in CLEANING_OPTIONS.items():
        flag = "--" + field_name.replace("_", "-")
        group.add_argument(flag, choices=choices, default=choices[0], help=help_text)


def _add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--only",
        type=_parse_filter,
        metavar="COLUMN=A,B",
        help="keep only the rows with these values",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--exclude",
        type=_parse_filter,
        metavar="COLUMN=A,B",
        help="leave out the rows with these values",
        **REPEATABLE_OPTION,
    )
    group.add_argument(
        "--start", type=parse_iso_date, metavar="DATE", help="the first date of history to use"
    )
    group.add_argument("--end", type=parse_iso_date, metavar="DATE", help="the last date of history to use")


def build_config_from_options(options: argparse.Namespace) -> ForecastConfig:
    parse_options = ParseOptions(
        encoding=options.encoding,
        decimal=options.decimal,
        date_order=options.date_order,
        delimiters=dict(options.delimiter),
        header_rows=dict(options.header_row),
    )
    paths = tuple(path.absolute() for path in options.paths)
    return ForecastConfig(paths, parse_options, _build_import_config(options))


def _build_import_config(options: argparse.Namespace) -> ImportConfig:
    key_columns = None
    if options.by:
        column_names = (name.strip() for argument in options.by for name in argument.split(","))
        key_columns = tuple(name for name in column_names if name)
    joins: dict[str, dict[str, str]] = {}
    for (file_name, column), target in options.join:
        joins.setdefault(file_name, {})[column] = target
    has_product_columns = len(options.value) > 1
    return ImportConfig(
        files=dict(options.file),
        date=options.date,
        value=VALUE_FROM_COLUMNS if has_product_columns else next(iter(options.value), None),
        products=tuple(options.value) if has_product_columns else None,
        by=key_columns,
        roles=dict(options.role),
        joins=joins,
        inventory_columns=dict(options.inventory_column),
        period=Period(options.period) if options.period else None,
        weeks_dated_by_end=(options.week_date == "last") if options.week_date else None,
        week_start=WEEKDAYS.index(options.week_start),
        first_date=_format_optional_date(options.first_date),
        horizon=options.horizon,
        filters=_merge_filters(options.only),
        excluded=_merge_filters(options.exclude),
        start=_format_optional_date(options.start),
        end=_format_optional_date(options.end),
        absent=_get_members_by_value(AbsentPolicy).get(options.absent),
        negatives=NegativePolicy(options.negatives),
        duplicates=options.duplicates,
        total_rows=options.total_rows,
        **{field_name: getattr(options, field_name) for field_name in CLEANING_OPTIONS},
    )


def parse_iso_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a date such as 2024-01-31, got {text!r}") from None


def _format_optional_date(value: date | None) -> str | None:
    return value.isoformat() if value else None


def _get_members_by_value[Member: Enum](enum_type: type[Member]) -> dict[str, Member]:
    return {member.value: member for member in enum_type}


def _parse_enum_member[Member: Enum](enum_type: type[Member], text: str) -> Member:
    members = _get_members_by_value(enum_type)
    if text not in members:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(members)} after =, got {text!r}")
    return members[text]


def _parse_delimiter(text: str) -> tuple[str, str]:
    """Parse ``[FILE=]MARK``. The file name is empty if the delimiter applies to all files."""
    file_name, _, delimiter = text.rpartition("=")
    delimiter = DELIMITER_ALIASES.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(
            f"expected tab, or one ASCII character other than a double quote or a line break, got {text!r}"
        )
    return file_name, delimiter


def _parse_header_row(text: str) -> tuple[str, int]:
    """Parse ``[FILE=]N``. The file name is empty if the row number applies to all files."""
    file_name, _, row_number = text.rpartition("=")
    if not row_number.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a row number, or 0 for no header, got {row_number!r}")
    return file_name, int(row_number)


def _parse_file_role(text: str) -> tuple[str, FileRole]:
    file_name, _, role = text.rpartition("=")
    return file_name, _parse_enum_member(FileRole, role)


def _parse_inventory_column(text: str) -> tuple[InventoryField, str]:
    field, separator, column = text.partition("=")
    if not separator or field not in InventoryField:
        raise argparse.ArgumentTypeError(
            f"expected one of {', '.join(InventoryField)} before =, got {text!r}"
        )
    return InventoryField(field), column


def _parse_column_role(text: str) -> tuple[tuple[str, str], ColumnRole]:
    qualified_column, role = _parse_column_assignment(text)
    return qualified_column, _parse_enum_member(ColumnRole, role)


def _parse_column_assignment(text: str) -> tuple[tuple[str, str], str]:
    """Parse ``FILE:COLUMN=VALUE`` into ((file name, column), value)."""
    qualified_column, _, value = text.rpartition("=")
    file_name, _, column = qualified_column.partition(":")
    if not (file_name and column):
        raise argparse.ArgumentTypeError(f"expected FILE:COLUMN=…, got {text!r}")
    return (file_name, column), value


def _parse_filter(text: str) -> tuple[str, tuple[str, ...]]:
    """Parse ``COLUMN=A,B``. The values are read as a CSV row, so a quoted value may contain a comma."""
    column, separator, values = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE,VALUE, got {text!r}")
    return column, tuple(next(csv.reader([values]), [""]))


def _merge_filters(filters: list[tuple[str, tuple[str, ...]]]) -> dict[str, tuple[str, ...]]:
    """Concatenate the values of the ``filters`` that name the same column."""
    values_by_column: dict[str, tuple[str, ...]] = {}
    for column, values in filters:
        values_by_column[column] = values_by_column.get(column, ()) + values
    return values_by_column
