"""Builds the ONNX graph of Chronos-2 from its published weights.

The encoder's state is series × variates × tokens × width. Each layer attends over the tokens of a variate, then over
the variates of a token, and then applies a feed-forward network. A token is a patch of PATCH_LENGTH periods.
"""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np

from core.common.arrays import Floats
from core.common.progress import Progress

PATCH_LENGTH = 16
HEAD_WIDTH = 64
NORM_EPSILON = 1e-6
OPSET_VERSION = 23
# The domain of ONNX Runtime's own operators.
RUNTIME_DOMAIN = "com.microsoft"
# With weights of seven bits, the 16-bit products of processors without VNNI instructions cannot overflow.
MAX_WEIGHT_CODE = 63
MAX_ACTIVATION_CODE = 127
ACTIVATION_ZERO_POINT = 128


def build_graph(weights: Mapping[str, Floats], is_quantised: bool, progress: Progress) -> bytes:
    """Return the serialised model. ``weights`` has the names of the published checkpoint.

    Its inputs are described in ``inference.py``. Its output is series × future tokens × (quantiles · PATCH_LENGTH).
    """
    from onnx import TensorProto, helper

    builder = _GraphBuilder(weights, is_quantised)
    embeddings = builder.add_residual_block("patches", "input_patch_embedding", can_quantise=True)
    state = builder.add_node("Where", "is_separator", weights["shared.weight"][1], embeddings)
    layer_count = sum(name.endswith("mlp.wi.weight") for name in weights)
    for layer_index in range(layer_count):
        progress.report_fraction(layer_index / layer_count)
        prefix = f"encoder.block.{layer_index}.layer"
        state = builder.add_node("Add", state, builder.add_time_attention(state, f"{prefix}.0"))
        if layer_index == layer_count - 1:
            # No later step mixes tokens, so those of the history are no longer needed.
            state = builder.add_node("Gather", state, "future_tokens", axis=2)
        variate_mask = "future_variate_mask" if layer_index == layer_count - 1 else "variate_mask"
        state = builder.add_node(
            "Add", state, builder.add_variate_attention(state, f"{prefix}.1", variate_mask)
        )
        state = builder.add_node("Add", state, builder.add_feed_forward(state, f"{prefix}.2"))
    target_state = builder.add_node("Gather", state, np.array(0), axis=1)
    output = builder.add_residual_block(
        builder.add_norm(target_state, "encoder.final_layer_norm"),
        "output_patch_embedding",
        can_quantise=False,
    )
    input_types = {
        **dict.fromkeys(("patches", "cosines", "sines"), TensorProto.FLOAT),
        **dict.fromkeys(("time_mask", "variate_mask", "future_variate_mask"), TensorProto.FLOAT),
        **dict.fromkeys(("is_separator", "is_univariate"), TensorProto.BOOL),
        **dict.fromkeys(("positions", "future_tokens"), TensorProto.INT64),
    }
    graph = builder.finish_graph(output, input_types)
    opsets = [helper.make_opsetid("", OPSET_VERSION)]
    model = helper.make_model(
        graph,
        opset_imports=[*opsets, helper.make_opsetid(RUNTIME_DOMAIN, 1)],
        ir_version=helper.find_min_ir_version_for(opsets),
    )
    return model.SerializeToString()


