"""Does updating help?"""

import numpy as np
import pandas as pd

from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS
from ipdma.analysis.validation.updating import Update, Updates
from ipdma.data.endpoint import Endpoint
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Method, ModelFile, Table, Text, cite
from ipdma.report.kinds import words
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences, under_subheadings
from ipdma.report.validation import refitting
from ipdma.report.validation.refitting import RESULTS

METHODS = {
    "original": "As published",
    "intercept": "New intercept",
    "slope": "New intercept and slope",
    "refit": "All coefficients refitted",
}
CHOICES = {
    "original": "no change",
    "intercept": "a new intercept",
    "slope": "a new intercept and slope",
    "refit": "a refit",
}
UNTESTED = (
    f"Fewer than {FEWEST_FOR_RANDOM_EFFECTS} studies can hardly test a model’s average baseline risk, so its "
    "intercept is updated without a test."
)


def methods(result: Updates, endpoint: Endpoint) -> Method | None:
    if not result.updates:
        return None
    settings, counts = result.settings, {_n_studies(update) for update in result.updates}
    text = sentences(
        "Three updates were considered: a new intercept, a new intercept and slope, and a refit of every "
        "coefficient.",
        f"A closed test at the {numbers.level_label(settings.alpha)} level chose among them "
        f"{cite('vergouwe2017')}: the most extensive was tested against the published model and then "
        "against each update in turn, and the first that was not rejected was kept."
        if settings.method == "auto"
        else f"The one to use, {CHOICES[settings.method]}, was set beforehand; where it does not apply to a "
        "model, the nearest was used.",
        1 in counts
        and f"In a single study these were {words(endpoint).single_study_tests} tests"
        + (", combined over imputations by the D2 rule." if result.n_imputations > 1 else "."),
        result.n_imputations > 1 and "Coefficients were combined over imputations by Rubin’s rules.",
        max(counts) > 1
        and f"Each study had its own baseline risk (a random intercept from {FEWEST_FOR_RANDOM_EFFECTS} "
        "studies), and the updated model takes the average. Effects were estimated within studies, and a "
        "change in them was tested against their variation between studies, by an F approximation "
        f"{cite('box1954')}.",
        max(counts) >= FEWEST_FOR_RANDOM_EFFECTS
        and any(update.model.gives_risks for update in result.updates)
        and "The published model was tested by joining two p-values by Simes’ rule: that for needing more "
        "than a new intercept, and that of a t test, on k − 1 degrees of freedom for k studies, that the "
        "intercept is right on average.",
        _untested(result.table).any() and UNTESTED,
        any(update.model.given.risk for update in result.updates) and words(endpoint).bare_risks,
        any(len(update.model.coding.terms) == 1 for update in result.updates)
        and "For a model of one term, a new slope is already a refit.",
        any(not update.model.gives_risks for update in result.updates)
        and "A score without risks needs at least an intercept and a slope.",
        refitting.cross_validation_sentence([update.refit for update in result.updates if update.refit]),
        any(update.refit for update in result.updates)
        and "The choice of update was not repeated in the folds.",
    )
    return Method("Updating", text, covers=["updating_method"])


def test_table(result: Updates, endpoint: Endpoint) -> list[Block]:
    failures: list[Block] = [Text(f"{model} was not updated. {why}") for model, why in result.failed.items()]
    if not result.updates:
        return failures
    table, fit = result.table, words(endpoint).lack_of_fit
    tested = table["p_value"].notna()
    lines = pd.DataFrame(
        {
            "Update": table["method"].map(METHODS),
            fit: table["minus_2_log_lik"].apply(numbers.number, digits=1),
            "df": table["df"].map(numbers.count).where(tested, ""),
            "p": table["p_value"].map(numbers.p_value).where(tested, ""),
            "Chosen": np.where(table["selected"], "Yes", ""),
        }
    )
    shown = under_subheadings(dict(iter(lines.groupby(table["model"], sort=False))))
    note = sentences(
        "Each p-value tests the model’s last row against that row; df, degrees of freedom.",
        max(map(_n_studies, result.updates)) > 1
        and "Over several studies the tests allow for effects that vary, so they are not likelihood-ratio "
        "tests.",
        _untested(table).any() and UNTESTED,
        (table["df"].isna() & tested).any()
        and "Baseline risks vary between the studies, so a published model has no single likelihood, and its "
        "p-value joins two tests.",
        words(endpoint).lack_of_fit_note,
    )
    caption = "The closed test of each update."
    printed = Table("updating_test", caption, table, shown, note, covers=RESULTS)
    return signposted([printed, *failures], "compare", "the updates, from the simplest to the most extensive")


