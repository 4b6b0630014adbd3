"""Builds THIRD-PARTY-NOTICES.txt from the licences of the software in a build."""

import platform
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path

LICENCE_DIRECTORY = Path(__file__).resolve().parent / "licences"
PREFACE = """Shelfcast includes the software below, each part under its own licence.

Qt, PySide6 and Shiboken6 are copyright The Qt Company Ltd. and other contributors, and are used unchanged under
the GNU Lesser General Public License, version 3. They are shared libraries, in the PySide6 and shiboken6 folders,
and you may replace them with other builds, or study the application in order to do so. Their source, with the
notices of the code that Qt includes, is at https://download.qt.io/official_releases/ for the versions below.

Prophet's compiled model includes Stan and SUNDIALS (BSD 3-Clause), Boost (Boost Software License 1.0), Eigen
(Mozilla Public License 2.0; source at https://gitlab.com/libeigen/eigen) and oneTBB (Apache 2.0).

pycountry and the ISO 3166 tables of the iso-codes project are used unchanged under the GNU Lesser General Public
License, version 2.1. Their source is at https://github.com/pycountry/pycountry.

The month and weekday names in calendar_names.json come from the Unicode Common Locale Data Repository, copyright
Unicode, Inc., under the Unicode License v3 (https://www.unicode.org/license.txt).

The file chronos-2.1.model is derived from the weights of Chronos-2 (https://huggingface.co/amazon/chronos-2), which
Amazon publishes under the Apache License 2.0. Shelfcast has converted them to an ONNX graph and quantised them.

The full texts of the LGPL, the GPL that it extends, and the Apache licence come last."""
_LICENCE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_SECTION_RULE = "=" * 78


def build_notices(source_paths: Iterable[str]) -> str:
    """Return the notices for ``source_paths``, the files that PyInstaller collected."""
    collected_paths = {Path(source_path) for source_path in source_paths}
    sections = {"Shelfcast": PREFACE, f"Python {platform.python_version()}": _read_python_licence()}
    for package in sorted(distributions(), key=lambda package: package.name.lower()):
        package_paths = (Path(str(file.locate())) for file in package.files or ())
        bundled_paths = collected_paths.intersection(package_paths)
        if not bundled_paths or package.name == "shelfcast":
            continue
        if package.name == "matplotlib":
            # Only its fonts are bundled.
            font_path = next(iter(bundled_paths))
            sections["DejaVu fonts"] = _read_text(font_path.with_name("LICENSE_DEJAVU"))
        else:
            sections[f"{package.name} {package.version}"] = _read_package_licence(package)
    sections.setdefault("The PyInstaller bootloader", _read_package_licence(distribution("pyinstaller")))
    sections.update(_iter_system_licences(collected_paths))
    for licence_path in sorted(LICENCE_DIRECTORY.iterdir()):
        sections[licence_path.stem] = _read_text(licence_path)
    blocks = [f"{_SECTION_RULE}\n{title}\n{_SECTION_RULE}\n\n{text}" for title, text in sections.items()]
    return "\n\n".join(blocks) + "\n"


def _read_python_licence() -> str:
    directories = (sysconfig.get_path("stdlib"), sysconfig.get_config_var("installed_base"))
    candidate_paths = [Path(directory) / "LICENSE.txt" for directory in directories]
    return _read_text(next(path for path in candidate_paths if path.exists()))


def _read_package_licence(package: Distribution) -> str:
    """Return the text of the licence files of ``package``, or else the licence and authors in its metadata."""
    licence_text = "\n\n".join(
        _read_text(Path(str(file.locate())))
        for file in package.files or ()
        if file.parts[0].endswith(".dist-info") and _LICENCE_FILE_PATTERN.search(str(file))
    )
    if licence_text:
        return licence_text
    metadata = package.metadata
    licence_names = metadata.get_all("License-Expression") or metadata.get_all("License") or [""]
    authors = metadata.get_all("Author") or metadata.get_all("Author-email") or []
    return f"Licence: {licence_names[0]}\nBy: {', '.join(authors)}"


def _iter_system_licences(collected_paths: set[Path]) -> Iterator[tuple[str, str]]:
    """Yield (Debian package, copyright text) for the system libraries, if ``dpkg-query`` is available."""
    system_paths = [path for path in collected_paths if path.parts[1:2] in (("usr",), ("lib",))]
    file_names = [path.resolve().name for path in system_paths]
    library_patterns = [f"*/{file_name}" for file_name in file_names if ".so." in file_name]
    if not library_patterns or not shutil.which("dpkg-query"):
        return
    query = subprocess.run(["dpkg-query", "-S", *library_patterns], capture_output=True, text=True)
    package_names = {line.partition(":")[0] for line in query.stdout.splitlines()}
    for package_name in sorted(package_names):
        copyright_path = Path("/usr/share/doc") / package_name / "copyright"
        if copyright_path.exists():
            yield package_name, _read_text(copyright_path)


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()
