"""A first params file for a review's table, with the columns guessed from their names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.cells import is_missing_word
from ipdma.data.draft import yaml_path, yaml_text
from ipdma.data.review.sheet import NOT_REPORTED, review_table
from ipdma.data.table import Table
from ipdma.errors import DataError
from ipdma.params.review import Columns
from ipdma.params.text import fold, some

# Each pattern matches a whole name, in lower case and without anything but letters and digits.
SE, LOWER, UPPER = (
    "(se|stderr|standarderror)",
    "(95)?(ci)?(lower|low|lo|lb|lcl|lci|ll|l)(95)?(ci|limit)?",
    "(95)?(ci)?(upper|high|hi|ub|ucl|uci|ul|u)(95)?(ci|limit)?",
)
LONG_C = "cindex|cstat|auc|auroc|concordance"
ESTIMATES = {
    "c": "(c|cindex|cstat|cstatistic|auc|auroc|concordance|harrellsc)",
    "oe": "(oe|oeratio)",
    "slope": "(cal|calibration)?slope",
}
COUNTS = {
    "n": "n|ntotal|total|(used|study)?samplesize|(n|no)?(participants|patients)",
    "events": "(n|no|total)?(events|cases|deaths|outcomes)|o|obs|observed(events)?",
}
VALIDATIONS = COUNTS | {
    "model": "(prediction)?model(name)?",
    "expected": "e|exp|eevents|(expected|predicted)(events)?",
    "observed_risk": "po|pobs|observedrisk",
    "expected_risk": "pe|pexp|(mean)?(expected|predicted)risk",
    "horizon": "(prediction|time)?horizon(years)?|tval",
}
RULE = {"stratum": "(risk|score)?(stratum|strata|group|category)|score|points"} | COUNTS
LITERATURE = {
    "term": "term|predictor|variable",
    "coefficient": "b|beta|coef|coefficient|(log|ln)or",
    "se": SE,
    "odds_ratio": "or|oddsratio",
    "lower": f"(or)?{LOWER}",
    "upper": f"(or)?{UPPER}",
    "adjusted": "adjusted|multivariable",
}
STUDY = {"study": "study(name|id)?|authoryear", "author": "(first)?author|reference|publication|cohort"}
PAPER = {"paper": "pubmed(id)?|pmid|doi|(paper|article|publication)(id)?|reference|citation|authoryear"}
WORDS = {*STUDY, *PAPER, "model", "stratum", "term", "adjusted"}


def draft_review(table: Path, study: str | None = None, *, params_folder: Path) -> str:
    data, _ = review_table(table)
    study = data.column(study).name if study else _guess_study(data)
    rows = np.arange(len(data))
    paper = joining_paper_column(data, np.asarray(data.text(study), str) if study else rows.astype(str), rows)
    found, rule, literature = (
        _guess_validations(data),
        guess_columns(data, RULE),
        guess_columns(data, LITERATURE),
    )
    if "term" in literature and literature.keys() & {"coefficient", "odds_ratio"}:
        found, body = literature, _literature(literature)
    elif rule.keys() == RULE.keys() and not found.keys() & {*ESTIMATES, "expected", "expected_risk"}:
        found, body = rule, _rule(rule, data, study)
    else:
        body = ["columns:", *(_line(key, found.get(key)) for key in Columns.model_fields)]
        if rivals := [name for name in _qualified_c_columns(data) if name != found.get("c")]:
            body.append(f"  # Not pooled, but also like a c statistic: {', '.join(map(yaml_text, rivals))}")
    if not found:
        raise DataError(
            f"No column of {data.source} looks like a result. Its columns are {some(data.names, 12)}. Give "
            "them names such as n, events, expected, c, c_se, c_lower and c_upper, or write `columns` by "
            "hand."
        )
    others = [
        name
        for name in data.names
        if name not in {study, paper, *found.values()} and not re.search(LONG_C, _bare(name))
    ]
    lines = [
        "# A draft. The columns were guessed from their names: check each one, then run `ipdma check` on "
        "this file.",
        f"title: {yaml_text(f'Review of {table.stem}')}",
        "workflow: review",
        f"data: {yaml_path(table, params_folder)}",
        f"study: {yaml_text(study)}" if study else "# study:        # the column that names each row",
        *_paper_lines(data, study, paper, one_row_each=found is not rule and found is not literature),
        "",
        *body,
    ]
    if others and found is not literature:
        lines += [
            "",
            "# Study characteristics for subgroups and meta-regression. Keep the few that you planned to "
            "examine.",
        ]
        lines.append(f"# study_covariates: [{', '.join(map(yaml_text, others))}]")
    return "\n".join(lines) + "\n"


def guess_columns(table: Table, patterns: dict[str, str]) -> dict[str, str]:
    """Of several matching columns, the first or, where numbers are wanted, the first without words."""
    found = {}
    for key, pattern in patterns.items():
        names = [name for name in table.names if re.fullmatch(pattern, _bare(name))]
        if len(names) > 1 and key not in WORDS:
            names.sort(key=lambda name: bool(table.values(name, NOT_REPORTED).is_word.any()))
        if names:
            found[key] = names[0]
    return found


def is_complete(table: Table, name: str, rows: np.ndarray) -> bool:
    """Whether each of these rows has a name in the column."""
    return bool(_known_names(table, name, rows).notna().all())


def joining_paper_column(table: Table, labels: np.ndarray, rows: np.ndarray) -> str | None:
    """A column that is named like one of papers, and has the same value in rows whose `labels` differ."""
    for name in table.names:
        if re.fullmatch(PAPER["paper"], _bare(name)):
            by_paper = pd.Series(labels).groupby(_known_names(table, name, rows))
            if (by_paper.nunique() > 1).any():
                return name
    return None


def _known_names(table: Table, name: str, rows: np.ndarray) -> pd.Series:
    names, gaps = table.text(name), set(map(fold, NOT_REPORTED))
    unknown = [one for one in names.categories if is_missing_word(one) or fold(one) in gaps]
    return pd.Series(np.asarray(names.remove_categories(unknown)[rows], object))


def _bare(name: str) -> str:
    return re.sub("[^a-z0-9]", "", fold(name))


def _guess_study(table: Table) -> str | None:
    return next(iter(guess_columns(table, STUDY | PAPER).values()), None)


def _paper_lines(table: Table, study: str | None, paper: str | None, one_row_each: bool) -> list[str]:
    if paper and is_complete(table, paper, np.arange(len(table))):
        return [f"paper: {yaml_text(paper)}   # rows from one paper are pooled as dependent"]
    if paper:
        return [
            f"# paper: {yaml_text(paper)}   # fill its gaps, so that a paper's rows are pooled as dependent"
        ]
    if study and one_row_each and pd.Series(table.text(study)).duplicated().any():
        return [
            "# Rows with the same label are taken to be from one paper, and are pooled as dependent.",
            "# independent_rows: true   # only if they are from different papers",
        ]
    return ["# paper:        # the column that names the paper, if rows with different labels share one"]


def _qualified_c_columns(table: Table) -> list[str]:
    """Such as `AUC original`, but not its standard error, its limits, a difference or a p-value."""
    found = []
    for name in table.names:
        if re.search(LONG_C, _bare(name)) and not re.search("diff|delta|change|gain|pval", _bare(name)):
            cells = table.values(name, NOT_REPORTED)
            known = cells.numbers[np.isfinite(cells.numbers)]
            if len(known) and 0.4 < np.median(known) <= 1:
                found.append(name)
    parts = f"{SE}|{LOWER}|{UPPER}"
    return [
        name
        for name in found
        if not any(
            re.fullmatch(f"{_bare(other)}({parts})|({parts}){_bare(other)}", _bare(name)) for other in found
        )
    ]


def _guess_validations(table: Table) -> dict[str, str]:
    """A bare `se`, `lower` or `upper` belongs to the table's first measure."""
    found = guess_columns(table, VALIDATIONS | ESTIMATES)
    patterns = dict(ESTIMATES)
    if "c" not in found and (qualified := _qualified_c_columns(table)):
        found["c"], patterns["c"] = qualified[0], _bare(qualified[0])
    measures = [measure for measure in ESTIMATES if measure in found]
    if not measures and (estimate := guess_columns(table, {"c": "est|estimate"})):
        found, measures = found | estimate, ["c"]
    for measure in measures:
        own = f"({patterns[measure]})" + "?" * (measure == measures[0])
        parts = {"se": SE, "lower": LOWER, "upper": UPPER}
        found |= guess_columns(
            table, {f"{measure}_{key}": f"{own}{part}|{part}{own}" for key, part in parts.items()}
        )
    return found


