"""A notebook's way to its settings, to the other stages' files and into the report."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from IPython.display import display

from ipdma.data.cohort import Cohort
from ipdma.disclosure import Census, protect
from ipdma.disclosure.gate import release
from ipdma.errors import IpdmaError, ParamsError
from ipdma.params import Params, load_params
from ipdma.report.blocks import Block
from ipdma.run.declaration import EXTRA_COLUMNS, Declaration
from ipdma.run.origin import Origin, forget, origin_of, record, require_fresh
from ipdma.run.protocol import RELEASED, SETTINGS_VARIABLE
from ipdma.run.workspace import Workspace, replacing

Result = TypeVar("Result")
_REQUIRED: Any = object()


class DeclaredParams(Params):
    """Settings that lack every key a stage did not declare, so the cache cannot miss a dependency."""

    @classmethod
    def holding(cls, values: Mapping[str, Any]) -> "DeclaredParams":
        settings = cls.model_construct(**values)
        for key in set(vars(settings)) - set(values):
            del vars(settings)[key]
        if EXTRA_COLUMNS in values:
            vars(settings)[EXTRA_COLUMNS] = partial(tuple, values[EXTRA_COLUMNS])
        return settings

    def extra_columns(self) -> tuple[str, ...]:
        raise _undeclared(EXTRA_COLUMNS, "settings")

    def __getattr__(self, name: str) -> Any:
        raise _undeclared(name, "settings") if name in Params.model_fields else AttributeError(name)


def _undeclared(name: str, argument: str) -> ParamsError:
    return ParamsError(f"A stage uses {name!r} without declaring it. Add it to {argument}= in open_stage.")


class Stage:
    """Each file holds two pickles: the name of the file that holds its participants, then the value."""

    def __init__(self, declared: Declaration, settings: Params, workspace: Workspace, origin: Origin) -> None:
        self.settings: Params = DeclaredParams.holding(declared.values(settings))
        self._declared = declared
        self._workspace = workspace
        self._origin = origin
        self._census: Census | None = None
        self._participants: str | None = None
        for path in filter(Path.exists, map(workspace.file, declared.reads)):
            with path.open("rb") as file:
                self._participants = pickle.load(file) or self._participants

    @property
    def folder(self) -> Path:
        """A private folder for files that this stage's results refer to."""
        folder = self._workspace.folder(self._declared.name)
        folder.mkdir(exist_ok=True)
        return folder

    def read(self, name: str, default: Any = _REQUIRED) -> Any:
        """What an earlier stage wrote, or `default` if this project leaves that stage out."""
        if name not in self._declared.reads:
            raise _undeclared(name, "reads")
        path = self._workspace.file(name)
        if not path.exists():
            if default is _REQUIRED:
                raise ParamsError(
                    f"The stage {self._declared.name} reads {name!r}, which no stage has written. "
                    "Run the stages before it first."
                )
            return default
        return self._load(name)

    def write(self, name: str, value: Any) -> None:
        if name not in self._declared.writes:
            raise _undeclared(name, "writes")
        self._note_cohort(name, value)
        try:
            with replacing(self._workspace.file(name)) as path, path.open("wb") as file:
                pickle.dump(self._participants, file, protocol=5)
                pickle.dump(value, file, protocol=5)
            record(self._origin, self._workspace, name)
        except OSError as error:
            raise IpdmaError(f"Cannot write to {self._workspace.root}: {error.strerror}.") from error

    def protect(self, result: Result, cohort: Cohort | None = None) -> Result:
        """A copy of a result, or of a list of them, to make tables, figures and sentences from.

        `cohort` is for a stage that read its participants itself.
        """
        if cohort:
            self._census = Census(cohort)
        census = self._own_census()
        return protect(result, census) if census else result

    def show(self, *blocks: Block | Iterable[Any] | None) -> None:
        """Put blocks in the report. No other output of a notebook reaches the output folder."""
        for block in _flatten(blocks):
            released = release(block, self._own_census())
            # IPython would print a failure of this method and carry on without the block.
            display(released._repr_mimebundle_(), raw=True, metadata={RELEASED: True})

    def _load(self, name: str) -> Any:
        with self._workspace.file(name).open("rb") as file:
            pickle.load(file)
            value = pickle.load(file)
        self._note_cohort(name, value)
        return value

    def _note_cohort(self, name: str, value: Any) -> None:
        if isinstance(value, Cohort):
            self._census, self._participants = Census(value), name

    def _own_census(self) -> Census | None:
        if self._census is None and self._participants:
            self._load(self._participants)
        return self._census


def _flatten(items: Iterable[Any]) -> Iterator[Block]:
    for item in items:
        if isinstance(item, Block):
            yield item
        elif isinstance(item, list | tuple | Iterator):
            yield from _flatten(item)
        elif item is not None:
            raise ParamsError(
                f"stage.show takes blocks such as Text, Table and Figure from ipdma.report.blocks, "
                f"not a {type(item).__name__}."
            )


def open_stage(
    params: str | Path,
    overrides: Mapping[str, Any],
    name: str,
    settings: Sequence[str] = (),
    reads: Sequence[str] = (),
    writes: Sequence[str] = (),
    when: str | Sequence[str] = (),
) -> Stage:
    """Begin a stage. Write out the arguments from `name` on: `ipdma run` reads them before it runs."""
    declared = Declaration(name, settings, reads, writes, when)
    # JupyterLab starts a notebook in its own folder, which is usually below the project's.
    places = (folder / params for folder in (Path(), *Path.cwd().parents))
    params = next(filter(Path.exists, places), Path(params))
    # A run keeps to the settings that it began with, even if the params file is edited meanwhile.
    frozen = os.environ.get(SETTINGS_VARIABLE)
    checked = pickle.loads(Path(frozen).read_bytes()) if frozen else load_params(params, **overrides)
    workspace = Workspace.beside(params)
    if not frozen:
        workspace.create()
    if not declared.applies_to(checked):
        forget(declared, workspace)
        print(f"This project leaves the stage out. It needs {' or '.join(declared.conditions)}.")
        # papermill takes this for success, so a loop over all the notebooks goes on.
        raise SystemExit(0)
    if not frozen:
        require_fresh(declared, params, overrides, workspace)
    return Stage(declared, checked, workspace, origin_of(declared, checked, overrides, workspace))
