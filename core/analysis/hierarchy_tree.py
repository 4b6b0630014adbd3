"""The series as a tree of groups, stored in arrays so that searching and sorting are vectorised."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, compute_observed_mean
from core.timeseries.hierarchy import Level, Selection, format_row_names
from core.timeseries.panel import Panel

NAME_COLUMN = "Name"
ROOT_NODE = 0
MAX_SPARKLINE_POINTS = 24
# The default grouping adds columns while the mean number of series per group exceeds this.
TARGET_SERIES_PER_GROUP = 100
MAX_DEFAULT_DEPTH = 3
# The first level starts expanded if the tree then shows at most this many rows.
MAX_AUTO_EXPANDED_ROWS = 60
_ROOT_NAME = "Total"

# Given a level, or None for the series, returns metrics by column heading and the rows × periods to draw as sparklines.
type MeasureFunction = Callable[[Level | None], tuple[dict[str, Floats], Floats]]


@dataclass(frozen=True, eq=False)
class HierarchyTree:
    """Nodes are numbered by depth: first the total, then the groups of each level, and then the series."""

    grouping: tuple[str, ...]
    # One row per node, with its name relative to its parent and its metrics.
    table: pd.DataFrame
    full_names: pd.Series
    search_texts: pd.Series
    sparklines: Floats
    # Nodes × depths. Each row holds the node's ancestors and the node itself, padded with -1.
    ancestor_paths: Ints
    # The first node at each depth.
    depth_offsets: Ints
    # The position of each node in the natural order of the names.
    name_ranks: Ints
    # The only series that a search lists, without their groups. None lists every node.
    series_mask: Bools | None = None

    @property
    def series_count(self) -> int:
        return len(self.table) - int(self.depth_offsets[-1])

    def get_depth(self, node: int) -> int:
        return int(np.count_nonzero(self.ancestor_paths[node] >= 0)) - 1

    def is_group(self, node: int) -> bool:
        """Return whether ``node`` is neither the root nor a series."""
        return ROOT_NODE < node < self.depth_offsets[-1]

    def get_selection(self, node: int) -> Selection:
        if node == ROOT_NODE:
            return Selection()
        depth = self.get_depth(node)
        columns = self.grouping[:depth] if self.is_group(node) else None
        return Selection(columns, row=int(node - self.depth_offsets[depth]))

    def find_node(self, selection: Selection) -> int:
        """Return the node of ``selection``, or ``ROOT_NODE`` if the tree does not contain it."""
        columns = selection.columns
        if selection.row is None or (columns and columns != self.grouping[: len(columns)]):
            return ROOT_NODE
        depth = len(columns) if columns else len(self.depth_offsets) - 1
        node = int(self.depth_offsets[depth]) + selection.row
        next_depth_offset = np.append(self.depth_offsets, len(self.table))[depth + 1]
        return node if node < next_depth_offset else ROOT_NODE

    def list_visible_nodes(
        self, expanded_nodes: Collection[int], heading: str | None, ascending: bool
    ) -> Ints:
        """Return the nodes whose ancestors are all expanded, in pre-order, with siblings sorted by ``heading``."""
        node_count = len(self.table)
        # ``is_expanded`` and ``ranks`` have an extra element, which the padding value -1 indexes.
        is_expanded = np.zeros(node_count + 1, bool)
        is_expanded[[ROOT_NODE, -1, *expanded_nodes]] = True
        is_node_itself = self.ancestor_paths == np.arange(node_count)[:, None]
        nodes = np.flatnonzero((is_expanded[self.ancestor_paths] | is_node_itself).all(axis=1))
        ranks = np.full(node_count + 1, -1)
        ranks[self._sort_nodes(nodes, heading, ascending)] = np.arange(len(nodes))
        # The primary key of ``np.lexsort`` is the last one.
        sort_keys = ranks[self.ancestor_paths[nodes]].T[::-1]
        return nodes[np.lexsort(sort_keys)]

    def search_nodes(self, query: str, heading: str | None, ascending: bool) -> Ints:
        """Return the root, followed by the nodes that match every term of ``query``, sorted by ``heading``."""
        is_match = np.arange(len(self.table)) != ROOT_NODE
        if self.series_mask is not None:
            is_match &= np.pad(self.series_mask, (self.depth_offsets[-1], 0))
        # A word followed by a number, such as "store 1", is one term.
        for term in re.findall(r"[^\W\d_]+ \d+\b|\S+", query.lower()):
            is_match &= self._match_term(term)
        return np.append(ROOT_NODE, self._sort_nodes(np.flatnonzero(is_match), heading, ascending))

    def find_auto_expanded_nodes(self) -> set[int]:
        if not self.grouping:
            return set()
        # Nodes are numbered by depth, so the offset of depth 3 is the number of nodes at depths 0 to 2.
        expanded_row_count = np.append(self.depth_offsets, len(self.table))[3]
        return set(range(1, self.depth_offsets[2])) if expanded_row_count <= MAX_AUTO_EXPANDED_ROWS else set()

    def rank_by_name(self) -> Floats:
        return self.name_ranks.astype(float)

    def _match_term(self, term: str) -> Bools:
        """Return a mask of the nodes that contain ``term`` or, if none does, each of its words as a substring."""
        # Numbers must match in full. Otherwise, "store 1" would also match stores 10 to 19.
        pattern = re.escape(term)
        if term[0].isdigit():
            pattern = r"(?:^|\D)" + pattern
        if term[-1].isdigit():
            pattern += r"(?:\D|$)"
        is_match = self.search_texts.str.contains(pattern).to_numpy()
        if is_match.any():
            return is_match
        return np.all([self.search_texts.str.contains(word, regex=False) for word in term.split()], axis=0)

    def _sort_nodes(self, nodes: Ints, heading: str | None, ascending: bool) -> Ints:
        """Without a ``heading``, the order is by name, so that it does not depend on the files or the figures."""
        column = self.table[heading] if heading not in (None, NAME_COLUMN) else pd.Series(self.name_ranks)
        return (
            column.iloc[nodes]
            .sort_values(ascending=ascending or heading is None, kind="stable")
            .index.to_numpy()
        )


def build_hierarchy_tree(panel: Panel, grouping: tuple[str, ...], measure: MeasureFunction) -> HierarchyTree:
    """Return the tree that nests the series of ``panel`` by the ``grouping`` columns, with metrics from ``measure``."""
    levels = _select_levels(panel, grouping)
    depth_offsets = np.cumsum([0, *(level.group_count for level in levels)])
    indices_by_depth = [*(level.group_indices for level in levels), np.arange(panel.series_count)]
    series_paths = np.column_stack(indices_by_depth) + depth_offsets
    ancestor_paths = _build_ancestor_paths(levels, series_paths)

    relative_names = _format_relative_names(panel, levels)
    full_names = _format_full_names(panel, levels)
    measurements = [measure(level) for level in (*levels, None)]
    table = pd.concat([pd.DataFrame(metrics, dtype=float) for metrics, _ in measurements], ignore_index=True)
    table.insert(0, NAME_COLUMN, relative_names)
    return HierarchyTree(
        grouping=levels[-1].columns,
        table=table,
        full_names=full_names,
        search_texts=_build_search_texts(full_names, series_parents=series_paths[:, -2]),
        sparklines=np.vstack([_compute_sparklines(values) for _, values in measurements]),
        ancestor_paths=ancestor_paths,
        depth_offsets=depth_offsets,
        name_ranks=panel.memoize_result(
            (NAME_COLUMN, grouping),
            lambda: _build_natural_sort_keys(table[NAME_COLUMN]).rank(method="first").to_numpy(int) - 1,
        ),
    )


def find_groupable_columns(panel: Panel) -> list[str]:
    """Return the label columns that are neither constant nor unique per series, coarsest first."""
    cardinalities = panel.labels.nunique(dropna=False).sort_values(kind="stable")
    return cardinalities[(cardinalities > 1) & (cardinalities < panel.series_count)].index.tolist()


def choose_default_grouping(panel: Panel) -> tuple[str, ...]:
    """Return the coarsest columns that each add groups, while leaving a mean of two or more series per group."""
    grouping: tuple[str, ...] = ()
    group_count = 1
    for column in find_groupable_columns(panel):
        candidate = Level.build_from_labels(panel.labels, (*grouping, column))
        if group_count < candidate.group_count <= panel.series_count / 2:
            grouping = candidate.columns
            group_count = candidate.group_count
        has_small_groups = panel.series_count <= TARGET_SERIES_PER_GROUP * group_count
        if grouping and (has_small_groups or len(grouping) == MAX_DEFAULT_DEPTH):
            break
    return grouping


def _select_levels(panel: Panel, grouping: tuple[str, ...]) -> list[Level]:
    """Return the total, and the level of each prefix of ``grouping`` that is coarser than the series."""
    levels = (panel.get_level(grouping[:depth]) for depth in range(len(grouping) + 1))
    return [
        level for level in levels if level and (level.group_count < panel.series_count or not level.columns)
    ]


def _build_ancestor_paths(levels: list[Level], series_paths: Ints) -> Ints:
    """Return the paths of all nodes. The path of a group is that of its first series, truncated at its depth."""
    depths = np.arange(series_paths.shape[1])
    group_paths = [
        np.where(depths <= depth, series_paths[level.first_series_indices], -1)
        for depth, level in enumerate(levels)
    ]
    return np.vstack([*group_paths, series_paths])


def _format_relative_names(panel: Panel, levels: list[Level]) -> list[str]:
    """Return the name of each node without the columns that its ancestors show."""
    names = [_ROOT_NAME]
    for level in levels[1:]:
        names += format_row_names(panel.labels[list(level.columns[-1:])].iloc[level.first_series_indices])
    names += format_row_names(panel.keys.drop(columns=list(levels[-1].columns), errors="ignore"))
    return names


def _format_full_names(panel: Panel, levels: list[Level]) -> pd.Series:
    group_names = (name for level in levels[1:] for name in level.format_group_names(panel.labels))
    return pd.Series([_ROOT_NAME, *group_names, *panel.series_names])


def _build_search_texts(full_names: pd.Series, series_parents: Ints) -> pd.Series:
    """Return each node's name in lower case. A series also has its parent's name, so that its groups find it."""
    non_series_count = len(full_names) - len(series_parents)
    parent_nodes = np.append(np.full(non_series_count, ROOT_NODE), series_parents)
    parent_names = full_names.take(parent_nodes).reset_index(drop=True)
    suffixes = (" " + parent_names).where(parent_names != _ROOT_NAME, "")
    return (full_names + suffixes).str.lower()


def _compute_sparklines(values: Floats) -> Floats:
    """Downsample ``values`` (rows × periods) to the means of equal bins, aligned with the last period."""
    row_count, period_count = values.shape
    bin_width = math.ceil(period_count / MAX_SPARKLINE_POINTS)
    bin_count = period_count // bin_width
    return compute_observed_mean(values[:, -bin_count * bin_width :].reshape(row_count, bin_count, bin_width))


def _build_natural_sort_keys(names: pd.Series) -> pd.Series:
    """Pad the numbers in ``names`` with zeros to nine digits, so that "store 2" sorts before "store 10"."""
    padded_names = names.str.lower().str.replace(r"(\d+)", r"00000000\1", regex=True)
    return padded_names.str.replace(r"0*(\d{9,})", r"\1", regex=True)
