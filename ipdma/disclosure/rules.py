"""Each kind of result has one rule, and a result without a rule cannot be published."""

from functools import singledispatch
from typing import Any

import pandas as pd

from ipdma.data.roster import HIDDEN
from ipdma.disclosure.census import Census
from ipdma.errors import ParamsError


@singledispatch
def protect(result: Any, census: Census) -> Any:
    """A copy of the result without small counts, and rounded where its numbers would give one back."""
    if result is None or isinstance(result, str):
        return result
    raise ParamsError(
        f"ipdma cannot protect a {type(result).__name__}, since it does not know whom the numbers describe. "
        "Give it the result of one of its own analyses."
    )


@protect.register(dict)
def _each_value(results: dict[Any, Any], census: Census) -> dict[Any, Any]:
    return {key: protect(result, census) for key, result in results.items()}


@protect.register(list)
def _each(results: list[Any], census: Census) -> list[Any]:
    """Models that were tested in nearly the same participants would give away the few between them."""
    models = [getattr(result, "validated", result) for result in results]
    rosters = [model.performance.roster for model in models if hasattr(model, "performance")]
    return [protect(result, census.beside(rosters)) for result in results]


def with_hidden(table: pd.DataFrame, rows: Any) -> pd.DataFrame:
    """With the status `hidden` in the rows of a mask."""
    return table.assign(status=table["status"].mask(rows, HIDDEN))
