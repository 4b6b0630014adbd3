import errno
import gc
import itertools
import tempfile
import threading
import weakref
from contextlib import suppress

import psutil
import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QObject

from core.common import memory
from core.common.atomic_write import write_files_atomically
from core.common.memory import OUT_OF_MEMORY_MESSAGE
from core.common.progress import Cancelled, Progress
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.regression.sarima import Sarima
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.planning_config import Override
from core.pipeline.runner import run_pipeline
from core.services.datasets import load_dataset
from core.storage.project_file import open_project, save_project
from desktop_app.cli.main import main
from desktop_app.exports import PDF_FILE_NAME, WORKBOOK_FILE_NAME, create_export_writer
from desktop_app.shell.main_window import MainWindow
from tests.desktop_app.conftest import WindowController
from tests.helpers import (
    build_baseline_plan,
    build_plan_from_directory,
    build_project_state,
    generate_shop_sales,
    write_csv_files,
)


class CountingCancelEvent(threading.Event):
    """A cancel event that is unset for its first ``unset_check_count`` checks, and set afterwards."""

    def __init__(self, unset_check_count):
        super().__init__()
        self.check_counter = itertools.count()
        self._unset_check_count = unset_check_count

    def is_set(self):
        return next(self.check_counter) >= self._unset_check_count


@pytest.fixture
def input_directory(tmp_path):
    directory = tmp_path / "in"
    directory.mkdir()
    return write_csv_files(directory, sales=generate_shop_sales(36))


def start_forecast(controller, input_directory, model):
    wizard = controller.workspace.wizard
    wizard.import_preview = None
    controller.drop_path(input_directory)
    config = ForecastConfig((input_directory,), model_specs=build_model_specs(model))
    wizard.finished.emit(config, wizard.import_preview.dataset)


def find_worker_processes():
    """Return the descendants of this process that multiprocessing has spawned."""
    worker_processes = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "spawn_main" in " ".join(process.cmdline()):
                worker_processes.append(process)
    return worker_processes


def read_file_contents(directory):
    return {path: path.read_bytes() for path in directory.glob("*")}


def count_resources(window):
    """Return the numbers of Qt objects, file handles and threads that remain after garbage collection."""
    QCoreApplication.sendPostedEvents(None, QEvent.DeferredDelete)
    gc.collect()
    process = psutil.Process()
    handle_count = process.num_fds() if hasattr(process, "num_fds") else process.num_handles()
    return {
        "qt_objects": len(window.findChildren(QObject)),
        "file_handles": handle_count,
        "threads": threading.active_count(),
    }


