"""Measures the run time and peak memory of complete processes, including their workers.

python -m tests.benchmarks.scale run ARGUMENTS...     any command line
xvfb-run python -m tests.benchmarks.scale chart PATH  from dropping the files to the wizard's first chart
python -m tests.benchmarks.scale growth               ten times the series, and ten times the history
python -m tests.benchmarks.scale sweep DIRECTORY      each reader and command
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil

from core.common.progress import Progress
from core.ingestion.config import FileRole
from core.pipeline.config import ForecastConfig
from core.services.datasets import load_dataset
from tests.benchmarks.cases import print_table_header, print_table_row
from tests.benchmarks.generated import generate_dataset

MAX_WORKSHEET_ROWS = 200_000
MEMORY_POLL_SECONDS = 0.05
SHELFCAST_COMMAND = [sys.executable, "-m", "desktop_app"]
FIRST_CHART_SCRIPT = """
import sys
from pathlib import Path
from tests.benchmarks.window import measure_first_chart_and_exit
measure_first_chart_and_exit(Path(sys.argv[1]))
"""
# Each pair is a baseline and a dataset ten times as large, as (stores, items, days).
GROWTH_SIZE_PAIRS = (
    ((10, 300, 200), (10, 3000, 200)),
    ((10, 300, 200), (10, 300, 2000)),
)


def measure_process(command, **popen_options):
    """Return the elapsed seconds, and the peak resident gigabytes of the process and its descendants."""
    start_time = time.perf_counter()
    peak_bytes = 0
    root_process = psutil.Popen(command, **popen_options)
    while root_process.poll() is None:
        with suppress(psutil.Error):
            processes = [root_process, *root_process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        time.sleep(MEMORY_POLL_SECONDS)
    assert root_process.returncode == 0
    return time.perf_counter() - start_time, peak_bytes / 1e9


def measure_silent_command(*arguments):
    command = [*SHELFCAST_COMMAND, *arguments]
    return measure_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure_generated_dataset(store_count, item_count, day_count):
    with tempfile.TemporaryDirectory() as output_directory:
        input_directory = Path(output_directory) / "in"
        generate_dataset(input_directory, store_count, item_count, day_count, has_launches=False)
        return measure_silent_command("run", input_directory, "--out", output_directory, "--effort", "quick")


def measure_growth():
    print_table_header("Series", "Days", "Seconds", "GB", "Times the time", "Times the memory")
    for size_pair in GROWTH_SIZE_PAIRS:
        measurements = []
        for store_count, item_count, day_count in size_pair:
            seconds, peak_gb = measure_generated_dataset(store_count, item_count, day_count)
            measurements.append((seconds, peak_gb))
            baseline_seconds, baseline_gb = measurements[0]
            print_table_row(
                f"{store_count * item_count:,}",
                f"{day_count:,}",
                f"{seconds:.1f}",
                f"{peak_gb:.2f}",
                f"{seconds / baseline_seconds:.1f}",
                f"{peak_gb / baseline_gb:.1f}",
            )


def report_command(label, *arguments):
    seconds, peak_gb = measure_silent_command(*arguments)
    print_table_row(label, f"{seconds:.1f}", f"{peak_gb:.2f}")


def measure_readers(input_directory, temporary_directory):
    import_config = load_dataset(ForecastConfig((input_directory,)), Progress()).import_config
    history_file_name = import_config.list_files_with_role(FileRole.HISTORY)[0]
    history = pd.read_csv(input_directory / history_file_name, engine="pyarrow")
    writers = {
        "csv": partial(history.to_csv, index=False),
        "csv.gz": partial(history.to_csv, index=False, compression={"method": "gzip", "compresslevel": 1}),
        "csv.zip": partial(history.to_csv, index=False, compression={"method": "zip"}),
        "parquet": history.to_parquet,
        "xlsx": partial(history[:MAX_WORKSHEET_ROWS].to_excel, index=False),
    }
    for extension, write_file in writers.items():
        path = temporary_directory / f"sales.{extension}"
        write_file(path)
        report_command(f"`inspect` its history as .{extension}", "inspect", path)


def measure_commands(input_directory, temporary_directory):
    report_command("`inspect`", "inspect", input_directory)
    output_directory = temporary_directory / "out"
    quick_arguments = ["run", input_directory, "--effort", "quick", "--out", output_directory]
    report_command("`run`, quick, with no backtest", *quick_arguments, "--windows", "0")
    report_command("`run`, quick", *quick_arguments)
    project_path = output_directory / "project.shelfcast"
    rerun_arguments = ["run", project_path, "--out", temporary_directory / "again"]
    report_command("`run` a project", *rerun_arguments)
    report_command("`run` a project, with `--report`", *rerun_arguments, "--report")
    update_arguments = [
        "run",
        project_path,
        "--out",
        temporary_directory / "next",
        "--update",
        input_directory,
    ]
    report_command("`run` a project, with `--update`", *update_arguments)


def run_sweep(input_directory):
    print_table_header("Command", "Seconds", "GB")
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_readers(input_directory, Path(temporary_directory))
        measure_commands(input_directory, Path(temporary_directory))


def report_process(command):
    seconds, peak_gb = measure_process(command)
    print(f"{seconds:.1f} s, {peak_gb:.2f} GB")


def main():
    arguments = sys.argv[1:]
    if arguments == ["growth"]:
        measure_growth()
    elif arguments[0] == "sweep":
        run_sweep(Path(arguments[1]))
    elif arguments[0] == "chart":
        report_process([sys.executable, "-c", FIRST_CHART_SCRIPT, *arguments[1:]])
    else:
        report_process([*SHELFCAST_COMMAND, *arguments])


if __name__ == "__main__":
    main()
