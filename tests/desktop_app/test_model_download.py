from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from core.models.pretrained import installation
from desktop_app import model_download
from desktop_app.cli.main import main
from tests.helpers import generate_shop_sales, write_csv_files


@pytest.fixture
def hub(tiny_weights_path, monkeypatch):
    """A local server in place of the model hub. A test may change its ``status`` and ``body``."""
    hub = SimpleNamespace(status=200, body=tiny_weights_path.read_bytes(), request_count=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.request_count += 1
            self.send_response(hub.status)
            self.send_header("Content-Length", str(installation.WEIGHTS_BYTES))
            self.end_headers()
            self.wfile.write(hub.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(model_download, "WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}/weights")
        yield hub
        server.shutdown()
        thread.join()


def test_download_model_downloads_again_only_if_installed_file_is_damaged(hub):
    assert main(["download-model"]) == 0
    assert main(["download-model"]) == 0
    assert hub.request_count == 1
    installation.find_model_file().write_bytes(b"damaged")
    assert main(["download-model"]) == 0
    assert installation.find_intact_model_file()


@pytest.mark.parametrize(
    ("status", "change_body", "cause"),
    [
        (200, lambda body: body[:1000], "the transfer ended after 1,000"),
        (200, lambda body: body[::-1], "checksum differs"),
        (404, lambda body: b"", "Not Found"),
    ],
)
def test_download_model_with_failed_transfer_names_cause_and_leaves_no_file(
    status, change_body, cause, hub, capsys
):
    hub.status, hub.body = status, change_body(hub.body)
    assert main(["download-model"]) == 2
    assert cause in capsys.readouterr().err
    assert list(installation.get_installation_path().parent.iterdir()) == []


def test_download_model_from_directory_opens_no_connection(hub, tiny_weights_path):
    assert main(["download-model", "--from", str(tiny_weights_path.parent)]) == 0
    assert installation.find_intact_model_file()
    assert hub.request_count == 0


@pytest.mark.parametrize("button_name", ["download_button", "directory_button"])
def test_models_page_button_installs_model(
    button_name, hub, tiny_weights_path, controller, workspace, pick_file, tmp_path
):
    controller.drop_path(write_csv_files(tmp_path, sales=generate_shop_sales()))
    controller.finish_wizard()
    controller.open_page(workspace.models_page)
    panel = workspace.models_page.setup_tab.pretrained_panel
    assert "is not installed" in panel.status_label.text()
    pick_file(tiny_weights_path.parent)
    controller.click_button(getattr(panel, button_name))
    controller.wait_until_idle()
    assert "has been installed" in panel.message_banner.text()
    assert installation.find_intact_model_file()
