"""The data health report: control totals, and each data-quality notice with its locations and suggested fixes."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLayout, QPlainTextEdit, QPushButton

from core.common.formatting import format_localized
from core.common.notices import MAX_LOCATIONS, Notice, SuggestedFix
from core.ingestion.dataset import Dataset
from core.ingestion.tables.control_totals import ControlTotals
from desktop_app.widgets.controls.basics import (
    STRETCH,
    LayoutChild,
    create_button,
    create_column,
    create_label,
    create_row,
    quote_mnemonics,
    set_object_name,
)

TITLES_BY_CAUSE = {
    "absent_rows": "Gaps",
    "blank_values": "Empty values",
    "credits": "Credits",
    "dead": "Dead series",
    "duplicates": "Duplicates",
    "ended": "Ended series",
    "negatives": "Negative values",
    "outliers": "Outliers",
    "overlap": "Overlapping files",
    "passed_over": "Rows passed over",
    "placeholders": "Periods that have not happened",
    "reassigned": "Reassigned series",
    "repeated_keys": "Repeated keys",
    "same_period": "Rows for the same period",
    "short": "Short series",
    "statuses": "Cancellations and credits",
    "stock_outs": "Stock-outs",
    "shutdowns": "Temporary shutdowns",
    "incomplete_period": "An incomplete last period",
    "unfinished_period": "Unfinished period",
    "unmatched_join": "Unmatched join",
    "unreadable": "Unreadable cells",
}
type FixCallback = Callable[[SuggestedFix], None]


def build_health_layout(dataset: Dataset, on_fix_selected: FixCallback) -> QLayout:
    # Notices whose cause has a title come first.
    notices = sorted(dataset.quality_notices, key=lambda notice: notice.cause not in TITLES_BY_CAUSE)
    notice_layouts = [_build_notice_layout(notice, on_fix_selected) for notice in notices]
    if not notice_layouts:
        notice_layouts.append(create_row(create_label("Nothing to report.", "quiet")))
    return create_column(
        create_label("From the files to the history", "section"),
        _build_control_totals_grid(dataset.control_totals),
        create_label("Data health", "section"),
        *notice_layouts,
    )


def create_fix_buttons(
    suggested_fixes: tuple[SuggestedFix, ...], on_fix_selected: FixCallback
) -> list[QPushButton]:
    buttons = []
    for fix in suggested_fixes:
        button = create_button(quote_mnemonics(fix.label), partial(on_fix_selected, fix))
        buttons.append(set_object_name(button, fix.label))
    return buttons


def _format_control_totals(control_totals: ControlTotals) -> list[tuple[str, str, str]]:
    """Return (reason, row count, total) for the rows read, each exclusion (negated) and the rows used."""
    are_totals_integers = all(
        round(line.total, 2).is_integer()
        for line in (control_totals.source_totals, *control_totals.exclusions)
    )
    total_format = "z,.0f" if are_totals_integers else "z,.2f"
    signed_lines = [
        (control_totals.source_totals, 1),
        *((line, -1) for line in control_totals.exclusions),
        (control_totals.used_totals, 1),
    ]
    return [
        (
            line.reason,
            format_localized(sign * line.row_count),
            format_localized(sign * line.total, total_format),
        )
        for line, sign in signed_lines
    ]


def _build_control_totals_grid(control_totals: ControlTotals) -> QLayout:
    grid = QGridLayout()
    grid.setColumnStretch(0, 1)
    grid.setHorizontalSpacing(18)
    grid.setVerticalSpacing(3)
    grid.setContentsMargins(0, 0, 0, 10)
    rows = [("", "Rows", "Total"), *_format_control_totals(control_totals)]
    for row_index, cell_texts in enumerate(rows):
        variant = "quiet" if row_index == 0 else ""
        for column_index, text in enumerate(cell_texts):
            alignment = Qt.AlignmentFlag.AlignLeft if column_index == 0 else Qt.AlignmentFlag.AlignRight
            grid.addWidget(create_label(text, variant, word_wrap=False), row_index, column_index, alignment)
    return grid


def _build_notice_layout(notice: Notice, on_fix_selected: FixCallback) -> QLayout:
    children: list[LayoutChild] = []
    if notice.cause in TITLES_BY_CAUSE:
        title = f"{TITLES_BY_CAUSE[notice.cause]}: {format_localized(notice.occurrence_count)}"
        children.append(create_label(title, "heading"))
    children.append(create_label(notice.message))
    fix_buttons = create_fix_buttons(notice.suggested_fixes, on_fix_selected)
    if notice.locations:
        location_list = _create_location_list(notice)
        location_list.hide()
        toggle_button = set_object_name(QPushButton("Show where"), f"where {notice.cause}")
        toggle_button.setCheckable(True)
        toggle_button.toggled.connect(location_list.setVisible)
        children += [create_row(*fix_buttons, toggle_button, STRETCH), location_list]
    elif fix_buttons:
        children.append(create_row(*fix_buttons, STRETCH))
    layout = create_column(*children)
    layout.setSpacing(4)
    layout.setContentsMargins(0, 0, 0, 8)
    return layout


def _create_location_list(notice: Notice) -> QPlainTextEdit:
    text = "\n".join(notice.locations)
    if len(notice.locations) == MAX_LOCATIONS:
        text += f"\nThese are the first {MAX_LOCATIONS}."
    location_list = QPlainTextEdit(text, readOnly=True)
    location_list.setAccessibleName(f"Where: {TITLES_BY_CAUSE.get(notice.cause, notice.message)}")
    visible_line_count = min(6, len(notice.locations))
    location_list.setFixedHeight(20 + location_list.fontMetrics().lineSpacing() * visible_line_count)
    return location_list
