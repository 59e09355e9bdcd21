"""Which folder a report goes to, and what must stay out of it."""

import hashlib
import itertools
import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.run.publish import MANIFEST
from ipdma.run.workspace import WORK_FOLDERS

OWNER = ".ipdma-owner"
DEMO = "demo"
INDEX = "index"


def owner_name(params: Path, folder: Path) -> str:
    """What marks `folder` as this project's. It shows no path, and holds if the two are moved together."""
    place = str(params.parent.resolve() / params.name)
    # Windows has no way from one drive to another.
    with suppress(ValueError):
        place = os.path.relpath(place, folder.resolve())
    return hashlib.sha256(os.fsencode(Path(os.path.normcase(place)).as_posix())).hexdigest()


def owner_of(folder: Path) -> str | None:
    marker = folder / OWNER
    return marker.read_text(encoding="utf-8") if marker.is_file() else None


def belongs_to_another(folder: Path, owner: str, params: Path, settings: Params) -> bool:
    """The demo's report is nobody's. One without a mark is known by its files' names and its outcome."""
    if marked := owner_of(folder):
        return marked not in (owner, DEMO)
    try:
        provenance = json.loads((folder / "provenance.json").read_bytes())
        made_from = {provenance["params_file"], *(each["file"] for each in provenance["data"])}
        outcome = (provenance["settings"].get("outcome") or {}).get("column")
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False
    same_files = {params.name, *(path.name for path in data_files(settings))} <= made_from
    return not same_files or outcome != (settings.outcome.column if settings.outcome else None)


def folder_for(params: Path, settings: Params, parent: Path, taken: Collection[str] = ()) -> Path:
    """`parent/<stem>`, or where that is another project's, `parent/<params file's folder>-<stem>`."""
    longer = f"{params.parent.resolve().name}-{params.stem}"
    for folder in (parent / params.stem, parent / longer):
        if owner_of(folder) == owner_name(params, folder):
            return folder
    names = itertools.chain([params.stem, longer], (f"{longer}-{number}" for number in itertools.count(2)))
    folders = (parent / name for name in names if name not in taken)
    return next(
        folder
        for folder in folders
        if not belongs_to_another(folder, owner_name(params, folder), params, settings)
    )


def data_files(settings: Params) -> list[Path]:
    if isinstance(settings.data, dict):
        return list(settings.data.values())
    return [settings.data] if settings.data else []


def refuse_rows_in(output: Path, params: Path, settings: Params) -> None:
    """Refuse an output folder that holds, or will hold, a project's data or anyone's work folder."""
    folder = output.resolve()
    files = [*data_files(settings), *settings.missing.imputed_data, *settings.stages.files.values()]
    private = [params.parent.resolve() / WORK_FOLDERS, *files]
    inside = itertools.chain(
        (path for path in private if path.is_relative_to(folder)),
        (path for path in (folder, *folder.parents) if path.name == WORK_FOLDERS),
        folder.rglob(WORK_FOLDERS),
        # Zipping or mailing a link sends what it points to.
        (
            link
            for link in folder.rglob("*")
            for path in private
            if link.is_symlink() and path.is_relative_to(link.resolve())
        ),
    )
    if found := next(inside, None):
        raise ParamsError(
            f"The output folder must be safe to send, so it cannot overlap {found}, which may hold "
            "participants' rows. Give --output a folder of its own."
        )


def check_risks_file(path: Path, read: Collection[Path]) -> None:
    """Patients' rows may replace no input, and go in no folder that is meant to be sent."""
    if path.is_dir():
        raise ParamsError(f"{path} is a folder. Give --output a file, such as {path / 'risks.csv'}.")
    if path.exists() and any(path.samefile(given) for given in read):
        raise ParamsError(f"--output would overwrite {path}, which this command reads.")
    for folder in path.resolve().parents:
        if (folder / MANIFEST).exists():
            raise ParamsError(
                f"{folder} holds a report and must stay safe to send, but the risks come with patients' "
                "rows. Give --output a file outside it."
            )


def refuse_to_replace_other_columns(path: Path, new: Path) -> None:
    """Only an empty file, or earlier risks under the very same header, may be replaced by `new`."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as earlier, new.open("rb") as later:
            if earlier.readline() in (b"", later.readline()):
                return
    raise ParamsError(
        f"{path} exists and does not hold earlier risks with these columns, so ipdma will not replace it. "
        "Move it, or choose another --output."
    )
