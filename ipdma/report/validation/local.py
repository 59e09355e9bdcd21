"""Does a local version of a global model do better?"""

from collections.abc import Sequence

import numpy as np

from ipdma.analysis.validation.local import LocalModels
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Method, ModelFile, Table, Text, cite
from ipdma.report.signpost import signposted
from ipdma.report.tables import by_study, marks_note, sentences
from ipdma.report.validation import refitting

MOST_PRINTED_STUDIES = 6


def methods(results: Sequence[LocalModels]) -> Method:
    text = (
        "The global model served as a normal prior for each study’s coefficients, with its between-study "
        f"covariance plus that of its estimates {cite('steyerberg2019')}. The local model is the posterior "
        f"mode. Its performance was cross-validated in {results[0].n_folds} folds within the study."
    )
    return Method("Local models", text, covers=["updating_method"])


def performance_table(results: Sequence[LocalModels]) -> list[Block]:
    versions = {one.before.name: {"Global": one.before, "Local": one.after} for one in results}
    caption = "Performance of the global model and, cross-validated, of the local ones."
    return refitting.before_and_after("local", caption, versions)


def models(results: Sequence[LocalModels]) -> list[Block]:
    """Their files are numbered, since names are the user's text."""
    blocks: list[Block] = []
    for number, one in enumerate(results, start=1):
        file = "model_local" if number == 1 else f"model_local_{number}"
        saved = (
            f"The file {file}.json holds an equation for each study that is not hidden." if one.saved else ""
        )
        blocks += _coefficients(one, f"local_coefficients_{number}", saved)
        blocks += [ModelFile(file, one.saved.to_json())] if one.saved else []
    return blocks


def _coefficients(result: LocalModels, name: str, saved: str) -> list[Block]:
    table, roster, model = result.coefficients, result.after.performance.roster, result.before.name
    if len(roster.studies) > MOST_PRINTED_STUDIES:
        return [
            Export(name, table),
            Text(sentences(f"{model}: the local coefficients are in {name}.csv.", saved)),
        ]
    prior = table.drop_duplicates("term")
    shown = by_study(table, "term", lambda row: numbers.with_se(row.estimate, row.se, 3)).T
    shown = shown.reset_index(drop=True)
    shown.insert(
        0, "Global", [numbers.with_se(row.prior, row.prior_sd, 3) for row in prior.itertuples()], True
    )
    shown.insert(0, "Term", list(prior["label"]), True)
    note = sentences("In brackets, the SD of the prior or the posterior.", saved, marks_note(table))
    printed = Table(name, f"{model}: global and local coefficients.", table, shown, note)
    return signposted(printed, "show", f"how far each study moves the coefficients of {model}")


def answer(results: Sequence[LocalModels]) -> Answer:
    before, after = results[0].before, results[0].after
    old, new = (one.performance.pooled("citl").tau for one in (before, after))
    text = sentences(
        f"Updated locally, {before.name} has in cross-validation {refitting.changes(before, after)}.",
        np.isfinite(old + new)
        and f"The between-study SD of calibration-in-the-large goes from {numbers.number(old)} to "
        f"{numbers.number(new)}.",
    )
    return Answer(text, covers=refitting.RESULTS)
