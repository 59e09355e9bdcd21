"""A Jupyter kernel that stays warm from one stage to the next."""

import ast
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.utils import ensure_event_loop, run_sync

from ipdma.run.protocol import SETTINGS_VARIABLE, StageError
from ipdma.run.workspace import Workspace, make_private

# More threads would slow the small matrices here, and could change the last digits of a result.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
LONGEST_SOCKET_FOLDER = 80


def _manager(folder: Path, jobs: int) -> AsyncKernelManager:
    """Only those who can read `folder` can reach the kernel: its sockets, or else their keys, are there."""
    command = [sys.executable, "-P", "-m", "ipdma.run.kernel_main", str(jobs), "{connection_file}"]
    spec = {"argv": command, "language": "python", "metadata": {"supported_encryption": ["curve"]}}
    (folder / "ipdma").mkdir()
    (folder / "ipdma" / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    manager = AsyncKernelManager(
        kernel_name="ipdma",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(folder)]),
        connection_file=str(folder / "connection.json"),
    )
    if os.name == "posix" and len(bytes(folder)) < LONGEST_SOCKET_FOLDER:
        manager.transport, manager.ip = "ipc", str(folder / "socket")
    else:
        manager.transport_encryption = "required"
    return manager


def _kill_with_children(parent: psutil.Process) -> None:
    processes = [parent, *parent.children(recursive=True)]
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=5)


class Kernel:
    """It belongs to the thread that made it. Any thread may call `terminate`."""

    def __init__(self, workspace: Workspace, jobs: int) -> None:
        # ZeroMQ cannot use the kind of event loop that Windows has by default.
        self._loop = ensure_event_loop(prefer_selector_loop=True)
        self._folder = Path(tempfile.mkdtemp(prefix="ipdma-"))
        make_private(self._folder)
        self._log = workspace.log
        self._ending = threading.Lock()
        self.manager = _manager(self._folder, jobs)
        environment = os.environ | ONE_THREAD | {
            SETTINGS_VARIABLE: str(workspace.frozen_settings),
            "IPYTHONDIR": str(self._folder),
            "MPLBACKEND": "agg",
            "PYTHONHASHSEED": "0",
        }  # fmt: skip
        with workspace.log.open("ab") as log:
            run_sync(self.manager.start_kernel)(
                cwd=workspace.project_folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        self._process: subprocess.Popen[bytes] = self.manager.provisioner.process  # type: ignore[union-attr]
        self.client = self.manager.client()
        self.client.allow_stdin = False

    def connect(self) -> None:
        self.client.start_channels(stdin=False, hb=False)
        # Any broadcast shows that no output will be missed. jupyter_client's own wait ends with a pause.
        while self._process.poll() is None:
            self.client.kernel_info()
            with suppress(queue.Empty):
                run_sync(self.client.get_iopub_msg)(timeout=0.2)
                return
        raise StageError(f"The kernel did not start. Its log is {self._log}")

    def run(self, code: str) -> None:
        """Queue code that belongs to no notebook."""
        self.client.execute(code, silent=True, stop_on_error=False)

    def imported_files(self) -> list[str]:
        question = {"files": "__import__('ipdma.run.imported').run.imported.imported_files()"}
        asked = self.client.execute("", silent=True, user_expressions=question)
        while self._process.poll() is None:
            with suppress(queue.Empty):
                reply = run_sync(self.client.get_shell_msg)(timeout=0.2)
                if reply["parent_header"]["msg_id"] == asked:
                    answer = reply["content"]["user_expressions"]["files"]["data"]["text/plain"]
                    return json.loads(ast.literal_eval(answer))
        raise StageError(f"The kernel died. Its log is {self._log}")

    def terminate(self) -> None:
        """End the kernel and its workers. joblib's tracker outlives them just long enough to tidy up."""
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)
        else:
            # Windows cannot delete a folder until every process that had it open has ended.
            with self._ending, suppress(psutil.NoSuchProcess):
                if self._process.poll() is None:
                    _kill_with_children(psutil.Process(self._process.pid))

    def close(self) -> None:
        self.terminate()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._process.communicate()
        self.client.stop_channels()
        run_sync(self.manager.cleanup_resources)()
        self._loop.close()
        shutil.rmtree(self._folder, ignore_errors=True)