def _rule(found: dict[str, str], table: Table, study: str | None) -> list[str]:
    first = str(table.text(study or table.names[0])[0])
    return [
        "rule:",
        *(_line(key, name) for key, name in found.items()),
        f"  derivation: {yaml_text(first)}   # guessed: the study that gives each stratum's risk",
        "  # risks: {low: 0.01, high: 0.10}   # in place of `derivation`, if that study is not in the table",
    ]


def _literature(found: dict[str, str]) -> list[str]:
    return [
        "literature:",
        *(_line(key, found.get(key)) for key in LITERATURE),
        "  # model:        # the column that tells a study's models apart, if it has several",
        "  # participants: own.csv   # your participant data, for `aggregation` and `adaptation`",
        "",
        "# outcome: died",
        "# predictors: [age, smoker]",
        "",
        "# Choose one or more of these three.",
        "# aggregation: bayesian     # published models with the same predictors",
        "# adaptation: true          # published univariable coefficients",
        "# synthesis:                # the same, without participant data",
        "#   risk: 0.1",
        "#   population:",
        "#     age: {mean: 60, sd: 10, correlations: {smoker: -0.1}}",
        "#     smoker: {mean: 0.25}",
    ]


def _line(key: str, name: str | None) -> str:
    return f"  {key}: {yaml_text(name)}" if name else f"  # {key}:"
