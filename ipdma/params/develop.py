"""Which global model is fitted."""

from typing import Literal

from pydantic import Field

from ipdma.params.section import CommonParams, Section

Variant = Literal["single_fit", "common_effect", "rank_1", "rank_2", "fully_stratified"]
HeldOutIntercept = Literal["average", "most_similar", "outcome_rate"]


class GlobalModel(Section):
    variant: Literal["auto"] | Variant = "auto"
    """How much may vary between studies. `auto` follows the closed test, but lets baseline risk vary."""
    separate_by: str | None = None
    """A study-level column. The final model is fitted and validated separately for each of its values."""
    rank_1_index: Literal["within_study", "single_fit"] = "within_study"
    """The fit that gives the rank-1 index: one with an intercept per study, or the single fit."""
    intercepts: Literal["auto", "random", "per_study"] = "auto"
    """The common-effect model's baseline risks. `auto` is `per_study` under five studies, if none has 1 to 4
    events, and otherwise `random`."""
    held_out_intercept: HeldOutIntercept = "average"
    """The intercept that a held-out study gets. `outcome_rate` is reported as recalibration."""
    test_simulations: int = Field(default=0, ge=0, le=10_000)
    """If above 0, the closed test takes its p-values from this many parametric-bootstrap samples."""


class DevelopParams(CommonParams):
    model: GlobalModel = GlobalModel()
    """The global model of the `develop` workflow."""
