"""Which notebooks a project runs, in what order, and who hands what to whom."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.params.text import suggestion
from ipdma.report.document.elements import TEMPLATES
from ipdma.run.declaration import Declaration, read_declaration

FOLDERS = {"develop": ("shared", "develop"), "validate": ("shared", "validate"), "review": ("review",)}
SECTIONS = re.compile(
    r"ipdma\.report(\.| import )(develop|validation|building|studies|missing|follow_up|over_time|robustness|"
    r"decision|study_sheets|characteristics|performance)"
)


@dataclass(frozen=True, eq=False)
class Step:
    """A stage's notebook, with the cells for this audience."""

    path: Path
    cells: list[dict[str, Any]]
    declared: Declaration

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def code(self) -> list[str]:
        return [cell["source"] for cell in self.cells if cell["cell_type"] == "code"]


def stage_name(stem: str) -> str:
    return re.sub(r"^\d+[_ -]", "", stem.removesuffix(".ipynb"))


def read_step(path: Path, teaching: bool) -> Step:
    try:
        cells = [_bare(cell) for cell in json.loads(path.read_bytes())["cells"]]
    except (ValueError, KeyError, TypeError):
        raise ParamsError(f"{path} is not a Jupyter notebook.") from None
    left_out = {"injected-parameters"} if teaching else {"injected-parameters", "teaching"}
    cells = [cell for cell in cells if not left_out & set(cell["metadata"]["tags"])]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    if not any("parameters" in cell["metadata"]["tags"] for cell in code):
        raise ParamsError(f"{path.name} needs a cell tagged 'parameters' that sets params and overrides.")
    declared = read_declaration((cell["source"] for cell in code), path.name)
    if declared.name != stage_name(path.name):
        raise ParamsError(
            f"{path.name} opens the stage {declared.name!r}. Name it {stage_name(path.name)!r}."
        )
    return Step(path, cells, declared)


def _bare(cell: dict[str, Any]) -> dict[str, Any]:
    """The cell without anything that an editor or an earlier execution left in it."""
    kept = {key: cell[key] for key in ("cell_type", "attachments") if key in cell}
    tags = cell.get("metadata", {}).get("tags", [])
    return kept | {"source": "".join(cell["source"]), "metadata": {"tags": tags}}


def _notebooks(folder: Path, subfolders: tuple[str, ...]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in (path for name in subfolders for path in sorted((folder / name).glob("[!.]*.ipynb"))):
        other = found.setdefault(stage_name(path.name), path)
        if other != path:
            raise ParamsError(f"{other} and {path} are the same stage. Rename or remove one.")
    return found


def plan_stages(settings: Params) -> list[Step]:
    """The stages to run, in order, once it is clear that each will find what it reads."""
    paths = _notebooks(TEMPLATES, FOLDERS[settings.workflow])
    if settings.stages.folder:
        paths |= _notebooks(settings.stages.folder, (".", *FOLDERS[settings.workflow]))
    skipped = [stage_name(name) for name in settings.stages.skip]
    for name in skipped:
        if name not in paths:
            hint = suggestion(name, paths) or f" The stages are {', '.join(paths)}."
            raise ParamsError(f"stages.skip: the {settings.workflow} workflow has no stage {name!r}.{hint}")
    ordered = sorted(paths.values(), key=_place)
    steps = [read_step(path, settings.audience == "teaching") for path in ordered]
    chosen = [step for step in steps if step.name not in skipped and step.declared.applies_to(settings)]
    _check_files(steps, chosen)
    for step in chosen:
        _check_protection(step)
    return chosen


def _check_protection(step: Step) -> None:
    """The built-in sections print the results that they are given."""
    code = "\n".join(step.code)
    if SECTIONS.search(code) and ".protect(" not in code:
        raise ParamsError(
            f"{step.path.name} would publish results that are not protected. Pass each through "
            "stage.protect, as the notebooks from `ipdma templates` do, or delete your copy."
        )


def _place(path: Path) -> tuple[float, str]:
    number = re.match(r"\d+", path.name)
    return (int(number[0]) if number else float("inf"), path.name)


def _check_files(steps: list[Step], chosen: list[Step]) -> None:
    written: dict[str, Step] = {}
    left_out: dict[str, Step] = {}
    for step in steps:
        if step not in chosen:
            left_out |= dict.fromkeys(step.declared.writes, step)
            continue
        for name in step.declared.reads:
            if name in written or _is_optional(name, step):
                continue
            cause = f"{left_out[name].name} is left out" if name in left_out else "no earlier stage writes it"
            raise ParamsError(
                f"The stage {step.name} reads {name!r}, but {cause}. "
                f"Add a stage that writes it, or put {step.name} in stages.skip."
            )
        for name in step.declared.writes:
            if written.setdefault(name, step) is not step:
                raise ParamsError(
                    f"The stages {written[name].name} and {step.name} both write {name!r}. Rename one file."
                )
    _check_order(chosen)


def _check_order(steps: list[Step]) -> None:
    for index, step in enumerate(steps):
        for later in steps[index:]:
            for name in set(step.declared.reads) & set(later.declared.writes):
                raise ParamsError(
                    f"The stage {step.name} reads {name!r} before {later.name} writes it. Renumber one."
                )


def _is_optional(name: str, step: Step) -> bool:
    """Whether the stage reads it with a default."""
    return re.search(rf"""\.read\(\s*["']{name}["']\s*,\s*[^\s)]""", "\n".join(step.code)) is not None


def copy_templates(target: Path) -> tuple[list[Path], list[Path]]:
    """Copy the built-in notebooks. Returns those copied, and those left as they were because they differ."""
    copied, edited = [], []
    for source in sorted(TEMPLATES.glob("*/*.ipynb")):
        copy = target / source.relative_to(TEMPLATES)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
            copied.append(copy)
        elif copy.read_bytes() != source.read_bytes():
            edited.append(copy)
    return copied, edited
