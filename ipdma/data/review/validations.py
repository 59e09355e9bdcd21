"""A table with a row for each published validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from ipdma.data.harmonise import declared
from ipdma.data.history import Query
from ipdma.data.review.draft import VALIDATIONS, guess_columns
from ipdma.data.review.papers import Papers, read_papers
from ipdma.data.review.sheet import WHOLE_TABLE, Sheet, Source
from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.params.document import BiasRatings
from ipdma.params.review import Columns
from ipdma.params.text import fold, suggestion

NUMBERS = [key for key in Columns.model_fields if key != "model"]
PARTS = ("", "_se", "_lower", "_upper")
# What rounding three numbers to two decimals can add to one arm, less twice the other.
ROUNDING = 0.03
NAME_THE_HORIZON = "If so, name it as columns.horizon."
AS_PERCENTAGES = "If the column holds percentages, add `variables: {{{}: {{factor: 0.01}}}}`."


@dataclass(frozen=True)
class Validations:
    source: Source
    reported_level: float
    rows: pd.DataFrame
    """`model`, a `study` label unique within it, the table's `row` from 1, `bias`, and all of `NUMBERS`."""
    relabelled: bool
    papers: Papers | None
    """None if no two rows are from one paper."""
    characteristics: Mapping[str, pd.Series]
    """By column. Each is named by its label."""
    references: Mapping[str, str]
    """The reference categories that the settings declare."""
    ratings: Mapping[str, BiasRatings]
    """By the labels in `rows`."""

    @classmethod
    def of(
        cls, sheet: Sheet, rows: pd.DataFrame, papers: Papers | None, characteristics: Mapping[str, pd.Series]
    ) -> "Validations":
        """`rows` needs `model`, `study` and `row`."""
        labels = _distinct_labels(rows)
        relabelled = bool((labels != rows["study"]).any())
        ratings: dict[str, BiasRatings] = {}
        for study, rating in sheet.settings.risk_of_bias.items():
            rated = (rows["study"].map(fold) == fold(study)) | (labels.map(fold) == fold(study))
            if not rated.any() and fold(study) not in map(fold, sheet.settings.exclude_studies):
                raise ParamsError(
                    f"`risk_of_bias` names `{study}`, which is no validation.{suggestion(study, labels)}"
                )
            ratings |= dict.fromkeys(labels[rated], rating)
        bias = labels.map({label: rating.overall for label, rating in ratings.items()})
        rows = rows.reindex(columns=["model", "study", "row", *NUMBERS]).assign(study=labels, bias=bias)
        references = {
            column: values.cat.categories[0]
            for column, values in characteristics.items()
            if declared(sheet.settings, column).reference
        }
        level = sheet.settings.reported_confidence
        return cls(sheet.source(), level, rows, relabelled, papers, characteristics, references, ratings)

    @property
    def seems_to_mix_horizons(self) -> bool:
        """In a column that the settings do not name."""
        return any(query.text.endswith(NAME_THE_HORIZON) for query in self.source.queries)

    def appraised(self) -> tuple[Mapping[str, BiasRatings], list[str]]:
        """The ratings and all that could be rated: the papers, unless one's validations are rated apart."""
        labels = self.rows["study"]
        if self.papers:
            pairs = list(zip(self.papers.names, map(self.ratings.get, labels), strict=True))
            by_paper = dict(pairs)
            if all(by_paper[paper] == rating for paper, rating in pairs):
                return {paper: rating for paper, rating in by_paper.items() if rating}, list(by_paper)
        return self.ratings, list(labels.unique())

    def labelled(self, columns: Sequence[str]) -> pd.DataFrame:
        series = [self.characteristics[column] for column in columns]
        return pd.concat(series, axis=1) if series else pd.DataFrame(index=self.rows.index)

    def with_numbers(self, **numbers: np.ndarray) -> "Validations":
        return replace(self, rows=self.rows.assign(**numbers))


def read_validations(settings: Params) -> Validations:
    sheet, columns = Sheet(settings), settings.columns
    assert columns
    names = columns.model_dump()
    numbers = {key: sheet.numbers(names[key]) for key in NUMBERS}
    _refuse_impossible(sheet, numbers, names)
    models = sheet.names(columns.model) if columns.model else ""
    rows = pd.DataFrame({"model": models, "study": sheet.studies, "row": sheet.kept + 1, **numbers})
    papers = read_papers(sheet)
    if not sheet.problems:
        labelled = rows.assign(study=_distinct_labels(rows), paper=papers.names if papers else rows["row"])
        sheet.queries += _equal_sizes(labelled, names["n"] or "") + _queries(labelled, names)
    if not columns.horizon:
        sheet.queries += _unnamed_horizons(sheet)
    wanted = [*settings.study_covariates, *(settings.drivers.characteristics if settings.drivers else ())]
    return Validations.of(sheet, rows, papers, sheet.characteristics(wanted))


