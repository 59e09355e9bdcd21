"""Within-country imputation of IST beside R's mice, and of curves and interactions beside its smcfcs.

Run as a module, it writes the data for tests/r/smcfcs.R to a folder.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.impute import impute
from ipdma.data.load import load_cohort
from ipdma.parallel import generator
from ipdma.params import Params
from tests.benchmarks.timing import R_SCRIPTS, Timing, seconds
from tests.simulations.hard_imputation import SHAPED

IMPUTATIONS, SHAPED_IMPUTATIONS = 20, 10


def ist_with_gaps(data, imputations, gaps):
    """The cohort and settings of tests/r/imputation.R."""
    predictors = ["AGE", "SEX", "RSBP", "RCONSC", "RATRIAL", "RASP3", "RDEF1"]
    ist = pd.read_csv(data / "ist.csv", usecols=["COUNTRY", "ID14", *predictors])
    ist["RDEF1"] = ist["RDEF1"].mask(ist["RDEF1"] == "C")
    if gaps == "added":
        row, every = np.arange(1, len(ist) + 1), np.where(ist["ID14"] == 1, 3, 5)
        ist = ist.assign(
            RSBP=ist["RSBP"].mask(row % every == 0), RCONSC=ist["RCONSC"].mask(row // 7 % every == 0)
        )
    missing = {"method": "within_study", "imputations": imputations, "iterations": 5}
    settings = Params(study="COUNTRY", outcome="ID14", predictors=predictors, missing=missing)
    return load_cohort(settings, ist[ist.groupby("COUNTRY")["AGE"].transform("size") >= 500]), settings


def shaped_with_gaps(name):
    """The data of tests/r/smcfcs.R."""
    rng = generator(1, "smcfcs", name)
    return SHAPED[name].with_gaps(SHAPED[name].participants(rng), rng)


def write_shaped(folder):
    for name in SHAPED:
        shaped_with_gaps(name).to_csv(Path(folder) / f"{name}.csv", index=False)


def measure(data: Path) -> list[Timing]:
    return [beside_mice(data), *beside_smcfcs()]


def beside_smcfcs():
    with tempfile.TemporaryDirectory() as folder:
        write_shaped(folder)
        arguments = [R_SCRIPTS / "smcfcs.R", folder, str(SHAPED_IMPUTATIONS), Path(folder) / "smcfcs.csv"]
        printed = subprocess.run(["Rscript", *arguments], capture_output=True, text=True, check=True).stdout
    theirs = dict(map(str.split, printed.splitlines()))
    for name, scenario in SHAPED.items():
        settings = scenario.params(
            missing={"imputations": SHAPED_IMPUTATIONS, "iterations": 10}, outcome=scenario.as_in_smcfcs
        )
        ours = seconds(partial(impute, load_cohort(settings, shaped_with_gaps(name)), settings))
        task = f"{SHAPED_IMPUTATIONS} imputations of 5 studies of 1,200: {name.replace('_', ', ')}"
        yield Timing(task, ours, "R, smcfcs", float(theirs[name]))


def beside_mice(data):
    cohort, settings = ist_with_gaps(data, IMPUTATIONS, "own")
    with tempfile.TemporaryDirectory() as folder:
        ours = seconds(lambda: impute(cohort, settings, Path(folder)))
        arguments = [
            R_SCRIPTS / "imputation.R",
            data / "ist.csv",
            str(IMPUTATIONS),
            "own",
            Path(folder) / "mice.csv",
        ]
        theirs = subprocess.run(["Rscript", *arguments], capture_output=True, text=True, check=True)
    task = f"{IMPUTATIONS} imputations within IST's nine largest countries"
    return Timing(task, ours, "R, mice", float(theirs.stdout))


if __name__ == "__main__":
    write_shaped(sys.argv[1])
