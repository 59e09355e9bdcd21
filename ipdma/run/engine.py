"""Execute a stage's notebook with papermill, on a warm kernel."""

import json
from collections.abc import Callable
from typing import Any

import papermill
from nbclient.exceptions import DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines

from ipdma import errors
from ipdma.run.kernel import Kernel
from ipdma.run.notebooks import Notebook, runnable
from ipdma.run.plan import Step
from ipdma.run.protocol import IMPORTED, NOTICE, StageError
from ipdma.run.start import Project

# As in JupyterLab, a notebook can import the modules beside it.
RESET = """
import sys
sys.path.append({folder!r})
if "matplotlib.pyplot" in sys.modules:
    sys.modules["matplotlib.pyplot"].close("all")
get_ipython().reset(new_session=False)
"""


class _Client(PapermillNotebookClient):
    on_notice: Callable[[dict[str, Any]], None]

    def process_message(self, msg: dict[str, Any], *args: Any) -> Any:
        if NOTICE in msg["content"].get("data", ()):
            return self.on_notice(msg["content"]["data"][NOTICE])
        return super().process_message(msg, *args)


class WarmEngine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        kernel = options["kernel"]
        client = _Client(nb_man, km=kernel.manager, record_timing=False, iopub_timeout=60)
        client.kc, client.on_notice = kernel.client, options["on_notice"]
        options["executed"].append(nb_man.nb)
        client.papermill_execute_cells()


papermill_engines.register("ipdma", WarmEngine)


def execute(
    step: Step, project: Project, kernel: Kernel, on_progress: Callable[[str, int, int], None]
) -> Notebook:
    """The executed notebook. If a cell fails, the notebook is kept in the workspace."""
    workspace = project.workspace
    executed: list[Any] = []
    problems: list[Exception] = []

    def on_notice(notice: dict[str, Any]) -> None:
        if "error" in notice:
            problems.append(getattr(errors, notice["error"], errors.IpdmaError)(notice["message"]))
        else:
            on_progress(*notice["progress"])

    kernel.run(RESET.format(folder=str(step.path.parent)))
    cause = None
    try:
        papermill.execute_notebook(
            runnable(step),
            None,
            {"params": str(project.params), "overrides": project.overrides},
            engine_name="ipdma",
            request_save_on_cell_execute=False,
            progress_bar=False,
            kernel=kernel,
            on_notice=on_notice,
            executed=executed,
        )
    except papermill.PapermillExecutionError as error:
        cause = f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        cause = f"its kernel died, perhaps for lack of memory. The kernel's log is {workspace.log}"
    (notebook,) = executed
    # papermill takes sys.exit(0) for success, although the later cells have not run.
    if cause is None and notebook.metadata.papermill.exception:
        cause = "it exited before its last cell"
    notebook.metadata.papermill.input_path = str(step.path)
    if cause is None:
        notebook.metadata[IMPORTED] = kernel.imported_files()
        return notebook
    workspace.failed_notebook.write_text(json.dumps(notebook), encoding="utf-8")
    if problems:
        raise problems[0]
    raise StageError(f"The stage {step.name} failed: {cause}\nIts notebook is {workspace.failed_notebook}")