def _unnamed_horizons(sheet: Sheet) -> list[Query]:
    name = guess_columns(sheet.table, VALIDATIONS).get("horizon")
    if not name or len(sheet.table.text(name)[sheet.kept].dropna().unique()) < 2:
        return []
    text = f"{name} seems to hold different prediction horizons. {NAME_THE_HORIZON}"
    return [Query(WHOLE_TABLE, name, text)]


def _distinct_labels(rows: pd.DataFrame) -> pd.Series:
    same = rows.groupby(["model", "study"])["study"]
    numbered = rows["study"] + " (" + (same.cumcount() + 1).astype(str) + ")"
    return rows["study"].mask(same.transform("size") > 1, numbered)


def _refuse_impossible(
    sheet: Sheet, numbers: Mapping[str, np.ndarray], names: Mapping[str, str | None]
) -> None:
    n = numbers["n"]
    sheet.check_counts(n, numbers["events"], [names["n"], names["events"]])
    for key in ("c", "c_se", "c_lower", "observed_risk", "expected_risk"):
        values = numbers[key]
        hint = f" {AS_PERCENTAGES.format(names[key])}" * int((values > 1).sum() > (values <= 1).sum())
        sheet.refuse((values < 0) | (values > 1), f"`{names[key]}` must lie between 0 and 1.{hint}", values)
    # A symmetric interval around a high c can reach a little past 1.
    sheet.refuse(
        numbers["c_upper"] > 1.1, f"`{names['c_upper']}` must lie between 0 and 1.", numbers["c_upper"]
    )
    for key in ("n", "expected", "expected_risk", "horizon"):
        sheet.refuse(numbers[key] == 0, f"`{names[key]}` cannot be 0. Leave it empty if it was not reported.")
    for key in ("expected", "oe", "horizon"):
        sheet.refuse(numbers[key] < 0, f"`{names[key]}` cannot be negative.", numbers[key])
    expected = numbers["expected"]
    sheet.refuse(
        expected > n,
        f"more events are expected (`{names['expected']}`) than there are participants.",
        expected,
        n,
    )
    for measure in ("c", "oe", "slope"):
        sheet.check_precision(
            [numbers[measure + part] for part in PARTS], [names[measure + part] for part in PARTS]
        )


def _equal_sizes(rows: pd.DataFrame, column: str) -> list[Query]:
    """In different papers. Within one, the pooling allows for it."""
    sized = rows[rows["n"].notna()].drop_duplicates(["model", "n", "paper"])
    queries, alike = [], sized.groupby(["model", "n"])["study"].unique()
    for (_, n), studies in alike[alike.map(len) > 1].items():
        # Round sizes coincide by design, and in a long table so do small ones by chance.
        if n % 50 and n > 20 * len(rows):
            text = f"each has {n:,.0f} participants. If they are the same people, keep only one."
            others = studies[1] if len(studies) == 2 else f"{len(studies) - 1} others"
            queries.append(Query(f"{studies[0]} and {others}", column, text))
    return queries


def _is_lopsided(c: float, lower: float, upper: float) -> bool:
    """One arm of the interval is over twice the other, beyond rounding, as it stands and as log odds."""
    if not 0 < lower < c < upper < 1:
        return False
    short, long = sorted([c - lower, upper - c])
    short_odds, long_odds = sorted(np.diff(logit([lower, c, upper])))
    return long > 2 * short + ROUNDING and long_odds > 2 * short_odds


def _queries(rows: pd.DataFrame, names: Mapping[str, str | None]) -> list[Query]:
    """What is possible, but often a slip."""
    queries = []
    for row in rows.itertuples():
        found = {}
        if row.c < 0.5:
            found["c"] = f"a c statistic of {row.c:g} is worse than chance. It is used as it is."
        if row.c_se > 0.25:
            found["c_se"] = f"a standard error of {row.c_se:g} is very large for c. Is it that of logit c?"
        if np.isnan(row.c_se) and _is_lopsided(row.c, row.c_lower, row.c_upper):
            found["c_lower"] = (
                f"a c statistic of {row.c:g} is far from the middle of its interval, {row.c_lower:g} to "
                f"{row.c_upper:g}. The standard error comes from that interval."
            )
        for count, risk, what in (
            ("events", "observed_risk", "observed"),
            ("expected", "expected_risk", "predicted"),
        ):
            given, share = getattr(row, count), getattr(row, risk)
            implied = share * row.n
            # With a horizon, censoring and longer follow-up part the two as a matter of course.
            tolerated = 1.1 if np.isnan(row.horizon) else 2.5
            if given > tolerated * implied + 1 or implied > tolerated * given + 1:
                found[count] = (
                    f"the {what} risk of {share:.2%} implies {implied:,.0f} events, but the table has "
                    f"{given:,g}."
                )
        queries += [Query(row.study, names[key] or "", text) for key, text in found.items()]
    return queries
