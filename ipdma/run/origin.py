"""What each file of the work folder was made from, so that a notebook run by hand reads nothing stale."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ipdma.errors import ParamsError
from ipdma.params import Params, load_params
from ipdma.report.document.elements import TEMPLATES
from ipdma.run.declaration import Declaration
from ipdma.run.digests import digest, file_digest, package_digest, plain, tree_digest
from ipdma.run.plan import FOLDERS, read_step, stage_name
from ipdma.run.workspace import Workspace, replacing

# A notebook that does not give these takes the files as the command's options made them.
OPTIONS = ("data", "audience")


@dataclass(frozen=True)
class Origin:
    """What a stage began with."""

    declared: Declaration
    options: dict[str, Any]
    basis: str
    """A digest of ipdma's code, the stage's settings and the files that they name."""
    code: str
    """A digest of the stage's code cells and the modules beside them."""
    reads: dict[str, str | None]
    """The digest of each earlier stage's file, or None where there was none."""


def origin_of(
    declared: Declaration, settings: Params, overrides: Mapping[str, Any], workspace: Workspace
) -> Origin:
    reads = {name: _recorded(workspace, name)[1] for name in declared.reads}
    options = {key: overrides[key] for key in OPTIONS if overrides.get(key) is not None}
    return Origin(declared, options, _basis(declared, settings), _code(declared, settings), reads)


def record(origin: Origin, workspace: Workspace, name: str) -> None:
    """Note the origin of a file that was just written. Its content includes the stage's own folder."""
    folder = workspace.folder(origin.declared.name)
    content = digest(file_digest(workspace.file(name)), tree_digest(folder, folder.rglob("*")))
    with replacing(workspace.origin(name)) as path:
        path.write_bytes(pickle.dumps((origin, content)))


def forget(declared: Declaration, workspace: Workspace) -> None:
    """Remove what a stage wrote before the project left it out. Another may write a file of that name."""
    for name in declared.writes:
        origin, _ = _recorded(workspace, name)
        if origin is None or origin.declared.name == declared.name:
            workspace.file(name).unlink(missing_ok=True)
            workspace.origin(name).unlink(missing_ok=True)


def require_fresh(
    declared: Declaration, params: Path, overrides: Mapping[str, Any], workspace: Workspace
) -> None:
    """Refuse to go on if anything that the stage's files derive from has changed since."""
    given = {key: value for key, value in overrides.items() if value is not None}
    settings = load_params(params, **given)
    skipped = [stage_name(name) for name in settings.stages.skip]
    inherited: dict[str, Any] = {}

    @cache
    def content(name: str) -> str | None:
        if not workspace.file(name).exists():
            return None
        origin, recorded = _recorded(workspace, name)
        if origin is None:
            raise _stale(f"It is not known what {name!r} was made from", params)
        if origin.declared.name in skipped or not origin.declared.applies_to(settings):
            forget(origin.declared, workspace)
            return None
        stage = origin.declared.name
        if any(content(read) != before for read, before in origin.reads.items()):
            raise _stale(f"What the stage {stage} reads has changed since it ran", params)
        options = {key: value for key, value in origin.options.items() if key not in given}
        inherited.update(options)
        current = load_params(params, **options, **given) if options else settings
        if _basis(origin.declared, current) != origin.basis:
            raise _stale(f"The settings, the data or ipdma have changed since the stage {stage} ran", params)
        if _code(origin.declared, current) != origin.code:
            raise _stale(f"The code of the stage {stage} has changed since it ran", params)
        return recorded

    for name in declared.reads:
        content(name)
    for key, value in inherited.items():
        print(f"The earlier stages ran with --{key} {value}, and this one reads their results.")


def _stale(cause: str, params: Path) -> ParamsError:
    return ParamsError(f"{cause}. Run the notebooks again from there, or `ipdma run {params.name}`.")


def _recorded(workspace: Workspace, name: str) -> tuple[Origin | None, str | None]:
    path = workspace.origin(name)
    return (
        pickle.loads(path.read_bytes()) if path.exists() and workspace.file(name).exists() else (None, None)
    )


def _basis(declared: Declaration, settings: Params) -> str:
    values = plain(declared.values(settings), lambda path: [path.name, path.is_file() and file_digest(path)])
    return digest(package_digest(), values)


def _code(declared: Declaration, settings: Params) -> str:
    """No more than the cache's key covers, or `ipdma run` would not mend what this finds stale."""
    roots = filter(None, [settings.stages.folder, TEMPLATES])
    folders = (root / name for root in roots for name in (".", *FOLDERS[settings.workflow]))
    for path in (path for folder in folders for path in folder.glob("*.ipynb")):
        if stage_name(path.name) == declared.name:
            cells = [cell for cell in read_step(path, teaching=False).cells if cell["cell_type"] == "code"]
            code = [cell["source"] for cell in cells if "parameters" not in cell["metadata"]["tags"]]
            return digest(code, tree_digest(path.parent, path.parent.glob("*.py")))
    return ""
