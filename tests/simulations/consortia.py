"""The command's own tables and model file against the truth, in random consortia. See docs/simulations.md."""

import argparse
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri, stdtrit
from scipy.stats.qmc import Sobol

import ipdma
from ipdma.report.blocks import ModelFile
from tests.simulations.scenarios import MOST_PARTICIPANTS, Scenario, Studies
from tests.simulations.summaries import summarise
from tests.simulations.timed_scenarios import TimedScenario
from tests.simulations.truths import log_hazard_of_risk
from tests.stages import run_on

NEW_STUDIES = 256
IMPUTATIONS, IMPUTATIONS_OF_MANY_STUDIES, MANY_STUDIES = 5, 3, 50
# The stages that nothing scores take half the time, and run only to show that they finish.
ALL_STAGES_EVERY = 5
LINKS = {"c": logit, "c_uno": logit, "auc": logit, "slope": lambda x: x, "citl": lambda x: x, "oe": np.log}
# A between-study SD below this share of the estimate's standard error counts as nothing varying.
CONSTANT = 0.1


@dataclass
class Truth:
    scenario: Scenario
    drawn: Studies
    """The studies that gave the data."""
    new: Studies
    """Others from the same population."""


def scored(kind, row, truths, link=lambda x: x):
    """One pooled row against new studies' true values."""
    if not np.isfinite(row.lower):
        return {"kind": kind, "missing": 1}
    estimate, lower, upper = link(np.array([row.estimate, row.lower, row.upper]))
    result = {"kind": kind, "missing": 0, "ci": float(lower <= truths.mean() <= upper)}
    result["truth"] = truths.mean()
    result["error"] = (estimate - truths.mean()) / (upper - lower) * 2 * 1.96
    if np.isfinite(getattr(row, "pi_lower", np.nan)):
        low, high = link(np.array([row.pi_lower, row.pi_upper]))
        se = getattr(row, "se", (upper - estimate) / stdtrit(row.n_studies - 1, 0.975))
        varies = truths.std() > CONSTANT * se
        result["pi" if varies else "pi_constant"] = np.mean((low <= truths) & (truths <= high))
        if truths.std() >= 0.2 and row.n_studies >= 8:
            result |= {
                "width": (high - low) / 2,
                "classical": stdtrit(row.n_studies - 2, 0.975) * np.hypot(row.tau, se),
            }
    return result


def score_performance(truth, table, coefficients, label):
    scenario, new, truths = truth.scenario, truth.new, []
    for number, (shifts, own) in enumerate(zip(new.shifts, new.coefficients, strict=True)):
        x = scenario.terms(scenario.participants(shifts, scenario.latent)).to_numpy()
        true_lp, lp = own[0] + x @ own[1:], coefficients[0] + x @ coefficients[1:]
        truths.append(scenario.true_performance(new, number, true_lp, lp))
    truths = pd.DataFrame(truths)
    for row in table[table["measure"].isin(truths.columns)].itertuples():
        yield scored(f"{label} {row.measure}", row, truths[row.measure].to_numpy(), LINKS[row.measure])


def errors_by_fifth(kind, predicted, average, drawn):
    """In points, against the risks from the mean coefficients of all studies and of those drawn."""
    errors = 100 * pd.DataFrame({"against_average": predicted - average, "against_drawn": predicted - drawn})
    fifth = pd.qcut(np.argsort(np.argsort(average)), 5, labels=False) + 1
    means = errors.assign(true_risk=100 * average, fifth=fifth).groupby("fifth", as_index=False).mean()
    return means.assign(kind=kind).to_dict("records")


def score_risks(truth, shown, folder, label, rng, origin=""):
    scenario, new = truth.scenario, truth.new
    (folder / "model.json").write_text(next(b.json for b in shown.blocks if isinstance(b, ModelFile)))
    study = np.repeat(np.arange(NEW_STUDIES), 8)
    patients = scenario.participants(new.shifts[study], rng.normal(size=(len(study), scenario.p + 2)))
    risks = ipdma.predict(folder / "model.json", patients)
    x = scenario.terms(patients).to_numpy()
    distance = np.vecdot((x - x.mean(axis=0)) @ np.linalg.inv(np.cov(x.T)), x - x.mean(axis=0))
    unusual = distance > np.quantile(distance, 0.9)
    average = scenario.studies(np.zeros((1, scenario.width)))

    def true_risks(studies, suffix, rows=None):
        coefficients = scenario.by_horizon(studies)[suffix]
        coefficients = coefficients.mean(axis=0) if rows is None else coefficients[rows]
        return scenario.natural(scenario.linear_predictor(patients, coefficients))

    for suffix in scenario.by_horizon(new) if label == "developed" else [""]:
        name = f"{label} earlier" if suffix else label
        predicted, lower, upper = (risks[column + suffix].to_numpy() for column in ("risk", "lower", "upper"))
        yield from errors_by_fifth(
            f"{name} mean risk{origin}",
            predicted,
            true_risks(average, suffix),
            true_risks(truth.drawn, suffix),
        )
        if np.isfinite(lower).any():
            own = true_risks(new, suffix, study)
            covered = (lower <= own) & (own <= upper)
            yield {"kind": f"{name} risk", "pi": covered.mean()}
            yield {"kind": f"{name} unusual risk", "pi": covered[unusual].mean()}


