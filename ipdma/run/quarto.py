"""Find or install Quarto, and run it."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from ipdma.errors import IpdmaError
from ipdma.run.mirror import conda_forge_channel, without_secrets

SERIES = (1, 9)
_WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Quarto:
    program: Path
    version: str
    environment: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def start(self, arguments: Sequence[str], folder: Path) -> Iterator[Callable[[], str]]:
        """Start Quarto in `folder`. Yields a function that waits for it and returns what it printed."""
        log = folder / "quarto.log"
        # A profile set for the user's own documents must not apply to ours.
        inherited = {key: value for key, value in os.environ.items() if key != "QUARTO_PROFILE"}
        homes = {"XDG_CACHE_HOME": str(folder / ".cache"), "XDG_DATA_HOME": str(folder / ".data")}
        if os.access(platformdirs.user_cache_path(), os.W_OK) and os.access(Path.home(), os.W_OK):
            homes = {}
        with log.open("wb") as output:
            process = subprocess.Popen(
                [self.program, *arguments],
                cwd=folder,
                env=inherited | homes | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

        def finish() -> str:
            status = process.wait()
            printed = re.sub(r"\x1b\[[0-9;]*m", "", log.read_text(encoding="utf-8", errors="replace"))
            if status:
                cause = printed[max(printed.find("ERROR"), 0) :].partition("Stack trace")[0].strip()[:1500]
                raise IpdmaError(f"Quarto could not render the report. Its log, {log}, says:\n{cause}")
            return printed

        with _ending_with_us(process):
            yield finish


@contextmanager
def _ending_with_us(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """End the process and its children on leaving the block, or when this process is killed outright."""
    # The guard waits for its input to close, which happens in either case.
    kill = f"read _; kill -s KILL -- -{process.pid}"
    kill = f"set /p _= & taskkill /F /T /PID {process.pid}" if _WINDOWS else kill
    quiet = subprocess.DEVNULL
    with (
        process,
        subprocess.Popen(
            kill, shell=True, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as guard,
    ):
        try:
            yield
        finally:
            if process.poll() is not None:
                guard.kill()


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def find_quarto(notify: Callable[[str], object] = _say, channel: str | None = None) -> Quarto:
    """The `[quarto]` extra's Quarto, else the one on PATH, else conda-forge's in the user's cache."""
    extra = find_spec("quarto_cli")
    folders = [str(Path(each, "bin")) for each in extra.submodule_search_locations or ()] if extra else []
    for path in (*folders, None):
        if (program := shutil.which("quarto", path=path)) and (quarto := _usable(Path(program))):
            return quarto
    prefix = platformdirs.user_cache_path("ipdma", appauthor=False) / "quarto-{}.{}".format(*SERIES)
    if not (prefix / "complete").exists():
        _install(prefix, channel or conda_forge_channel(), notify)
    program = shutil.which("quarto", path=_conda_root(prefix) / "bin")
    if program and (quarto := _usable(Path(program))):
        return quarto
    raise IpdmaError(f"The Quarto in {prefix} does not start. Delete that folder and run `ipdma setup`.")


def _conda_root(prefix: Path) -> Path:
    return prefix / "Library" if _WINDOWS else prefix


def _usable(program: Path) -> Quarto | None:
    """None if it is too old for our templates, or does not start."""
    environment = _conda_environment(program.resolve().parent.parent)
    # No pipe: on Windows a kernel that starts at the same moment would inherit it, and hold it open.
    with tempfile.TemporaryFile("w+", errors="replace") as answer:
        command = [str(program), "--version"]
        subprocess.run(command, env=os.environ | environment, stdout=answer, stderr=subprocess.DEVNULL)
        answer.seek(0)
        found = re.match(r"(\d+)\.(\d+)\S*", answer.read())
    if found and (int(found[1]), int(found[2])) >= SERIES:
        return Quarto(program, found[0], environment)
    return None


def _conda_environment(root: Path) -> dict[str, str]:
    """What conda-forge's build needs to find its tools. Its own activation script fails on a space."""
    share = root / "share" / "quarto"
    if not share.is_dir():
        return {}
    tools = {"DENO": "deno", "PANDOC": "pandoc", "ESBUILD": "esbuild", "TYPST": "typst", "DART_SASS": "sass"}
    path = os.pathsep.join(str(folder / "bin") for folder in ([root, root.parent] if _WINDOWS else [root]))
    found = {name: shutil.which(tool, path=path) for name, tool in tools.items()}
    found["DENO_DOM"] = next(map(str, root.glob("lib/deno_dom.*")), None)
    return {f"QUARTO_{name}": value for name, value in found.items() if value} | {
        "QUARTO_SHARE_PATH": str(share)
    }


def _install(prefix: Path, channel: str, notify: Callable[[str], object]) -> None:
    from filelock import FileLock
    from rattler.exceptions import SolverError

    wanted, source = "Quarto {}.{}".format(*SERIES), without_secrets(channel)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if (prefix / "complete").exists():
                return
            notify(f"No {wanted} or later was found: installing it from {source} in {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            _download(prefix, channel)
            (prefix / "complete").touch()
    except SolverError as error:
        raise IpdmaError(
            f"{source} has no {wanted} that runs on this computer ({platform.system()}, "
            f"{platform.machine()}). Install {wanted} or later from https://quarto.org, and put it on PATH.\n"
            + without_secrets(str(error))
        ) from None
    # py-rattler's other errors share no narrower base class.
    except Exception as error:
        raise IpdmaError(
            f"Quarto could not be installed from {source} in {prefix}: {without_secrets(str(error))}\n"
            "Run `ipdma setup` when you are online, or `ipdma setup --channel URL` with your organisation's "
            "mirror of conda-forge, or install Quarto from https://quarto.org."
        ) from None


def _download(prefix: Path, channel: str) -> None:
    from jupyter_core.utils import run_sync
    from rattler import VirtualPackage, install, solve

    async def fetch() -> None:
        wanted = ["quarto {}.{}.*".format(*SERIES)]
        records = await solve([channel], wanted, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)

    # Unlike asyncio.run, this also works in a notebook, where an event loop is already running.
    run_sync(fetch)()
