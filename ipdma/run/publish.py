"""Move a finished report into the output folder, touching only files that ipdma wrote."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ipdma.errors import IpdmaError, ParamsError
from ipdma.run import swap
from ipdma.run.digests import file_digest

MANIFEST = ".ipdma-manifest.json"
LOCK = ".ipdma-lock"
INCOMING = ".ipdma-incoming-"


def _written_before(output: Path) -> dict[str, str]:
    """The digest of each file that the last run put there."""
    try:
        listed = dict(json.loads((output / MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    return {name: listed[name] for name in listed if not Path(name).anchor and ".." not in Path(name).parts}


def refuse_to_overwrite(output: Path, names: Iterable[str]) -> None:
    nearest = next(filter(Path.exists, (output, *output.absolute().parents)))
    if not nearest.is_dir():
        raise ParamsError(f"{nearest} is a file. Give --output a folder.")
    if not os.access(nearest, os.W_OK):
        raise ParamsError(f"You cannot write to {nearest}. Choose another --output.")
    ours = _written_before(output)
    for name in names:
        if (output / name).is_dir() or (name not in ours and (output / name).exists()):
            raise ParamsError(
                f"ipdma did not write {output / name} and will not replace it. "
                "Move it, or choose another --output."
            )


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Runs take turns at an output folder."""
    output.mkdir(parents=True, exist_ok=True)
    with FileLock(output / LOCK):
        yield


def publish(staged: Path, output: Path) -> list[Path]:
    """Into a `locked` folder. Returns the new names of files that were edited since ipdma wrote them."""
    for abandoned in output.glob(f"{INCOMING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # On Windows, files from a private temporary folder would stay closed to the folder's other readers.
    incoming = output / f"{INCOMING}{uuid.uuid4().hex[:8]}"
    incoming.mkdir()
    try:
        return _publish(staged, output, incoming)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


def _publish(staged: Path, output: Path, incoming: Path) -> list[Path]:
    files = (path for path in sorted(staged.rglob("*")) if path.is_file())
    new = {path.relative_to(staged).as_posix(): file_digest(path) for path in files}
    old = _written_before(output)
    present = {name: file_digest(output / name) for name in old | new if (output / name).is_file()}
    changed = [name for name in new if present.get(name) != new[name]]
    refuse_to_overwrite(output, changed)
    stale = [name for name in old if name in present and name not in new]
    edited = [name for name in (*changed, *stale) if name in present and present[name] != old[name]]
    kept = [_free_name(output / name) for name in edited]

    sources = [*(output / name for name in edited), *(staged / name for name in changed)]
    targets = [*kept, *(output / name for name in changed)]
    # Whatever needs space happens before anything is replaced.
    copies = [shutil.copyfile(source, incoming / f"new-{number}") for number, source in enumerate(sources)]
    (incoming / MANIFEST).write_text(json.dumps(new, indent=1), encoding="utf-8")
    changes: list[tuple[Path | None, Path]] = [
        *zip(copies, targets, strict=True),
        *((None, output / name) for name in stale),
        (incoming / MANIFEST, output / MANIFEST),
    ]
    (incoming / "changes.json").write_text(json.dumps(changes, default=str), encoding="utf-8")
    _swap(incoming)
    for folder in {(output / name).parent for name in stale}:
        with suppress(OSError):
            folder.rmdir()
    return kept


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _swap(incoming: Path) -> None:
    command = [sys.executable, "-I", "-S", swap.__file__, str(incoming)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        _, problem = process.communicate()
    finally:
        process.wait()
    if process.returncode:
        raise IpdmaError(f"Cannot replace {problem.strip()}. The previous report is as it was.")
