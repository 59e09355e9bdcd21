"""The process that runs a project's notebooks: `python -m ipdma.run.kernel_main JOBS CONNECTION_FILE`."""

import gc
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from ipdma.errors import IpdmaError
from ipdma.run.protocol import NOTICE

OPTIONS = ("--HistoryManager.enabled=False", "--InteractiveShellApp.ignore_cwd=True")


def _end_with_the_runner(socket_folder: Path) -> None:
    """The runner holds our standard input open, so it ends when the runner does, however that is killed."""
    os.read(0, 1)
    shutil.rmtree(socket_folder, ignore_errors=True)
    os.killpg(0, signal.SIGTERM)


def _notify(**notice: Any) -> None:
    from IPython.display import publish_display_data

    publish_display_data({NOTICE: notice})


def _report_progress(label: str, done: int, total: int) -> None:
    if done == total or done % (total // 100 + 1) == 0:
        _notify(progress=[label, done, total])


def _report_error(result: Any) -> None:
    if isinstance(result.error_in_exec, IpdmaError):
        _notify(error=type(result.error_in_exec).__name__, message=str(result.error_in_exec))


def main(jobs: str, connection_file: str) -> None:
    if os.name == "posix":
        # ipykernel's own watch on its parent could end the kernel first, and leave its workers running.
        os.environ.pop("JPY_PARENT_PID", None)
        threading.Thread(
            target=_end_with_the_runner, args=[Path(connection_file).parent], daemon=True
        ).start()
    # Imports make no garbage, so looking for it there only costs time.
    gc.disable()
    # Nobody can debug this kernel, and it starts sooner without the debugger.
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    from ipykernel.kernelapp import IPKernelApp

    app = IPKernelApp.instance()
    app.initialize(["-f", connection_file, *OPTIONS])
    app.kernel.shell.events.register("post_run_cell", _report_error)
    # These load while the runner connects.
    import ipdma.report.style
    import ipdma.run.stage  # noqa: F401
    from ipdma.parallel import reporting_progress, workers

    gc.freeze()
    gc.enable()
    with (
        workers(int(jobs), Path(connection_file).parent),
        reporting_progress(_report_progress),
    ):
        app.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
