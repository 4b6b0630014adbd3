"""Reads a company's logo for the reports."""

import base64
from pathlib import Path

from PySide6.QtCore import QBuffer, QSize, Qt
from PySide6.QtGui import QImage, QImageReader, QImageWriter, QPainter

from core.common.notices import InputError

MAX_LOGO_SIZE = QSize(900, 300)
MAX_SOURCE_PIXELS = 40_000_000


def read_logo(path: Path) -> str:
    """Return the PNG or JPEG image at ``path`` as a small PNG in Base64, without its metadata."""
    reader = QImageReader(str(path))
    reader.setDecideFormatFromContent(True)
    reader.setAutoTransform(True)
    is_supported = reader.format().data() in (b"png", b"jpeg")
    if is_supported and reader.size().width() * reader.size().height() > MAX_SOURCE_PIXELS:
        raise InputError(f"the image has more than {MAX_SOURCE_PIXELS // 10**6} million pixels.", path.name)
    source = reader.read() if is_supported else QImage()
    if source.isNull():
        raise InputError("it cannot be read as a PNG or JPEG image.", path.name)
    if source.size().boundedTo(MAX_LOGO_SIZE) != source.size():
        source = source.scaled(
            MAX_LOGO_SIZE, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )
    image = QImage(source.size(), QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        painter.drawImage(image.rect(), source)
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    QImageWriter(buffer, b"png").write(image)
    return base64.b64encode(buffer.data().data()).decode()
