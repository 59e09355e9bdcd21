"""What comes before a run: checking a project's settings, stages and data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ipdma.params import Params, load_params
from ipdma.params.load import require_keys
from ipdma.run.plan import Step, plan_stages
from ipdma.run.render import check_document
from ipdma.run.workspace import Workspace

if TYPE_CHECKING:
    from ipdma.data.check import Checked


@dataclass(frozen=True)
class Project:
    """A params file whose settings and stages are known to fit together."""

    params: Path
    overrides: dict[str, str]
    settings: Params
    steps: list[Step]
    workspace: Workspace


def open_project(
    params: str | Path, data: str | Path | None, audience: str | None, unprotected: bool = False
) -> Project:
    """`data` is relative to the current folder, as on a command line."""
    path = Path(params).absolute()
    overrides = {"data": str(Path(data).resolve())} if data else {}
    if audience is not None:
        overrides["audience"] = audience
    # It is no override: a notebook keeps those, and run by hand it writes to the ordinary work folder.
    settings = load_params(params, **overrides, min_cell_count=1 if unprotected else None)
    require_keys(settings)
    check_document(settings)
    return Project(path, overrides, settings, plan_stages(settings), Workspace.beside(path, unprotected))


def check_files(params: Path, data: Path | None, audience: str | None) -> "Checked":
    project = open_project(params, data, audience)
    if project.settings.workflow == "review":
        from ipdma.analysis.review.check import check_review

        return check_review(project.settings)
    from ipdma.data.check import check_project
    from ipdma.run.foresee import foresee

    project.workspace.create()
    return check_project(project.settings, project.workspace.root, foresee)
