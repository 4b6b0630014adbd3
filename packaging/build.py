"""Builds dist/shelfcast, tests it, and archives it. Like bootstrap.py, it first sets up .venv."""

import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from bootstrap import PYTHON, ROOT, ensure_environment

DIST_DIRECTORY = ROOT / "dist"
PACKAGING_DIRECTORY = ROOT / "packaging"
OUTPUT_DIRECTORY = DIST_DIRECTORY / "shelfcast"
MAX_SIZE_MB = 1000
# The keys are values of ``sys.platform``. The paths are relative to the built application.
EXECUTABLES_BY_PLATFORM = {
    "darwin": ["Contents/MacOS/shelfcast"],
    "win32": ["shelfcast.exe", "shelfcastw.exe"],
}


def main() -> int | str:
    """Return 0, or an error message for ``sys.exit``."""
    ensure_environment()
    if subprocess.call([PYTHON, "-P", "-m", "desktop_app", "download-model"]):
        return "The build includes Chronos-2, which could not be installed."
    spec_path = PACKAGING_DIRECTORY / "shelfcast.spec"
    subprocess.run(
        [PYTHON, "-m", "PyInstaller", "--noconfirm", "--log-level=WARN", spec_path], cwd=ROOT, check=True
    )
    application_path = DIST_DIRECTORY / "Shelfcast.app" if sys.platform == "darwin" else OUTPUT_DIRECTORY
    shutil.copy(OUTPUT_DIRECTORY / "_internal" / "THIRD-PARTY-NOTICES.txt", OUTPUT_DIRECTORY)
    if sys.platform == "linux":
        shutil.copy(PACKAGING_DIRECTORY / "linux" / "add-to-menu.sh", OUTPUT_DIRECTORY)
        strip_symbols()
    size_mb = sum(path.lstat().st_size for path in application_path.rglob("*")) / 1e6
    if size_mb > MAX_SIZE_MB:
        return f"The build is {size_mb:.0f} MB, and the limit is {MAX_SIZE_MB} MB."
    for executable in EXECUTABLES_BY_PLATFORM.get(sys.platform, ["shelfcast"]):
        exit_code = subprocess.call([application_path / executable, "self-test"], cwd=DIST_DIRECTORY)
        if exit_code != 0:
            return f"{executable} failed its self-test with exit code {exit_code}."
    archive_path = create_archive(application_path)
    print(f"Built {application_path}, {size_mb:.0f} MB, and {archive_path}.")
    return 0


def strip_symbols() -> None:
    """Strip the shared libraries, except the renamed copies in a wheel's ``.libs``, which stripping can break."""
    library_paths = [
        path
        for path in OUTPUT_DIRECTORY.rglob("*.so*")
        if not path.is_symlink() and path.parent.suffix != ".libs"
    ]
    subprocess.run(["strip", "--strip-unneeded", *library_paths], check=True)


def create_archive(application_path: Path) -> str:
    """Archive ``application_path`` in the platform's format, and return the path of the archive."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    archive_stem = f"shelfcast-{version}-{platform.system()}-{platform.machine()}".lower()
    base_name = str(DIST_DIRECTORY / archive_stem)
    if sys.platform == "darwin":
        # Python's zipfile would not preserve the bundle's symbolic links, which invalidates its signature.
        archive_path = f"{base_name}.zip"
        subprocess.run(["ditto", "-c", "-k", "--keepParent", application_path, archive_path], check=True)
        return archive_path
    archive_format = "zip" if sys.platform == "win32" else "gztar"
    return shutil.make_archive(
        base_name, archive_format, root_dir=DIST_DIRECTORY, base_dir=application_path.name
    )


if __name__ == "__main__":
    sys.exit(main())
