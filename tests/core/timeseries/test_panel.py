import numpy as np

from tests.helpers import make_panel


def test_build_training_panel_with_leading_zeros_masks_launch_but_not_intermittent_series():
    launched_sales = [0] * 10 + [5] * 10
    intermittent_sales = [0, 0, 0, 1] * 5
    values = make_panel([launched_sales, intermittent_sales], horizon=1).build_training_panel().values
    assert np.isnan(values).sum(axis=1).tolist() == [10, 0]
