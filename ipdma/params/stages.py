"""Which notebooks run."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue

from ipdma.params.section import CommonParams, InputFile, Section


def _existing_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}")
    return folder


def _no_folder(file: Path) -> Path:
    if file.is_dir():
        raise ValueError("this is a folder, in which a change would go unnoticed: name each file")
    return file


class Stages(Section):
    folder: Annotated[InputFile, AfterValidator(_existing_folder)] | None = None
    """A folder of your own notebooks. One named like a built-in stage replaces it; any other is added."""
    skip: tuple[str, ...] = ()
    """Stages to leave out, such as `case_mix`."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Any values that your own stages need."""
    files: dict[str, Annotated[InputFile, AfterValidator(_no_folder)]] = Field(default_factory=dict)
    """Files that your own stages read, so that a change to one reruns them."""


class StageParams(CommonParams):
    stages: Stages = Stages()
    """Stages to replace, skip or add."""
