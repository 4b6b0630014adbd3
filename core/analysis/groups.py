"""Figures that compare groups of series, and classify series by volume and variability."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.analysis.analysis_input import AnalysisInput
from core.analysis.figure import Figure, Graph, Heatmap, Ranking, Trace, format_amount
from core.analysis.statistics import DEMAND_CLASS_NAMES, classify_abc, classify_demand, classify_xyz
from core.common.arrays import Floats, divide_safely
from core.common.formatting import format_localized

MAX_BARS = 10
MAX_BOXES = 6
# In the order of ``DEMAND_CLASS_NAMES``.
DEMAND_CLASS_DESCRIPTIONS = ("regular and even", "regular but uneven", "rare but even", "rare and uneven")


def iter_group_figures(analysis_input: AnalysisInput) -> Iterator[Figure]:
    panel = analysis_input.panel
    if analysis_input.level.group_count > 1:
        yield _build_group_ranking_figure(analysis_input)
        yield _build_box_plot_figure(analysis_input)
    # The classes describe current behaviour, so they use only the last year, and at least 8 periods.
    recent_values = panel.values[:, -max(panel.period.periods_per_year, 8) :]
    volumes = np.nansum(np.abs(recent_values), axis=1, dtype=float)
    if panel.series_count > 1:
        yield _build_abc_xyz_figure(recent_values, volumes)
    yield _build_demand_class_figure(recent_values, volumes)


def _build_group_ranking_figure(analysis_input: AnalysisInput) -> Figure:
    totals = analysis_input.group_totals.sum(axis=1)
    caption = (
        f"Of {format_localized(len(totals))} groups, {totals.index[0]} sold {format_amount(totals.iloc[0])} "
        f"and {totals.index[-1]} {format_amount(totals.iloc[-1])}."
    )
    return Figure(f"Sales by {analysis_input.level.title}", caption, Ranking(totals[:MAX_BARS]))


def _build_box_plot_figure(analysis_input: AnalysisInput) -> Figure:
    level_title = analysis_input.level.title
    largest_groups = analysis_input.group_totals[:MAX_BOXES].dropna(how="all")
    percentiles = np.nanpercentile(largest_groups.to_numpy(), [5, 25, 50, 75, 95], axis=1)
    _, p25, medians, p75, _ = percentiles
    relative_spreads = divide_safely(p75 - p25, np.abs(medians), default=0)
    caption = (
        f"Boxes hold the middle half of the {analysis_input.panel.period.noun}s, and whiskers 90%. "
        f"For its size, {largest_groups.index[relative_spreads.argmax()]} varies most."
    )
    tick_labels: dict[float, str] = {
        index: name.removeprefix(f"{level_title} ") for index, name in enumerate(largest_groups.index)
    }
    boxes = Trace("Sales", np.arange(len(largest_groups)), percentiles.T, style="boxes")
    graph = Graph([boxes], x_label=level_title, y_label=analysis_input.unit, tick_labels=tick_labels)
    return Figure(f"Spread by {level_title}", caption, graph)


def _build_abc_xyz_figure(values: Floats, volumes: Floats) -> Figure:
    """Count the series per ABC and XYZ class. ``values`` is series × periods, and ``volumes`` is per series."""
    combined_classes = 3 * classify_abc(volumes) + classify_xyz(values)
    counts = np.bincount(combined_classes, minlength=9).reshape(3, 3)
    cells = pd.DataFrame(
        counts,
        index=["A: 80% of sales", "B: next 15%", "C: last 5%"],
        columns=["X: steady", "Y: variable", "Z: very variable"],
    )
    caption = (
        f"{format_localized(counts[0].sum())} of {format_localized(len(volumes))} series make 80% of "
        f"the last year's sales, and {format_localized(counts[0, 0])} of those are steady."
    )
    return Figure("ABC and XYZ classes", caption, Heatmap(cells, format_spec=",.0f"))


def _build_demand_class_figure(values: Floats, volumes: Floats) -> Figure:
    """Count the series per demand class. ``values`` is series × periods, and ``volumes`` is per series."""
    classes = classify_demand(values)
    counts = np.bincount(classes, minlength=len(DEMAND_CLASS_NAMES))
    class_volumes = np.bincount(classes, weights=volumes, minlength=len(DEMAND_CLASS_NAMES))
    volume_shares = divide_safely(class_volumes, volumes.sum(), default=0)
    modal_class = counts.argmax()
    caption = (
        f"{format_localized(counts[modal_class])} of {format_localized(len(classes))} series, "
        f"with {volume_shares[modal_class]:.0%} of sales, have {DEMAND_CLASS_NAMES[modal_class].lower()} demand: "
        f"{DEMAND_CLASS_DESCRIPTIONS[modal_class]}."
    )
    return Figure("Kinds of demand", caption, Ranking(pd.Series(counts, index=DEMAND_CLASS_NAMES)))