class _GraphBuilder:
    """Each ``add_`` method appends nodes, and returns the name of their output."""

    def __init__(self, weights: Mapping[str, Floats], is_quantised: bool) -> None:
        self._weights = weights
        self._is_quantised = is_quantised
        self._width = weights["shared.weight"].shape[1]
        self._names = (f"value_{index}" for index in count())
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """An array in ``inputs`` becomes a constant."""
        from onnx import helper, numpy_helper

        input_names = []
        for value in inputs:
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
                value = self._constants[-1].name
            input_names.append(value)
        self._nodes.append(helper.make_node(operator, input_names, [next(self._names)], **attributes))
        return self._nodes[-1].output[0]

    def finish_graph(self, output: str, input_types: Mapping[str, int]) -> Any:
        from onnx import TensorProto, helper

        inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in input_types.items()]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        return helper.make_graph(self._nodes, next(self._names), inputs, outputs, self._constants)

    def add_norm(self, state: str, name: str) -> str:
        return self.add_node("RMSNormalization", state, self._weights[f"{name}.weight"], epsilon=NORM_EPSILON)

    def add_residual_block(self, inputs: str, name: str, can_quantise: bool) -> str:
        def add_dense(values: str, layer: str, can_quantise: bool = False) -> str:
            matrix = self._weights[f"{name}.{layer}.weight"].T
            if can_quantise:
                (product,) = self._add_products(values, matrix, is_nonnegative=True)
            else:
                product = self.add_node("MatMul", values, matrix)
            return self.add_node("Add", product, self._weights[f"{name}.{layer}.bias"])

        hidden = self.add_node("Relu", add_dense(inputs, "hidden_layer"))
        output = add_dense(hidden, "output_layer", can_quantise)
        return self.add_node("Add", output, add_dense(inputs, "residual_layer"))

    def add_time_attention(self, state: str, prefix: str) -> str:
        sequences = self._add_flattening(self.add_norm(state, f"{prefix}.layer_norm"))
        attended = self._add_attention(sequences, prefix, "time_mask", has_positions=True)
        return self.add_node("Reshape", attended, self.add_node("Shape", state))

    def add_variate_attention(self, state: str, prefix: str, mask: str) -> str:
        normalised = self.add_norm(state, f"{prefix}.layer_norm")

        def add_univariate_branch() -> str:
            # A lone variate attends only to itself, which leaves the product of two matrices.
            value_matrix, output_matrix = self._get_attention_matrices(prefix, "vo")
            return self._add_products(normalised, value_matrix @ output_matrix)[0]

        def add_multivariate_branch() -> str:
            by_token = self.add_node("Transpose", normalised, perm=[0, 2, 1, 3])
            attended = self._add_attention(self._add_flattening(by_token), prefix, mask, has_positions=False)
            reshaped = self.add_node("Reshape", attended, self.add_node("Shape", by_token))
            return self.add_node("Transpose", reshaped, perm=[0, 2, 1, 3])

        return self.add_node(
            "If",
            "is_univariate",
            then_branch=self._build_branch(add_univariate_branch),
            else_branch=self._build_branch(add_multivariate_branch),
        )

    def add_feed_forward(self, state: str, prefix: str) -> str:
        normalised = self.add_norm(state, f"{prefix}.layer_norm")
        (hidden,) = self._add_products(normalised, self._weights[f"{prefix}.mlp.wi.weight"].T)
        output_matrix = self._weights[f"{prefix}.mlp.wo.weight"].T
        return self._add_products(hidden, output_matrix, is_nonnegative=True)[0]

    def _build_branch(self, add_nodes: Callable[[], str]) -> Any:
        outer_graph = self._nodes, self._constants
        self._nodes, self._constants = [], []
        branch = self.finish_graph(add_nodes(), {})
        self._nodes, self._constants = outer_graph
        return branch

    def _get_attention_matrices(self, prefix: str, letters: str) -> list[Floats]:
        return [self._weights[f"{prefix}.self_attention.{letter}.weight"].T for letter in letters]

    def _add_flattening(self, state: str) -> str:
        """Merge the first two of four axes."""
        shape = self.add_node("Concat", np.array([-1]), self.add_node("Shape", state, start=2), axis=0)
        return self.add_node("Reshape", state, shape)

    def _add_attention(self, sequences: str, prefix: str, mask: str, has_positions: bool) -> str:
        head_count = self._width // HEAD_WIDTH
        queries, keys, values = self._add_products(sequences, *self._get_attention_matrices(prefix, "qkv"))
        if has_positions:
            queries, keys = (
                self.add_node(
                    "RotaryEmbedding", vectors, "cosines", "sines", "positions", num_heads=head_count
                )
                for vectors in (queries, keys)
            )
        attended = self.add_node(
            "Attention",
            queries,
            keys,
            values,
            mask,
            q_num_heads=head_count,
            kv_num_heads=head_count,
            scale=1.0,
        )
        return self._add_products(attended, *self._get_attention_matrices(prefix, "o"))[0]

    def _add_products(self, inputs: str, *matrices: Floats, is_nonnegative: bool = False) -> list[str]:
        """Multiply ``inputs`` by each of ``matrices``. With ``is_nonnegative``, a ReLU is applied first.

        Each token has its own quantisation scale, so a forecast does not depend on the other series of its batch.
        """
        if not self._is_quantised:
            inputs = self.add_node("Relu", inputs) if is_nonnegative else inputs
            return [self.add_node("MatMul", inputs, matrix) for matrix in matrices]
        # Without a zero point, saturation at 0 is the ReLU, and all eight bits hold positive values.
        zero_point = np.uint8(0 if is_nonnegative else ACTIVATION_ZERO_POINT)
        magnitudes = inputs if is_nonnegative else self.add_node("Abs", inputs)
        maxima = self.add_node(
            "Max", self.add_node("ReduceMax", magnitudes, np.array([-1])), np.float32(1e-12)
        )
        code_step = np.float32(1 / (255 if is_nonnegative else MAX_ACTIVATION_CODE))
        scaled = self.add_node("Mul", inputs, self.add_node("Reciprocal", maxima))
        codes = self.add_node("QuantizeLinear", scaled, code_step, zero_point)
        products = []
        for matrix in matrices:
            column_steps = np.maximum(abs(matrix).max(axis=0), 1e-12) / MAX_WEIGHT_CODE
            matrix_codes = np.rint(matrix / column_steps).astype(np.int8)
            product = self.add_node(
                "MatMulIntegerToFloat",
                codes,
                matrix_codes,
                code_step,
                column_steps,
                zero_point,
                domain=RUNTIME_DOMAIN,
            )
            products.append(self.add_node("Mul", product, maxima))
        return products
