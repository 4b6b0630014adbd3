"""Entry point of ``shelfcast``. Large libraries are imported only after the subcommand is known."""

import argparse
import atexit
import gc
import multiprocessing
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from core.common.memory import format_bytes, get_free_address_space
from desktop_app.system import configure_standard_streams

MIN_ADDRESS_SPACE_BYTES = 2e9
ENGINE_COMMANDS = ("inspect", "run", "download-model")


def main(arguments: Sequence[str] | None = None) -> int:
    configure_standard_streams()
    multiprocessing.freeze_support()
    arguments = sys.argv[1:] if arguments is None else arguments
    if get_free_address_space() < MIN_ADDRESS_SPACE_BYTES:
        # The numerical libraries would end the process while they load, before any error could be caught.
        required_text = format_bytes(MIN_ADDRESS_SPACE_BYTES)
        print(
            f"shelfcast: There is not enough memory. Raise ulimit -v, which leaves under {required_text}.",
            file=sys.stderr,
        )
        return 2
    if arguments and arguments[0] in ENGINE_COMMANDS:
        from desktop_app.cli.commands import run_command

        # Garbage collection of the libraries' objects at exit takes about a tenth of a small run's time.
        atexit.register(gc.freeze)
        return run_command(arguments)
    if list(arguments) == ["self-test"]:
        from desktop_app.self_test import run_self_test

        return run_self_test()
    paths = _build_launch_parser().parse_args(arguments).paths

    from desktop_app.shell.launch import launch_application

    return launch_application(paths)


def _build_launch_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shelfcast",
        usage=(
            "shelfcast [PATH ...]\n"
            "       shelfcast inspect PATH [options]\n"
            "       shelfcast run PATH --out DIR [options]\n"
            "       shelfcast download-model [--from DIR]\n"
            "       shelfcast self-test"
        ),
        description="Forecasts sales, offline. With no command, opens the window.",
        epilog="inspect prints how the files are understood, and run writes a forecast. Each has its own --help.",
    )
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="a folder, files or a project to open"
    )
    parser.add_argument("--version", action="version", version=f"Shelfcast {version('shelfcast')}")
    return parser
