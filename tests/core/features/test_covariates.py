import numpy as np
import pytest

from core.features.covariates import impute_missing


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("previous", [2, 4, 4, 9, 9]),
        ("mean", [2, 4, 3, 9, 3]),
        ("rolling", [2, 4, 3, 9, 5]),
        ("zero", [2, 4, 0, 9, 0]),
    ],
)
def test_impute_missing_with_each_method_fills_past_and_future_values(method, expected):
    values = np.float32([[2, 4, np.nan, 9, np.nan]])
    assert impute_missing(values, method, history_length=3).tolist() == [expected]
