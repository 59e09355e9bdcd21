"""All the statistics of a 250-row review, from the file on. The goal is under a second."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ipdma.analysis.estimates import funnel, leave_one_out
from ipdma.analysis.review.drivers import find_drivers
from ipdma.analysis.review.performance import pool_performance
from ipdma.analysis.review.sensitivity import examine_characteristics, pool_in_other_ways
from tests.benchmarks.timing import Timing, seconds
from tests.review import invented
from tests.review.projects import review_of, settings_for

CHARACTERISTICS = ["design", "sd_age", "n"]


def analyse(settings):
    review = review_of(settings)
    pool_performance(review)
    pool_in_other_ways(review)
    examine_characteristics(review, settings.study_covariates)
    for estimates in review.estimates:
        leave_one_out(estimates)
        funnel(estimates)
    if settings.drivers:
        find_drivers(review, settings.drivers)


def measure(data: Path) -> list[Timing]:
    timings, rng = [], partial(np.random.default_rng, 1)
    in_papers = invented.in_papers(rng(), 120)[:250].rename(columns={"age": "sd_age"})
    for table, task, key in (
        (invented.validations(rng(), 1, 250), "one model", "study_covariates"),
        (invented.validations(rng(), 10, 25), "ten models", "drivers"),
        (in_papers, f"one model in {in_papers['study'].nunique()} papers", "study_covariates"),
    ):
        with TemporaryDirectory() as folder:
            settings = settings_for(Path(folder), table, study="study", **{key: CHARACTERISTICS})
            timings.append(
                Timing(f"Review of 250 validations of {task}", seconds(partial(analyse, settings)))
            )
    return timings
