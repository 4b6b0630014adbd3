"""Resolves the names and codes of the countries that have a holiday calendar."""

import gettext
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import pycountry
from holidays.registry import COUNTRIES

from core.common import keywords

# Abbreviations, informal names and former names that ISO 3166-1 does not list.
_COUNTRY_ALIASES = {
    "AE": ("UAE", "Emirates"),
    "BA": ("Bosnia",),
    "CD": ("DRC", "Democratic Republic of the Congo"),
    "CN": ("PRC", "Mainland China"),
    "CV": ("Cape Verde",),
    "GB": ("UK", "Britain", "Great Britain", "Großbritannien"),
    "KR": ("Korea", "Republic of Korea"),
    "MK": ("Macedonia",),
    "MM": ("Burma",),
    "NL": ("Holland",),
    "RU": ("Россия",),
    "SA": ("KSA",),
    "SZ": ("Swaziland",),
    "TL": ("East Timor",),
    "ZA": ("RSA",),
}
# Without their punctuation, these would match NA, the code of Namibia.
_MISSING_VALUE_MARKERS = ("n/a", "n.a.")
_WORD_REPLACEMENTS = {"the": "", "and": "", "st": "saint", "rep": "republic"}


def normalize_region_name(name: str) -> str:
    """Return a lookup key for ``name`` that ignores case, accents, punctuation, "the" and "and"."""
    characters = unicodedata.normalize("NFKD", name.casefold())
    words = re.findall(r"[^\W_]+", "".join(char for char in characters if not unicodedata.combining(char)))
    # A single word can be a code, such as ST or AND.
    return "".join(words if len(words) == 1 else (_WORD_REPLACEMENTS.get(word, word) for word in words))


def build_name_index(entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Index (name, code) ``entries`` by normalized name, omitting each name that has several codes."""
    codes_by_key: dict[str, set[str]] = {}
    for name, code in entries:
        codes_by_key.setdefault(normalize_region_name(name), set()).add(code)
    return {key: codes.pop() for key, codes in codes_by_key.items() if key and len(codes) == 1}


@cache
def get_country_names() -> dict[str, str]:
    """Return the display name of each supported country, by two-letter ISO code."""
    return {
        code: " ".join(keywords.split_words(class_name)).title()
        for class_name, code, *_ in COUNTRIES.values()
    }


def find_country_code(name: str) -> str | None:
    """Return the two-letter ISO code for an ISO code, or for a common or official name in any language."""
    if name.strip("# ").casefold() in _MISSING_VALUE_MARKERS:
        return None
    # Digits are ignored, as in "01 Germany".
    key = normalize_region_name(re.sub(r"\d", "", name))
    if code := _build_english_index().get(key):
        return code
    # Otherwise a short translated name, such as "Nga" or "Anh", could match an unknown code.
    is_code = len(key) <= 3 and name.isascii() and name.isupper()
    return None if is_code else _build_translated_index().get(key)


@cache
def _build_english_index() -> dict[str, str]:
    entries = [*_iter_iso_names(), *((name, code) for code, name in get_country_names().items())]
    # A registry entry starts with the class name, the two-letter code and the three-letter code.
    entries += [(name, identifiers[1]) for identifiers in COUNTRIES.values() for name in identifiers[:3]]
    entries += [(name, code) for code, names in _COUNTRY_ALIASES.items() for name in names]
    return build_name_index(entries)


@cache
def _build_translated_index() -> dict[str, str]:
    """This reads over 100 message catalogs, so it is separate from the English index and built on demand."""
    iso_names = list(_iter_iso_names())
    entries = set()
    for path in Path(pycountry.LOCALES_DIR).glob("*/LC_MESSAGES/iso3166-1.mo"):
        with path.open("rb") as file:
            catalog = gettext.GNUTranslations(file)
        entries |= {(catalog.gettext(name), code) for name, code in iso_names}
    return build_name_index(entries)


def _iter_iso_names() -> Iterator[tuple[str, str]]:
    """Yield (English name, two-letter code) for the ISO 3166-1 names of each supported country."""
    for country in pycountry.countries:
        if country.alpha_2 in get_country_names():
            fields = dict(country)
            for field_name in ("name", "official_name", "common_name"):
                if field_name in fields:
                    yield fields[field_name], country.alpha_2
