"""Scales and patches the inputs of Chronos-2, runs its graph in batches, and converts the output to quantiles."""

from typing import Any

import numpy as np

from core.common.arrays import Floats, Ints, compute_observed_mean
from core.common.progress import Progress
from core.common.threads import map_in_threads
from core.models.pretrained.graph import HEAD_WIDTH, PATCH_LENGTH

MODEL_PROBABILITIES = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
MAX_CONTEXT_LENGTH = 8192
MAX_HORIZON = 1024
ROTARY_BASE = 10_000
MIN_SCALE = 1e-5
MASKED_SCORE = np.float32(-1e30)
# A batch of this many tokens stays in the processor's cache, and takes a fraction of a second.
BATCH_TOKENS = 256


def create_session(graph: bytes) -> Any:
    """Each call of the session uses one thread, because parallel batches are faster than parallel operators."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def count_tokens(context_lengths: Ints | int, horizon: int) -> Any:
    """A variate has a token for each patch of its context and of the horizon, and one between them."""
    return -(-context_lengths // PATCH_LENGTH) + 1 + -(-horizon // PATCH_LENGTH)


def predict_quantiles(session: Any, variates: Floats, horizon: int, progress: Progress) -> Floats:
    """Return MODEL_PROBABILITIES × series × ``horizon``.

    ``variates`` is series × variates × (context + ``horizon``) periods, with NaN where a value is unknown. The first
    variate is the target, which must have an observation. A series' context begins with that observation.
    """
    context_length = variates.shape[2] - horizon
    context_lengths = context_length - np.isnan(variates[:, 0, :context_length]).argmin(axis=1)
    token_counts = count_tokens(context_lengths, horizon)
    batches = []
    for token_count in np.unique(token_counts):
        series_indices = np.flatnonzero(token_counts == token_count)
        batch_size = max(1, BATCH_TOKENS // (token_count * variates.shape[1]))
        batches += np.split(series_indices, range(batch_size, len(series_indices), batch_size))

    def predict_batch(series_indices: Ints) -> Floats:
        lengths = context_lengths[series_indices]
        values = variates[series_indices, :, context_length - lengths.max() :]
        is_before_context = np.arange(values.shape[2]) < (lengths.max() - lengths)[:, None, None]
        return _run_batch(session, np.where(is_before_context, np.nan, values), horizon)

    quantiles = np.empty((len(MODEL_PROBABILITIES), len(variates), horizon), np.float32)
    for series_indices, values in zip(batches, map_in_threads(predict_batch, batches, progress), strict=True):
        quantiles[:, series_indices] = values
    return quantiles


def _run_batch(session: Any, variates: Floats, horizon: int) -> Floats:
    context = variates[:, :, :-horizon].astype(float)
    means = compute_observed_mean(context, default=0)[:, :, None]
    deviations = np.sqrt(compute_observed_mean((context - means) ** 2, default=1))[:, :, None]
    deviations[deviations == 0] = MIN_SCALE
    scaled = np.arcsinh((variates - means) / deviations).astype(np.float32)
    (output,) = session.run(None, _build_inputs(scaled, horizon))
    by_quantile = output.reshape(len(variates), -1, len(MODEL_PROBABILITIES), PATCH_LENGTH).transpose(
        2, 0, 1, 3
    )
    quantiles = by_quantile.reshape(len(MODEL_PROBABILITIES), len(variates), -1)[:, :, :horizon]
    return np.sinh(quantiles.astype(float)) * deviations[:, 0] + means[:, 0]


def _build_inputs(scaled: Floats, horizon: int) -> dict[str, np.ndarray]:
    """A patch holds its periods' times, their values and their observed flags. A mask is added to attention scores."""
    series_count, variate_count, period_count = scaled.shape
    padding = (-(period_count - horizon) % PATCH_LENGTH, -horizon % PATCH_LENGTH)
    values = np.pad(scaled, ((0, 0), (0, 0), padding), constant_values=np.nan)
    context_length = padding[0] + period_count - horizon
    times = np.broadcast_to((np.arange(values.shape[2]) - context_length) / MAX_CONTEXT_LENGTH, values.shape)
    features = [
        feature.reshape(series_count, variate_count, -1, PATCH_LENGTH)
        for feature in (times, np.nan_to_num(values), ~np.isnan(values))
    ]
    separator_index = context_length // PATCH_LENGTH
    patches = np.insert(np.concatenate(features, axis=3, dtype=np.float32), separator_index, 0, axis=2)
    tokens = np.arange(patches.shape[2])
    is_attended = patches[..., -PATCH_LENGTH:].any(axis=3) | (tokens >= separator_index)
    scores = np.where(is_attended, np.float32(0), MASKED_SCORE)

    def build_mask(key_scores: Floats) -> Floats:
        """Expand (…) × keys to sequences × 1 × queries × keys."""
        key_count = key_scores.shape[-1]
        return key_scores.reshape(-1, 1, 1, key_count).repeat(key_count, axis=2)

    angles = tokens[:, None] * ROTARY_BASE ** -(np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    variate_scores = scores.transpose(0, 2, 1)
    return {
        "patches": patches,
        "is_separator": (tokens == separator_index)[:, None],
        "is_univariate": np.array(variate_count == 1),
        "time_mask": build_mask(scores),
        "variate_mask": build_mask(variate_scores),
        "future_variate_mask": build_mask(variate_scores[:, separator_index + 1 :]),
        "cosines": np.cos(angles).astype(np.float32),
        "sines": np.sin(angles).astype(np.float32),
        "positions": np.tile(tokens, (series_count * variate_count, 1)),
        "future_tokens": tokens[separator_index + 1 :],
    }
