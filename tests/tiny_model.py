"""Random weights with the names and the layout of Chronos-2, and a small width."""

from statistics import NormalDist

import numpy as np

from core.models.pretrained.inference import MODEL_PROBABILITIES

WIDTH = 128
HIDDEN_WIDTH = 32
LAYER_COUNT = 2


def generate_tiny_weights(output_scale=1.0):
    """With a small ``output_scale``, the model forecasts a normal distribution around the history's mean."""
    random = np.random.default_rng(0)

    def draw_matrix(output_width, input_width, scale=1.0):
        return random.normal(0, scale / input_width**0.5, (output_width, input_width))

    weights = {"shared.weight": draw_matrix(2, WIDTH), "encoder.final_layer_norm.weight": np.ones(WIDTH)}
    for name, input_width, output_width, scale in (
        ("input", 48, WIDTH, 1),
        ("output", WIDTH, 21 * 16, output_scale),
    ):
        for layer, matrix in {
            "hidden": draw_matrix(HIDDEN_WIDTH, input_width),
            "output": draw_matrix(output_width, HIDDEN_WIDTH, scale),
            "residual": draw_matrix(output_width, input_width, scale),
        }.items():
            weights[f"{name}_patch_embedding.{layer}_layer.weight"] = matrix
            weights[f"{name}_patch_embedding.{layer}_layer.bias"] = random.normal(0, 0.1 * scale, len(matrix))
    normal_quantiles = [NormalDist().inv_cdf(probability) for probability in MODEL_PROBABILITIES]
    weights["output_patch_embedding.output_layer.bias"] += np.repeat(np.arcsinh(normal_quantiles), 16)
    for layer_index in range(LAYER_COUNT):
        prefix = f"encoder.block.{layer_index}.layer"
        for part in range(3):
            weights[f"{prefix}.{part}.layer_norm.weight"] = random.uniform(0.5, 1.5, WIDTH)
        for part in range(2):
            for letter in "qkvo":
                weights[f"{prefix}.{part}.self_attention.{letter}.weight"] = draw_matrix(WIDTH, WIDTH, 0.4)
        weights[f"{prefix}.2.mlp.wi.weight"] = draw_matrix(HIDDEN_WIDTH, WIDTH)
        weights[f"{prefix}.2.mlp.wo.weight"] = draw_matrix(WIDTH, HIDDEN_WIDTH)
    return {name: values.astype(np.float32) for name, values in weights.items()}
