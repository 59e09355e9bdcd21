"""Decide whether a stage's last execution still stands."""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ipdma.errors import DataError, ParamsError
from ipdma.params import Params
from ipdma.run.digests import PACKAGE, digest, file_digest, plain, tree_digest
from ipdma.run.plan import Step
from ipdma.run.protocol import IMPORTED
from ipdma.run.workspace import Workspace, replacing

LIBRARIES = ("numpy", "scipy", "pandas", "matplotlib", "papermill")


def library_versions() -> dict[str, str]:
    return {"python": sys.version.split()[0]} | {name: version(name) for name in LIBRARIES}


def input_files(settings: Any) -> list[Path]:
    found: list[Path] = []
    plain(settings, found.append)
    for path in found:
        if not path.exists():
            raise ParamsError(
                f"There is no file {path}. A path in a params file starts from that file's folder."
            )
    return [path for path in dict.fromkeys(found) if path.is_file()]


def _stamp(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class Cache:
    """A stage's key covers its code, its declared settings and the content of all that it reads."""

    def __init__(self, workspace: Workspace, settings: Params, steps: Sequence[Step]) -> None:
        self._workspace, self._settings = workspace, settings
        self._started = time.time_ns()
        self._stamps = {path: _stamp(path) for path in input_files(settings)}
        self.inputs = {path: file_digest(path) for path in self._stamps}
        # Files may refer to others in the workspace by path, so a project that has moved starts afresh.
        self._common = digest(
            tree_digest(PACKAGE, PACKAGE.rglob("*.py")), library_versions(), str(workspace.root)
        )
        self._files: dict[str, str | None] = {}
        self._referred_to: dict[str, str] = {}
        self._forget_all_but(steps)

    def _forget_all_but(self, steps: Sequence[Step]) -> None:
        workspace = self._workspace
        written = [name for step in steps for name in step.declared.writes]
        kept = {place(name) for name in written for place in (workspace.file, workspace.origin)}
        kept |= {place(step.name) for step in steps for place in (workspace.folder, workspace.notebook)}
        for folder in ("files", "folders", "notebooks"):
            for path in set((workspace.root / folder).iterdir()) - kept:
                remove(path)
        remove(workspace.failed_notebook)

    def _key(self, step: Step) -> str:
        settings = plain(step.declared.values(self._settings), lambda p: [p.name, self.inputs.get(p)])
        reads = [(self._files.get(name), self._referred_to.get(name)) for name in step.declared.reads]
        modules = tree_digest(step.path.parent, step.path.parent.glob("*.py"))
        return digest(self._common, step.code, modules, settings, reads)

    def _products(self, step: Step) -> dict[str, Any]:
        folder = self._workspace.folder(step.name)
        paths = {name: self._workspace.file(name) for name in step.declared.writes}
        files = {name: file_digest(path) if path.exists() else None for name, path in paths.items()}
        origins = tree_digest(self._workspace.root, map(self._workspace.origin, step.declared.writes))
        return {"files": files, "origins": origins, "folder": tree_digest(folder, folder.rglob("*"))}

    def _hand_on(self, step: Step, products: dict[str, Any]) -> None:
        """A file may only point to its content, as a cohort does to its imputations, so that counts too."""
        inputs = [self.inputs[path] for path in input_files(step.declared.values(self._settings))]
        earlier = [self._referred_to.get(name) for name in step.declared.reads]
        self._files |= products["files"]
        self._referred_to |= dict.fromkeys(step.declared.writes, digest(products["folder"], inputs, earlier))

    def fetch(self, step: Step) -> dict[str, Any] | None:
        """The executed notebook, if running the stage again could change nothing."""
        try:
            notebook = json.loads(self._workspace.notebook(step.name).read_bytes())
            record, imported = notebook["metadata"]["ipdma"], notebook["metadata"][IMPORTED]
        except (FileNotFoundError, ValueError, KeyError):
            return None
        # Running a notebook by hand rewrites its files, and saving the executed one may change its cells.
        if record != self._record(step, notebook):
            return None
        if any(_stamp(Path(file)) != stamp for file, stamp in imported.items()):
            return None
        self._hand_on(step, record["products"])
        return notebook

    def clear(self, step: Step) -> None:
        remove(self._workspace.notebook(step.name))
        remove(self._workspace.folder(step.name))
        for name in step.declared.writes:
            remove(self._workspace.file(name))
            remove(self._workspace.origin(name))

    def store(self, step: Step, notebook: dict[str, Any]) -> None:
        for path in input_files(step.declared.values(self._settings)):
            if _stamp(path) != self._stamps.get(path):
                raise DataError(f"{path.name} changed while it was being read. Run again.")
        imported = notebook["metadata"][IMPORTED]
        notebook["metadata"][IMPORTED] = {file: self._stamp_when_imported(Path(file)) for file in imported}
        record = notebook["metadata"]["ipdma"] = self._record(step, notebook)
        with replacing(self._workspace.notebook(step.name)) as path:
            path.write_text(json.dumps(notebook), encoding="utf-8")
        self._hand_on(step, record["products"])

    def _stamp_when_imported(self, path: Path) -> list[int] | None:
        """A file that was saved during the run may differ from what the kernel has."""
        stamp = _stamp(path)
        return [] if stamp and self._started < stamp[1] <= time.time_ns() else stamp

    def _record(self, step: Step, notebook: dict[str, Any]) -> dict[str, Any]:
        return {"key": self._key(step), "products": self._products(step), "cells": digest(notebook["cells"])}


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
