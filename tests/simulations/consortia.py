"""The command's own tables and model file against the truth, in random consortia. See docs/simulations.md.

python -m tests.simulations.consortia FOLDER FIRST LAST   runs those scenarios that the folder lacks
"""

import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit
from scipy.stats.qmc import Sobol

import ipdma
from ipdma.report.blocks import ModelFile
from tests.simulations.scenarios import Scenario
from tests.stages import run_on

NEW_STUDIES = 256
IMPUTATIONS, IMPUTATIONS_OF_MANY_STUDIES, MANY_STUDIES = 5, 3, 50
# The stages that nothing scores take half the time, and run only to show that they finish.
ALL_STAGES_EVERY = 5
LINKS = {"c": logit, "slope": lambda x: x, "citl": lambda x: x, "oe": np.log}
# A between-study SD below this share of the estimate's standard error counts as nothing varying.
CONSTANT = 0.1


def true_performance(risk, lp):
    """In an infinitely large study with these true risks and predictions, on the pooling scales."""
    x, line, shift = np.column_stack([np.ones(len(lp)), lp]), np.array([0.0, 1.0]), 0.0
    for _ in range(8):
        fitted, moved = expit(x @ line), expit(lp + shift)
        line += np.linalg.solve(x.T * (fitted * (1 - fitted)) @ x, x.T @ (risk - fitted)).clip(-1, 1)
        shift += np.clip(np.sum(risk - moved) / np.sum(moved * (1 - moved)), -1, 1)
    cases = risk[np.argsort(lp)]
    c = cases @ (np.cumsum(1 - cases) - (1 - cases) / 2) / cases.sum() / (1 - cases).sum()
    return {"c": logit(c), "slope": line[1], "citl": shift, "oe": np.log(risk.mean() / expit(lp).mean())}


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


def score_performance(scenario, new, table, coefficients, label):
    truths = []
    for shifts, own in zip(new.shifts, new.coefficients, strict=True):
        x = scenario.terms(scenario.participants(shifts, scenario.latent)).to_numpy()
        truths.append(true_performance(expit(own[0] + x @ own[1:]), coefficients[0] + x @ coefficients[1:]))
    truths = pd.DataFrame(truths)
    for row in table[table["measure"].isin(list(LINKS))].itertuples():
        yield scored(f"{label} {row.measure}", row, truths[row.measure].to_numpy(), LINKS[row.measure])


def score_risks(scenario, new, shown, folder, label, rng):
    (folder / "model.json").write_text(next(b.json for b in shown.blocks if isinstance(b, ModelFile)))
    study = np.repeat(np.arange(NEW_STUDIES), 8)
    patients = scenario.participants(new.shifts[study], rng.normal(size=(len(study), scenario.p + 2)))
    truth = expit(scenario.linear_predictor(patients, new.coefficients[study]))
    risks = ipdma.predict(folder / "model.json", patients)
    if risks["lower"].notna().any():
        covered = (risks["lower"] <= truth) & (truth <= risks["upper"])
        x = scenario.terms(patients).to_numpy()
        distance = np.vecdot((x - x.mean(axis=0)) @ np.linalg.inv(np.cov(x.T)), x - x.mean(axis=0))
        yield {"kind": f"{label} risk", "pi": covered.mean()}
        yield {"kind": f"{label} unusual risk", "pi": covered[distance > np.quantile(distance, 0.9)].mean()}


def score_develop(scenario, new, shown, folder, rng):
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
    yield from score_performance(scenario, new, shown.tables["iecv_pooled"], uncentred, "cross-validated")
    yield from score_risks(scenario, new, shown, folder, "developed", rng)
    yield {"kind": "variant", "message": shown.tables["model_comparison"].query("selected")["model"].item()}


def score_validate(scenario, new, shown, folder, rng, published):
    yield from score_performance(scenario, new, shown.tables["validation_pooled"], published, "validated")
    for row in shown.tables.get("marker_effects", pd.DataFrame()).itertuples():
        yield scored("marker", row, np.zeros(1), np.log)
    if "updating_test" in shown.tables:
        chosen = shown.tables["updating_test"].query("selected")["method"].item()
        if published is scenario.mean:
            yield {"kind": "kept the effects", "ci": float(chosen in ("original", "intercept"))}
        yield from score_risks(scenario, new, shown, folder, "updated", rng)


def run(number):
    """Every third scenario validates the true average model or a flawed one. The others develop one."""
    rng = np.random.default_rng(number)
    scenario, validating = Scenario(rng), number % 3 == 2
    data = scenario.data(rng)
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
        "missing": {"imputations": imputations},
        "stages": {"skip": skip if number % ALL_STAGES_EVERY else []},
    }
    started = time.process_time()
    with TemporaryDirectory() as name:
        try:
            shown = run_on(data, Path(name), **settings)
            shown.check_well_formed()
            rows = [{"kind": "finished", "seconds": time.process_time() - started}]
            rows += score(scenario, new, shown, Path(name), rng)
        except ipdma.IpdmaError as error:
            rows = [{"kind": "refused", "message": str(error)}]
        except Exception:
            rows = [{"kind": "traceback", "message": traceback.format_exc()}]
    about = {
        key: getattr(scenario, key)
        for key in ("k", "p", "varying", "gaps", "shape", "confounding", "case_controls")
    }
    return pd.DataFrame(rows).assign(
        scenario=number, events=data.groupby("study")["y"].sum().median(), **about
    )


def coverage(results, column):
    """Per cent, by kind and group. Each scenario counts once."""
    rows = results.dropna(subset=column)
    rows = rows.groupby(["scenario", "kind"], as_index=False)[[column, "k", "p", "events"]].mean()
    together = rows.drop(columns="kind").groupby("scenario", as_index=False).mean().assign(kind="all kinds")
    rows = pd.concat([together, rows], ignore_index=True)
    groups = {
        "All": pd.Series("", rows.index),
        "Studies": pd.cut(rows["k"], [2, 4, 9, 29, 200], labels=["3–4", "5–9", "10–29", "30–200"]),
        "Predictors": pd.cut(rows["p"], [2, 5, 11, 25], labels=["3–5", "6–11", "12–25"]),
        "Events": pd.cut(rows["events"], [-1, 9.9, 49.9, np.inf], labels=["<10", "10–49", "≥50"]),
    }
    tables = {name: rows.pivot_table(column, "kind", by, observed=True) for name, by in groups.items()}
    table = 100 * pd.concat(tables, axis=1)
    table["MC error", ""] = 100 * rows.groupby("kind")[column].sem()
    return table.round(1)


def summarise(results):
    print(
        results["kind"].value_counts()[lambda counts: counts.index.isin(["finished", "refused", "traceback"])]
    )
    for column in ("ci", "pi", "pi_constant"):
        print(f"\n{column}\n{coverage(results, column).to_string()}")
    widths = results.groupby("kind")[["width", "classical"]].mean().dropna()
    print(
        "\nWidth against the classical interval\n",
        (widths["width"] / widths["classical"]).round(2).to_string(),
    )


def save(number, folder):
    run(number).to_csv(folder / f"{number}.csv", index=False)


if __name__ == "__main__":
    folder, numbers = Path(sys.argv[1]), range(int(sys.argv[2]), int(sys.argv[3]) + 1)
    folder.mkdir(exist_ok=True)
    lacking = [number for number in numbers if not (folder / f"{number}.csv").exists()]
    with ProcessPoolExecutor() as workers:
        list(workers.map(partial(save, folder=folder), lacking))
    summarise(pd.concat([pd.read_csv(folder / f"{number}.csv") for number in numbers], ignore_index=True))
