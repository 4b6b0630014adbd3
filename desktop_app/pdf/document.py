"""Paginates report blocks on A4 or Letter pages, and renders them to a PDF or to images.

Rendering needs a Qt application but no window, and may run on any thread.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from PySide6.QtCore import QBuffer, QMarginsF, QRectF, QSize
from PySide6.QtGui import QImage, QPageSize, QPainter, QPdfWriter

from core.reporting.report.blocks import (
    HeadingBlock,
    OutlookChartBlock,
    Report,
    ReportBlock,
    TableBlock,
    TextBlock,
    TilesBlock,
    TitleBlock,
    WaterfallBlock,
)
from desktop_app.pdf import charts, text
from desktop_app.pdf.style import (
    ALIGN_RIGHT,
    CONTENT_WIDTH,
    UNITS_PER_INCH,
    VERTICAL_MARGIN,
    LayoutItem,
    TextStyle,
    resolve_print_colour,
)

PAGE_SIZE_IDS = {"a4": QPageSize.PageSizeId.A4, "letter": QPageSize.PageSizeId.Letter}
# The items of a bullet list are kept on one page until they reach this height.
MAX_UNBROKEN_LIST_HEIGHT = 1800
FOOTER_STYLE = TextStyle(75, colour="quiet")
PAGE_NUMBER_WIDTH = 700
LAYOUT_BUILDERS: dict[type, Callable[[Any], Iterator[LayoutItem]]] = {
    TitleBlock: text.build_title_items,
    HeadingBlock: text.build_heading_items,
    TextBlock: text.build_paragraph_items,
    TilesBlock: text.build_tile_items,
    TableBlock: text.build_table_items,
    OutlookChartBlock: charts.build_outlook_chart_items,
    WaterfallBlock: charts.build_waterfall_items,
}


def write_pdf(report: Report, path: Path) -> None:
    """Render ``report`` to a buffer and then write it to ``path``, because Qt does not report write errors."""
    pages = _paginate_report(report)
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setTitle(report.config.title)
    writer.setCreator("Shelfcast")
    writer.setResolution(UNITS_PER_INCH)
    writer.setPageSize(QPageSize(PAGE_SIZE_IDS[report.config.paper]))
    writer.setPageMargins(QMarginsF())
    with QPainter(writer) as painter:
        for page_index in range(len(pages)):
            if page_index:
                writer.newPage()
            _draw_page(painter, report, pages, page_index)
    path.write_bytes(buffer.data().data())


def render_page_images(report: Report, width_px: int) -> list[QImage]:
    """Return an image of each page, ``width_px`` pixels wide."""
    pages = _paginate_report(report)
    page_size = _get_page_size(report)
    scale = width_px / page_size.width()
    images = []
    for page_index in range(len(pages)):
        image = QImage(width_px, int(page_size.height() * scale), QImage.Format.Format_RGB32)
        image.fill(resolve_print_colour("base"))
        with QPainter(image) as painter:
            painter.scale(scale, scale)
            _draw_page(painter, report, pages, page_index)
        images.append(image)
    return images


def _get_page_size(report: Report) -> QSize:
    return QPageSize(PAGE_SIZE_IDS[report.config.paper]).sizePixels(UNITS_PER_INCH)


def _paginate_report(report: Report) -> list[list[LayoutItem]]:
    """Return the layout items of each page. No page break follows a ``keep_with_next`` item or splits a short list."""
    (blocks,) = report.sheets.values()
    content_height = _get_page_size(report).height() - 2 * VERTICAL_MARGIN - 60
    pages: list[list[LayoutItem]] = [[]]
    pending_items: list[LayoutItem] = []
    for item, precedes_bullet in _iter_layout_items(blocks):
        pending_items.append(item)
        is_in_short_list = precedes_bullet and _sum_heights(pending_items) < MAX_UNBROKEN_LIST_HEIGHT
        # Rows that are kept together must still fit on one page.
        if (item.keep_with_next or is_in_short_list) and _sum_heights(pending_items) < 0.6 * content_height:
            continue
        first_item = pending_items[0]
        overflows_page = _sum_heights([*pages[-1], *pending_items]) > content_height
        # What has overflowed from the first page does not get a page to itself.
        if pages[-1] and (overflows_page or (first_item.starts_new_page and len(pages) == 1)):
            pages.append([first_item.repeated_header] if first_item.repeated_header else [])
        pages[-1] += pending_items
        pending_items = []
    pages[-1] += pending_items
    return pages


def _iter_layout_items(blocks: list[ReportBlock]) -> Iterator[tuple[LayoutItem, bool]]:
    """Yield each layout item, and whether the block after its own is a bullet."""
    for block, next_block in zip_longest(blocks, blocks[1:]):
        precedes_bullet = isinstance(next_block, TextBlock) and next_block.is_bullet
        for item in LAYOUT_BUILDERS[type(block)](block):
            yield item, precedes_bullet


def _sum_heights(items: Iterable[LayoutItem]) -> float:
    return sum(item.height for item in items)


def _draw_page(painter: QPainter, report: Report, pages: list[list[LayoutItem]], page_index: int) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    page_size = _get_page_size(report)
    left = (page_size.width() - CONTENT_WIDTH) / 2
    footer_rect = QRectF(left, page_size.height() - VERTICAL_MARGIN, CONTENT_WIDTH, 140)
    FOOTER_STYLE.draw_elided_text(painter, footer_rect.adjusted(0, 0, -PAGE_NUMBER_WIDTH, 0), report.footer)
    FOOTER_STYLE.draw_elided_text(painter, footer_rect, f"Page {page_index + 1} of {len(pages)}", ALIGN_RIGHT)
    item_top: float = VERTICAL_MARGIN
    for item in pages[page_index]:
        painter.save()
        painter.translate(left, item_top)
        item.draw(painter)
        painter.restore()
        item_top += item.height
