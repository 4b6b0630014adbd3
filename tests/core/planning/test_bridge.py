import numpy as np

from core.planning.bridge import compute_price_volume_mix


def test_compute_price_volume_mix_matches_worked_example():
    # 200 units at an average price of 3 become 300. The higher-priced series gains them, and its price rises by 1.
    effects = compute_price_volume_mix(
        reference_units=np.array([100.0, 100.0]),
        reference_revenue=np.array([200.0, 400.0]),
        plan_units=np.array([100.0, 200.0]),
        plan_revenue=np.array([200.0, 1000.0]),
    )
    assert effects == {"Volume": 300, "Price": 200, "Mix": 100}
