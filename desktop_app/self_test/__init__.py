"""``shelfcast self-test``: exercises every component that an installation or a frozen build could lack."""

import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from desktop_app.self_test import engine, formats, interface

type CheckFunction = Callable[[Path], None]


def collect_checks() -> dict[str, CheckFunction]:
    return formats.build_checks() | engine.build_checks() | interface.build_checks()


def run_self_test() -> int:
    """Run every check, passing it a shared temporary directory, and return the exit code."""
    failed_checks = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        for check_name, run_check in collect_checks().items():
            start_time = time.monotonic()
            status = "ok"
            try:
                run_check(Path(temporary_directory))
            except Exception:
                status = "FAILED"
                failed_checks.append(check_name)
                traceback.print_exc()
            elapsed_seconds = time.monotonic() - start_time
            print(f"{status:6}  {check_name} ({elapsed_seconds:.1f} s)", flush=True)
    if failed_checks:
        print(f"shelfcast: the self-test failed: {', '.join(failed_checks)}.", file=sys.stderr)
        return 1
    return 0
