from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.features.feature import FeatureRows
from core.features.feature_builder import FeatureBuilder
from core.features.lag_buffer import LagBuffer
from core.features.options import FeatureOptions
from core.timeseries.panel import Event
from tests.helpers import generate_weekly_pattern, make_panel

ALL_FEATURE_OPTIONS = FeatureOptions(
    lags=(1, 3, 7),
    windows=(5,),
    statistics=("mean", "median", "min", "max", "std"),
    expanding=True,
    ewm=(0.3,),
    holt_winters=True,
    fourier=2,
)


def build_features(panel, options=ALL_FEATURE_OPTIONS, target_offset=0):
    """Return the features of the first series by name, with one value for each origin from 1 onwards."""
    origins = np.arange(1, panel.history_length)
    rows = FeatureRows(np.zeros_like(origins), origins, target_periods=origins + target_offset)
    features = FeatureBuilder(panel, options).iter_features(LagBuffer(panel.values, panel.horizon), rows)
    return {feature.name: feature.values for feature in features}


def test_iter_features_with_lags_and_rolling_statistics_matches_pandas():
    panel = make_panel(generate_weekly_pattern(1, 60), 7)
    previous_values = pd.Series(panel.values[0]).shift()
    rolling = previous_values.rolling(5, min_periods=1)
    expected = {
        "lag 3": previous_values.shift(2),
        "lag 7": previous_values.shift(6),
        "expanding mean": previous_values.expanding().mean(),
        "std of last 5": rolling.std(ddof=0),
    }
    expected |= {f"{name} of last 5": rolling.agg(name) for name in ("mean", "median", "min", "max")}
    features = build_features(panel)
    for name, expected_values in expected.items():
        np.testing.assert_allclose(features[name], expected_values[1:], rtol=1e-4, err_msg=name)


def test_iter_features_with_daily_periods_flags_weekends():
    features = build_features(make_panel(generate_weekly_pattern(1, 60), 7))
    assert features["weekend"].tolist() == [day % 7 >= 5 for day in range(1, 60)]


@pytest.mark.parametrize("target_offset", [0, 6, 20])
def test_iter_features_with_sales_modified_from_origin_onwards_is_unchanged(target_offset):
    panel = make_panel(generate_weekly_pattern(1, 800), 21)
    modified_values = np.where(np.arange(800) < 750, panel.values, 9999).astype(np.float32)
    original_features = build_features(panel, target_offset=target_offset)
    modified_features = build_features(replace(panel, values=modified_values), target_offset=target_offset)
    assert len(original_features) > 20
    for name, original_values in original_features.items():
        np.testing.assert_array_equal(original_values[:750], modified_features[name][:750], err_msg=name)


def test_iter_features_with_holiday_window_returns_offsets_from_holiday():
    panel = make_panel(generate_weekly_pattern(1, 20), 1)
    panel = replace(panel, events=(Event("Fair", panel.dates[10:11]),))
    features = build_features(panel, FeatureOptions(holiday_before=2, holiday_after=1))
    np.testing.assert_array_equal(features["periods from the holiday"][6:12], [np.nan, -2, -1, 0, 1, np.nan])


def test_iter_features_with_price_cut_returns_ratio_to_trailing_mean():
    panel = make_panel(generate_weekly_pattern(1, 20), 1, covariates={"price": [[4] * 10 + [3] * 11]})
    assert build_features(panel)["price, change"][8:10].tolist() == [1, 0.75]
