"""Times complete command-line runs on benchmark cases, and scores their submissions.

    python tests/benchmarks/cases.py CASE... [--scorer SCRIPT] [--models NAME...] [--windows N]

A case is a directory that contains input/ and, if it is to be scored, a case.json that names its metric.
The scorer is run as `SCRIPT CASE SUBMISSION`, and prints the score last.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure_command_seconds(*arguments):
    """Run ``shelfcast`` with ``arguments`` in a new process, and return the elapsed seconds."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "desktop_app", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start_time


def read_case_metric(case_directory):
    """Return the ``--metric`` value for the case, or None if it has no case.json."""
    metadata_path = case_directory / "case.json"
    if not metadata_path.exists():
        return None
    return json.loads(metadata_path.read_text())["metric"].replace("wrmsse", "rmsse")


def score_submission(case_directory, output_directory, scorer_path):
    submission_path = Path(output_directory) / "submission.csv"
    output = subprocess.check_output(
        [sys.executable, scorer_path, case_directory, submission_path], text=True
    )
    return float(output.split()[-1])


def measure_model(case_directory, model_name, scorer_path, extra_arguments):
    """Return a table cell with the run time, preceded by the score if the case can be scored."""
    metric = read_case_metric(case_directory)
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = ["--out", output_directory, "--model", model_name, *extra_arguments]
        if metric:
            arguments += ["--metric", metric]
        seconds = measure_command_seconds("run", case_directory / "input", *arguments)
        if not (scorer_path and metric):
            return f"{seconds:.1f} s"
        score = score_submission(case_directory, output_directory, scorer_path)
        return f"{score:.4g} in {seconds:.1f} s"


def print_table_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_table_header(*titles):
    """Print the header of a Markdown table."""
    print_table_row(*titles)
    print_table_row(*["---"] * len(titles))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--scorer", type=Path)
    parser.add_argument("--models", nargs="+", default=["seasonal_naive", "xgboost"])
    parser.add_argument("--windows")
    options = parser.parse_args()
    extra_arguments = ["--windows", options.windows] if options.windows else []

    print_table_header("Model", *(case.name for case in options.cases))
    inspect_seconds = [measure_command_seconds("inspect", case / "input") for case in options.cases]
    print_table_row("(reading only)", *(f"{seconds:.1f} s" for seconds in inspect_seconds))
    for model_name in options.models:
        cells = [measure_model(case, model_name, options.scorer, extra_arguments) for case in options.cases]
        print_table_row(f"`{model_name}`", *cells)


if __name__ == "__main__":
    main()