def test_cancelling_any_stage_raises_cancelled_and_preserves_existing_files(qapp, input_directory, tmp_path):
    output_directory = tmp_path / "out"
    project_path = output_directory / "plan.shelfcast"
    config = ForecastConfig((input_directory,)).apply_shared_settings(effort="quick")
    dataset = load_dataset(config, Progress())
    plan = build_baseline_plan(run_pipeline(config, dataset, Progress()))

    def export_files(progress):
        file_names = ["forecast.csv", WORKBOOK_FILE_NAME, PDF_FILE_NAME]
        writers = {output_directory / name: create_export_writer(plan, name, progress) for name in file_names}
        write_files_atomically(writers, ())

    stages = [
        lambda progress: load_dataset(config, progress),
        lambda progress: run_pipeline(config, dataset, progress),
        lambda progress: save_project(build_project_state(plan), project_path, progress),
        lambda progress: open_project(project_path, progress),
        export_files,
    ]
    for run_stage in stages:
        # An uncancelled run writes the files, and counts the stage's cancellation checks.
        unset_event = CountingCancelEvent(10**9)
        run_stage(Progress(cancel_event=unset_event))
        check_count = next(unset_event.check_counter)
        expected_contents = read_file_contents(output_directory)
        assert check_count > 2

        for check_index in range(0, check_count, 1 + check_count // 8):
            with pytest.raises(Cancelled):
                run_stage(Progress(cancel_event=CountingCancelEvent(check_index)))
        assert read_file_contents(output_directory) == expected_contents


def test_killed_worker_process_is_reported_and_the_next_run_succeeds(controller, workspace, input_directory):
    start_forecast(controller, input_directory, Sarima())
    controller.wait_until(find_worker_processes)

    find_worker_processes()[0].kill()
    controller.wait_until(workspace.problem_banner.text)
    assert "stopped from outside" in workspace.problem_banner.text()
    assert find_worker_processes() == []

    workspace.session.update_config(requested_window_count=0)
    workspace.run_forecast()
    assert controller.wait_for_result().selected.label == "sarima"


@pytest.mark.parametrize(
    ("file_change", "expected_error"), [("overwritten", "no rows"), ("deleted", "no CSV")]
)
def test_source_file_change_during_a_run_affects_neither_result_nor_save(
    controller, workspace, input_directory, pick_file, tmp_path, file_change, expected_error
):
    expected_values = build_plan_from_directory(input_directory).values
    start_forecast(controller, input_directory, SeasonalNaive())
    if file_change == "overwritten":
        write_csv_files(input_directory, sales="date,units\n")
    else:
        (input_directory / "sales.csv").unlink()
    assert (controller.wait_for_result().forecast.values == expected_values).all()

    project_path = tmp_path / "plan.shelfcast"
    pick_file(project_path)
    workspace.document.save_project()
    controller.wait_until_idle()
    assert (open_project(project_path, Progress()).result.forecast.values == expected_values).all()

    workspace.data_page.wizard_requested.emit()
    assert expected_error in controller.wait_for_preview().error_message
    controller.click_button(workspace.wizard.cancel_button)
    assert workspace.session.result
    assert workspace.is_showing_pages


def test_saving_one_project_from_two_windows_preserves_both_versions(
    qtbot, controller, input_directory, pick_file, tmp_path
):
    state = build_project_state(build_plan_from_directory(input_directory))
    project_path = save_project(state, tmp_path / "plan.shelfcast", Progress())
    second_window = MainWindow()
    qtbot.addWidget(second_window)
    controller.wait_until(lambda: second_window.workspace)
    second_controller = WindowController(qtbot, second_window)

    def open_shared_project(window_controller):
        window_controller.window.open_paths([project_path])
        window_controller.wait_until(lambda: window_controller.workspace.session.plan)

    def save_with_override(window_controller, amount):
        session = window_controller.workspace.session
        override = Override(scope=(), start="2025-01-01", stop="2025-02-01", operation="set", amount=amount)
        session.set_plan_config(session.plan.plan_config.add_overrides(override))
        window_controller.workspace.document.save_project()
        window_controller.wait_until_idle()

    open_shared_project(controller)
    open_shared_project(second_controller)
    save_with_override(controller, 100)
    save_with_override(second_controller, 200)
    assert "Use Save as" in second_window.workspace.problem_banner.text()

    copy_path = tmp_path / "copy.shelfcast"
    pick_file(copy_path)
    second_window.workspace.document.save_project_as()
    second_controller.wait_until_idle()
    assert open_project(project_path, Progress()).plan_config.overrides[0].amount == 100
    assert open_project(copy_path, Progress()).plan_config.overrides[0].amount == 200


def test_out_of_memory_shows_a_message_and_the_project_can_still_be_saved(
    controller, workspace, input_directory, pick_file, tmp_path, monkeypatch, capsys
):
    start_forecast(controller, input_directory, SeasonalNaive())
    controller.wait_for_result()
    monkeypatch.setattr(memory, "get_available_memory", lambda: -1)

    workspace.run_forecast()
    controller.wait_until(lambda: workspace.problem_banner.text() == OUT_OF_MEMORY_MESSAGE)

    project_path = tmp_path / "plan.shelfcast"
    pick_file(project_path)
    workspace.document.save_project()
    controller.wait_until_idle()
    assert open_project(project_path, Progress()).result

    assert main(["inspect", str(input_directory)]) == 2
    assert OUT_OF_MEMORY_MESSAGE in capsys.readouterr().err


def test_fifty_forecast_rounds_leak_no_objects_handles_or_threads(controller, workspace, input_directory):
    panel_references = []
    resource_counts = []
    for round_index in range(50):
        start_forecast(controller, input_directory, SeasonalNaive())
        panel_references.append(weakref.ref(controller.wait_for_result().dataset.panel))
        workspace.sidebar.setCurrentRow(round_index % workspace.sidebar.count())
        controller.wait_until_idle()
        if round_index in (19, 49):
            resource_counts.append(count_resources(controller.window))

    baseline_counts, final_counts = resource_counts
    for resource_name, baseline_count in baseline_counts.items():
        assert final_counts[resource_name] <= baseline_count + 1, resource_name
    live_panel_count = sum(reference() is not None for reference in panel_references[:-1])
    assert live_panel_count == 0


def test_run_command_with_a_full_temporary_directory_reports_it_and_writes_nothing(
    qapp, input_directory, tmp_path, monkeypatch, capsys
):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "mkstemp", raise_disk_full)
    output_directory = tmp_path / "out"

    exit_code = main(
        ["run", str(input_directory), "--out", str(output_directory), "--model", "naive", "--report"]
    )

    assert exit_code == 2
    assert "temporary folder is full" in capsys.readouterr().err
    assert list(output_directory.iterdir()) == []
