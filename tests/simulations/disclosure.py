"""Look for a published number that tells a planted secret, in every kind of report.

python -m tests.simulations.disclosure [SEED]
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from tests.disclosure.planted import OUTCOMES, SECRETS, telling_numbers


def look(secret, workflow, outcome, seed):
    # These two audiences get all that a supplement has, and more. They take turns.
    turn = list(SECRETS).index(secret) + list(OUTCOMES).index(outcome) + seed
    audience = ("teaching", "consortium")[turn % 2]
    with tempfile.TemporaryDirectory() as folder:
        found = telling_numbers(secret, workflow, outcome, Path(folder), seed, audience=audience)
    print(f"{secret}, {workflow}, {outcome}, {audience}: {len(found)}", *list(found.items())[:6], flush=True)
    return len(found)


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    cases = [
        case
        for case in product(SECRETS, ("develop", "validate"), OUTCOMES)
        if case[0] != "competing events" or case[2] == "competing"
    ]
    counts = Parallel(n_jobs=-1)(delayed(look)(*case, seed) for case in cases)
    print(f"{sum(map(bool, counts))} of {len(cases)} cases have a telling number.")
