"""Page geometry, text styles and print colours. Lengths are in tenths of a point on every paint device."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter

from desktop_app.theme import LIGHT_COLORS

UNITS_PER_INCH = 720
# The content is centred, and has the same width on A4 and on Letter.
CONTENT_WIDTH = 4950
VERTICAL_MARGIN = 500
MAX_TEXT_HEIGHT = 4000
ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight
ALIGN_HCENTER = Qt.AlignmentFlag.AlignHCenter
ALIGN_VCENTER = Qt.AlignmentFlag.AlignVCenter
_WORD_WRAP = Qt.TextFlag.TextWordWrap


@dataclass(frozen=True)
class LayoutItem:
    """An indivisible section of a page, ``CONTENT_WIDTH`` wide. The origin of ``draw`` is its top left corner."""

    height: float
    draw: Callable[[QPainter], object]
    keep_with_next: bool = False
    starts_new_page: bool = False
    # An item, such as a table's header, to draw above this one if this one is the first on a page.
    repeated_header: LayoutItem | None = None


@dataclass(frozen=True)
class TextStyle:
    """Measures and draws plain text. ``colour`` is resolved by ``resolve_print_colour``."""

    font_size: int
    colour: str = "text"
    is_bold: bool = False

    @property
    def font(self) -> QFont:
        font = QFont()
        font.setPixelSize(self.font_size)
        font.setBold(self.is_bold)
        font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
        return font

    def measure_width(self, text: str) -> float:
        return QFontMetricsF(self.font).horizontalAdvance(text)

    def measure_height(self, text: str, width: float) -> float:
        """Return the height of ``text`` when it is wrapped to ``width``."""
        rect = QRectF(0, 0, width, MAX_TEXT_HEIGHT)
        return QFontMetricsF(self.font).boundingRect(rect, _WORD_WRAP, text).height()

    def draw_wrapped_text(
        self, painter: QPainter, rect: QRectF, text: str, alignment: Qt.AlignmentFlag = ALIGN_LEFT
    ) -> None:
        self._configure_painter(painter)
        painter.drawText(rect, alignment | _WORD_WRAP, text)

    def draw_elided_text(
        self, painter: QPainter, rect: QRectF, text: str, alignment: Qt.AlignmentFlag = ALIGN_LEFT
    ) -> None:
        """Draw ``text`` on one vertically centred line, and elide its middle if it is wider than ``rect``."""
        self._configure_painter(painter)
        elided_text = QFontMetricsF(self.font).elidedText(
            text, Qt.TextElideMode.ElideMiddle, rect.width() + 1
        )
        flags = alignment | ALIGN_VCENTER | Qt.TextFlag.TextSingleLine | Qt.TextFlag.TextDontClip
        painter.drawText(rect, flags, elided_text)

    def _configure_painter(self, painter: QPainter) -> None:
        painter.setFont(self.font)
        painter.setPen(resolve_print_colour(self.colour))


def resolve_print_colour(colour_name: str, alpha: int = 255) -> QColor:
    """Return the colour for ``colour_name``, which is a theme key or a literal colour.

    Pages always use the light theme, regardless of the window's theme.
    """
    colour = QColor(LIGHT_COLORS.get(colour_name, colour_name))
    colour.setAlpha(alpha)
    return colour
