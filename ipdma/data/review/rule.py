"""A table of a clinical rule's participants and events, with a row for each study and stratum."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.cells import code_key
from ipdma.data.history import Query
from ipdma.data.review.papers import one_for_each_study, read_papers
from ipdma.data.review.sheet import Sheet
from ipdma.data.review.validations import Validations
from ipdma.errors import DataError
from ipdma.params import Params
from ipdma.params.text import some


@dataclass(frozen=True)
class RuleCounts:
    validations: Validations
    """The studies, as yet without numbers."""
    strata: tuple[str, ...]
    risks: np.ndarray
    derivation: str | None
    corrected: tuple[str, ...]
    """The strata whose risk needed 0.5 added to the derivation study's events and non-events."""
    n: np.ndarray
    """Validation studies by strata."""
    events: np.ndarray

    @property
    def studies(self) -> tuple[str, ...]:
        return tuple(self.validations.rows["study"])


def read_rule(settings: Params) -> RuleCounts:
    sheet, rule = Sheet(settings), settings.rule
    assert rule
    n, events, names = sheet.numbers(rule.n), sheet.numbers(rule.events), sheet.names(rule.stratum)
    if not sheet.problems:
        sheet.refuse(
            np.isnan(n + events), f"both `{rule.n}` and `{rule.events}` are needed. Write 0 for none."
        )
    sheet.check_counts(n, events, [rule.n, rule.events])
    sheet.refuse_summaries(names)

    derived = sheet.rows_of(rule.derivation, "rule.derivation") if rule.derivation else np.zeros(len(n), bool)
    strata = tuple(rule.risks or dict.fromkeys(names[derived & (n != 0)]))
    position = {code_key(name): at for at, name in enumerate(strata)}
    stratum = np.array([position.get(code_key(name), -1) for name in names])
    sheet.refuse(
        (stratum < 0) & (n != 0),
        f"no risk is known for its `{rule.stratum}`. The rule's strata are {some(strata)}.",
    )
    repeated = pd.DataFrame({"study": sheet.studies, "stratum": names}).duplicated().to_numpy()
    sheet.refuse(
        repeated,
        "this study has this stratum already. Give separate cohorts separate names, and name the column of "
        "their papers as `paper`.",
    )
    sheet.problems.raise_any()

    validated = ~derived & (n > 0)
    if len(strata) < 2 or not validated.any():
        raise DataError("A rule needs two or more strata, and a validation study with participants.")
    study, studies = pd.factorize(sheet.studies[validated])
    sizes, observed = np.zeros((2, len(studies), len(strata)))
    sizes[study, stratum[validated]], observed[study, stratum[validated]] = n[validated], events[validated]
    for name in sorted(set(sheet.studies[~derived]) - set(studies)):
        sheet.queries.append(Query(name, rule.n, "it has no participants, and is left out."))

    own = np.flatnonzero(derived & (n > 0))
    edge = (events[own] == 0) | (events[own] == n[own])
    risks = np.array(list(rule.risks.values())) if rule.risks else (events[own] + edge / 2) / (n[own] + edge)
    rows = pd.DataFrame({"model": "", "study": studies, "row": np.arange(len(studies)) + 1})
    characteristics = {
        column: one_for_each_study(values[validated], sheet.studies[validated], column)
        for column, values in sheet.characteristics(settings.study_covariates).items()
    }
    derivation = sheet.studies[derived][0] if rule.derivation else None
    papers = read_papers(sheet)
    of_studies = papers.for_studies(validated, sheet.studies) if papers else None
    validations = Validations.of(sheet, rows, of_studies, characteristics)
    return RuleCounts(validations, strata, risks, derivation, tuple(names[own][edge]), sizes, observed)
