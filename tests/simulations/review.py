"""Coverage of the review's intervals on invented tables: python -m tests.simulations.review [SEED]"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from ipdma.analysis.estimates import Estimates, pool_counts
from ipdma.analysis.moderators import trend
from ipdma.analysis.review.drivers import find_drivers
from ipdma.stats.scales import IDENTITY
from tests.review import invented
from tests.review.projects import models_of, review_of, settings_for, with_tables

POOLINGS, REVIEWS = 3000, 200
BANDS = {"3–4": (3, 4), "5–9": (5, 9), "10–24": (10, 24), "25–60": (25, 60)}


def rows_of_papers(rng, k):
    """Each row's paper. One paper has two rows, or one has thirty, or the numbers are merely skewed."""
    lengths = np.ceil(rng.lognormal(0.6, 1.1, k)).clip(1, 40).astype(int)
    lengths = [np.ones(k, int), rng.integers(1, 3, k), lengths][shape := rng.integers(3)]
    lengths[0] = [2, 30, max(lengths[0], 2)][shape]
    return np.repeat(np.arange(k), lengths)


def scored(method, pooled, tau):
    """The true mean is 0. A prediction interval is scored by the share of new values that it holds."""
    held = ndtr(pooled.pi_upper / tau) - ndtr(pooled.pi_lower / tau) if tau else np.nan
    return {"method": method, "CI": pooled.lower <= 0 <= pooled.upper, "PI": held}


def one_pooling(rng, k, dependent):
    """Either SD can be 0. Standard errors differ up to thirtyfold, and a paper's rows can share them."""
    paper = rows_of_papers(rng, k) if dependent else np.arange(k)
    between, within = rng.uniform(0.1, 0.5, 2) * (rng.random(2) < 0.7) * [1, dependent]

    def by_row(of_papers, of_rows):
        return rng.normal(0, of_papers, k)[paper] + rng.normal(0, of_rows, len(paper))

    truth, tau, shared = by_row(between, within), np.hypot(between, within), rng.choice([0, 0, 0.8])
    ses = 0.12 * np.exp(by_row(0.7, 0.3))
    values = truth + ses * by_row(shared**0.5, (1 - shared) ** 0.5)
    estimates = Estimates("slope", "", IDENTITY, paper, values, ses, papers=paper if dependent else None)
    levels = "three levels" if dependent else "two levels"
    found = [scored(f"Pooling, {levels}", estimates.pool(0.95), tau)]

    expected = 6 * np.exp(by_row(0.7, 0.3))
    pooled = pool_counts(estimates, rng.poisson(expected * np.exp(truth)), expected, 0.95)
    found.append(scored(f"Poisson model, {levels}", pooled, tau))

    if k > 3:
        of_papers, of_rows = by_row(1, 0), by_row(0, rng.choice([0, 1]))
        # Within each paper the characteristic has a slope of its own, around 0.
        sloped = replace(estimates, values=values + dependent * by_row(0.1, 0) * of_rows)
        _, lower, upper = trend(sloped, pd.Series(of_papers + of_rows)).slope()
        found.append({"method": f"Meta-regression, {levels}", "CI": lower <= 0 <= upper})
    return [record | {"k": k, "between": between, "within": within} for record in found]


def poolings(rng, repeats):
    for number in range(repeats):
        band = list(BANDS)[number % len(BANDS)]
        k = rng.integers(*BANDS[band], endpoint=True)
        for dependent in (False, True):
            yield from (record | {"papers": band} for record in one_pooling(rng, k, dependent))


def models_in_shared_papers(rng):
    """Each paper validates all five models on the same participants, and its design changes nothing."""
    table = invented.in_papers(rng, 14).drop(columns=["events", "expected"])
    of_papers = rng.normal(1, 0.3, 14)[pd.factorize(table["study"])[0]] + rng.normal(0, 0.1, len(table))
    return pd.concat(
        table.assign(model=model, c=expit(rng.normal(of_papers, 0.08)), c_se=0.02) for model in "ABCDE"
    )


def one_review(rng, folder):
    table = invented.validations(rng, models=10, each=22)
    settings = settings_for(folder, table, study="study", drivers=["design", "sd_age"])
    drivers = find_drivers(review_of(settings), settings.drivers).table.set_index(["measure", "category"])
    for key, truth in invented.DRIVERS.items():
        yield "Drivers", *(drivers.loc[key, ["lower", "upper"]] - truth)

    settings = settings_for(folder, models_in_shared_papers(rng), study="study", drivers=["design", "age"])
    for row in find_drivers(review_of(settings), settings.drivers).table.dropna().itertuples():
        yield "Drivers, shared papers", row.lower, row.upper

    published, own = invented.publications(rng, 5, 6), invented.participants(rng, 250)
    repeated = published[published["study"].isin(["Paper 1", "Paper 6"])].assign(paper=lambda t: t["study"])
    copies = [repeated.assign(study=repeated["study"] + again) for again in "bcd"]
    with_copies = pd.concat([published.assign(paper=published["study"]), *copies])
    for suffix, table, keys in (("", published, {}), (", repeated models", with_copies, {"paper": "paper"})):
        found = pd.concat(model.table for model in models_of(with_tables(folder, table, own, **keys)))
        for row in found[found["term"].isin(invented.SLOPES)].itertuples():
            if not row.approach.startswith(("own", "pooled")):
                truth = invented.SLOPES[row.term]
                yield row.approach.capitalize() + suffix, row.lower - truth, row.upper - truth


if __name__ == "__main__":
    generator = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    pooled = pd.DataFrame(poolings(generator, POOLINGS))
    coverage = pooled.pivot_table(["CI", "PI"], "method", "papers").reindex(columns=BANDS, level=1)
    print((100 * coverage).round(1).to_string(na_rep=""))
    with TemporaryDirectory() as name:
        records = [record for _ in range(REVIEWS) for record in one_review(generator, Path(name))]
    limits = pd.DataFrame(records, columns=["method", "lower", "upper"])
    covered = ((limits["lower"] <= 0) & (limits["upper"] >= 0)).groupby(limits["method"]).mean()
    print("; ".join(f"{method} {100 * share:.1f}" for method, share in covered.items()))
