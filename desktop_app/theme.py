"""Light and dark themes, following the system unless the user selects one. Chart colours are colour-blind safe."""

from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from desktop_app.state.settings import read_setting
from resources import get_resource_path

LIGHT_COLORS = {
    "window": "#f4f6f9", "base": "#ffffff", "text": "#1c2530", "quiet": "#586574", "faint": "#9aa5b1",
    "line": "#d8dee6", "accent": "#0b6bb5", "sidebar": "#1f2b38",
    "error": "#fde5e2", "warning": "#fdf2d3", "success": "#e0f3e8", "history": "#46586b", "link": "#0b6bb5",
    "blue": "#0072b2", "other_blue": "#56b4e9",
}  # fmt: skip
DARK_COLORS = {
    "window": "#1a1f26", "base": "#232a33", "text": "#e6ebf1", "quiet": "#a2aebb", "faint": "#66717e",
    "line": "#39434f", "accent": "#2478bd", "sidebar": "#12161b",
    "error": "#5a2b27", "warning": "#514420", "success": "#21452f", "history": "#b6c2cf", "link": "#6db7f0",
    "blue": "#56b4e9", "other_blue": "#0072b2",
}  # fmt: skip
# The Okabe-Ito palette. The themes swap its two blues, so that the first line contrasts with either background.
LINE_COLORS = ("blue", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "other_blue", "#b8a900")
# Every chart draws a concept in the same colour.
CONCEPT_COLORS = {
    "actuals": "history", "final": "blue", "baseline": "#009e73", "budget": "#e69f00", "last_year": "faint",
    "backtest": "other_blue", "correction": "#d55e00", "event": "#b8a900",
    "stock": "#cc79a7", "safety_stock": "#d55e00",
}  # fmt: skip
THEME_LABELS = {"system": "As the &system", "light": "&Light", "dark": "&Dark"}

_COLOR_SCHEMES_BY_THEME = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
_active_colors = dict(LIGHT_COLORS)


class _ThemeNotifier(QObject):
    changed = Signal()


theme = _ThemeNotifier()


def get_theme_colors() -> dict[str, str]:
    return _active_colors


def resolve_color(name: str) -> str:
    """Return the active theme's colour for ``name``, or ``name`` itself if it is already a colour."""
    return _active_colors.get(name, name)


def get_line_color(line_index: int) -> str:
    return LINE_COLORS[line_index % len(LINE_COLORS)]


def apply_theme() -> None:
    """Apply the theme in the ``theme`` setting to the application, and emit ``theme.changed``."""
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    theme_name = read_setting("theme", "system")
    if not application.styleSheet():
        application.setStyle("Fusion")
    style_hints = application.styleHints()
    # Title bars and native dialogs follow the colour scheme on platforms that support it.
    style_hints.setColorScheme(_COLOR_SCHEMES_BY_THEME.get(theme_name, Qt.ColorScheme.Unknown))
    color_scheme = _COLOR_SCHEMES_BY_THEME.get(theme_name, style_hints.colorScheme())
    colors = DARK_COLORS if color_scheme == Qt.ColorScheme.Dark else LIGHT_COLORS
    _active_colors.update(colors)
    application.setPalette(_build_palette(colors))
    style_sheet = Template(get_resource_path("style.qss").read_text("utf-8"))
    application.setStyleSheet(style_sheet.substitute(colors))
    theme.changed.emit()


def _build_palette(colors: dict[str, str]) -> QPalette:
    Role = QPalette.ColorRole
    roles_by_color_name = {
        "text": (Role.WindowText, Role.Text, Role.ButtonText, Role.ToolTipText),
        "base": (Role.Base, Role.ToolTipBase),
        "window": (Role.AlternateBase,),
        "quiet": (Role.PlaceholderText,),
        "accent": (Role.Highlight, Role.Accent),
        "link": (Role.Link,),
    }
    palette = QPalette(QColor(colors["base"]), QColor(colors["window"]))
    for color_name, roles in roles_by_color_name.items():
        for role in roles:
            palette.setColor(role, QColor(colors[color_name]))
    for role in (Role.WindowText, Role.Text, Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(colors["faint"]))
    palette.setColor(Role.HighlightedText, QColor("white"))
    return palette
