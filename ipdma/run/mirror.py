"""Where this computer gets conda-forge's packages."""

import os
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ipdma.errors import ParamsError

CONDA_FORGE = "conda-forge"


def settings_files() -> list[Path]:
    """conda's usual settings files. Each overrules those after it."""
    system = Path(os.environ.get("PROGRAMDATA", "/etc"), "conda")
    environment = [Path(os.environ["CONDA_PREFIX"])] if os.environ.get("CONDA_PREFIX") else []
    folders = [*environment, Path.home(), Path.home() / ".conda", Path.home() / ".config/conda", system]
    named = [Path(os.environ["CONDARC"])] if os.environ.get("CONDARC") else []
    return [*named, *(folder / name for folder in folders for name in (".condarc", "condarc"))]


def conda_forge_channel() -> str:
    """The address of the mirror that conda's settings name, or else the channel's own name."""
    for path in filter(Path.is_file, settings_files()):
        try:
            mirror = _mirror_in(YAML(typ="safe").load(path.read_bytes()) or {})
        except (YAMLError, AttributeError, TypeError):
            raise ParamsError(
                f"{path} cannot be read as conda's settings. Mend it, or use `ipdma setup --channel URL`."
            ) from None
        if mirror:
            return os.path.expandvars(mirror)
    return CONDA_FORGE


def _mirror_in(settings: dict[str, Any]) -> str | None:
    for channel in settings.get("channels") or ():
        if "://" in channel and CONDA_FORGE in channel.rstrip("/").rpartition("/")[2]:
            return channel
    if mirrors := (settings.get("mirrored_channels") or {}).get(CONDA_FORGE):
        return mirrors[0]
    server = (settings.get("custom_channels") or {}).get(CONDA_FORGE) or settings.get("channel_alias")
    return f"{server.rstrip('/')}/{CONDA_FORGE}" if server else None


def without_secrets(text: str) -> str:
    """A mirror's address may hold a password or a token."""
    return re.sub(r"/t/[^/\s]+", "", re.sub(r"(?<=://)[^/\s]*@", "", text))
