"""Chart data, independent of how it is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from core.common.arrays import Floats
from core.common.formatting import format_headline_number, format_localized


@dataclass(frozen=True, eq=False)
class Trace:
    """``x`` holds numbers or dates. With the style "boxes", ``y`` has a row of five percentiles for each ``x``."""

    name: str
    x: np.ndarray
    y: Floats
    style: Literal["line", "guide", "dots", "bars", "boxes"] = "line"


@dataclass(frozen=True, eq=False)
class Graph:
    traces: Sequence[Trace]
    x_label: str
    y_label: str
    # Labels by x coordinate, which replace the numeric ticks.
    tick_labels: dict[float, str] | None = None

    def build_table(self) -> pd.DataFrame:
        """Return one row per point of each trace."""
        return pd.concat(map(self._build_trace_table, self.traces), ignore_index=True)

    def _build_trace_table(self, trace: Trace) -> pd.DataFrame:
        x_values = trace.x
        if trace.style in ("bars", "boxes"):
            tick_labels = self.tick_labels or {}
            x_values = [tick_labels.get(position, position) for position in trace.x.tolist()]
        y_columns = ["5%", "25%", "50%", "75%", "95%"] if trace.style == "boxes" else ["value"]
        table = pd.DataFrame({"line": trace.name, self.x_label or "x": x_values})
        return table.join(pd.DataFrame(trace.y, columns=y_columns))


@dataclass(frozen=True, eq=False)
class Ranking:
    """``amounts`` is indexed by name, in display order. ``format_spec`` formats each amount."""

    amounts: pd.Series
    format_spec: str = ",.0f"

    def build_table(self) -> pd.DataFrame:
        return self.amounts.rename("value").rename_axis("name").reset_index()


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A grid of coloured ``cells``. If ``format_spec`` is not empty, each cell also shows its value."""

    cells: pd.DataFrame
    format_spec: str = ""
    # Whether the colour scale is centred on zero.
    is_diverging: bool = False

    def build_table(self) -> pd.DataFrame:
        return self.cells.rename_axis("").reset_index()


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    caption: str
    chart: Graph | Ranking | Heatmap


def format_relative_change(ratio: float) -> str:
    """Describe ``ratio`` as a change: 1.2 gives "20% more", and 0.8 gives "20% less"."""
    direction = "more" if ratio >= 1 else "less"
    return f"{abs(ratio - 1):.0%} {direction}"


def format_amount(value: float | np.floating) -> str:
    """Format ``value`` to three digits, or in full from 100 up to where it is abbreviated."""
    return format_headline_number(float(value)) if abs(value) >= 100 else format_localized(value, ".3g")
