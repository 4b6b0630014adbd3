"""Recognises month and weekday names in any CLDR language. packaging/make_calendar_names.py writes the names."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

# These are recognised from a single abbreviation. Others could be product codes, so they need more evidence.
COMMON_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
MIN_MONTH_COUNT = 3
MIN_FULL_NAME_LENGTH = 5
# Excel and Windows abbreviate March in a way that CLDR does not list.
_WINDOWS_MONTH_NAMES = {"mrz": 3}
_WORD_PATTERN = re.compile(r"[^\d\s/.,'’()-]+")
# Words that join or follow the parts of a date: "5th of May", "5 de mayo", "2024 г.".
_FILLER_WORDS = {"st", "nd", "rd", "th", "er", "of", "de", "del", "d", "г", "года", "р", "r", "tháng", "thg"}


def split_date_words(text: str) -> list[str]:
    """Return the words of ``text`` that can name a month or a weekday."""
    words = _WORD_PATTERN.findall(unicodedata.normalize("NFKC", text).lower().replace("\u0307", ""))
    return [word for word in words if word not in _FILLER_WORDS]


def select_month_numbers(texts: Iterable[str]) -> dict[str, int]:
    """Return month numbers by name, in the common languages and in the one that explains most of ``texts``."""
    phrases = set()
    for words in map(split_date_words, texts):
        phrases |= {*words, " ".join(words)}
    months_by_language = _load_month_numbers()
    common_months = _get_common_month_numbers()

    def count_matches(months: dict[str, int]) -> int:
        matches = phrases & months.keys()
        has_evidence = len({months[name] for name in matches}) >= MIN_MONTH_COUNT or (
            min(map(len, matches), default=0) >= MIN_FULL_NAME_LENGTH
        )
        return len(matches) * has_evidence

    best_months = max(months_by_language.values(), key=count_matches)
    if count_matches(best_months) > len(phrases & common_months.keys()):
        return common_months | best_months
    return common_months


def parse_month_names(texts: Sequence[str]) -> list[int | None]:
    """Return the number (1 to 12) of each of ``texts`` that is only a month's name, such as "Jan" or "1月"."""
    months = select_month_numbers(text for text in texts if not any(map(str.isdigit, text)))

    def parse_name(text: str) -> int | None:
        if match := re.fullmatch(
            r"(?i)(?:tháng|thg) ?(1[0-2]|0?[1-9])|(1[0-2]|0?[1-9]) ?[月월]", text.strip()
        ):
            return int(match[1] or match[2])
        return None if any(map(str.isdigit, text)) else months.get(" ".join(split_date_words(text)))

    return list(map(parse_name, texts))


@cache
def get_weekday_words() -> frozenset[str]:
    names = (" ".join(names["weekdays"]).replace("|", " ") for names in _load_names().values())
    return frozenset(split_date_words(" ".join(names)))


@cache
def _load_names() -> dict[str, dict[str, list[str]]]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


@cache
def _get_common_month_numbers() -> dict[str, int]:
    months_by_language = _load_month_numbers()
    items = (item for language in reversed(COMMON_LANGUAGES) for item in months_by_language[language].items())
    return dict(items) | _WINDOWS_MONTH_NAMES


@cache
def _load_month_numbers() -> dict[str, dict[str, int]]:
    """Return each language's names, with their prefixes of three and four letters where those fit one month."""
    months_by_language = {}
    for language, names in _load_names().items():
        months_by_name = defaultdict(set)
        for month, joined_names in enumerate(names["months"], 1):
            for name in joined_names.split("|"):
                phrase = " ".join(split_date_words(name))
                if phrase and not any(map(str.isdigit, name)):
                    for spelling in (phrase, phrase[:3], phrase[:4]):
                        months_by_name[spelling].add(month)
        months_by_language[language] = {
            name: min(months) for name, months in months_by_name.items() if len(months) == 1
        }
    return months_by_language
