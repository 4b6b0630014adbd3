"""Platform setup: standard streams, fonts, and the system libraries without which Qt aborts."""

import ctypes
import io
import os
import subprocess
import sys
from functools import partialmethod
from pathlib import Path

from core.common.notices import InputError
from resources import get_resource_path

# Maps each library that Qt requires to (Debian and Ubuntu package, Fedora package).
REQUIRED_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
X11_LIBRARIES = {
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
}


def configure_standard_streams() -> None:
    """Make ``stdout`` and ``stderr`` safe to write to.

    A windowed build has no console, and a console's encoding may not cover every character in a name.
    """
    if sys.platform == "win32" and sys.stdout is None:
        # Without this flag, every Prophet fit would open a console window.
        subprocess.Popen.__init__ = partialmethod(
            subprocess.Popen.__init__, creationflags=subprocess.CREATE_NO_WINDOW
        )
    for stream_name in ("stdout", "stderr"):
        stream = getattr(sys, stream_name)
        if stream is None:
            setattr(sys, stream_name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def ensure_fonts() -> bool:
    """Load the packaged application's font if the system has none. Return whether text can be rendered."""
    from PySide6.QtGui import QFont, QFontDatabase, QFontMetrics

    def can_render_text() -> bool:
        # Qt lists generic families such as Sans Serif even when no font is installed, so test for a glyph.
        return QFontMetrics(QFont()).inFont("a")

    if not can_render_text():
        for font_path in get_resource_path("fonts").glob("*.ttf"):
            QFontDatabase.addApplicationFont(str(font_path))
    return can_render_text()


def find_qt_startup_error(platform: str = "") -> str | None:
    """Return a message if Qt lacks a display or a system library on Linux, and otherwise None.

    ``platform`` is the name of a Qt platform plugin. If it is empty, it is inferred from the environment.
    """
    if sys.platform != "linux":
        return None
    default_platform = "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    platform = platform or os.environ.get("QT_QPA_PLATFORM") or default_platform
    if platform == "xcb" and not os.environ.get("DISPLAY"):
        return "There is no display to open a window on. `shelfcast run` and `shelfcast inspect` need none."
    libraries = REQUIRED_LIBRARIES | (X11_LIBRARIES if platform == "xcb" else {})
    missing_packages = [packages for library, packages in libraries.items() if not _can_load_library(library)]
    if not missing_packages:
        return None
    debian_packages, fedora_packages = zip(*missing_packages, strict=True)
    return (
        "Qt, which draws the window and the PDF, needs system libraries that are not installed.\n"
        f"  Debian, Ubuntu:  sudo apt install {' '.join(debian_packages)}\n"
        f"  Fedora:          sudo dnf install {' '.join(fedora_packages)}"
    )


def start_headless_qt() -> object:
    """Return a ``QApplication`` that needs no display. The caller must hold a reference to it while drawing."""
    if startup_error := find_qt_startup_error("offscreen"):
        raise InputError(startup_error)
    from PySide6.QtWidgets import QApplication

    arguments = ["shelfcast"]
    # On other systems the default platform plugin needs no display, and only that plugin finds the system fonts.
    if sys.platform == "linux":
        arguments += ["-platform", "offscreen"]
    application = QApplication.instance() or QApplication(arguments)
    if not ensure_fonts():
        raise InputError(
            "The PDF needs a font, and none is installed. Install one, such as fonts-dejavu-core."
        )
    return application


def _can_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
