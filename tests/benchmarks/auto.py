"""Measures Auto's score, run time, bias and interval coverage on benchmark cases, optionally against a peer.

    python -m tests.benchmarks.auto CASE... --scorer SCRIPT [--effort quick] [--no-metric] [--peer COMMAND]

A case is a directory that contains input/, a case.json that names its metric, and truth.csv: the rows of the
submission template, filled with the actuals. The scorer is run as `SCRIPT CASE SUBMISSION`, and prints the
score last. In the peer's command, {} is replaced by the case; it prints its score and its seconds last.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from core.common.progress import Progress
from core.pipeline.config import ForecastConfig
from core.services.datasets import load_dataset
from tests.benchmarks.cases import (
    measure_command_seconds,
    print_table_header,
    print_table_row,
    read_case_metric,
    score_submission,
)


def read_forecast_with_actuals(case_directory, output_directory):
    """Return the rows of forecast.csv that truth.csv covers, with an ``actual`` column."""
    dataset = load_dataset(ForecastConfig((case_directory / "input",)), Progress())
    submission = dataset.submission
    assert submission
    actuals = pd.read_csv(case_directory / "truth.csv", dtype=str, index_col=0)
    template_rows = pd.Index(submission.cells.iloc[:, 0]).get_indexer(actuals.index)
    # forecast.csv has ``horizon`` consecutive rows per series.
    steps = submission.period_indices[template_rows] - dataset.panel.history_length
    forecast_rows = submission.series_indices[template_rows, None] * dataset.horizon + steps
    forecast = pd.read_csv(Path(output_directory) / "forecast.csv").iloc[forecast_rows.ravel()]
    return forecast.assign(actual=actuals[list(submission.output_columns)].to_numpy(float).ravel())


def measure_peer(command, case_directory, auto_seconds, timeout_seconds):
    """Return table cells for the peer's score, its seconds, and ``auto_seconds`` divided by its seconds."""
    arguments = [str(case_directory) if argument == "{}" else argument for argument in shlex.split(command)]
    try:
        output = subprocess.check_output(arguments, text=True, timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        return "stopped", f"over {timeout_seconds:.0f}", f"under {auto_seconds / timeout_seconds:.2f}"
    score, peer_seconds = map(float, output.split()[-2:])
    return f"{score:.4g}", f"{peer_seconds:.0f}", f"{auto_seconds / peer_seconds:.2f}"


def measure_case(case_directory, options):
    """Return the table cells of one case."""
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = ["--out", output_directory, "--effort", options.effort]
        if not options.no_metric:
            arguments += ["--metric", read_case_metric(case_directory)]
        seconds = measure_command_seconds("run", case_directory / "input", *arguments)
        score = score_submission(case_directory, output_directory, options.scorer)
        rows = read_forecast_with_actuals(case_directory, output_directory)
    bias = rows.forecast.sum() / rows.actual.sum() - 1
    cells = [case_directory.name, f"{score:.4g}", f"{seconds:.1f}", f"{bias:+.1%}"]
    for percent in (80, 95):
        coverage = rows.actual.between(rows[f"lower_{percent}"], rows[f"upper_{percent}"]).mean()
        cells.append(f"{coverage:.1%}")
    if options.peer:
        cells += measure_peer(options.peer, case_directory, seconds, options.timeout_seconds)
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--scorer", type=Path, required=True)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--no-metric", action="store_true", help="aim for unbiased totals")
    parser.add_argument("--peer")
    parser.add_argument(
        "--patience", dest="timeout_seconds", type=float, help="seconds after which the peer is stopped"
    )
    options = parser.parse_args()
    titles = ["Case", "Score", "Seconds", "Bias", "80% range held", "95% range held"]
    if options.peer:
        titles += ["Peer's score", "Peer's seconds", "Share of its time"]
    print_table_header(*titles)
    for case_directory in options.cases:
        print_table_row(*measure_case(case_directory, options))


if __name__ == "__main__":
    main()
