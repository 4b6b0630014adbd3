"""Compares our graph of Chronos-2 with the reference pipeline: deviation, quantile score and speed.

    python -m tests.benchmarks.pretrained WEIGHTS_DIRECTORY REFERENCE_PYTHON DIRECTORY...

WEIGHTS_DIRECTORY is a copy of the model's repository. REFERENCE_PYTHON is an interpreter with chronos-forecasting.
Each DIRECTORY holds sales, whose last horizon is held out. Loading the models is not timed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from core.common.arrays import compute_observed_mean
from core.common.progress import Progress
from core.features.covariates import CovariateOptions
from core.models.pretrained.graph import build_graph
from core.models.pretrained.inference import MODEL_PROBABILITIES, create_session, predict_quantiles
from core.models.pretrained.installation import WEIGHTS_FILE_NAME
from core.models.quantiles import compute_pinball_losses
from tests.benchmarks.cases import print_table_header, print_table_row
from tests.helpers import load_directory

CONTEXT_LENGTH = 256
MAX_VARIATE_COUNT = 300
REFERENCE_SCRIPT = """
import sys, time
import numpy as np
from chronos import Chronos2Pipeline

weights_directory, path, horizon = sys.argv[1], sys.argv[2], int(sys.argv[3])
pipeline = Chronos2Pipeline.from_pretrained(weights_directory)
inputs = []
for variates in np.load(path):
    target, *covariates = variates[:, np.isnan(variates[0]).argmin() :]
    inputs.append({
        "target": target[:-horizon],
        "past_covariates": {str(index): values[:-horizon] for index, values in enumerate(covariates)},
        "future_covariates": {str(index): values[-horizon:] for index, values in enumerate(covariates)},
    })
pipeline.predict(inputs[:8], prediction_length=horizon)
start_time = time.perf_counter()
outputs = pipeline.predict(inputs, prediction_length=horizon, batch_size=64)
print(time.perf_counter() - start_time)
np.save(path, np.stack([output[0].numpy() for output in outputs], axis=1))
"""


def load_variates(directory):
    """Return series × variates × periods for a sample of the series, and their held-out actuals."""
    panel = load_directory(directory).panel
    panel, actuals = panel.split_at_cutoff(panel.history_length - panel.horizon, panel.horizon)
    panel = panel.select_recent_history(CONTEXT_LENGTH)
    target = np.pad(panel.values, ((0, 0), (0, panel.horizon)), constant_values=np.nan)
    covariates = [item.build_dense_array() for item in CovariateOptions().prepare_covariates(panel)]
    variates = np.stack([target, *covariates], axis=1)
    indices = np.flatnonzero(np.fmax.reduce(panel.values, axis=1) > np.fmin.reduce(panel.values, axis=1))
    indices = indices[:: 1 + len(indices) * variates.shape[1] // MAX_VARIATE_COUNT]
    return variates[indices], actuals[indices]


def run_reference(python, weights_directory, variates, horizon):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "values.npy"
        np.save(path, variates)
        output = subprocess.check_output(
            [python, "-c", REFERENCE_SCRIPT, weights_directory, path, str(horizon)]
        )
        return np.load(path), float(output)


def main():
    weights_directory, python, *directories = sys.argv[1:]
    weights = load_file(Path(weights_directory) / WEIGHTS_FILE_NAME)
    sessions = [
        create_session(build_graph(weights, is_quantised, Progress())) for is_quantised in (False, True)
    ]
    print_table_header(
        "Data", "Series × variates", "Largest deviation, float32", "Score, quantised", "Times as fast"
    )
    for directory in map(Path, directories):
        variates, actuals = load_variates(directory)
        horizon = actuals.shape[1]
        expected, reference_seconds = run_reference(python, weights_directory, variates, horizon)
        unquantised = predict_quantiles(sessions[0], variates, horizon, Progress())
        predict_quantiles(sessions[1], variates[:8], horizon, Progress())
        start_time = time.perf_counter()
        quantised = predict_quantiles(sessions[1], variates, horizon, Progress())
        seconds = time.perf_counter() - start_time
        deviations = abs(unquantised - expected) / compute_observed_mean(abs(variates[:, 0]))[:, None]
        score, expected_score = (
            np.nansum(compute_pinball_losses(actuals, values, MODEL_PROBABILITIES))
            for values in (quantised, expected)
        )
        print_table_row(
            str(directory),
            f"{len(variates)} × {variates.shape[1]}",
            f"{deviations.max():.0e}",
            f"{score / expected_score - 1:+.2%}",
            f"{reference_seconds / seconds:.1f}",
        )


if __name__ == "__main__":
    main()
