"""When a study has so few values of a variable that it counts as never having measured it."""

import numpy as np

FEWEST_PARTICIPANTS, FEWEST_EVENTS = 50, 20
# A smaller study lacks most values by chance, and saying so would give its count of them away.
SMALLEST_STUDY = 10


def barely_measuring(
    recorded: np.ndarray, event: np.ndarray, study: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """A mask of the studies that have some values, but whose imputed ones would echo other studies' effect.

    They recorded the variable for under half of their participants, and these are too few or have too few
    events. If such studies together hold most of the values, and enough, the effect is their own after all.
    `recorded`, `event` and `among` are masks of rows.
    """
    n, values, events = (np.bincount(study, among & rows) for rows in (among, recorded, recorded & event))
    sparse = (2 * values < n) & ((values < FEWEST_PARTICIPANTS) | (events < FEWEST_EVENTS))
    sparse &= n >= SMALLEST_STUDY
    enough = values[sparse].sum() >= FEWEST_PARTICIPANTS and events[sparse].sum() >= FEWEST_EVENTS
    if enough and values[sparse].sum() > values[~sparse].sum():
        sparse &= values == 0
    return sparse & (np.bincount(study, recorded) > 0)
