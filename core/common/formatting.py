"""Number formatting for display, with the user's locale separators. Machine-readable output does not use it."""

import math
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

# A ``str.translate`` table from Python's "," and "." to the locale's thousands and decimal separators.
_separator_table: dict[int, str] = {}


def set_number_separators(thousands: str, decimal: str) -> None:
    _separator_table.update({ord(","): thousands, ord("."): decimal})


def format_localized(value: Any, spec: str = ",") -> str:
    """Return ``format(value, spec)`` with the locale's separators. A value that rounds to zero has no plus sign."""
    text = format(value, spec)
    if text.startswith("+") and not text.strip("+0.%"):
        text = text[1:]
    return text.translate(_separator_table)


def get_decimal_separator() -> str:
    return _separator_table.get(ord("."), ".")


def choose_decimal_places(value: float) -> int:
    return 0 if abs(value) >= 100 or value % 1 == 0 else 2


def format_fixed(value: float, decimal_places: int, signed: bool = False) -> str:
    """Format ``value``, rounding half away from zero as spreadsheets do. A non-finite value gives a dash."""
    if not math.isfinite(value):
        return "–"
    sign_option = "+" if signed else ""
    return format_localized(round_half_up(value, decimal_places), f"{sign_option}z,.{decimal_places}f")


def round_half_up(value: float, decimal_places: int) -> Decimal:
    with localcontext(rounding=ROUND_HALF_UP):
        return Decimal(format(Decimal(f"{value:.15g}"), f".{decimal_places}f"))


def format_number(value: float, signed: bool = False) -> str:
    return format_fixed(value, choose_decimal_places(value), signed=signed and value != 0)


def format_percent(value: float, signed: bool = False, decimal_places: int = 1) -> str:
    """Format ``value``, which is already in percent: 12.5 gives "12.5%"."""
    text = format_fixed(value, decimal_places, signed)
    return f"{text}%" if math.isfinite(value) else text


def format_headline_number(value: float, signed: bool = False) -> str:
    """Format ``value`` in full below 100,000, and otherwise to three digits, as in 11.4M."""
    if not abs(value) >= 100_000:
        return format_number(value, signed)
    return f"{'+' if signed and value > 0 else ''}{format_compact_number(value, 3)}"


def format_compact_number(value: float, significant_digits: int = 5) -> str:
    """Format ``value`` with a magnitude suffix: 1500 gives "1.5k"."""
    if math.isnan(value):
        return "–"
    rounded_value = float(f"{round(value, 9):.{significant_digits}g}")
    for magnitude, suffix in ((1e12, "tn"), (1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if abs(rounded_value) >= magnitude:
            return format_localized(rounded_value / magnitude, "g") + suffix
    return format_localized(rounded_value, "zg")
