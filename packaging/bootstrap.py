"""Runs Shelfcast from a clone, on the Python version that .python-version names.

python packaging/bootstrap.py app [ARGUMENTS]    the application, or its command line
python packaging/bootstrap.py test [ARGUMENTS]   the tests
python packaging/bootstrap.py install [SOURCE]   the shelfcast command, from this clone, a wheel or git+URL
python packaging/bootstrap.py wheel              a wheel, in dist/
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
LOCK_FILE = ROOT / "requirements.lock"
UV_VERSION = "0.14.0"
UV_ENVIRONMENT = ROOT / ".uv" / UV_VERSION
UV = UV_ENVIRONMENT / ("Scripts/uv.exe" if os.name == "nt" else "bin/uv")


def run_step(command: list[str | Path], failure_message: str) -> None:
    # Inside ROOT, pyenv's shims resolve to the version in .python-version.
    if subprocess.call(command, cwd=ROOT):
        sys.exit(failure_message)


def run_uv(arguments: list[str | Path], failure_message: str) -> None:
    if not UV.exists():
        run_step(
            [sys.executable, "-m", "venv", "--clear", UV_ENVIRONMENT],
            "Install Python's venv module (the python3-venv package on Debian and Ubuntu), and run this again.",
        )
        run_step(
            [UV.with_stem("python"), "-m", "pip", "install", "--quiet", f"uv=={UV_VERSION}"],
            "pip could not install uv, for the reason above; check the network, and run this again.",
        )
    # The system's certificates include those of a company's proxy, as pip's do.
    run_step([UV, "--system-certs", *arguments], failure_message)


def ensure_environment() -> None:
    """Create .venv from the lock file, unless it already matches the lock file and this directory."""
    inputs = [LOCK_FILE, ROOT / "pyproject.toml", ROOT / ".python-version"]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, inputs)) + bytes(ROOT)).hexdigest()
    digest_file = ENVIRONMENT / "installed"
    if PYTHON.exists() and digest_file.exists() and digest_file.read_text() == digest:
        return
    print(f"Installing Shelfcast's libraries for Python {PYTHON_VERSION} into .venv, once.", file=sys.stderr)
    run_uv(
        ["venv", "--quiet", "--clear", "--no-project", "--python", PYTHON_VERSION, ENVIRONMENT],
        f"Install Python {PYTHON_VERSION} from python.org or your package manager, and run this again.",
    )
    options: list[str | Path] = ["--quiet", "--no-deps", "--compile-bytecode", "--python", PYTHON]
    run_uv(
        ["pip", "install", *options, "--requirements", LOCK_FILE, "--editable", ROOT],
        "The libraries could not be installed, for the reason above.",
    )
    digest_file.write_text(digest)
    fetch_model([PYTHON, "-P", "-m", "desktop_app"])


def fetch_model(application: list[str | Path]) -> None:
    """Set-up continues if the model hub cannot be reached, because the application runs without the model."""
    print("Fetching Chronos-2, the pretrained model, unless it is already installed.", file=sys.stderr)
    if subprocess.call([*application, "download-model"], stdout=sys.stderr):
        print("Continuing without Chronos-2. `download-model` installs it later.", file=sys.stderr)


def install_command(source: str) -> None:
    """Install ``source``, a path or a requirement, into an environment of its own."""
    requirement = Path(source).resolve() if os.path.exists(source) else source  # noqa: PTH110 (a URL may be no valid path)
    run_uv(
        ["tool", "install", "--reinstall", "--compile-bytecode", "--python", PYTHON_VERSION, requirement],
        f"{source} could not be installed on Python {PYTHON_VERSION}, for the reason above.",
    )
    command_directory = subprocess.check_output([UV, "tool", "dir", "--bin"], text=True).strip()
    fetch_model([Path(command_directory) / "shelfcast"])


def main(arguments: list[str]) -> int | str:
    match arguments:
        case ["app", *options]:
            ensure_environment()
            return subprocess.call([PYTHON, "-P", "-m", "desktop_app", *options])
        case ["test", *options]:
            ensure_environment()
            return subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)
        case ["install"]:
            install_command(str(ROOT))
        case ["install", source]:
            install_command(source)
        case ["wheel"]:
            run_uv(["build", "--wheel", "--python", PYTHON_VERSION], "The wheel could not be built.")
        case _:
            return str(__doc__)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
