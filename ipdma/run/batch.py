"""Run several projects into one folder, with an index of their results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ipdma.errors import ParamsError
from ipdma.params.load import load_params, require_keys
from ipdma.report.index import Entry
from ipdma.run.index import check_index_folder, write_index
from ipdma.run.output import folder_for, owner_name, refuse_rows_in
from ipdma.run.project import check_formats, report_on, run_project
from ipdma.run.start import Project, open_project


def run_projects(
    params: Sequence[Path],
    output: Path,
    to: str | Sequence[str],
    on_start: Callable[[Path], object],
    on_failure: Callable[[Exception], object],
    data: Path | None,
    audience: str | None,
    jobs: int | None,
) -> Path:
    """Each report gets a folder in `output`, and a project that fails stops no other. Returns the index."""
    formats = check_formats(to)
    check_index_folder(output)
    projects: dict[Path, Project | Exception] = {}
    for path in _projects_among(params):
        try:
            project = projects[path] = open_project(path, data, audience)
        except Exception as error:
            projects[path] = error
        else:
            refuse_rows_in(output, project.params, project.settings)
    finished: list[Entry] = []
    failed: list[str] = []
    for path, opened in projects.items():
        on_start(path)
        folder = output / path.stem
        try:
            if isinstance(opened, Exception):
                raise opened
            folder = folder_for(opened.params, opened.settings, output, taken=failed)
            run = report_on(opened, folder, owner_name(opened.params, folder), formats, jobs)
            finished.append(Entry(folder.name, run.title, formats, dict(run.headlines)))
        except Exception as error:
            on_failure(error)
            failed.append(folder.name)
    return write_index(output, finished, failed)


def run_unprotected(
    params: Sequence[Path],
    to: str | Sequence[str],
    on_start: Callable[[Path], object],
    on_failure: Callable[[Exception], object],
    **options: Any,
) -> list[Path]:
    """Each report stays in its own project's work folder, so there is no index. Returns the reports."""
    formats = check_formats(to)
    reports: list[Path] = []
    for path in _projects_among(params):
        on_start(path)
        try:
            reports += run_project(path, to=formats, unprotected=True, **options).reports
        except Exception as error:
            on_failure(error)
    return reports


def _projects_among(params: Sequence[Path]) -> list[Path]:
    """`params/*.yml` may also match a file that only holds settings for the others to extend."""
    extended, complete = set[Path](), set[Path]()
    for path in params:
        with suppress(ParamsError):
            settings = load_params(path)
            extended.update(settings.extends)
            require_keys(settings)
            complete.add(path)
    return [path for path in params if path in complete or path.resolve() not in extended]
