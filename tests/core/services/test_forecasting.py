from dataclasses import replace

import pytest

from core.features.public_holidays import HolidayConfig
from core.pipeline.config import ForecastConfig
from core.services.forecasting import ForecastService
from tests.helpers import generate_shop_sales, load_directory, write_csv_files


@pytest.mark.parametrize(
    ("changes", "is_cache_reused"),
    [
        ({"requested_window_count": 2, "selected_model": "auto"}, True),
        ({"metric": "mae"}, False),
        ({"holidays": HolidayConfig("DE")}, False),
    ],
)
def test_forecast_cache_is_replaced_only_when_an_input_of_the_fits_changes(
    tmp_path, changes, is_cache_reused
):
    service = ForecastService(load_directory(write_csv_files(tmp_path, sales=generate_shop_sales())))
    first_cache = service.get_forecast_cache(ForecastConfig())
    assert (
        service.get_forecast_cache(replace(ForecastConfig(), **changes)) is first_cache
    ) == is_cache_reused
