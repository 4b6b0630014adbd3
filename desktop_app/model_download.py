"""Downloads the weights of Chronos-2. No other module of the application opens a connection."""

import ssl
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from core.common.atomic_write import validate_output_paths
from core.common.notices import InputError
from core.common.progress import Progress
from core.common.temporary_directory import create_temporary_directory
from core.models.pretrained import installation

WEIGHTS_URL = "https://huggingface.co/amazon/chronos-2/resolve/915ec4364a8c2ad819c5cbfaf17fb092943969b0/model.safetensors"
DOWNLOAD_SIZE_TEXT = f"{installation.WEIGHTS_BYTES / 1e6:.0f} MB"
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 65_536
DOWNLOAD_SHARE = 0.85


def download_model(progress: Progress) -> Path:
    """Download, verify and install the model, and return its path. A failure leaves no file."""
    validate_output_paths([installation.get_installation_path()], [])
    with create_temporary_directory() as directory:
        weights_path = directory / installation.WEIGHTS_FILE_NAME
        try:
            _download_weights(
                weights_path, progress.create_subtask(0, DOWNLOAD_SHARE, "Downloading Chronos-2")
            )
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Chronos-2 could not be downloaded: {getattr(error, 'reason', error)}. Nothing was installed, and "
                f"Auto runs without it. Try again, or install it from a folder that holds {WEIGHTS_URL}"
            ) from error
        return installation.install_from_directory(directory, progress.create_subtask(DOWNLOAD_SHARE, 1))


def _download_weights(path: Path, progress: Progress) -> None:
    import truststore

    # The system's certificates include those of a company's proxy.
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    expected_bytes = installation.WEIGHTS_BYTES
    with urlopen(WEIGHTS_URL, timeout=TIMEOUT_SECONDS, context=context) as response, path.open("wb") as file:
        while remaining_bytes := expected_bytes - file.tell():
            chunk = response.read(min(CHUNK_BYTES, remaining_bytes))
            if not chunk:
                raise ConnectionError(f"the transfer ended after {file.tell():,} of {expected_bytes:,} bytes")
            file.write(chunk)
            progress.report_fraction(file.tell() / expected_bytes)
