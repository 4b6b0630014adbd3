"""The series tree with its search and grouping controls, synchronised with the session's selection."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from core.analysis.hierarchy_tree import (
    HierarchyTree,
    MeasureFunction,
    build_hierarchy_tree,
    find_groupable_columns,
)
from core.common.arrays import Bools
from core.common.formatting import format_localized
from core.common.notices import format_count
from core.common.progress import Progress
from core.timeseries.panel import Panel
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    DeferredRefresh,
    create_column,
    create_label,
    create_row,
    quote_mnemonics,
)
from desktop_app.widgets.tables.series_tree import SeriesTree

# It marks the series to list, or returns None for all of them.
type SeriesFilter = Callable[[], Bools | None]


class GroupingButton(QPushButton):
    def __init__(self, session: Session) -> None:
        super().__init__("Group by")
        self._session = session
        self.setMenu(QMenu(self))
        self.setToolTip("Tick columns in the order that they should nest.")
        self.menu().triggered.connect(self._toggle_grouping_column)

    def show_columns(self, groupable_columns: list[str]) -> None:
        """List the columns of the current grouping first, in nesting order."""
        grouping = self._session.grouping
        unused_columns = [column for column in groupable_columns if column not in grouping]
        menu = self.menu()
        menu.clear()
        for column in (*grouping, *unused_columns):
            action = menu.addAction(quote_mnemonics(column))
            action.setData(column)
            action.setCheckable(True)
            action.setChecked(column in grouping)
        self.setVisible(bool(groupable_columns))

    def _toggle_grouping_column(self, action: QAction) -> None:
        toggled_column = action.data()
        grouping = tuple(column for column in self._session.grouping if column != toggled_column)
        if action.isChecked():
            grouping = (*grouping, toggled_column)
        self._session.set_grouping(grouping)


class SeriesPanel(QWidget):
    """The tree is built only while the panel is visible."""

    def __init__(self, session: Session, header_tooltips: dict[str, str]) -> None:
        super().__init__()
        self._session = session
        self.worker = Worker(self)
        self._source: tuple[Panel, MeasureFunction, SeriesFilter] | None = None
        self._deferred_refresh = DeferredRefresh(self, self._rebuild_tree)

        self.search_edit = QLineEdit(placeholderText="Search series", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search series")
        self.grouping_button = GroupingButton(session)
        self.tree_view = SeriesTree()
        self.tree_view.frame_model.header_tooltips = header_tooltips
        self._count_label = create_label(variant="quiet")
        toolbar = create_row(self.search_edit, self.grouping_button)
        self.setLayout(create_column(toolbar, self.tree_view, self._count_label, expanding=self.tree_view))

        self.search_edit.textChanged.connect(self._apply_search)
        self.search_edit.returnPressed.connect(self._select_first_match)
        self.tree_view.node_selected.connect(session.set_selection)
        session.selection_changed.connect(lambda: self.tree_view.reveal_selection(session.selection))
        session.grouping_changed.connect(self._deferred_refresh.request_refresh)
        session.dataset_changed.connect(self._clear_source)

    def set_source(
        self, panel: Panel, measure: MeasureFunction, select_series: SeriesFilter = lambda: None
    ) -> None:
        """List the series of ``panel``. ``measure`` computes the columns that are shown for each node."""
        self._source = (panel, measure, select_series)
        self._deferred_refresh.request_refresh()

    def _clear_source(self) -> None:
        self.worker.cancel_job()
        self._source = None
        self.tree_view.show_tree(None)
        self.search_edit.clear()

    def _rebuild_tree(self) -> None:
        if not self._source:
            return
        panel, measure, select_series = self._source
        grouping = self._session.grouping

        def build_tree_and_columns(_: Progress) -> tuple[HierarchyTree, list[str]]:
            tree = replace(build_hierarchy_tree(panel, grouping, measure), series_mask=select_series())
            return tree, find_groupable_columns(panel)

        self.worker.start_job(build_tree_and_columns, self._show_tree, self._session.failed.emit)

    def _show_tree(self, tree_and_columns: tuple[HierarchyTree, list[str]]) -> None:
        tree, groupable_columns = tree_and_columns
        previous_tree = self.tree_view.hierarchy_tree
        has_same_grouping = previous_tree is not None and previous_tree.grouping == tree.grouping
        self.tree_view.show_tree(tree, preserve_expansion=has_same_grouping)
        self.grouping_button.show_columns(groupable_columns)
        self._apply_search()

    def _apply_search(self) -> None:
        query = self.search_edit.text()
        if self.tree_view.query != query.strip():
            self.tree_view.set_query(query)
        self.tree_view.reveal_selection(self._session.selection)
        self._count_label.setText(self._describe_series_count())

    def _describe_series_count(self) -> str:
        tree = self.tree_view.hierarchy_tree
        if not tree:
            return ""
        if self.tree_view.is_filtered:
            # The first row is the total, which is not a match.
            match_count = len(self.tree_view.frame_model.frame) - 1
            return f"{format_localized(match_count)} found"
        description = format_count(tree.series_count, "series", "series")
        if grouping_text := ", then ".join(tree.grouping):
            description += f", by {grouping_text}"
        return description

    def _select_first_match(self) -> None:
        row_labels = self.tree_view.frame_model.frame.index
        if len(row_labels) > 1:
            self.tree_view.select_row_by_label(row_labels[1])
            self.tree_view.setFocus()
