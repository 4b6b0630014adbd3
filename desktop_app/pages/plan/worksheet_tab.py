"""The Worksheet tab: every series and period in one editable grid, under a chart of the selection."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu, QPushButton, QSplitter, QStackedWidget

from core.analysis.hierarchy_tree import ROOT_NODE, find_groupable_columns
from core.common.arrays import Bools, Floats, Ints
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.models.forecast import ForecastSource
from core.pipeline.planning_config import Override, OverrideOperation
from core.planning import worksheet_edits
from core.planning.override_parser import parse_typed_override
from core.planning.plan import Plan
from core.planning.query import PlanLine
from core.planning.series_classes import compute_class_mask
from core.planning.worksheet import WORKSHEET_LINES, Worksheet, build_worksheet
from core.planning.worksheet_edits import CellBlock
from desktop_app.pages.plan.plan_chart import PlanChart
from desktop_app.pages.plan.sales_input_panel import SalesInputPanel
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions, format_date_range_titles
from desktop_app.pages.series_panel import GroupingButton
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
)
from desktop_app.widgets.controls.plan_selectors import ReasonComboBox
from desktop_app.widgets.tables.worksheet_view import WorksheetView

USAGE_HINT = "Type 1200, +50 or -10% in a cell or a range. Click a group to open it. Right-click for more."


class WorksheetTab(PlanTab):
    needs_series_tree = False

    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self._expanded_nodes: set[int] = set()
        # A key per node. It is fixed when the user sorts, so that an edit does not move its row.
        self._sort_keys: Floats | None = None
        self._shown_request: tuple[object, ...] = ()
        self.view = WorksheetView()
        self.chart = PlanChart(session)
        self.search_edit = create_line_edit("Filter series", "Filter series")
        self.search_edit.setClearButtonEnabled(True)
        self.grouping_button = GroupingButton(session)
        self.reason_combo = ReasonComboBox()
        self.reason_button = create_button("Give reason", self._give_reason)
        self.reason_button.setToolTip("Gives this reason to the overrides already in the selected cells.")
        self.sales_input_panel = SalesInputPanel(session, self.problem_banner)
        self.export_button = create_button("Export…", self._export_selection)
        self.export_button.setToolTip("Saves the selected row's series as a workbook for others to edit.")
        self.import_button = create_button("Import…", lambda: self.sales_input_panel.import_file(self.plan))
        self.import_button.setToolTip("Previews the changes in an edited workbook.")
        self.line_actions = {
            line: QAction(line.label, self, checkable=True, checked=line is PlanLine.FINAL)
            for line in WORKSHEET_LINES
        }
        self.grid_actions = self._create_grid_actions()
        self._build_layout()

        self.search_edit.textChanged.connect(lambda: self.deferred_refresh.request_refresh())
        self.view.text_entered.connect(self._apply_typed_text)
        self.view.node_activated.connect(self._select_node)
        self.view.node_toggled.connect(self._toggle_node)
        self.view.fill_right_requested.connect(partial(self._fill_selection, 1))
        session.grouping_changed.connect(self.deferred_refresh.request_refresh)
        session.dataset_changed.connect(self._release_sheet)

    def _release_sheet(self) -> None:
        """A hidden tab would otherwise keep the previous dataset in memory."""
        self.worker.cancel_job()
        self._shown_request = ()
        self.view.sheet_model.clear_sheet()
        self.search_edit.clear()

    def _create_grid_actions(self) -> dict[str, QAction]:
        commands: list[tuple[str, str, Callable[[], object]]] = [
            ("Copy", "Ctrl+C", self.view.copy_selection),
            ("Paste", "Ctrl+V", self._paste_text),
            ("Fill right\tCtrl+R", "", partial(self._fill_selection, 1)),
            ("Fill down", "Ctrl+D", partial(self._fill_selection, 0)),
            ("Remove overrides", "Del", partial(self._change_selection, "reset")),
            ("Lock", "Ctrl+L", partial(self._change_selection, "lock")),
            ("Unlock", "Ctrl+Shift+L", partial(self._change_selection, "unlock")),
            ("Sort by this column, largest first", "Alt+Down", partial(self._sort_rows, -1)),
            ("Sort by this column, smallest first", "Alt+Up", partial(self._sort_rows, 1)),
            ("Sort by name", "", partial(self._sort_rows, 0)),
            ("Open all groups", "Alt+Right", partial(self._expand_all, True)),
            ("Close all groups", "Alt+Left", partial(self._expand_all, False)),
        ]
        actions = {}
        for text, keys, command in commands:
            action = actions[text.partition("\t")[0]] = QAction(text, self.view)
            action.setShortcut(QKeySequence(keys))
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            action.triggered.connect(
                lambda _=False, command=command: self.view.sheet_model.sheet and command()
            )
        self.view.addActions(list(actions.values()))
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        return actions

    def _build_layout(self) -> None:
        lines_button = QPushButton("Rows")
        lines_button.setMenu(QMenu(lines_button))
        lines_button.menu().addActions(list(self.line_actions.values()))
        lines_button.menu().triggered.connect(lambda: self.deferred_refresh.request_refresh())
        toolbar = create_row(
            self.search_edit, self.grouping_button, lines_button, self.reason_combo, self.reason_button,
            self.export_button, self.import_button, expanding=self.search_edit,
        )  # fmt: skip
        self.chart.setMinimumHeight(150)
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self.chart)
        splitter.addWidget(self.view)
        splitter.setCollapsible(1, False)
        splitter.setSizes([180, 400])
        stack = QStackedWidget()
        stack.addWidget(splitter)
        stack.addWidget(self.sales_input_panel)
        self.sales_input_panel.preview_changed.connect(
            lambda has_preview: stack.setCurrentIndex(int(has_preview))
        )
        self.setLayout(
            create_column(
                toolbar, stack, self.problem_banner, create_label(USAGE_HINT, "quiet"), expanding=stack
            )
        )

    def show_plan(self, plan: Plan) -> None:
        options, model = self.view_options, self.view.sheet_model
        period, measure, class_letters = options.period, options.measure, options.class_letters
        grouping, query = self.session.grouping, self.search_edit.text().strip()
        lines = tuple(line for line, action in self.line_actions.items() if action.isChecked()) or (
            PlanLine.FINAL,
        )
        selection = self.session.get_valid_selection(plan.panel)
        previous = model.sheet
        is_same_tree = previous and previous.plan.panel is plan.panel and self._shown_request[0] == grouping
        if not is_same_tree:
            self._sort_keys = None
        is_new_tree = not (
            is_same_tree
            or (
                previous
                and self._shown_request[0] == grouping
                and previous.plan.panel.keys.equals(plan.panel.keys)
            )
        )
        if is_new_tree:
            self._expanded_nodes = set()
        expanded_nodes, sort_keys = set(self._expanded_nodes), self._sort_keys
        request = grouping, plan, period, measure, class_letters, query, lines, expanded_nodes, id(sort_keys)
        if previous and request == self._shown_request and previous.tree.find_node(selection) in model.nodes:
            self.view.reveal_node(previous.tree.find_node(selection))
            self.chart.show_selection(plan, period, measure)
            return

        def compute_rows(_: Progress) -> tuple[Worksheet, Ints]:
            sheet = build_worksheet(plan, grouping, period, measure, previous)
            node = sheet.tree.find_node(selection)
            if is_new_tree:
                expanded_nodes.update(sheet.tree.find_auto_expanded_nodes())
            expanded_nodes.update(set(sheet.tree.ancestor_paths[node].tolist()) - {node, ROOT_NODE, -1})
            nodes = sheet.list_nodes(
                expanded_nodes, query, compute_class_mask(plan, class_letters), sort_keys
            )
            # Asking for one node of each depth computes that depth here, and not while the grid is painted.
            samples = nodes[np.unique(sheet.node_depths[nodes], return_index=True)[1]]
            for line in (*lines, PlanLine.ADJUSTMENT, PlanLine.FINAL, PlanLine.IS_LOCKED):
                sheet.get_values(line, samples)
            return sheet, nodes

        def show_rows(outcome: tuple[Worksheet, Ints]) -> None:
            sheet, nodes = outcome
            self._shown_request, self._expanded_nodes = request, set(expanded_nodes)
            model.expanded_nodes = None if query or class_letters or len(nodes) == 1 else expanded_nodes
            model.pinned_mask = _find_pinned_nodes(sheet)
            titles = [
                title for ranges in sheet.columns.range_sets for title in format_date_range_titles(ranges)
            ]
            self.view.show_sheet(sheet, nodes, lines, [titles[index] for index in sheet.columns.order])
            self.view.reveal_node(sheet.tree.find_node(selection))
            self.grouping_button.show_columns(
                plan.panel.memoize_result(GroupingButton, partial(find_groupable_columns, plan.panel))
            )
            self.chart.show_selection(plan, period, measure)
            self.reason_combo.add_used_reasons(plan)

        self.worker.start_job(compute_rows, show_rows, self.session.failed.emit)

    def _select_node(self, node: int) -> None:
        assert self.view.sheet_model.sheet
        self.session.set_selection(self.view.sheet_model.sheet.tree.get_selection(node))

    def _toggle_node(self, node: int) -> None:
        self._expanded_nodes ^= {node}
        self._select_node(node)
        self.deferred_refresh.request_refresh()

    def _expand_all(self, is_expanded: bool) -> None:
        self._expanded_nodes = set(range(self.view.selected_block.sheet.tree.depth_offsets[-1] * is_expanded))
        if not is_expanded:
            self._select_node(ROOT_NODE)
        self.deferred_refresh.request_refresh()

    def _sort_rows(self, sign: int) -> None:
        """A ``sign`` of 0 sorts by name."""
        sheet, index = self.view.selected_block.sheet, self.view.currentIndex()
        line, column = self.view.sheet_model.get_line(index.row()), index.column()

        def store_keys(sort_keys: Floats) -> None:
            self._sort_keys = sort_keys
            self.deferred_refresh.request_refresh()

        self.worker.start_job(
            lambda _: (
                sign * sheet.get_values(line, np.arange(len(sheet.node_depths)))[:, column]
                if sign
                else sheet.tree.rank_by_name()
            ),
            store_keys,
            self.session.failed.emit,
        )

    def _commit_edit(
        self, block: CellBlock, build_overrides: Callable[[CellBlock, str], list[Override]]
    ) -> None:
        with self.report_input_errors():
            if overrides := build_overrides(self._rebase_block(block), self.reason_combo.currentText()):
                self.session.set_plan_config(self.plan.plan_config.add_overrides(*overrides))

    def _rebase_block(self, block: CellBlock) -> CellBlock:
        """The grid is refreshed asynchronously, so a quick second gesture may have the plan before the first."""
        options = self.view_options
        sheet = block.sheet
        if sheet.plan is not self.plan:
            sheet = build_worksheet(self.plan, self.session.grouping, options.period, options.measure, sheet)
        if (sheet.columns, sheet.tree) != (block.sheet.columns, block.sheet.tree):
            raise InputError("The worksheet was being refreshed, and nothing was changed. Please try again.")
        return replace(block, sheet=sheet)

    def _apply_typed_text(self, block: CellBlock, text: str) -> None:
        def build_overrides(block: CellBlock, reason: str) -> list[Override]:
            operation, amount = parse_typed_override(text)
            # An adjustment is itself signed, so a signed number replaces it.
            if operation == "add" and set(block.lines) == {PlanLine.ADJUSTMENT}:
                operation = "set"
            return worksheet_edits.change_cells(block, operation, amount, reason)

        self.problem_banner.show_message("")
        self._commit_edit(block, build_overrides)
        self.view.is_entry_refused = bool(self.problem_banner.text())

    def _change_selection(self, operation: OverrideOperation) -> None:
        self._commit_edit(
            self.view.selected_block,
            lambda block, reason: worksheet_edits.change_cells(block, operation, 0, reason),
        )

    def _fill_selection(self, axis: int) -> None:
        self._commit_edit(
            self.view.selected_block, lambda block, reason: worksheet_edits.fill_cells(block, axis, reason)
        )

    def _paste_text(self) -> None:
        with self.report_input_errors():
            texts = worksheet_edits.split_pasted_text(QGuiApplication.clipboard().text())
            block = self.view.selected_block
            if len(texts) > 1 or len(texts[0]) > 1:
                row, column = self.view.anchor_cell
                set_indices = block.sheet.columns.set_indices
                columns = (
                    column + np.flatnonzero(set_indices[column:] == set_indices[column])[: len(texts[0])]
                )
                rows = np.arange(row, self.view.sheet_model.rowCount())[: len(texts)]
                if (len(rows), len(columns)) != (len(texts), len(texts[0])):
                    raise InputError(
                        f"Nothing was changed. The clipboard has {format_count(len(texts), 'row')} and "
                        f"{format_count(len(texts[0]), 'column')}, but only {len(rows)} and {len(columns)} "
                        "remain from the selected cell."
                    )
                block = self.view.build_block(rows, columns)
            self._commit_edit(block, lambda block, reason: worksheet_edits.paste_texts(block, texts, reason))

    def _give_reason(self) -> None:
        with self.report_input_errors():
            block = self._rebase_block(self.view.selected_block)
            self.session.set_plan_config(
                worksheet_edits.change_reasons(block, self.reason_combo.currentText())
            )

    def _export_selection(self) -> None:
        """Export the series under the selected rows. Under a filter, the total stands for the rows that pass it."""
        block, model = self.view.selected_block, self.view.sheet_model
        nodes = block.nodes
        if model.expanded_nodes is None and ROOT_NODE in nodes and block.sheet.tree.series_count > 1:
            nodes = model.nodes[1:]
        series_paths = block.sheet.tree.ancestor_paths[block.sheet.tree.depth_offsets[-1] :]
        series_mask = np.isin(series_paths, nodes).any(axis=1)
        self.sales_input_panel.export_series(
            block.sheet.plan, series_mask, self.view_options.period, self.view_options.measure
        )


def _find_pinned_nodes(sheet: Worksheet) -> Bools:
    """Mark the nodes all of whose series have a pinned model."""
    is_pinned = (
        sheet.plan.result.forecast.sources[sheet.plan.base_plan.source_indices] == ForecastSource.PINNED
    )
    pinned_mask = np.ones(len(sheet.node_depths), bool)
    pinned_mask[sheet.tree.ancestor_paths[sheet.tree.depth_offsets[-1] :][~is_pinned]] = False
    return pinned_mask
