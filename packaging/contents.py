"""Lists the files that PyInstaller does not detect, and the unused ones that it would collect."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from core.models.pretrained.installation import find_model_file

ROOT = Path(__file__).resolve().parent.parent
# These are optional dependencies for plotting, databases, cloud storage, notebooks and tests.
# readline is excluded because it is under the GPL.
EXCLUDED_MODULES = [
    "matplotlib", "mpl_toolkits", "plotly", "PIL", "graphviz", "fontTools", "tkinter", "IPython", "pygments",
    "readline", "sqlalchemy", "alembic", "openpyxl", "xlwt", "pypdf", "pytest", "hypothesis", "mypy",
    "setuptools", "pip", "pydoc_data", "lib2to3",
    *(f"pyarrow.{name}" for name in ("flight", "_flight", "substrait", "_substrait", "_s3fs", "_gcsfs", "_azurefs")),
    *(f"PySide6.Qt{name}" for name in ("Network", "Qml", "Quick", "Sql", "Designer", "Help", "PrintSupport")),
]  # fmt: skip
_UNUSED_FILE_PATTERN = re.compile(
    r"""
    ^pyarrow/(include|src|tests|includes)/ | \.(pxd|pxi|pyx|pyi|h|cc)$
    | arrow_(python_)?(flight|azure|gcs|s3)\b | _pyarrow_cpp_tests
    | Qt6?(Network|Qml|Quick|VirtualKeyboard|Pdf|EglFS|EglFs) | /translations/
    | plugins/(egldeviceintegrations|xcbglintegrations|wayland-graphics|generic|tls|networkinformation)
    | plugins/platforms/(lib)?q(eglfs|linuxfb|minimal|vnc|vkkhrdisplay|direct2d)
    | plugins/imageformats/(lib)?q(?!svg|ico|icns) | platformthemes/libqgtk | opengl32sw
    | ^(sklearn|statsmodels)/datasets/ | ^pyqtgraph/(examples|colors/maps)/ | /tests/
    | ^onnx/(backend|test)/ | ^onnxruntime/(datasets|quantization|tools|transformers)/
    | ^pycountry/(locales|databases)/(?!(.*/)?iso3166-1\.)
    | \.dist-info/(RECORD|sboms|direct_url)
    """,
    re.VERBOSE,
)
# PyInstaller leaves these to the system, but Qt cannot load without them, even to write a PDF.
# They cannot conflict with a graphics driver, because the application does not use OpenGL.
LINUX_LIBRARIES = ("libEGL.so.1", "libGL.so.1", "libGLX.so.0", "libGLdispatch.so.0", "libxcb.so.1")


def is_file_used(destination: str) -> bool:
    """Return whether the application needs the file at ``destination``, a path within the build."""
    return not _UNUSED_FILE_PATTERN.search(Path(destination).as_posix())


def collect_extra_data_files() -> list[tuple[str, str]]:
    """Return (source, destination directory) pairs for the ``datas`` of PyInstaller's ``Analysis``."""
    stan_directory = _find_package_directory("prophet") / "stan_model"
    package_files = [
        # cmdstanpy identifies its installation directory by these files.
        *stan_directory.glob("cmdstan-*/makefile"),
        *stan_directory.glob("cmdstan-*/bin/diagnose*"),
        _find_package_directory("xgboost") / "VERSION",
    ]
    resource_files = [
        path for path in (ROOT / "resources").rglob("*") if path.is_file() and ".py" not in path.name
    ]
    entries = _build_entries(package_files, _find_site_packages()) + _build_entries(resource_files, ROOT)
    entries.append((str(find_model_file()), "resources/models"))
    if sys.platform == "linux":
        font_directory = _find_package_directory("matplotlib") / "mpl-data" / "fonts" / "ttf"
        for font_name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
            entries.append((str(font_directory / font_name), "resources/fonts"))
        entries.append((str(ROOT / "packaging" / "linux" / "shelfcast.*"), "linux"))
    return entries


def collect_extra_binaries() -> list[tuple[str, str]]:
    """Return (source, destination directory) pairs for the ``binaries`` of PyInstaller's ``Analysis``."""
    stan_directory = _find_package_directory("prophet") / "stan_model"
    package_files = [
        stan_directory / "prophet_model.bin",
        *stan_directory.glob("cmdstan-*/stan/lib/stan_math/lib/tbb/*.dll"),
        *stan_directory.glob("cmdstan-*/stan/lib/stan_math/lib/tbb/*.dylib"),
        *(_find_package_directory("xgboost") / "lib").iterdir(),
        # The library is in bin on Windows, and in lib elsewhere.
        *_find_package_directory("lightgbm").glob("*/lib_lightgbm.*"),
    ]
    entries = _build_entries(package_files, _find_site_packages())
    if sys.platform == "win32":
        # LightGBM and XGBoost link to the OpenMP and C++ runtimes, which only scikit-learn's wheel includes.
        entries += [
            (str(path), ".") for path in (_find_package_directory("sklearn") / ".libs").glob("*140.dll")
        ]
    if sys.platform == "linux":
        ldconfig_output = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
        libraries = re.findall(r"^\s*(\S+) \(.*64.*\) => (.+)$", ldconfig_output, re.MULTILINE)
        # The list is reversed so that the first path listed for a name takes precedence.
        paths_by_name = dict(reversed(libraries))
        entries += [(paths_by_name[name], ".") for name in LINUX_LIBRARIES]
    return entries


def create_icon(output_directory: Path) -> str | None:
    """Convert the SVG icon to the platform's format, and return its path. Return None on Linux."""
    if sys.platform == "linux":
        return None
    from PIL import Image
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    png_path = output_directory / "icon.png"
    reader = QImageReader(str(ROOT / "resources" / "icon.svg"))
    reader.setScaledSize(QSize(1024, 1024))
    reader.read().save(str(png_path))
    icon_path = png_path.with_suffix(".ico" if sys.platform == "win32" else ".icns")
    Image.open(png_path).save(icon_path)
    return str(icon_path)


def _find_package_directory(package_name: str) -> Path:
    module_spec = find_spec(package_name)
    assert module_spec
    assert module_spec.origin
    return Path(module_spec.origin).parent


def _find_site_packages() -> Path:
    return _find_package_directory("prophet").parent


def _build_entries(paths: list[Path], root: Path) -> list[tuple[str, str]]:
    """Pair each of ``paths`` with its directory relative to ``root``."""
    return [(str(path), str(path.parent.relative_to(root))) for path in paths]
