"""From a params file to a report."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ipdma.errors import ParamsError
from ipdma.report.blocks import Headline
from ipdma.report.document.stages import blocks_of
from ipdma.report.index import Entry
from ipdma.run import quarto, render
from ipdma.run.cache import Cache, remove
from ipdma.run.index import update_index
from ipdma.run.notebooks import Notebook, has_withheld_output, released, write_notebook
from ipdma.run.output import OWNER, belongs_to_another, folder_for, owner_name, refuse_rows_in
from ipdma.run.plan import Step
from ipdma.run.progress import Progress, showing_progress
from ipdma.run.provenance import PRIVATE, describe_run
from ipdma.run.publish import locked, publish, refuse_to_overwrite
from ipdma.run.schedule import Scheduler
from ipdma.run.start import Project, open_project
from ipdma.run.workspace import Workspace

FORMATS = ("html", "pdf", "docx")
PRIVATE_NOTE = f"""{PRIVATE}

Everything in this folder is private: the reports, tables, figures, notebooks and model files.
`ipdma run` without --unprotected makes the folder that you can send.
"""


@dataclass(frozen=True)
class Run:
    """A finished run."""

    output: Path
    reports: tuple[Path, ...]
    title: str
    executed: tuple[str, ...]
    """The stages that the cache could not supply."""
    headlines: tuple[tuple[str, str], ...]
    """The label and value of each key figure."""


def run_project(
    params: str | Path,
    *,
    output: str | Path | None = None,
    to: str | Sequence[str] = ("html", "pdf"),
    data: str | Path | None = None,
    audience: str | None = None,
    jobs: int | None = None,
    quiet: bool = False,
    unprotected: bool = False,
) -> Run:
    """What `ipdma run` does for one params file.

    `output` defaults to `reports/<its stem>`, or `reports/<its folder>-<its stem>` if that is another's.
    An `unprotected` report hides no small count. It is marked as private and stays in the work folder.
    """
    formats = check_formats(to)
    if unprotected:
        refuse_output_when_unprotected(output)
    project = open_project(params, data, audience, unprotected)
    if unprotected:
        folder = project.workspace.private_report
        return report_on(project, folder, owner_name(project.params, folder), formats, jobs, quiet)
    folder = Path(output) if output else folder_for(project.params, project.settings, Path("reports"))
    if not output and folder.name != project.params.stem and not quiet:
        print(
            f"{folder.with_name(project.params.stem)} is not this project's. Its report goes to {folder}.",
            file=sys.stderr,
        )
    return report_on(project, folder, owner_name(project.params, folder), formats, jobs, quiet)


def report_on(
    project: Project, output: Path, owner: str, formats: Sequence[str], jobs: int | None, quiet: bool = False
) -> Run:
    """Run the stages, and publish their report in a folder that is then marked as `owner`'s."""
    settings, workspace = project.settings, project.workspace
    reports = tuple(output / f"report.{suffix}" for suffix in formats)
    title = settings.title or project.params.stem
    if not workspace.unprotected:
        refuse_rows_in(output, project.params, settings)
    _refuse_to_replace_another(project, output, owner)
    refuse_to_overwrite(output, [report.name for report in reports])

    workspace.create()
    with showing_progress(quiet) as progress, _alone(workspace, progress):
        cache = Cache(workspace, settings, project.steps)
        scheduler = Scheduler(project, cache, jobs or _cores(), progress)
        executed = scheduler.run(meanwhile=lambda: quarto.find_quarto(progress.say))
        progress.started("report")
        provenance = describe_run(project, cache.inputs, quarto.find_quarto(progress.say).version)
        key_figures = _render(project, executed, provenance, formats)
        (workspace.staged / OWNER).write_text(owner, encoding="utf-8")
        if workspace.unprotected:
            (workspace.staged / "PRIVATE.txt").write_text(PRIVATE_NOTE, encoding="utf-8")
        with locked(output):
            # Another project may have finished there meanwhile.
            _refuse_to_replace_another(project, output, owner)
            edited = publish(workspace.staged, output)
        remove(workspace.staged)
        progress.finished("report")
        if workspace.unprotected:
            progress.say(f"{PRIVATE} That goes for everything in {output}")
        else:
            folder = output.resolve()
            update_index(folder.parent, Entry(folder.name, title, formats, dict(key_figures)))
        for step in filter(lambda step: has_withheld_output(executed[step]), project.steps):
            progress.say(f"Output that did not go through stage.show is in {workspace.notebook(step.name)}")
        for path in edited:
            progress.say(f"A file that was edited since the last run is kept as {path}")
    return Run(output, reports, title, tuple(scheduler.executed), key_figures)


def check_formats(to: str | Sequence[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for name in (to.split(",") if isinstance(to, str) else to)]
    for name in names:
        if name not in FORMATS:
            raise ParamsError(f"--to takes html, pdf and docx, separated by commas, not {name!r}.")
    return tuple(dict.fromkeys(names))


def refuse_output_when_unprotected(output: str | Path | None) -> None:
    if output is not None:
        raise ParamsError(
            "--unprotected cannot go with --output: that report holds small counts, so it stays in the "
            "private work folder. Leave out one of the two."
        )


def _refuse_to_replace_another(project: Project, output: Path, owner: str) -> None:
    if belongs_to_another(output, owner, project.params, project.settings):
        raise ParamsError(
            f"{output} holds another project's results, or this one's from before it was moved or renamed. "
            "Choose another --output, or move that folder away."
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _alone(workspace: Workspace, progress: Progress) -> Iterator[None]:
    lock = FileLock(workspace.root / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say("Waiting for another run of this project to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _render(
    project: Project, executed: dict[Step, Notebook], provenance: dict[str, Any], formats: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    """Write all that the output folder will hold to the staging folder. Returns the headlines."""
    staged, renders = project.workspace.staged, project.workspace.root / "render"
    # Quarto outlives a run that is killed outright, and must not write into a later one's folder.
    work = renders / str(os.getpid())
    shutil.rmtree(renders, ignore_errors=True)
    remove(staged)
    for folder in (work, staged):
        folder.mkdir(parents=True)
    notebooks = [released(step, executed[step], project.params) for step in project.steps]
    render.render_report(notebooks, project.settings, provenance, formats, work, staged)

    (staged / "notebooks").mkdir()
    overrides = {key: Path(value).name for key, value in project.overrides.items()}
    for notebook in notebooks:
        write_notebook(
            notebook, {"params": project.params.name, "overrides": overrides}, staged / "notebooks"
        )
    text = json.dumps(provenance, indent=2, ensure_ascii=False)
    (staged / "provenance.json").write_text(text + "\n", encoding="utf-8")
    blocks = (block for notebook in notebooks for block in blocks_of(notebook))
    return tuple((block.label, block.value) for block in blocks if isinstance(block, Headline))
