import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

from core.common.progress import Progress
from core.models.pretrained.graph import build_graph
from core.models.pretrained.inference import create_session, predict_quantiles
from tests.tiny_model import LAYER_COUNT, generate_tiny_weights

WEIGHTS = generate_tiny_weights()
HORIZON = 20
LOAD_SESSION_SCRIPT = "from core.models.pretrained.installation import load_session; load_session()"


def apply_residual_block(inputs, name):
    def apply_dense(values, layer):
        return values @ WEIGHTS[f"{name}.{layer}_layer.weight"].T + WEIGHTS[f"{name}.{layer}_layer.bias"]

    return apply_dense(np.maximum(apply_dense(inputs, "hidden"), 0), "output") + apply_dense(
        inputs, "residual"
    )


def apply_norm(state, name):
    return state / np.sqrt((state**2).mean(axis=-1, keepdims=True) + 1e-6) * WEIGHTS[f"{name}.weight"]


def apply_attention(state, prefix, is_attended, has_positions):
    """``state`` is sequences × items × width. Positions rotate each head's two halves as complex numbers."""
    normalised = apply_norm(state, f"{prefix}.layer_norm")
    queries, keys, values = (
        (normalised @ WEIGHTS[f"{prefix}.self_attention.{letter}.weight"].T).reshape(*state.shape[:2], -1, 64)
        for letter in "qkv"
    )
    rotations = np.exp(
        1j * has_positions * np.arange(state.shape[1])[:, None, None] / 1e4 ** (np.arange(32) / 32)
    )
    queries, keys = ((vectors[..., :32] + 1j * vectors[..., 32:]) * rotations for vectors in (queries, keys))
    scores = np.einsum("sqhd,skhd->shqk", queries, keys.conj()).real - 1e9 * ~is_attended[:, None, None]
    attended = np.einsum("shqk,skhd->sqhd", softmax(scores, axis=-1), values).reshape(state.shape)
    return state + attended @ WEIGHTS[f"{prefix}.self_attention.o.weight"].T


def compute_expected_quantiles(variates):
    """The architecture in plain NumPy, for one series with 48 periods of context."""
    means, deviations = (
        function(variates[:, :48], axis=1, keepdims=True) for function in (np.nanmean, np.nanstd)
    )
    scaled = np.pad(np.arcsinh((variates - means) / deviations), ((0, 0), (0, 12)), constant_values=np.nan)
    features = np.broadcast_arrays(np.arange(-48, 32) / 8192, np.nan_to_num(scaled), ~np.isnan(scaled))
    patches = np.concatenate([feature.reshape(len(variates), 5, 16) for feature in features], axis=2)
    state = np.insert(
        apply_residual_block(patches, "input_patch_embedding"), 3, WEIGHTS["shared.weight"][1], axis=1
    )
    is_attended = np.pad(patches[:, :3, 32:].any(axis=2), ((0, 0), (0, 3)), constant_values=True)
    for layer_index in range(LAYER_COUNT):
        prefix = f"encoder.block.{layer_index}.layer"
        state = apply_attention(state, f"{prefix}.0", is_attended, has_positions=True)
        state = apply_attention(
            state.swapaxes(0, 1), f"{prefix}.1", is_attended.T, has_positions=False
        ).swapaxes(0, 1)
        hidden = apply_norm(state, f"{prefix}.2.layer_norm") @ WEIGHTS[f"{prefix}.2.mlp.wi.weight"].T
        state = state + np.maximum(hidden, 0) @ WEIGHTS[f"{prefix}.2.mlp.wo.weight"].T
    output = apply_residual_block(
        apply_norm(state[0, 4:], "encoder.final_layer_norm"), "output_patch_embedding"
    )
    return np.sinh(np.hstack(output.reshape(2, 21, 16))[:, :HORIZON]) * deviations[0] + means[0]


def generate_variates(series_count, variate_count):
    """The target has a missing patch. A third variate is a past covariate."""
    variates = np.random.default_rng(0).normal(100, 10, (series_count, variate_count, 48 + HORIZON))
    variates[:, ::2, 48:] = np.nan
    variates[:, 0, 14:34] = np.nan
    return variates


def predict_with_graph(variates, is_quantised):
    session = create_session(build_graph(WEIGHTS, is_quantised, Progress()))
    return predict_quantiles(session, variates, HORIZON, Progress())


@pytest.mark.parametrize("variate_count", [1, 3])
@pytest.mark.parametrize(("is_quantised", "tolerance"), [(False, 1e-5), (True, 0.08)])
def test_predict_quantiles_matches_plain_implementation(variate_count, is_quantised, tolerance):
    variates = generate_variates(2, variate_count)
    expected = np.stack([compute_expected_quantiles(series) for series in variates], axis=1)
    errors = abs(predict_with_graph(variates, is_quantised) - expected)
    assert errors.mean() < tolerance * abs(expected - 100).mean()


def test_predict_quantiles_does_not_depend_on_other_series_or_on_leading_missing_values():
    variates = generate_variates(3, 2)
    variates[1] **= 3
    variates[0, 0, :5] = np.nan
    alone = predict_with_graph(variates[:1, :, 5:], is_quantised=True)
    np.testing.assert_allclose(predict_with_graph(variates, is_quantised=True)[:, :1], alone, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux", reason="The device id is under the home directory only on Linux."
)
def test_load_session_stores_no_telemetry_state(tiny_model_path, tmp_path):
    environment = {
        "HOME": str(tmp_path),
        "SHELFCAST_MODEL_DIRECTORY": os.environ["SHELFCAST_MODEL_DIRECTORY"],
    }
    subprocess.run([sys.executable, "-c", LOAD_SESSION_SCRIPT], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
