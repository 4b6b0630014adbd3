"""The batched linear regression, compared with scikit-learn, which fits one series at a time."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

from core.models.regression.linear import Linear
from tests.helpers import generate_weekly_pattern, make_panel, predict

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("penalty", "reference_factory"),
    [
        ("ordinary", lambda row_count: LinearRegression()),
        ("ridge", lambda row_count: Ridge(3)),
        ("lasso", lambda row_count: ElasticNet(3 / row_count, l1_ratio=1, tol=1e-8)),
        ("elastic_net", lambda row_count: ElasticNet(3 / row_count, l1_ratio=0.5, tol=1e-8)),
    ],
)
def test_linear_with_missing_values_and_covariate_matches_scikit_learn(penalty, reference_factory):
    values = generate_weekly_pattern(3)
    values[1, :30] = np.nan
    values[2, ::5] = np.nan
    panel = make_panel(values, 7, covariates={"price": np.random.default_rng(2).uniform(1, 3, (3, 147))})
    model = Linear(penalty=penalty, strength=3)
    for series_index, forecast in enumerate(predict(model, panel)):
        design_matrix = model.build_design(panel).build_series_block(series_index).build_matrix(0)
        observed_mask = ~np.isnan(values[series_index])
        actuals = values[series_index, observed_mask]
        reference_model = reference_factory(len(actuals))
        reference_model.fit(design_matrix[:140][observed_mask], actuals / actuals.std())
        expected = reference_model.predict(design_matrix[140:]) * actuals.std()
        np.testing.assert_allclose(forecast, expected, rtol=2e-3)
