from dataclasses import replace

import numpy as np
import pytest

from core.common.progress import Progress
from core.models.base import FittedModel
from core.models.forecast import Forecast
from core.preprocessing.corrections import Corrections
from core.reporting.promotion_uplift import compute_promotion_uplift
from tests.helpers import make_panel


class LinearResponseFit(FittedModel):
    def predict(self, panel, progress):
        return 100 + 10 * panel.covariates[0].build_dense_array()[:, panel.history_length :]


@pytest.mark.parametrize(
    ("name", "past_values", "labels", "expected"),
    [
        ("promo", [1, 1, 0, 1, 1], (), [20, 10]),
        ("promo", [1, 1, 3, 1, 2], (), [10, 0]),
        ("promo", [2, 0, 2, 1, 2], ("display", "flyer", "none"), [0, -10]),
        ("temperature", [1, 1, 0, 1, 1], (), [0, 0]),
    ],
    ids=["zero", "median", "most frequent label", "not a promotion"],
)
def test_compute_promotion_uplift_is_relative_to_the_unpromoted_value(name, past_values, labels, expected):
    panel = make_panel([100] * 5, 2, covariates={name: [[*past_values, 2, 1]]})
    panel = replace(panel, covariates=(replace(panel.covariates[0], labels=labels),))
    forecast = Forecast(np.array([[120.0, 110]]), np.zeros(1, int), LinearResponseFit(), np.ones(1, bool))
    assert compute_promotion_uplift(forecast, panel, Corrections(), Progress()).tolist() == [expected]
