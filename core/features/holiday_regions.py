"""Resolves text to a region: a country or a subdivision that has a holiday calendar."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import holidays

from core.features.country_names import (
    build_name_index,
    find_country_code,
    get_country_names,
    normalize_region_name,
)

# English names of subdivisions that the holidays library names only in the local language.
_ENGLISH_SUBDIVISION_NAMES = {
    "AT": {"2": "Carinthia", "3": "Lower Austria", "4": "Upper Austria", "6": "Styria", "7": "Tyrol", "9": "Vienna"},
    "CH": {"GE": "Geneva", "GR": "Grisons", "LU": "Lucerne"},
    "DE": {
        "BY": "Bavaria", "HE": "Hesse", "MV": "Mecklenburg-Western Pomerania", "NI": "Lower Saxony",
        "NW": "North Rhine-Westphalia", "RP": "Rhineland-Palatinate", "SN": "Saxony", "ST": "Saxony-Anhalt",
        "TH": "Thuringia",
    },
    "ES": {
        "AN": "Andalusia", "CL": "Castile and León", "CM": "Castile-La Mancha", "CN": "Canary Islands",
        "CT": "Catalonia", "IB": "Balearic Islands", "NC": "Navarre", "PV": "Basque Country",
    },
}  # fmt: skip
# These are names of subdivisions, but more often of sales territories, so they need a country.
_GENERIC_NAME_PATTERN = re.compile(r"((north|south|east|west)(ern)?|central|cent(re|er|ro)|capital)+")


class HolidayRegion(NamedTuple):
    country_code: str
    subdivision_code: str | None = None

    @property
    def code(self) -> str:
        """A code such as "DE" or "DE-BY", which ``find_region`` resolves to this region."""
        return "-".join(filter(None, self))


def find_region(name: str) -> HolidayRegion | None:
    """Resolve text such as "Germany", "DE-BY", "Bavaria" or "Georgia, US".

    A country takes precedence over a subdivision of the same name. A name that several subdivisions share
    resolves only together with its country.
    """
    for country_name, subdivision_name in _iter_qualified_names(name):
        country_code = find_country_code(country_name)
        if country_code and (region := _find_subdivision(country_code, subdivision_name)):
            return region
    if country_code := find_country_code(name):
        return HolidayRegion(country_code)
    key = normalize_region_name(name)
    code = None if _GENERIC_NAME_PATTERN.fullmatch(key) else _build_global_subdivision_index().get(key)
    return HolidayRegion(*code.split("-", 1)) if code else None


def find_regions(names: Sequence[str]) -> dict[str, HolidayRegion | None]:
    """Resolve the distinct values of one column together.

    If ``names`` are not all countries but are all subdivisions of exactly one country, they resolve within it.
    "CA" is therefore California next to "TX", and Canada next to "US".
    """
    if len(names) > 1 and not all(map(find_country_code, names)):
        keys = {normalize_region_name(name) for name in names}
        country_codes = [
            code for code in get_country_names() if keys <= _build_subdivision_index(code).keys()
        ]
        is_generic = all(key.isdigit() or _GENERIC_NAME_PATTERN.fullmatch(key) for key in keys)
        if len(country_codes) == 1 and not is_generic:
            return {name: _find_subdivision(country_codes[0], name) for name in names}
    return {name: find_region(name) for name in names}


def get_subdivision_names(country_code: str) -> dict[str, str]:
    """Return the display name of each subdivision of ``country_code``, by subdivision code."""
    return {
        code: next(filter(_is_full_name, aliases), code)
        for code, aliases in _collect_subdivision_aliases(country_code).items()
    }


def _iter_qualified_names(name: str) -> Iterator[tuple[str, str]]:
    """Yield each way to split ``name`` into (country, subdivision). After a comma, the country can be last."""
    for separator in re.finditer(r"[-–_/,]", name):
        prefix, suffix = name[: separator.start()], name[separator.end() :]
        yield prefix, suffix
        if separator[0] == ",":
            yield suffix, prefix


def _find_subdivision(country_code: str, name: str) -> HolidayRegion | None:
    subdivision_code = _build_subdivision_index(country_code).get(normalize_region_name(name))
    return HolidayRegion(country_code, subdivision_code) if subdivision_code else None


def _is_full_name(alias: str) -> bool:
    """Return False for a number or an abbreviation, such as "13" or "NSW"."""
    return len(alias) > 2 and alias != alias.upper()


@cache
def _collect_subdivision_aliases(country_code: str) -> dict[str, list[str]]:
    """Return the aliases of each subdivision by its code, with any English name first."""
    aliases_by_code = holidays.country_holidays(country_code).get_subdivision_aliases()
    english_names = _ENGLISH_SUBDIVISION_NAMES.get(country_code, {})
    return {
        code: [english_names[code], *aliases] if code in english_names else aliases
        for code, aliases in aliases_by_code.items()
    }


@cache
def _build_subdivision_index(country_code: str) -> dict[str, str]:
    aliases_by_code = _collect_subdivision_aliases(country_code)
    alias_index = build_name_index((name, code) for code, names in aliases_by_code.items() for name in names)
    return alias_index | build_name_index((code, code) for code in aliases_by_code)


@cache
def _build_global_subdivision_index() -> dict[str, str]:
    """Return region codes by the full names of all countries' subdivisions."""
    return build_name_index(
        (name, HolidayRegion(country_code, code).code)
        for country_code in get_country_names()
        for code, aliases in _collect_subdivision_aliases(country_code).items()
        for name in filter(_is_full_name, (code, *aliases))
    )
