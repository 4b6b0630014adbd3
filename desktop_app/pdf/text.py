"""Builds the layout items of headings, paragraphs, tiles and tables."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from core.common.arrays import Bools, Floats
from core.reporting.report.blocks import (
    NUMERIC_DTYPE_KINDS,
    HeadingBlock,
    TableBlock,
    TextBlock,
    TilesBlock,
    TitleBlock,
)
from desktop_app.pdf.style import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    CONTENT_WIDTH,
    MAX_TEXT_HEIGHT,
    LayoutItem,
    TextStyle,
    resolve_print_colour,
)

TITLE_STYLE = TextStyle(240, is_bold=True)
HEADING_STYLE = TextStyle(125, colour="accent", is_bold=True)
BODY_STYLE = TextStyle(95)
MUTED_STYLE = TextStyle(90, colour="quiet")
BULLET_STYLE = TextStyle(90)
CELL_STYLE = TextStyle(80)
CAPTION_STYLE = TextStyle(84, colour="quiet")
TILE_VALUE_STYLE = TextStyle(200, is_bold=True)
COMPANY_STYLE = TextStyle(110, colour="accent", is_bold=True)
LOGO_WIDTH = 1200
LOGO_HEIGHT = 400
BULLET_INDENT = 130
TILE_SPACING = 60
TILE_PADDING = 80
CELL_PADDING = 40
ROW_PADDING = 18
ROW_BORDER_WIDTH = 5
MAX_CELL_TEXT_HEIGHT = 1500
# Before the table is scaled to the page, a text column is not wrapped to less than this width.
MIN_WRAP_WIDTH = 700
MAX_STRETCH = 2
# This many body rows are kept together at each end of a table.
MIN_ROWS_WITH_HEADER = 3
# A table with no more rows than this is never split.
MAX_UNBROKEN_ROWS = 22


def build_title_items(block: TitleBlock) -> Iterator[LayoutItem]:
    config = block.config
    logo = QImage.fromData(base64.b64decode(config.logo))
    text_width = CONTENT_WIDTH - (0 if logo.isNull() else LOGO_WIDTH + TILE_PADDING)
    title_top = 160 if config.company else 0
    title_height = TITLE_STYLE.measure_height(config.title, text_width)
    subtitle_top = max(title_top + title_height, 0 if logo.isNull() else LOGO_HEIGHT) + 30
    subtitle_height = CELL_STYLE.measure_height(block.subtitle, CONTENT_WIDTH)

    def draw_title(painter: QPainter) -> None:
        COMPANY_STYLE.draw_elided_text(painter, QRectF(0, 0, text_width, 140), config.company)
        TITLE_STYLE.draw_wrapped_text(painter, QRectF(0, title_top, text_width, title_height), config.title)
        subtitle_rect = QRectF(0, subtitle_top, CONTENT_WIDTH, subtitle_height)
        replace(CELL_STYLE, colour="quiet").draw_wrapped_text(painter, subtitle_rect, block.subtitle)
        if not logo.isNull():
            size = logo.size().scaled(LOGO_WIDTH, LOGO_HEIGHT, Qt.AspectRatioMode.KeepAspectRatio)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(QRectF(CONTENT_WIDTH - size.width(), 0, size.width(), size.height()), logo)

    yield LayoutItem(height=subtitle_top + subtitle_height, draw=draw_title)


def build_heading_items(block: HeadingBlock) -> Iterator[LayoutItem]:
    style = HEADING_STYLE
    top_margin = 150
    text_height = style.measure_height(block.text, CONTENT_WIDTH)

    def draw_heading(painter: QPainter) -> None:
        style.draw_wrapped_text(painter, QRectF(0, top_margin, CONTENT_WIDTH, text_height), block.text)

    yield LayoutItem(
        height=top_margin + text_height + 50,
        draw=draw_heading,
        keep_with_next=True,
        starts_new_page=block.starts_new_page,
    )


def build_paragraph_items(block: TextBlock) -> Iterator[LayoutItem]:
    """Yield one item, whose text is clipped to half a page."""
    style = _get_paragraph_style(block)
    indent = BULLET_INDENT if block.is_bullet else 0
    marker = "•" if block.is_bullet else ""
    bottom_margin = 40 if block.is_bullet else 80
    text_width = CONTENT_WIDTH - indent
    text_height = min(style.measure_height(block.text, text_width), MAX_TEXT_HEIGHT)

    def draw_paragraph(painter: QPainter) -> None:
        style.draw_wrapped_text(painter, QRectF(0, 0, BULLET_INDENT, text_height), marker)
        style.draw_wrapped_text(painter, QRectF(indent, 0, text_width, text_height), block.text)

    yield LayoutItem(height=text_height + bottom_margin, draw=draw_paragraph, keep_with_next=block.is_muted)


def _get_paragraph_style(block: TextBlock) -> TextStyle:
    if block.is_muted:
        return MUTED_STYLE
    return BULLET_STYLE if block.is_bullet else BODY_STYLE


def build_tile_items(block: TilesBlock) -> Iterator[LayoutItem]:
    """Yield one row of equal tiles. A font shrinks if one of its texts would not fit."""
    tiles = block.tiles
    tile_count = max(len(tiles), 2)
    tile_width = (CONTENT_WIDTH - TILE_SPACING * (tile_count - 1)) / tile_count
    text_width = tile_width - 2 * TILE_PADDING

    def fit_style(style: TextStyle, texts: list[str]) -> TextStyle:
        scale = 0.97 * text_width / max(1, *map(style.measure_width, texts))
        return replace(style, font_size=int(style.font_size * min(1, scale)))

    caption_style = fit_style(CAPTION_STYLE, [tile.caption for tile in tiles])
    value_style = fit_style(TILE_VALUE_STYLE, [tile.value for tile in tiles])
    note_style = fit_style(CAPTION_STYLE, [tile.note for tile in tiles])

    def draw_tiles(painter: QPainter) -> None:
        for index, tile in enumerate(tiles):
            tile_left = index * (tile_width + TILE_SPACING)
            text_left = tile_left + TILE_PADDING
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(resolve_print_colour("window"))
            painter.drawRoundedRect(QRectF(tile_left, 120, tile_width, 660), 50, 50)
            caption_style.draw_elided_text(painter, QRectF(text_left, 180, text_width, 130), tile.caption)
            value_style.draw_elided_text(painter, QRectF(text_left, 320, text_width, 260), tile.value)
            note_style.draw_elided_text(painter, QRectF(text_left, 590, text_width, 130), tile.note)

    yield LayoutItem(height=900, draw=draw_tiles)


@dataclass(frozen=True, eq=False)
class _TableLayout:
    """The geometry of a table's columns, and the text style that fits them."""

    column_offsets: Floats
    column_widths: Floats
    numeric_mask: Bools
    cell_style: TextStyle


