"""The private folder beside a params file, which holds whatever may contain participants' rows."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ipdma.run.protocol import SETTINGS_VARIABLE

WORK_FOLDERS = ".ipdma"
# The owner, the system and the administrators, by the names that every language of Windows shares.
WINDOWS_READERS = ("*S-1-3-4", "*S-1-5-18", "*S-1-5-32-544")


@dataclass(frozen=True)
class Workspace:
    root: Path
    unprotected: bool = False
    """Whether it is the unprotected run's, which lies in the ordinary one and shares no file with it."""

    @classmethod
    def beside(cls, params: Path, unprotected: bool = False) -> "Workspace":
        root = params.parent.resolve() / WORK_FOLDERS / params.stem
        inner = cls(root / "unprotected", unprotected=True)
        # A stage can tell which run it is part of only by where its settings are.
        if unprotected or os.environ.get(SETTINGS_VARIABLE) == str(inner.frozen_settings):
            return inner
        return cls(root)

    def create(self) -> None:
        if self.unprotected:
            Workspace(self.root.parent).create()
        for folder in (self.root.parent, self.root):
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        make_private(self.root)
        for name in ("files", "folders", "notebooks"):
            (self.root / name).mkdir(mode=0o700, exist_ok=True)

    def file(self, name: str) -> Path:
        """Where a stage hands `name` to later ones."""
        return self.root / "files" / f"{name}.pickle"

    def origin(self, name: str) -> Path:
        """What that file was made from."""
        return self.root / "files" / f"{name}.origin"

    def folder(self, stage: str) -> Path:
        return self.root / "folders" / stage

    def notebook(self, stage: str) -> Path:
        """The stage's last successful execution, with every output."""
        return self.root / "notebooks" / f"{stage}.ipynb"

    @property
    def project_folder(self) -> Path:
        return self.root.parents[2 if self.unprotected else 1]

    @property
    def private_report(self) -> Path:
        """What the unprotected run has in place of an output folder."""
        return self.root / "PRIVATE-do-not-send"

    @property
    def failed_notebook(self) -> Path:
        return self.root / "failed.ipynb"

    @property
    def staged(self) -> Path:
        """The next content of the output folder."""
        return self.root / "staged"

    @property
    def frozen_settings(self) -> Path:
        return self.root / "settings.pickle"

    @property
    def log(self) -> Path:
        return self.root / "kernel.log"


def make_private(folder: Path) -> None:
    """Close a folder, and all that is put in it, to other users."""
    if sys.platform != "win32":
        folder.chmod(0o700)
        return
    icacls = Path(os.environ["SYSTEMROOT"], "System32", "icacls.exe")
    grants = [f"{reader}:(OI)(CI)F" for reader in WINDOWS_READERS]
    # No pipe: a kernel that starts at the same moment would inherit it, and its end would never come.
    quiet = subprocess.DEVNULL
    done = subprocess.run([icacls, folder, "/inheritance:r", "/grant:r", *grants], stdout=quiet, stderr=quiet)
    if done.returncode:
        print(f"Windows could not make {folder} private. Check who can read it.", file=sys.stderr)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which then replaces `path` in one step."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
