"""Files that ship with the application."""

from importlib.resources import files
from pathlib import Path


def get_resource_path(name: str) -> Path:
    return Path(str(files(__name__) / name))


SAMPLE_PROJECT_PATH = get_resource_path("sample.shelfcast")
SAMPLE_DIRECTORY = get_resource_path("synthetic_sample")
ICON_PATH = get_resource_path("icon.svg")
