"""The index of several projects, which follows their reports."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ipdma.errors import ParamsError
from ipdma.report.index import Entry, index_page
from ipdma.run.output import INDEX, OWNER, owner_of
from ipdma.run.publish import locked, publish, refuse_to_overwrite

PAGE = "index.html"
ENTRIES = ".ipdma-index.json"


def check_index_folder(folder: Path) -> None:
    if owner_of(folder) not in (None, INDEX) or (folder / "provenance.json").exists():
        raise ParamsError(f"{folder} holds one project's report. Give several projects another --output.")
    refuse_to_overwrite(folder, [PAGE])


def write_index(folder: Path, finished: Sequence[Entry], failed: Sequence[str]) -> Path:
    with locked(folder):
        check_index_folder(folder)
        _publish_index(folder, finished, failed)
    return folder / PAGE


def update_index(folder: Path, entry: Entry) -> None:
    """Put a project's new results in the folder's index, if there is one that lists the project."""
    if not (folder / ENTRIES).exists() or not (folder / PAGE).exists():
        return
    with locked(folder):
        listed = json.loads((folder / ENTRIES).read_bytes())
        entries = {each["name"]: Entry(**each) for each in listed["finished"]}
        if entry.name not in (*entries, *listed["failed"]):
            return
        entries[entry.name] = entry
        _publish_index(
            folder, list(entries.values()), [each for each in listed["failed"] if each != entry.name]
        )


def _publish_index(folder: Path, finished: Sequence[Entry], failed: Sequence[str]) -> None:
    listed = json.dumps({"finished": [asdict(entry) for entry in finished], "failed": failed})
    with tempfile.TemporaryDirectory() as staged:
        for name, text in {PAGE: index_page(finished, failed), ENTRIES: listed, OWNER: INDEX}.items():
            Path(staged, name).write_text(text, encoding="utf-8")
        publish(Path(staged), folder)
