# The PyInstaller specification, which packaging/build.py runs.

import sys
from importlib.metadata import version
from pathlib import Path

from PyInstaller.depend.bindepend import binary_dependency_analysis
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)
import contents
from notices import build_notices

DYNAMICALLY_IMPORTED_PACKAGES = ("core.models", "core.ensembles", "holidays", "chardet")


def remove_unused_system_libraries(binaries):
    """Keep a system library only if it is in ``LINUX_LIBRARIES`` or a remaining binary depends on it.

    Each entry of ``binaries`` is (destination, source, type code).
    """
    unused_names = {
        destination
        for destination, source, _ in binaries
        if "/" not in destination and source.startswith(("/usr/lib", "/lib"))
    }
    unused_names -= set(contents.LINUX_LIBRARIES)
    required_binaries = [
        (destination, source, type_code)
        for destination, source, type_code in binaries
        if destination not in unused_names and type_code != "SYMLINK"
    ]
    dependencies = binary_dependency_analysis(required_binaries, symlink_suppression_patterns=set())
    unused_names -= {destination for destination, _, _ in dependencies}
    return [entry for entry in binaries if entry[0] not in unused_names]


analysis = Analysis(
    [str(contents.ROOT / "desktop_app" / "__main__.py")],
    pathex=[str(contents.ROOT)],
    binaries=contents.collect_extra_binaries(),
    datas=contents.collect_extra_data_files() + collect_data_files("holidays") + collect_data_files("core") + copy_metadata("shelfcast"),
    hiddenimports=[
        module for package in DYNAMICALLY_IMPORTED_PACKAGES for module in collect_submodules(package)
    ],
    excludes=contents.EXCLUDED_MODULES,
)
binaries = [entry for entry in analysis.binaries if contents.is_file_used(entry[0])]
data_files = [entry for entry in analysis.datas if contents.is_file_used(entry[0])]
if sys.platform == "linux":
    binaries = remove_unused_system_libraries(binaries)
    # Qt's font library and Python both link to Expat. Python's own copy may be newer, and it then needs that one.
    python_expat = Path(sys.base_prefix) / "lib" / "libexpat.so.1"
    if python_expat.exists():
        binaries = [entry for entry in binaries if entry[0] != python_expat.name]
        binaries.append((python_expat.name, str(python_expat.resolve()), "BINARY"))

source_paths = [source for _, source, _ in (*analysis.pure, *binaries, *data_files) if source]
notices_path = Path(workpath) / "THIRD-PARTY-NOTICES.txt"
notices_path.write_text(build_notices(source_paths), "utf-8")
data_files.append((notices_path.name, str(notices_path), "DATA"))
module_archive = PYZ(analysis.pure)
icon_path = contents.create_icon(Path(workpath))


def create_executable(name, has_console):
    interpreter_options = [("X utf8", None, "OPTION")]
    return EXE(
        module_archive,
        analysis.scripts,
        interpreter_options,
        name=name,
        console=has_console,
        icon=icon_path,
        exclude_binaries=True,
        upx=False,
    )


executables = [create_executable("shelfcast", has_console=sys.platform != "darwin")]
if sys.platform == "win32":
    # Whether a Windows executable has a console is fixed at build time, so shortcuts use a second one.
    executables.append(create_executable("shelfcastw", has_console=False))
collection = COLLECT(*executables, binaries, data_files, name="shelfcast", upx=False)

if sys.platform == "darwin":
    project_type_id = "app.shelfcast.project"
    BUNDLE(
        collection,
        name="Shelfcast.app",
        icon=icon_path,
        version=version("shelfcast"),
        bundle_identifier="app.shelfcast",
        info_plist={
            "LSMinimumSystemVersion": "14.0",
            "NSHighResolutionCapable": True,
            "LSApplicationCategoryType": "public.app-category.business",
            "CFBundleDocumentTypes": [
                {"CFBundleTypeRole": "Editor", "LSHandlerRank": "Owner", "LSItemContentTypes": [project_type_id]},
                {
                    "CFBundleTypeRole": "Viewer",
                    "LSHandlerRank": "None",
                    "LSItemContentTypes": ["public.folder", "public.delimited-values-text", "public.spreadsheet"],
                },
            ],
            "UTExportedTypeDeclarations": [
                {
                    "UTTypeIdentifier": project_type_id,
                    "UTTypeDescription": "Shelfcast project",
                    "UTTypeConformsTo": ["public.data"],
                    "UTTypeTagSpecification": {"public.filename-extension": ["shelfcast"]},
                }
            ],
        },
    )
