"""The worksheet's numbers: the hierarchy's nodes by period, with quarter and year subtotals."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from core.analysis.hierarchy_tree import HierarchyTree, build_hierarchy_tree
from core.common.arrays import Bools, Floats, Ints
from core.pipeline.planning_config import Measure
from core.pipeline.scopes import Scope
from core.pipeline.series_lookup import build_scopes
from core.planning.amounts import add_observed
from core.planning.plan import Plan
from core.planning.query import DECIMAL_PLACES, VARIANCE_LINES, PlanLine, compute_adjustment, query_plan
from core.timeseries.calendar import Period
from core.timeseries.dates import Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel
from core.timeseries.resampler import PeriodResampler

WORKSHEET_LINES = (
    PlanLine.ACTUALS,
    PlanLine.BASELINE,
    PlanLine.ADJUSTMENT,
    PlanLine.FINAL,
    PlanLine.PREVIOUS,
    PlanLine.BUDGET,
    PlanLine.BUDGET_VARIANCE,
    PlanLine.LAST_YEAR,
    PlanLine.LAST_YEAR_VARIANCE,
)
EDITABLE_LINES = (PlanLine.ADJUSTMENT, PlanLine.FINAL)
# The history shown is a year, up to this many periods.
MAX_HISTORY_COLUMNS = 28
SORT_COLUMN = "Sort key"

# By line and level, where None is the series: groups × columns.
type _LineCache = dict[tuple[PlanLine, Level | None], Floats]


@dataclass(frozen=True, eq=False)
class WorksheetColumns:
    # The chosen period's ranges, followed by those of each longer subtotal.
    range_sets: tuple[DateRanges, ...]

    @classmethod
    def build_for_plan(cls, plan: Plan, period: Period) -> WorksheetColumns:
        days = round(min(max(period.periods_per_year, 2), MAX_HISTORY_COLUMNS) * period.duration_days)
        # Half a period is added back, so that rounding cannot add a column.
        start = plan.actuals_end - np.timedelta64(round(86_400 * (days - period.duration_days / 2)), "s")
        ranges = plan.build_date_ranges(period, max(start, plan.panel.period_edges[0]))
        subtotal_periods = (
            other for other in (Period.QUARTER, Period.YEAR) if other.duration_days > period.duration_days
        )
        return cls((ranges, *(plan.build_date_ranges(other, ranges.edges[0]) for other in subtotal_periods)))

    @cached_property
    def order(self) -> Ints:
        """Each column's index among the ranges of all sets. A subtotal follows its last period."""
        return np.argsort(np.concatenate([ranges.edges[1:] for ranges in self.range_sets]), kind="stable")

    @cached_property
    def starts(self) -> Dates:
        return np.concatenate([ranges.edges[:-1] for ranges in self.range_sets])[self.order]

    @cached_property
    def stops(self) -> Dates:
        return np.concatenate([ranges.edges[1:] for ranges in self.range_sets])[self.order]

    @cached_property
    def set_indices(self) -> Ints:
        return np.repeat(np.arange(len(self.range_sets)), [len(ranges.names) for ranges in self.range_sets])[
            self.order
        ]

    @cached_property
    def titles(self) -> list[str]:
        titles = [title for ranges in self.range_sets for title in ranges.titles]
        return [titles[index] for index in self.order]

    def join_sets(self, values_by_set: list[Floats]) -> Floats:
        return np.hstack(values_by_set).take(self.order, axis=1)


