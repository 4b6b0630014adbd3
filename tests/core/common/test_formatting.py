import pytest

from core.common.formatting import format_fixed


@pytest.mark.parametrize(
    ("value", "decimal_places", "expected"),
    [(-0.37, 0, "0"), (0, 2, "0.00"), (0.5, 0, "+1"), (-100, 0, "-100")],
)
def test_format_fixed_when_signed_gives_a_rounded_zero_no_sign(value, decimal_places, expected):
    assert format_fixed(value, decimal_places, signed=True) == expected