def build_table_items(block: TableBlock) -> Iterator[LayoutItem]:
    """Yield the header, an item per row, and a bottom margin. The header is repeated on each page."""
    frame = block.frame
    headers = [str(header) for header in frame]
    columns = [block.format_cells(frame[header]) for header in frame]
    numeric_mask = np.array([dtype.kind in NUMERIC_DTYPE_KINDS for dtype in frame.dtypes])
    layout = _compute_table_layout(headers, columns, numeric_mask)

    header_style = replace(layout.cell_style, is_bold=True)
    header_item = replace(_build_row_item(layout, headers, header_style, is_header=True), keep_with_next=True)
    yield header_item
    for row_number, texts in enumerate(zip(*columns, strict=True), start=1):
        is_last_row = row_number == len(frame)
        is_near_end = not MIN_ROWS_WITH_HEADER <= row_number <= len(frame) - MIN_ROWS_WITH_HEADER
        row_style = replace(layout.cell_style, is_bold=row_number - 1 in block.total_rows)
        yield replace(
            _build_row_item(layout, texts, row_style, is_header=False),
            repeated_header=header_item,
            keep_with_next=(is_near_end or len(frame) <= MAX_UNBROKEN_ROWS) and not is_last_row,
        )
    yield LayoutItem(height=100, draw=lambda _: None)


