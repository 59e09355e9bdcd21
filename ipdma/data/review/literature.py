"""A table of published coefficients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.cells import NO, YES
from ipdma.data.coding import INTERCEPT, Coding
from ipdma.data.conform import as_levels
from ipdma.data.review.papers import read_papers
from ipdma.data.review.sheet import Sheet, Source
from ipdma.errors import DataError
from ipdma.params import Params
from ipdma.params.text import fold, some
from ipdma.stats.restore import as_reported
from ipdma.stats.scales import LOG

ADJUSTED, UNADJUSTED = (*YES, "adjusted", "multivariable"), (*NO, "unadjusted", "univariable")


@dataclass(frozen=True)
class Published:
    source: Source
    route: str
    """The setting that these coefficients serve: `aggregation`, `adaptation` or `synthesis`."""
    is_first: bool
    """Of the routes that the project takes."""
    rows: pd.DataFrame
    terms: tuple[str, ...]
    studies: tuple[str, ...]
    papers: np.ndarray
    """Of each of the `studies`."""
    values: np.ndarray
    """Studies by terms, with NaN for a gap."""
    ses: np.ndarray
    unused: tuple[str, ...]
    """What was left out, and why."""

    @property
    def n_papers(self) -> int:
        return len(set(self.papers))


def read_published(settings: Params, coding: Coding, route: str) -> Published:
    sheet = Sheet(settings)
    rows, terms = _coefficients(sheet, multivariable=route == "aggregation"), coding.names[1:]
    known = {fold(name): term.name for term in coding.terms for name in (term.label, term.name)}
    rows["term"] = [known.get(fold(name), name) for name in rows["term"]]
    sheet.refuse(
        rows["wanted"] & rows.duplicated(["study", "term", "wanted"]),
        "this study gives this term twice. Name the column that tells its models apart as `literature.model` "
        "or, if one is adjusted and the other not, as `literature.adjusted`.",
    )
    papers, labels = read_papers(sheet), rows["study"].to_numpy()
    source, unused = sheet.source(), []
    routes = settings.literature_routes
    if not rows["wanted"].all() and (routes == ["aggregation"] or "aggregation" not in routes):
        kind = "univariable" if route == "aggregation" else "multivariable"
        unused.append(f"The table’s {kind} coefficients, which this method has no use for.")
    rows = rows[rows.pop("wanted")]
    if (intercepts := rows["term"].map(fold).isin([INTERCEPT, f"({INTERCEPT})", "constant"])).any():
        unused.append("The published intercepts, since baseline risk belongs to a setting.")

    usable = []
    for study, own in rows[~intercepts].groupby("study", sort=False):
        foreign, vague = ~own["term"].isin(terms), own[["coefficient", "se"]].isna().any(axis=1)
        faults = [f"{term} is not a term of the model" for term in own["term"][foreign]]
        faults += [f"{term} has no estimate or no standard error" for term in own["term"][vague & ~foreign]]
        if route == "aggregation":
            faults += [f"it lacks {term}" for term in terms if term not in set(own["term"])]
        if faults:
            unused.append(f"{'The model of ' * (route == 'aggregation')}{study}: {'; '.join(faults)}.")
        if not faults or route != "aggregation":
            usable += list(own.index[~foreign & ~vague])
    rows = rows.loc[usable]
    lacking = [term for term in terms if term not in set(rows["term"])]
    if not usable or (lacking and route == "synthesis"):
        kind = "published model with all of" if route == "aggregation" else "univariable coefficient for"
        raise DataError(" ".join([f"`{route}` finds no {kind} the terms {some(lacking, 20)}.", *unused[:10]]))
    studies = tuple(rows["study"].unique())
    values, ses = (
        rows.pivot(index="study", columns="term", values=name)
        .reindex(index=studies, columns=terms)
        .to_numpy()
        for name in ("coefficient", "se")
    )
    shared = papers.for_studies(rows.index.to_numpy(), labels) if papers else None
    return Published(
        source=source,
        route=route,
        is_first=route == routes[0],
        rows=rows,
        terms=tuple(terms),
        studies=studies,
        papers=shared.names if shared else np.array(studies, object),
        values=values,
        ses=ses,
        unused=tuple(unused),
    )


@np.errstate(divide="ignore", invalid="ignore")
def _coefficients(sheet: Sheet, multivariable: bool) -> pd.DataFrame:
    given = sheet.settings.literature
    assert given
    names = [given.odds_ratio, given.se, given.lower, given.upper]
    coefficient, (ratio, se, lower, upper) = sheet.numbers(given.coefficient), map(sheet.numbers, names)
    for name, values in ((given.odds_ratio, ratio), (given.lower, lower), (given.upper, upper)):
        sheet.refuse(values <= 0, f"`{name}` is on the odds-ratio scale, so it must be above 0.", values)
    coefficient = np.where(np.isnan(coefficient), np.log(ratio), coefficient)
    sheet.refuse(abs(coefficient) > 500, "this is no log odds ratio.", coefficient)
    ratio = np.exp(coefficient.clip(-500, 500))
    sheet.check_precision([ratio, se, lower, upper], names)
    restored = as_reported(ratio, se * ratio, lower, upper, LOG, sheet.settings.reported_confidence)
    wanted = np.ones(len(se), bool)
    if given.adjusted:
        codes = as_levels(sheet.cells(given.adjusted), ADJUSTED + UNADJUSTED, "Write yes or no.").codes
        sheet.refuse(codes < 0, f"`{given.adjusted}` must say yes or no.")
        wanted = (codes < len(ADJUSTED)) == multivariable
    numbers = {"coefficient": coefficient, "se": restored.se, "se_from": restored.se_from, "wanted": wanted}
    studies = sheet.studies + ", " + sheet.names(given.model) if given.model else sheet.studies
    return pd.DataFrame({"study": studies, "term": sheet.names(given.term), **numbers})
