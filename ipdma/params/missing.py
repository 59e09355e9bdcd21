"""How missing values are handled."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ipdma.params.section import CommonParams, InputFile, Section


class Missing(Section):
    method: Literal["auto", "complete_case", "within_study", "multilevel"] = "auto"
    """`auto` imputes within each study or, in `develop`, across studies if one never measured a predictor."""
    imputations: int | None = Field(default=None, ge=2, le=500)
    """By default the largest percentage of incomplete participants in any study, kept between 5 and 50."""
    iterations: int | None = Field(default=None, ge=1, le=200)
    """Cycles of the chained equations. By default 5, 10 or 25, by how much is missing."""
    auxiliary: tuple[str, ...] = ()
    """Further columns for the imputation model."""
    keep_missing_outcomes: bool = False
    """Analyse participants whose outcome was imputed, instead of leaving them out after imputation."""
    imputed_data: tuple[InputFile, ...] = ()
    """Your own imputations: completed copies of the data, a file for each or all stacked in one."""
    imputation_column: str = ".imp"
    """The column that numbers the copies in a stacked file. Copy 0, the incomplete data, is skipped."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.imputed_data and (self.method != "auto" or self.imputations or self.iterations):
            raise ValueError("with `imputed_data`, leave out `method`, `imputations` and `iterations`")
        if self.method == "complete_case" and self.keep_missing_outcomes:
            raise ValueError("`keep_missing_outcomes` needs imputation, which `complete_case` turns off")
        return self


class MissingParams(CommonParams):
    missing: Missing = Missing()
    """The handling of missing values."""

    def extra_columns(self) -> tuple[str, ...]:
        return (*super().extra_columns(), *self.missing.auxiliary)

    def unimputed_columns(self) -> tuple[str, ...]:
        """Columns whose gaps must stay gaps. Each topic adds its own to `super()`'s."""
        return ()