def score_periods(truth, shown, intercepts):
    """The average participant's risks in periods that begin and end where times are known."""
    scenario, powers = truth.scenario, truth.new.powers
    periods = [("horizon", row.start, row.end, row) for row in shown.tables["horizon_risks"].itertuples()]
    for row in shown.tables["landmark_risks"].itertuples():
        periods.append(("landmark", row.landmark, row.landmark + scenario.span / 2, row))
    for name, start, end, row in periods:
        if scenario.ties == "visits" and (start % 1 or end % 1):
            continue
        rise = (end / scenario.span) ** powers - (start / scenario.span) ** powers
        yield scored(f"{name} table", row, intercepts + np.log(rise), log_hazard_of_risk)


def score_develop(truth, shown, folder, rng):
    scenario, new = truth.scenario, truth.new
    centres = shown.tables["coding"].set_index("term")["centre"][scenario.names].to_numpy()
    truths = dict(zip(scenario.names, new.coefficients[:, 1:].T, strict=True))
    truths["intercept"] = new.coefficients @ np.append(1, centres)
    for name, label in (("pooled_coefficients", "pooled"), ("model_coefficients", "final")):
        for row in shown.tables[name].itertuples():
            yield scored(
                f"{label} {'intercept' if row.term == 'intercept' else 'effect'}", row, truths[row.term]
            )
    final = shown.tables["model_coefficients"].set_index("term")["estimate"].fillna(0)
    effects = final[scenario.names].to_numpy()
    uncentred = np.append(final["intercept"] - effects @ centres, effects)
    yield from score_performance(truth, shown.tables["iecv_pooled"], uncentred, "cross-validated")
    yield from score_risks(truth, shown, folder, "developed", rng)
    if isinstance(scenario, TimedScenario) and not scenario.competing and scenario.entry == "none":
        yield from score_periods(truth, shown, truths["intercept"])
    yield {"kind": "variant", "message": shown.tables["model_comparison"].query("selected")["model"].item()}


def score_validate(truth, shown, folder, rng, published):
    yield from score_performance(truth, shown.tables["validation_pooled"], published, "validated")
    for row in shown.tables.get("marker_effects", pd.DataFrame()).itertuples():
        yield scored("marker", row, np.zeros(1), np.log)
    if "updating_test" in shown.tables:
        chosen = shown.tables["updating_test"].query("selected")["method"].item()
        is_true = published is truth.scenario.mean
        if is_true:
            yield {"kind": "kept the effects", "ci": float(chosen in ("original", "intercept"))}
        origin = " of the true model" if is_true else " of a flawed model"
        yield from score_risks(truth, shown, folder, "updated", rng, origin)


def run(number, timed=False, most_participants=MOST_PARTICIPANTS):
    """Every third scenario validates the true average model or a flawed one. The others develop one."""
    rng = np.random.default_rng(number)
    scenario = (TimedScenario if timed else Scenario)(rng, most_participants)
    validating = number % 3 == 2
    drawn = scenario.studies(rng.normal(size=(scenario.k, scenario.width)))
    data = scenario.data(drawn, rng)
    new = scenario.studies(ndtri(Sobol(scenario.width, seed=rng).random(NEW_STUDIES)))
    settings, score = scenario.settings(), score_develop
    if validating:
        published = scenario.mean if number % 2 else scenario.flawed(rng)
        score = partial(score_validate, published=published)
        settings = {
            "workflow": "validate",
            "predictors": {},
            "models": {"True": scenario.published(published)},
            "markers": ["marker"],
        }
    settings["studies"] = {f"S{at}": {"sampling": "case_control"} for at in range(scenario.case_controls)}
    skip = ["robustness", *(["good_performance"] if validating else ["case_mix", "predictions"])]
    imputations = IMPUTATIONS_OF_MANY_STUDIES if scenario.k > MANY_STUDIES else IMPUTATIONS
    settings |= {
        "outcome": scenario.outcome(),
        "missing": {"imputations": imputations},
        "stages": {"skip": skip if number % ALL_STAGES_EVERY else []},
    }
    started = time.process_time()
    with TemporaryDirectory() as name:
        try:
            shown = run_on(data, Path(name), **settings)
            shown.check_well_formed()
            rows = [{"kind": "finished", "seconds": time.process_time() - started}]
            rows += score(Truth(scenario, drawn, new), shown, Path(name), rng)
        except ipdma.IpdmaError as error:
            rows = [{"kind": "refused", "message": str(error)}]
        except Exception:
            rows = [{"kind": "traceback", "message": traceback.format_exc()}]
    events = (data["y"] == 1).groupby(data["study"]).sum().median()
    return pd.DataFrame(rows).assign(scenario=number, events=events, **scenario.about())


def save(number, path, **options):
    run(number, **options).to_csv(path, index=False)


def main():
    parser = argparse.ArgumentParser(
        description="Run the scenarios that the folder lacks, and summarise all."
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--timed", action="store_true", help="draw times to event, not binary outcomes")
    parser.add_argument(
        "--most-participants",
        type=int,
        default=MOST_PARTICIPANTS,
        help="cap a consortium's size, unless it would have too few events; give each cap its own folder",
    )
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    prefix = "timed_" if given.timed else ""
    paths = {number: given.folder / f"{prefix}{number}.csv" for number in range(given.first, given.last + 1)}
    lacking = {number: path for number, path in paths.items() if not path.exists()}
    save_one = partial(save, timed=given.timed, most_participants=given.most_participants)
    with ProcessPoolExecutor() as workers:
        list(workers.map(save_one, lacking, lacking.values()))
    summarise(pd.concat(map(pd.read_csv, paths.values()), ignore_index=True))


if __name__ == "__main__":
    main()
