import pytest

from core.features.country_names import get_country_names
from core.features.holiday_regions import HolidayRegion, find_region, find_regions, get_subdivision_names


@pytest.mark.parametrize(
    ("name", "expected_code"),
    [
        ("Czech Republic", "CZ"),
        ("U.A.E.", "AE"),
        ("the Netherlands", "NL"),
        ("Federal Republic of Germany", "DE"),
        ("Trinidad & Tobago", "TT"),
        ("St. Lucia", "LC"),
        ("AND", "AD"),
        ("Guinea-Bissau", "GW"),
        ("Korea, Republic of", "KR"),
        ("ESPANA", "ES"),
        ("Éire", "IE"),
        ("Österreich", "AT"),
        ("日本", "JP"),
        ("Georgia", "GE"),
        ("Georgia, US", "US-GA"),
        ("England", "GB-ENG"),
        ("Scotland", "GB-SCT"),
        ("Bavaria", "DE-BY"),
        ("Baden-Wurttemberg", "DE-BW"),
        ("us-ca", "US-CA"),
        ("ES-CT", "ES-CT"),
    ],
)
def test_find_region_resolves_name(name, expected_code):
    assert find_region(name).code == expected_code


@pytest.mark.parametrize("name", ["Atlantis", "", "12", "DE-XX", "TX", "Central", "Other", "N/A"])
def test_find_region_with_unknown_or_ambiguous_name_returns_none(name):
    assert find_region(name) is None


@pytest.mark.parametrize(
    ("names", "expected_codes"),
    [
        (["CA", "TX"], ["US-CA", "US-TX"]),
        (["CA", "DE"], ["CA", "DE"]),
        (["Georgia", "Ohio"], ["US-GA", "US-OH"]),
        (["France", "Scotland"], ["FR", "GB-SCT"]),
    ],
)
def test_find_regions_resolves_ambiguous_name_from_other_values(names, expected_codes):
    assert [region.code for region in find_regions(names).values()] == expected_codes


def test_find_region_resolves_code_of_every_region():
    for country_code in get_country_names():
        for subdivision_code in (None, *get_subdivision_names(country_code)):
            region = HolidayRegion(country_code, subdivision_code)
            assert find_region(region.code) == region
