"""Writes the month and weekday names of every CLDR locale, which Babel takes seconds to load, to one small file."""

import json
from pathlib import Path

from babel import Locale, localedata

OUTPUT_PATH = Path(__file__).resolve().parent.parent / "core" / "ingestion" / "tables" / "calendar_names.json"


def collect_calendar_names(language: str) -> dict[str, list[str]]:
    """Return each month's and each weekday's names in all regions of ``language``, joined by "|"."""
    identifiers = [name for name in localedata.locale_identifiers() if name.partition("_")[0] == language]
    locales = [Locale.parse(identifier) for identifier in identifiers]

    def join_names(unit: str, index: int, widths: tuple[str, ...]) -> str:
        names = (
            getattr(locale, unit)[context][width][index]
            for locale in locales
            for context in ("format", "stand-alone")
            for width in widths
        )
        return "|".join(sorted(set(map(str.lower, names))))

    return {
        "months": [join_names("months", month, ("wide", "abbreviated")) for month in range(1, 13)],
        "weekdays": [join_names("days", day, ("wide", "abbreviated", "short")) for day in range(7)],
    }


def main() -> None:
    languages = sorted({identifier.partition("_")[0] for identifier in localedata.locale_identifiers()})
    lines = (
        f'"{language}":{json.dumps(collect_calendar_names(language), ensure_ascii=False, separators=(",", ":"))}'
        for language in languages
    )
    OUTPUT_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
