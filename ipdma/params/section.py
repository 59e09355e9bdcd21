"""What every part of the params file has in common."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

FORMAT_VERSION = 1


class Inherited(str):
    """Text from an extended params file, which knows the folder that it would be a path in."""

    folder: Path


class Written(float):
    """A number that knows its spelling, since as a code 250.10 is not 250.1."""

    text: str


def _beside_params_file(given: Any, as_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Path:
    folder = given.folder if isinstance(given, Inherited) else (info.context or {}).get("folder", Path.cwd())
    path = as_path(given.replace("\\", "/") if isinstance(given, str) else given)
    return (folder / (path.expanduser() if path.parts[:1] == ("~",) else path)).resolve()


# The cache follows the content of every such file, and the output folder shows only its name.
InputFile = Annotated[Path, WrapValidator(_beside_params_file)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """A key with nothing after it takes its default, and one item needs no list around it."""
        if not isinstance(given, dict):
            return given
        tidied = dict(given)
        for key in given.keys() & cls.model_fields.keys():
            value, kind = given[key], cls.model_fields[key].annotation
            if value is None and type(None) not in get_args(kind):
                del tidied[key]
            elif get_origin(kind) is tuple and ... in get_args(kind) and isinstance(value, str | int | float):
                tidied[key] = (value,)
        return tidied

    def as_given(self) -> dict[str, Any]:
        """The keys that were set, so that they can overrule those of a wider scope."""
        return {key: getattr(self, key) for key in self.model_fields_set}


class CommonParams(Section):
    format_version: Literal[1] = 1
    """The version of the params file's format."""
    extends: tuple[InputFile, ...] = ()
    """A params file, or several, whose settings this one starts from. Mappings are merged key by key."""
    workflow: Literal["develop", "validate", "review"] = "develop"
    """Develop a model, validate published ones, or review published summaries."""
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    """The level of every confidence and prediction interval."""
    prediction_interval: Literal["auto", "classical"] = "auto"
    """`auto` allows for the uncertainty of τ. `classical` takes τ as known, and can run narrow."""
    min_cell_count: int = Field(default=5, ge=0, le=1000)
    """Counts of participants from 1 to one below this are hidden, and what depends on them is rounded."""
    seed: int = Field(default=1, ge=0, lt=2**63)
    """Every random draw derives from it."""

    def extra_columns(self) -> tuple[str, ...]:
        """Participant-level columns needed besides the predictors. Each topic adds its own to `super()`'s."""
        return ()
