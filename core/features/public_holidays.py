"""Adds public holidays by country or subdivision, and user-defined events, to a panel."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date

import holidays
import numpy as np

from core.common import keywords
from core.common.arrays import Bools
from core.common.notices import MAX_LOCATIONS, InputError, Notice, format_count, format_list, quote_text
from core.features.holiday_regions import HolidayRegion, find_region, find_regions
from core.timeseries.panel import Event, Panel

AUTO_COUNTRY = "auto"
NO_COUNTRY = "none"
_COUNTRY_KEYWORDS = "country land pays país nation"
_MAX_LISTED_VALUES = 20
# The prefixes and suffixes that the holidays library adds for a rescheduled or unconfirmed date.
_DATE_QUALIFIER_PATTERN = re.compile(
    r"^(Substitute for|Alternative holiday for|Compensatory rest day for|Day off for|Monday following"
    r"|The first working day after) "
    r"| \((observed|estimated|substitute|in lieu)[^()]*\)"
)


@dataclass(frozen=True)
class HolidayConfig:
    """``country`` is a country or subdivision, a column of them, "auto" to detect the column, or "none"."""

    country: str = AUTO_COUNTRY
    # Each event is a pair of a name and an ISO date.
    custom_events: tuple[tuple[str, str], ...] = ()


def find_country_column(panel: Panel, country: str = AUTO_COUNTRY) -> str | None:
    """Return the label column that ``country`` names or, for "auto", the one that holds the countries."""
    if country == NO_COUNTRY:
        return None
    if country == AUTO_COUNTRY:
        return _infer_country_column(panel)
    normalized_name = keywords.normalize_name(country)
    return next((name for name in panel.labels if keywords.normalize_name(name) == normalized_name), None)


def add_holidays(panel: Panel, config: HolidayConfig) -> Panel:
    """Return ``panel`` with the custom events and public holidays of ``config`` appended to its events."""
    first_year, last_year = panel.dates[[0, -1]].astype("datetime64[Y]").astype(int) + 1970
    years = range(first_year - 1, last_year + 2)
    region_masks = _resolve_region_masks(panel, config.country)
    events = _build_events(config.custom_events) + _build_public_holidays(region_masks, years)
    return replace(panel, events=(*panel.events, *events)) if events else panel


def build_calendar_notices(panel: Panel, config: HolidayConfig) -> list[Notice]:
    """Return a notice of the country column's values that have no holiday calendar, if there are any."""
    column = find_country_column(panel, config.country)
    if column is None:
        return []
    values = [value for value, region in _find_column_regions(panel, column).items() if region is None]
    if not values:
        return []
    series_count = int(panel.labels[column].isin(values).sum())
    message = (
        f"No holiday calendar was found for {format_list(map(quote_text, values), _MAX_LISTED_VALUES)} "
        f"in the column {quote_text(column)}, which leaves {format_count(series_count, 'series', 'series')} "
        "without public holidays. Use a name or code such as Germany, DE or DE-BY."
    )
    return [Notice("no_holiday_calendar", message, series_count, tuple(values[:MAX_LOCATIONS]))]


def _infer_country_column(panel: Panel) -> str | None:
    """Prefer a column of mostly known regions, because a keyword also matches names such as "destination"."""
    columns = [name for name in panel.labels if keywords.contains_keyword(name, _COUNTRY_KEYWORDS)]
    for column in columns:
        regions = list(_find_column_regions(panel, column).values())
        if regions.count(None) < len(regions) / 2:
            return column
    return next(
        (name for name in columns if keywords.normalize_name(name) in _COUNTRY_KEYWORDS.split()), None
    )


def _find_column_regions(panel: Panel, column: str) -> dict[str, HolidayRegion | None]:
    """Return the region of each distinct, non-empty value of ``column``."""
    return find_regions([value for value in panel.labels[column].dropna().unique() if value])


def _build_public_holidays(region_masks: dict[HolidayRegion, Bools | None], years: range) -> list[Event]:
    """Subdivisions of one country share an event if they have the same holiday on the same dates."""
    events: dict[tuple[str, str, bytes], Event] = {}
    for region, series_mask in region_masks.items():
        for event in _build_events(_list_occurrences(region, years), series_mask):
            key = (region.country_code, event.name, event.dates.tobytes())
            shared_mask = (
                np.logical_or(events[key].series_mask, series_mask) if key in events else series_mask
            )
            events[key] = replace(event, series_mask=shared_mask)
    return list(events.values())


def _list_occurrences(region: HolidayRegion, years: range) -> list[tuple[str, date]]:
    """Return (name, date) pairs. Names lose their date qualifiers, so that one effect is learnt per holiday."""
    calendar = holidays.country_holidays(
        region.country_code, subdiv=region.subdivision_code, years=years, language="en_US"
    )
    occurrences = (
        (_DATE_QUALIFIER_PATTERN.sub("", name), day)
        for day in sorted(calendar)
        for name in calendar.get_list(day)
    )
    return list(dict.fromkeys(occurrences))


def _build_events(
    occurrences: Iterable[tuple[str, str | date]], series_mask: Bools | None = None
) -> list[Event]:
    """Group (name, date) pairs into one event per name."""
    dates_by_name = defaultdict(list)
    for name, day in occurrences:
        dates_by_name[name].append(day)
    return [
        Event(name, np.array(dates, "datetime64[D]"), series_mask) for name, dates in dates_by_name.items()
    ]


def _resolve_region_masks(panel: Panel, country: str) -> dict[HolidayRegion, Bools | None]:
    """Return a series mask for each region that ``country`` resolves to. None selects all series."""
    if column := find_country_column(panel, country):
        values_by_region = defaultdict(list)
        for value, region in _find_column_regions(panel, column).items():
            if region:
                values_by_region[region].append(value)
        return {
            region: panel.labels[column].isin(values).to_numpy()
            for region, values in values_by_region.items()
        }
    if country in (AUTO_COUNTRY, NO_COUNTRY):
        return {}
    if region := find_region(country):
        return {region: None}
    raise InputError(
        f"{quote_text(country)} is neither a country, such as DE or Germany, nor a subdivision, "
        "such as DE-BY or Bavaria, nor a column of them."
    )
