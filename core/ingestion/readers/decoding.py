"""Converts the bytes of a text file to UTF-8."""

import codecs
import io
import locale
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

import chardet

from core.common.notices import InputError, Notice, format_list, quote_text

CHUNK_BYTES = 2 << 20
EOF_MARKER = b"\x1a"
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp932", "gb18030", "cp949"]
# A sales file has too few accents to tell these apart. Excel writes the system's code page, so only that is offered.
LATIN_ENCODINGS = ["cp1250", "cp1252", "cp1254", "cp1257"]
# These are offered only for whole words outside ASCII, since a lone byte such as "£" also fits them.
NON_LATIN_ENCODINGS = ["cp1251", "cp1253"]
_NON_LATIN_WORD = re.compile(rb"[\xb8-\xff]{3}")


def iter_utf8_chunks(
    name: str, stream: BinaryIO, encoding: str | None, on_notice: Callable[[Notice], None]
) -> Iterator[bytes]:
    """Yield ``stream`` as UTF-8 without a byte order mark. If ``encoding`` is None, it is detected.

    The text is converted in chunks because the GUI cannot repaint while the interpreter decodes one.
    """
    decoder = None
    source_encoding = encoding or "plain"
    try:
        while chunk := _read_chunk(stream):
            is_first_chunk = stream.tell() == len(chunk)
            # An ASCII chunk does not determine the encoding of later chunks.
            if not decoder and (is_first_chunk or not chunk.isascii()):
                chunk += _read_chunk(stream)
                source_encoding = encoding or _detect_encoding(name, chunk)
                if encoding or source_encoding != "ascii":
                    decoder = codecs.getincrementaldecoder(source_encoding)()
                    if not (encoding or source_encoding.lower().startswith("utf")):
                        on_notice(_build_encoding_notice(name, source_encoding, chunk))
            text = decoder.decode(chunk).encode() if decoder else chunk
            yield text.removeprefix(codecs.BOM_UTF8) if is_first_chunk else text
        if decoder:
            decoder.decode(b"", final=True)
    except (UnicodeError, LookupError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(f"the file cannot be read as {source_encoding} text.", name) from error


def _read_chunk(stream: BinaryIO) -> bytes:
    """Read ``CHUNK_BYTES`` bytes, and then up to as many again to reach the end of the line."""
    return stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES)


def _detect_encoding(name: str, data: bytes) -> str:
    latin_encoding = next(filter(locale.getencoding().__eq__, LATIN_ENCODINGS), "cp1252")
    candidates = [*ENCODINGS, latin_encoding, *(NON_LATIN_ENCODINGS if _NON_LATIN_WORD.search(data) else ())]
    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=candidates)["encoding"]
    if not encoding:
        raise InputError("this is not a text file. Save it as CSV.", name)
    return encoding


def _build_encoding_notice(name: str, encoding: str, data: bytes) -> Notice:
    cells = re.findall(r"[^,;|\t\r\n\"]+", data.decode(encoding, "ignore"))
    examples = dict.fromkeys(quote_text(cell) for cell in cells if not cell.isascii())
    message = (
        f"{name} does not state its alphabet, and is read as {encoding}: {format_list(examples, 3)}. "
        "If that is misspelt, choose another alphabet (--encoding)."
    )
    return Notice("encoding", message)


def convert_to_utf8(
    name: str, data: bytes, encoding: str | None, on_notice: Callable[[Notice], None]
) -> bytes:
    """Return ``data`` as UTF-8 without a trailing ``EOF_MARKER``. Raise ``InputError`` if it is blank."""
    buffer = io.BytesIO()
    buffer.writelines(iter_utf8_chunks(name, io.BytesIO(data), encoding, on_notice))
    text = buffer.getvalue().rstrip(EOF_MARKER)
    if not text or text.isspace():
        raise InputError("the file is empty.", name)
    return text
