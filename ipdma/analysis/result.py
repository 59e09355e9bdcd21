"""What every result has in common."""

import pandas as pd


def standings(values: pd.Series) -> pd.Series:
    """Ranks, by which a sentence names the highest or lowest. Rounding could tie the values or swap them."""
    return values.rank(method="first")


class Result:
    """Shows itself as its main table, which is tidy and, until it is protected, complete."""

    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.table.round(3).to_string(index=False, max_rows=60, na_rep='')}"

    def _repr_html_(self) -> str:
        return self.table.round(3).to_html(index=False, max_rows=60, na_rep="", border=0)