@dataclass(frozen=True, eq=False)
class Worksheet:
    """Each line is computed when it is first needed, for one depth of the tree at a time."""

    plan: Plan
    tree: HierarchyTree
    columns: WorksheetColumns
    measure: Measure
    # The lines that no override changes. The next worksheet takes them over.
    _fixed_lines: _LineCache = field(default_factory=dict)
    _adjusted_lines: _LineCache = field(default_factory=dict)

    @cached_property
    def node_depths(self) -> Ints:
        return np.searchsorted(self.tree.depth_offsets, np.arange(len(self.tree.table)), "right") - 1

    @cached_property
    def is_future(self) -> Bools:
        """Marks the columns that have a forecast."""
        return self.columns.stops > self.plan.actuals_end

    def get_level(self, depth: int) -> Level | None:
        is_series = depth == len(self.tree.depth_offsets) - 1
        return self.plan.panel.get_level(None if is_series else self.tree.grouping[:depth])

    def get_values(self, line: PlanLine, nodes: Ints) -> Floats:
        """Return ``nodes`` × columns."""
        if line is PlanLine.ADJUSTMENT:
            parts = self.get_values(PlanLine.FORECAST, nodes), self.get_values(PlanLine.BASELINE, nodes)
            return compute_adjustment(*parts).round(DECIMAL_PLACES)
        if line is PlanLine.FINAL:
            parts = self.get_values(PlanLine.FORECAST, nodes), self.get_values(PlanLine.ACTUALS, nodes)
            return add_observed(*parts).round(DECIMAL_PLACES)
        values = np.zeros((len(nodes), len(self.is_future)))
        if line is PlanLine.IS_LOCKED and not self.plan.adjusted_forecast.locked_mask.any():
            return values
        depths = self.node_depths[nodes]
        for depth in np.unique(depths).tolist():
            rows = nodes[depths == depth] - self.tree.depth_offsets[depth]
            values[depths == depth] = self._get_level_values(line, self.get_level(depth), rows)
        return values

    def _get_level_values(self, line: PlanLine, level: Level | None, rows: Ints | slice) -> Floats:
        is_adjusted = line in (PlanLine.FORECAST, PlanLine.IS_LOCKED, *VARIANCE_LINES)
        if is_adjusted and level is None and not isinstance(rows, slice):
            # After an edit, only the series on screen are computed.
            series_indices, positions = np.unique(rows, return_inverse=True)
            return self._compute_line(line, series_indices)[positions]
        cache = self._adjusted_lines if is_adjusted else self._fixed_lines
        if (line, level) not in cache:
            if level is None or is_adjusted or line is PlanLine.BUDGET:
                cache[line, level] = self._compute_line(line, level)
            else:
                # Regrouping then needs only a sum. A budget may be coarser than the series.
                cache[line, level] = level.sum_by_group(self._get_level_values(line, None, slice(None)))
        return cache[line, level][rows]

    def build_scopes(self, nodes: Ints) -> dict[int, Scope]:
        scopes: dict[int, Scope] = {}
        depths = self.node_depths[nodes]
        for depth in np.unique(depths).tolist():
            depth_nodes = np.unique(nodes[depths == depth])
            rows = depth_nodes - self.tree.depth_offsets[depth]
            level = self.get_level(depth)
            depth_scopes = build_scopes(
                self.plan.panel,
                level.columns if level else None,
                level.first_series_indices[rows] if level else rows,
            )
            scopes.update(zip(depth_nodes.tolist(), depth_scopes, strict=True))
        return scopes

    def list_nodes(
        self, expanded_nodes: set[int], query: str, series_mask: Bools | None, sort_keys: Floats | None
    ) -> Ints:
        """Return the rows to show. A ``query`` or a ``series_mask`` lists its matches under the total, ungrouped."""
        tree, heading = self.tree, None
        if sort_keys is not None:
            tree, heading = replace(tree, table=tree.table.assign(**{SORT_COLUMN: sort_keys})), SORT_COLUMN
        if tree.series_count == 1:
            return np.zeros(1, int)
        if not query and series_mask is None:
            return tree.list_visible_nodes(expanded_nodes, heading, ascending=True)
        return replace(tree, series_mask=series_mask).search_nodes(query, heading, ascending=True)

    def _compute_line(self, line: PlanLine, level: Level | Ints | None) -> Floats:
        plan, range_sets = self.plan, self.columns.range_sets
        if line is not PlanLine.FORECAST:
            return self.columns.join_sets(
                [query_plan(plan, level, ranges, [line], self.measure, None)[line] for ranges in range_sets]
            )
        # This line is computed after every edit. A forecast is spread evenly in time, so one query serves all sets.
        edges = np.unique(np.maximum(np.append(self.columns.starts, self.columns.stops), plan.actuals_end))
        values = query_plan(plan, level, replace(range_sets[0], edges=edges), [line], self.measure, None)[
            line
        ]
        return self.columns.join_sets(
            [
                PeriodResampler.build_from_boundaries(edges, ranges.edges).resample_values(values)
                for ranges in range_sets
            ]
        )


def build_worksheet(
    plan: Plan, grouping: tuple[str, ...], period: Period, measure: Measure, previous: Worksheet | None = None
) -> Worksheet:
    tree = _get_tree(plan.panel, grouping)
    if (
        previous
        and (previous.plan.base_plan, previous.measure) == (plan.base_plan, measure)
        and previous.columns.range_sets[0].period is period
        and previous.plan.plan_config.finance is plan.plan_config.finance
    ):
        return replace(previous, plan=plan, tree=tree, _adjusted_lines={})
    return Worksheet(plan, tree, WorksheetColumns.build_for_plan(plan, period), measure)


def _get_tree(panel: Panel, grouping: tuple[str, ...]) -> HierarchyTree:
    def build_empty_metrics(level: Level | None) -> tuple[dict[str, Floats], Floats]:
        zeros = np.zeros(level.group_count if level else panel.series_count)
        return {SORT_COLUMN: zeros}, zeros[:, None]

    return panel.memoize_result(
        (Worksheet, grouping), lambda: build_hierarchy_tree(panel, grouping, build_empty_metrics)
    )