def _compute_table_layout(headers: list[str], columns: list[list[str]], numeric_mask: Bools) -> _TableLayout:
    """Wrap the text columns so that the numeric ones fit. If the table is still too wide, shrink the font."""
    bold_style = replace(CELL_STYLE, is_bold=True)
    content_widths = [
        max(map(bold_style.measure_width, [*header.split(), *texts]))
        for header, texts in zip(headers, columns, strict=True)
    ]
    required_widths = 2 * CELL_PADDING + np.array(content_widths)
    unwrapped_widths = np.maximum(
        required_widths, [2 * CELL_PADDING + bold_style.measure_width(header) for header in headers]
    )
    if unwrapped_widths.sum() <= CONTENT_WIDTH:
        required_widths = unwrapped_widths
    text_column_count = int((~numeric_mask).sum())
    remaining_width = float(CONTENT_WIDTH - required_widths[numeric_mask].sum())
    wrap_width = max(remaining_width / max(1, text_column_count), MIN_WRAP_WIDTH)
    if required_widths.sum() <= CONTENT_WIDTH:
        wrap_width = CONTENT_WIDTH
    wrap_widths = np.maximum(wrap_width, np.minimum(required_widths / 4, 2 * MIN_WRAP_WIDTH))
    widths = np.where(numeric_mask, required_widths, np.minimum(required_widths, wrap_widths))
    font_scale = min(1, 0.98 * CONTENT_WIDTH / widths.sum())
    widths = widths * min(CONTENT_WIDTH / widths.sum(), MAX_STRETCH)
    return _TableLayout(
        column_offsets=np.cumsum(widths) - widths,
        column_widths=widths,
        numeric_mask=numeric_mask,
        cell_style=replace(CELL_STYLE, font_size=int(CELL_STYLE.font_size * font_scale)),
    )


def _build_row_item(
    layout: _TableLayout, texts: Sequence[str], style: TextStyle, *, is_header: bool
) -> LayoutItem:
    """Return a row, which is shaded if it is the header or a total."""
    table_width = layout.column_widths.sum()
    text_widths = layout.column_widths - CELL_PADDING
    text_height = max(
        style.measure_height(text, width) for text, width in zip(texts, text_widths, strict=True)
    )
    row_height = 2 * ROW_PADDING + min(MAX_CELL_TEXT_HEIGHT, text_height)
    vertical_alignment = Qt.AlignmentFlag.AlignBottom if is_header else Qt.AlignmentFlag.AlignTop

    def draw_row(painter: QPainter) -> None:
        if style.is_bold:
            painter.fillRect(
                QRectF(0, 0, table_width, row_height),
                resolve_print_colour("line" if is_header else "window"),
            )
        if not is_header:
            border_rect = QRectF(0, row_height - ROW_BORDER_WIDTH, table_width, ROW_BORDER_WIDTH)
            painter.fillRect(border_rect, resolve_print_colour("line"))
        cells = zip(texts, layout.column_offsets, text_widths, layout.numeric_mask, strict=True)
        for text, column_offset, text_width, is_numeric in cells:
            text_left = column_offset if is_numeric else column_offset + CELL_PADDING
            text_rect = QRectF(text_left, ROW_PADDING, text_width, row_height - 2 * ROW_PADDING)
            horizontal_alignment = ALIGN_RIGHT if is_numeric else ALIGN_LEFT
            style.draw_wrapped_text(painter, text_rect, text, horizontal_alignment | vertical_alignment)

    return LayoutItem(height=row_height, draw=draw_row)
