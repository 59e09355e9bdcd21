"""What a report was made from. It holds no time or path, so two runs give the same record."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipdma
from ipdma.report.document.elements import TEMPLATES
from ipdma.run.cache import library_versions
from ipdma.run.digests import file_digest, plain
from ipdma.run.start import Project

WITHHELD = "withheld: it concerns participant ids"
PRIVATE = "Private: holds small counts. Do not send."


def describe_run(project: Project, inputs: Mapping[Path, str], quarto: str) -> dict[str, Any]:
    settings = plain(project.settings, lambda path: path.name)
    warning = {"private": PRIVATE} if project.workspace.unprotected else {}
    return warning | {
        "params_file": project.params.name,
        "seed": project.settings.seed,
        "settings": _without_ids(settings, project.settings.id.column) if project.settings.id else settings,
        "data": [{"file": path.name, "sha256": digest} for path, digest in inputs.items()],
        "stages": [
            {
                "name": step.name,
                "notebook": step.path.name,
                "built_in": _is_built_in(step.path),
                "sha256": file_digest(step.path),
            }
            for step in project.steps
        ],
        "versions": {"ipdma": ipdma.__version__} | library_versions() | {"quarto": quarto},
    }


def _without_ids(value: Any, column: str, key: str = "") -> Any:
    """A rule about the id column, such as one that leaves out a participant, may spell out ids."""
    if key in ("keep", "derive") and re.search(
        rf"(?<!\w){re.escape(column)}(?!\w)", str(value), re.IGNORECASE
    ):
        return WITHHELD
    if isinstance(value, list):
        return [_without_ids(item, column) for item in value]
    if not isinstance(value, dict):
        return value
    if key == column and "map" in value:
        return WITHHELD
    return {name: _without_ids(item, column, name) for name, item in value.items()}


def _is_built_in(notebook: Path) -> bool:
    """An unedited copy counts."""
    return any(path.read_bytes() == notebook.read_bytes() for path in TEMPLATES.glob(f"*/{notebook.name}"))
