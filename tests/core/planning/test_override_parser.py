import pytest

from core.common.notices import InputError
from core.planning.override_parser import parse_typed_override


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1,200.5", ("set", 1200.5)), (" +50", ("add", 50)), ("−10 %", ("percent", -10)), ("=-5", ("set", -5))],
)
def test_parse_typed_override_with_valid_text_returns_operation_and_amount(text, expected):
    assert parse_typed_override(text) == expected


@pytest.mark.parametrize("text", ["10%", "", "=6*7", "yes", "nan", "1e300"])
def test_parse_typed_override_with_ambiguous_or_invalid_text_raises_input_error(text):
    with pytest.raises(InputError):
        parse_typed_override(text)
