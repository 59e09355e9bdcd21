"""What happened to the data on the way from the files to the cohort. It holds no participant's row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ipdma.data.derivation import Derivations
from ipdma.params.data import Search

# Whole studies are excluded by name, then participants as ineligible, then from the analysis for their gaps.
Stage = Literal["study", "eligibility", "analysis"]


@dataclass(frozen=True)
class Step:
    """One change to a column."""

    column: str
    action: str
    studies: tuple[str, ...]
    """Empty if it applies to all."""
    made_missing: tuple[int, ...] = ()
    """The number of values in each study that lost any."""


@dataclass(frozen=True)
class Exclusion:
    """Participants left out for one reason. Each is counted under the first reason that applies."""

    stage: Stage
    reason: str
    counts: Mapping[str, int]
    """By study."""
    emptied: tuple[str, ...]
    """The studies that lost their last participant here."""


@dataclass(frozen=True)
class Query:
    """A question for a study's owner. It gives no count and no value, so it can be shared."""

    study: str
    column: str
    text: str


@dataclass(frozen=True)
class History:
    """The files read, each harmonising step, the flow of studies and participants, and the data queries."""

    files: tuple[str, ...] = ()
    supplied: Mapping[str, int] = field(default_factory=dict)
    """Rows by study, before any exclusion."""
    search: Search = field(default_factory=Search)
    steps: tuple[Step, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    queries: tuple[Query, ...] = ()
    derivations: Derivations = field(default_factory=Derivations)
    """The harmonising that a model of these columns carries."""
    rare_predictors: tuple[str, ...] = ()
    """Those that were left out of the model, since too few participants differ from the rest."""
