"""How a patient's raw values become a model's predictors. `model.json` stores these records as they are."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

from pydantic import Field, field_serializer, model_validator

from ipdma.params import limits
from ipdma.params.data import Code, Harmonising, VariableParams
from ipdma.params.expression import parse, quoted_name, with_names
from ipdma.params.section import Section

# A model that was updated more than once has the derivations of each project, one on top of the other.
DEEPEST = 5 * limits.DERIVATION_DEPTH


class Derivation(VariableParams):
    """A column's settings over all studies, and what it takes to ask for its raw value."""

    choices: dict[str, str] = Field(default_factory=dict)
    """If the raw values are categories: each that is not rare, with the file's label or else itself."""
    is_date: bool = False
    """Whether the raw values are dates."""
    example: str | None = None
    """A typical raw value: the rounded median, the commonest category, or 1 January of the median year."""
    differs_in: tuple[str, ...] = ()
    """The studies in whose files the same raw value meant something else."""
    stands_for: str | None = None
    """Its name in the model file that it came from, where that name was taken."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that `derive` reads. Its own name among them means its raw value."""
        return parse(self.derive).names if self.derive else ()

    @property
    def converts(self) -> bool:
        """Whether a value can come out as another value."""
        return bool(self.derive or self.factor or any(self.map.values()))

    @property
    def steps(self) -> dict[str, Any]:
        """The settings that can change a value, or make it missing."""
        return self.model_dump(include={*Harmonising.model_fields, "out_of_range"}, exclude_defaults=True)

    @property
    def description(self) -> str:
        """What follows "The model": "multiplies it by 0.02586"."""
        recodings = [f"{code} as {target}" for code, target in self.map.items() if target]
        parts = [
            self.source and f'takes it from "{self.source}"',
            self.derive and f"makes it as {self.derive}",
            recodings and f"reads {', '.join(recodings[:4])}{' and so on' if recodings[4:] else ''}",
            self.factor and f"multiplies it by {self.factor:.10g}",
        ]
        return ", then ".join(part for part in parts if isinstance(part, str) and part)

    def reading(self, names: Mapping[str, str]) -> "Derivation":
        """With other names for the columns that it reads."""
        return self.model_copy(update={"derive": with_names(self.derive, names)}) if self.derive else self


class Derivations(Section):
    study: str | None = None
    """The column that named the studies, if some of them recorded a column in their own way."""
    missing_codes: tuple[Code, ...] = ()
    """Raw values that mean missing in every column."""
    columns: dict[str, Derivation] = Field(default_factory=dict)
    """Each comes after those that it reads."""

    @model_validator(mode="after")
    def _inputs_come_first(self) -> Self:
        depths: dict[str, int] = {}
        for name, column in self.columns.items():
            others = set(column.inputs) - {name}
            if not others <= set(depths):
                raise ValueError(f"`{name}` is derived from a column that does not come before it")
            depths[name] = 1 + max((depths[other] for other in others), default=0)
            if depths[name] > DEEPEST:
                raise ValueError(f"`{name}` is derived in over {DEEPEST} steps, the limit")
        return self

    @field_serializer("columns")
    def _only_what_is_set(self, columns: dict[str, Derivation]) -> dict[str, Any]:
        return {name: column.model_dump(exclude_defaults=True) for name, column in columns.items()}

    def __getitem__(self, name: str) -> Derivation:
        return self.columns.get(name) or Derivation()

    def behind(self, names: Iterable[str]) -> list[str]:
        """These columns and all that they are derived from, each after its inputs."""
        found: dict[str, None] = {}

        def visit(name: str) -> None:
            for other in self[name].inputs:
                if other != name and other not in found:
                    visit(other)
            found[name] = None

        for name in names:
            visit(name)
        return list(found)

    def entered(self, names: Iterable[str]) -> list[str]:
        """Those of the columns behind these that a patient has a raw value of."""
        return [name for name in self.behind(names) if not self[name].derive or name in self[name].inputs]

    def names_set_free(self, predictors: Collection[str]) -> dict[str, str]:
        """The columns that can have their own name back, since nothing else here has a use for it."""
        free = {}
        for name, column in self.columns.items():
            own = column.stands_for
            others = [other for key, other in self.columns.items() if key != name]
            is_wanted = any(own in other.inputs or own == other.stands_for for other in others)
            if own and not (is_wanted or own in predictors or self[own].steps):
                free[name] = own
        return free

    def renamed(self, names: Mapping[str, str]) -> "Derivations":
        """Each of these columns takes the place of the raw one that it is derived from, if there is one."""
        columns = {}
        for name, column in self.columns.items():
            if name in names:
                derive = None if column.derive == quoted_name(names[name]) else column.derive
                column = column.model_copy(update={"derive": derive, "stands_for": None})
            if name not in names.values():
                columns[names.get(name, name)] = column.reading(names)
        return self.model_copy(update={"columns": columns})

    def of(self, names: Iterable[str]) -> "Derivations":
        """All that these columns need, and nothing else."""
        columns = {name: self[name] for name in self.behind(names)}
        study = self.study if any(column.differs_in for column in columns.values()) else None
        return Derivations(study=study, missing_codes=self.missing_codes, columns=columns)
