"""The format-independent building blocks of a report. Their text is always plain text, never markup."""

from dataclasses import dataclass, field

import pandas as pd

from core.common.arrays import Floats
from core.common.formatting import choose_decimal_places, format_fixed, format_percent
from core.pipeline.planning_config import ReportConfig
from core.planning.query import PlanLine

# NumPy's dtype kinds for signed integers, unsigned integers and floats.
NUMERIC_DTYPE_KINDS = "iuf"
MAX_SHEET_ROWS = 1_048_576


@dataclass(frozen=True)
class TitleBlock:
    config: ReportConfig
    subtitle: str


@dataclass(frozen=True)
class HeadingBlock:
    text: str
    is_title: bool = False
    starts_new_page: bool = False


@dataclass(frozen=True)
class TextBlock:
    text: str
    is_muted: bool = False
    is_bullet: bool = False


@dataclass(frozen=True)
class Tile:
    caption: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class TilesBlock:
    tiles: tuple[Tile, ...]


@dataclass(frozen=True)
class CellRange:
    """The rows of one column of a table from ``start`` to ``last``, or only ``start``."""

    column: str
    start: int
    last: int | None = None
    # The name of another table of the workbook, or an empty string for the formula's own.
    table_name: str = ""


@dataclass(frozen=True)
class Formula:
    """``template`` is an Excel formula with a numbered field for each of ``references``. It holds no user text."""

    template: str
    references: tuple[CellRange, ...]

    @classmethod
    def build_sum(cls, references: list[CellRange]) -> Formula:
        fields = ",".join(f"{{{index}}}" for index in range(len(references)))
        return cls(f"SUM({fields})", tuple(references))


@dataclass(frozen=True, eq=False)
class TableBlock:
    """A table whose column names determine the number formats.

    A column whose name ends in "%" holds percentages, and one whose name starts with "On " holds signed changes.
    """

    frame: pd.DataFrame
    # The indices of the rows that are totals.
    total_rows: frozenset[int] = frozenset()
    # By row index and column name. ``frame`` holds each formula's value.
    formulas: dict[tuple[int, str], Formula] = field(default_factory=dict)
    # For formulas to refer to it by. A table that is alone on its sheet becomes an Excel table of this name.
    name: str = ""
    # For every column of floats. None chooses by the size of each value.
    decimal_places: int | None = None
    # The columns that a workbook charts against the first column, as bars and as lines.
    bar_columns: tuple[str, ...] = ()
    line_columns: tuple[str, ...] = ()

    def list_decimal_places(self, cells: pd.Series) -> list[int]:
        if self.decimal_places is None or cells.dtype.kind != "f":
            return list(map(choose_decimal_places, cells.tolist()))
        return [self.decimal_places] * len(cells)

    def format_cells(self, cells: pd.Series) -> list[str]:
        """Format ``cells``, which are from one column of ``frame``."""
        header = str(cells.name)
        if cells.dtype.kind not in NUMERIC_DTYPE_KINDS:
            return [str(cell).removesuffix(" 00:00:00") for cell in cells]
        is_signed = header.startswith("On ")
        if header.endswith("%"):
            return [format_percent(value, is_signed) for value in cells]
        return [
            format_fixed(value, decimal_places, is_signed)
            for value, decimal_places in zip(cells, self.list_decimal_places(cells), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class OutlookChartBlock:
    """A bar for each of ``labels``, of actuals and forecast, with the 80% interval and the reference lines."""

    labels: list[str]
    lines: dict[PlanLine, Floats]


@dataclass(frozen=True, eq=False)
class WaterfallBlock:
    """Each total is a (label, value) pair. ``steps`` lead from one to the other at ``decimal_places``."""

    start_total: tuple[str, float]
    steps: pd.Series
    end_total: tuple[str, float]
    decimal_places: int


ReportBlock = (
    TitleBlock | HeadingBlock | TextBlock | TilesBlock | TableBlock | OutlookChartBlock | WaterfallBlock
)


@dataclass(frozen=True, eq=False)
class Report:
    """The PDF has one sheet, whose blocks flow over its pages."""

    sheets: dict[str, list[ReportBlock]]
    config: ReportConfig
    footer: str