def updated_models(result: Updates) -> list[Block]:
    """Their files are numbered, since names are the user's text."""
    versions = {
        update.model.name: {
            METHODS["original"]: update.before,
            METHODS[update.method]: update.refit.validated,
        }
        for update in result.updates
        if update.refit
    }
    of = f" of {next(iter(versions))}" if len(versions) == 1 else ""
    caption = f"Performance{of} as published and, cross-validated, after updating."
    blocks = refitting.before_and_after("updating", caption, versions) if versions else []
    for number, update in enumerate(result.updates, start=1):
        file, saved = "model" if number == 1 else f"model_{number}", update.saved
        if update.refit:
            caption = f"{update.model.name}, updated: {METHODS[update.method].lower()}."
            name, note = f"updated_{number}", _note(update)
            table = refitting.coefficient_table(name, caption, saved, file, note, update.model)
            blocks += signposted(
                table, "set", f"the new coefficients of {update.model.name} beside the published ones"
            )
        else:
            blocks.append(Text(f"{update.model.name} is saved unchanged as {file}.json."))
        blocks.append(ModelFile(file, saved.to_json(), calculator=number == 1))
    return blocks


def answer(result: Updates) -> Answer:
    if not result.updates:
        return Answer("No model could be updated in these studies.")
    choices = [
        f"{CHOICES[method]} for {numbers.listed(names, 4)}"
        for method in METHODS
        if (names := [update.model.name for update in result.updates if update.method == method])
    ]
    untested = result.settings.method == "auto" and _untested(result.table).any()
    automatic = "The report takes" if untested else "The closed test chooses"
    chooser = automatic if result.settings.method == "auto" else "The settings call for"
    text = f"{chooser} {'; '.join(choices)}."
    changed = [(update.before, update.refit.validated) for update in result.updates if update.refit]
    if changed:
        before, after = max(changed, key=lambda pair: pair[1].performance.standing)
        subject = before.name + ", which has the highest c of those updated," * (len(changed) > 1)
        text += f" In cross-validation, {subject} then has {refitting.changes(before, after)}."
    unchanged = [update for update in result.updates if not update.refit]
    detail = sentences(
        any(update.refit and _n_studies(update) > 1 for update in result.updates)
        and "An update can mend average calibration, but not its variation between settings.",
        untested and UNTESTED,
        result.settings.method == "auto"
        and bool(unchanged)
        and "With few events or few studies the test has little power, so “no change” does not show that a "
        "model is well calibrated.",
    )
    return Answer(text, detail, covers=RESULTS)


def _untested(table: pd.DataFrame) -> pd.Series:
    return (table["method"] == "original") & table["p_value"].isna()


def _n_studies(update: Update) -> int:
    return len(update.before.performance.roster.studies)


def _note(update: Update) -> str:
    assert update.refit
    fit = update.refit.fit
    if update.method == "slope":
        intercept, slope = (numbers.number(value, 3) for value in fit.coefficients)
        old = "the published one" if update.model.gives_risks else "the score"
        return (
            f"The new linear predictor is {intercept} {'−' if slope[0] == '−' else '+'} {slope.lstrip('−')} "
            f"× {old}. {refitting.AS_GIVEN}"
        )
    dropped = [update.model.coding.labels[term] for term in fit.dropped]
    return f"These studies cannot estimate {numbers.listed(dropped)}." * bool(dropped)
