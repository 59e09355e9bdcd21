"""Invented tables with a known truth. `python -m tests.review.invented` writes the committed ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ipdma.stats.logistic import fit_logistic

# On the pooling scales: a case-control design against a cohort, and one SD of the spread in age.
DRIVERS = {
    ("c", "case-control"): 0.3,
    ("c", "registry"): 0,
    ("c", "per SD"): 0.15,
    ("oe", "case-control"): 0.5,
}
RISKS = {"Score 0-3": 0.015, "Score 4-5": 0.06, "Score 6-7": 0.12}
INTERCEPT, SLOPES = -7.4, {"age": 0.5, "pressure": 0.2, "smoker": 0.6}


def validations(rng, models, each):
    k = models * each
    model = np.repeat(np.arange(models), each)
    design = rng.choice(["cohort", "registry", "case-control"], k, p=[0.5, 0.3, 0.2])
    spread = pd.Series(rng.normal(8 + model, 1.5)).round(1)
    z = spread.groupby(model).transform(lambda x: (x - x.mean()) / x.std())
    sampled, n = design == "case-control", np.exp(rng.normal(7, 0.7, k)).round()

    def varying(mean, sd):
        return rng.normal(mean, sd, models)[model]

    logit_c = (
        varying(1, 0.3) + varying(0.3, 0.05) * sampled + varying(0.15, 0.03) * z + rng.normal(0, 0.12, k)
    )
    log_oe = varying(-0.1, 0.2) + varying(0.5, 0.05) * sampled + rng.normal(0, 0.2, k)
    events = rng.binomial(n.astype(int), (0.08 * np.exp(log_oe)).clip(0, 0.9))
    se = 1.1 / np.sqrt(0.08 * n)
    seen = rng.normal(logit_c, se)
    with_limits = rng.random(k) < 0.7
    return pd.DataFrame(
        {
            "model": [f"Model {chr(65 + at)}" for at in model],
            "study": [f"Study {at + 1}" for at in range(k)],
            "n": n.astype(int),
            "events": events,
            "expected": np.where(rng.random(k) < 0.8, 0.08 * n, np.nan).round(1),
            "c": expit(seen).round(3),
            "c_lower": np.where(with_limits, expit(seen - 1.96 * se), np.nan).round(3),
            "c_upper": np.where(with_limits, expit(seen + 1.96 * se), np.nan).round(3),
            "design": design,
            "sd_age": spread,
        }
    )


def in_papers(rng, papers, between=0.3, within=0.2):
    """Validations of one model with c 0.75 and O:E 1, in papers of very unequal length."""
    paper = np.repeat(np.arange(papers), np.ceil(rng.lognormal(0.5, 1, papers)).astype(int))
    n = np.exp(rng.normal(7, 0.6, papers)[paper] + rng.normal(0, 0.3, len(paper))).round()

    def varying():
        return rng.normal(0, between, papers)[paper] + rng.normal(0, within, len(paper))

    se = 1.1 / np.sqrt(0.08 * n)
    c = expit(rng.normal(logit(0.75) + varying(), se))
    return pd.DataFrame(
        {
            "study": [f"Paper {at + 1}" for at in paper],
            "n": n.astype(int),
            "events": rng.binomial(n.astype(int), (0.08 * np.exp(varying())).clip(0, 0.9)),
            "expected": (0.08 * n).round(1),
            "c": c.round(3),
            "c_se": (se * c * (1 - c)).round(4),
            "design": rng.choice(["cohort", "registry"], papers)[paper],
            "age": (rng.normal(60, 6, papers)[paper] + rng.normal(0, 2, len(paper))).round(1),
        }
    )


def rule_counts(rng, studies):
    rows = []
    for number in range(studies + 1):
        sizes = rng.multinomial(rng.integers(140, 1100) if number else 2000, [0.35, 0.45, 0.2])
        shift = rng.normal(0.25, 0.35) if number else 0
        events = rng.binomial(sizes, expit(logit(list(RISKS.values())) + shift))
        name = f"Cohort {chr(64 + number)}" if number else "Derivation cohort"
        rows += [(name, *cells) for cells in zip(RISKS, sizes, events, strict=True)]
    return pd.DataFrame(rows, columns=["study", "stratum", "n", "events"])


def participants(rng, n, slopes=None):
    """Age and pressure correlate at 0.4 and have slopes per 10 units. Smoking is independent of them."""
    age, pressure = rng.multivariate_normal([60, 135], [[100, 80], [80, 400]], n).T.round()
    smoker = (rng.random(n) < 0.3) * 1
    slopes = np.array(list(SLOPES.values())) if slopes is None else slopes
    died = rng.random(n) < expit(INTERCEPT + np.column_stack([age / 10, pressure / 10, smoker]) @ slopes)
    return pd.DataFrame({"age": age, "pressure": pressure, "smoker": smoker, "died": died * 1}).astype(int)


def publications(rng, multivariable, univariable, sizes=(600, 2500)):
    rows = []
    for number in range(multivariable + univariable):
        adjusted = number < multivariable
        data = participants(rng, rng.integers(*sizes), rng.normal(list(SLOPES.values()), [0.04, 0.02, 0.08]))
        x = np.column_stack([np.ones(len(data)), data[list(SLOPES)] / [10, 10, 1]])
        for at, term in enumerate(SLOPES, start=1):
            fit = fit_logistic(x if adjusted else x[:, [0, at]], data["died"].to_numpy(float))
            slope, se = (part[at if adjusted else 1] for part in (fit.coefficients, fit.se))
            ratios = np.exp(slope + np.array([0, -1.96, 1.96]) * se).round(3)
            rows.append((f"Paper {number + 1}", term, "yes" if adjusted else "no", *ratios))
    return pd.DataFrame(rows, columns=["study", "term", "adjusted", "odds_ratio", "lower", "upper"])


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    tables = {
        "validations": validations(generator, models=5, each=14),
        "rule": rule_counts(generator, studies=9),
        "coefficients": publications(generator, multivariable=5, univariable=6).drop(index=[20, 25]),
        "participants": participants(generator, 250),
    }
    for stem, table in tables.items():
        table.to_csv(Path(__file__).parents[2] / "params" / "examples" / f"invented_{stem}.csv", index=False)
    in_papers(np.random.default_rng(1), 14).to_csv(Path(__file__).with_name("papers.csv"), index=False)
