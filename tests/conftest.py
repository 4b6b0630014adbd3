import hashlib
import os
import signal
import threading
from pathlib import Path

import pytest
from safetensors.numpy import save_file

from core.common.progress import Progress
from core.models.pretrained import installation
from desktop_app.system import find_qt_startup_error
from tests.tiny_model import generate_tiny_weights

GUI_TEST_DIRECTORY = Path(__file__).parent / "desktop_app"

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
QT_STARTUP_ERROR = find_qt_startup_error()


def pytest_addoption(pluginmanager):
    """pytest-qt imports Qt when it is configured, so it is blocked before then if Qt cannot load."""
    if QT_STARTUP_ERROR:
        pluginmanager.set_blocked("pytest-qt")


def pytest_ignore_collect(collection_path, config):
    if QT_STARTUP_ERROR and collection_path == GUI_TEST_DIRECTORY:
        if "not gui" in config.option.markexpr:
            return True
        raise pytest.UsageError(QT_STARTUP_ERROR)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(GUI_TEST_DIRECTORY):
            item.add_marker(pytest.mark.gui)


@pytest.fixture(autouse=True)
def thread_leak_check():
    initial_threads = set(threading.enumerate())
    yield
    new_threads = set(threading.enumerate()) - initial_threads
    assert [thread for thread in new_threads if thread.is_alive() and not thread.daemon] == []


@pytest.fixture
def default_interrupt_handler():
    """Make SIGINT raise ``KeyboardInterrupt``. A process that a shell starts in the background ignores it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="session", autouse=True)
def real_model_directory(tmp_path_factory):
    """Hide the installed model from every test, and return its directory."""
    directory = installation.get_installation_path().parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(installation.DIRECTORY_VARIABLE, str(tmp_path_factory.mktemp("no_model")))
        # Projects record where their source files are.
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield directory


@pytest.fixture
def tiny_weights_path(tmp_path_factory, monkeypatch):
    """A small random checkpoint whose checksum is the pinned one, and an empty directory to install it in."""
    path = tmp_path_factory.mktemp("weights") / installation.WEIGHTS_FILE_NAME
    save_file(generate_tiny_weights(output_scale=0.01), path)
    monkeypatch.setattr(installation, "WEIGHTS_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(installation, "WEIGHTS_BYTES", path.stat().st_size)
    monkeypatch.setenv(installation.DIRECTORY_VARIABLE, str(tmp_path_factory.mktemp("model")))
    return path


@pytest.fixture
def tiny_model_path(tiny_weights_path):
    return installation.install_model(tiny_weights_path, Progress())
