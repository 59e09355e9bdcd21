"""What a harmonised column holds."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ipdma.data.cells import YES, code_key
from ipdma.data.extremes import usual_range
from ipdma.params.section import Section
from ipdma.params.text import fold


class Variable(Section):
    """A continuous variable is a float column; any other is a Categorical of its `levels`."""

    name: str
    label: str
    kind: Literal["continuous", "binary", "scored", "categorical"]
    unit: str | None = None
    per: float = 1
    range: tuple[float, float] | None = None
    """As declared, never as observed."""
    levels: tuple[str, ...] = ()
    """The reference comes first."""
    scores: tuple[float, ...] = ()
    """One per level of a binary or scored variable: 0 and 1 for text, two numbers as they are."""
    other: str | None = None
    """The level that rare categories were merged into, and so that of any category which is not named."""
    unmodelled: tuple[str, ...] = Field(default=(), exclude=True)
    """The last levels, if they have no term and so count as the reference. A saved model has its terms."""
    as_written: bool = False
    """Whether its levels are codes that must be spelt exactly, as 250.1 and 250.10 must."""
    usual_range: tuple[float, float] | None = None
    """In a saved model: round limits around the values that it was built on."""

    @property
    def indicator_label(self) -> str:
        """A binary variable's label, with its second level unless that only says yes."""
        is_yes = self.levels[1].casefold() in YES and self.levels[0] != "2"
        return self.label if is_yes else f"{self.label}: {self.levels[1]}"

    def key(self, level: str) -> str:
        """What the spellings of one level have in common."""
        return fold(level) if self.as_written else code_key(level)

    def with_usual(self, usual: tuple[float, float]) -> "Variable":
        """With a `usual_range` that takes this in too, as far as the declared range allows."""
        limits = np.clip([*usual, *(self.usual_range or ())], *(self.range or (-np.inf, np.inf))).tolist()
        return self.model_copy(update={"usual_range": (min(limits), max(limits))})

    def with_range_of(self, values: pd.Series) -> "Variable":
        """If it is continuous, with a `usual_range` that takes in that of these values."""
        usual = None if self.levels else usual_range(values.to_numpy(float))
        return self.with_usual(usual) if usual else self

    def is_unusual(self, values: np.ndarray) -> np.ndarray:
        """Which of a continuous variable's values lie outside its `usual_range`."""
        low, high = self.usual_range or (-np.inf, np.inf)
        return (values < low) | (values > high)

    def numbers(self, column: pd.Series) -> np.ndarray:
        """The values or scores, uncentred and unscaled, with NaN for a gap."""
        if self.kind == "continuous":
            return column.to_numpy(float)
        return np.append(self.scores, np.nan)[column.cat.codes.to_numpy()]
