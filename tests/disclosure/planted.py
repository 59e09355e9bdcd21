"""Invented consortia with a planted secret, and every number that their reports publish."""

import json
import re
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.collections import PathCollection
from scipy.special import expit

from ipdma.report.blocks import Export, Figure, ModelFile, Table
from tests.stages import run_on

SIZES = {"A": 170, "B": 140, "C": 190, "D": 150, "Small": 70}
OUTCOMES = {
    "binary": "y",
    "survival": {"column": "ending", "event": 1, "censored": [0, 2], "time": "time", "horizon": 2},
    "competing": {
        "column": "ending",
        "event": 1,
        "censored": 0,
        "competing": 2,
        "time": "time",
        "horizon": 2,
    },
}
PREDICTORS = {"age": {"per": 10}, "carrier": {}, "grade": {}}
# The participant who is moved, or copied.
SOMEBODY = {
    "age": 67.0,
    "carrier": 0,
    "grade": 1,
    "sex": "F",
    "marker": 0.4,
    "y": 0,
    "time": 1.13,
    "ending": 0,
}
OTHERS = [{"age": 81.0, "marker": 1.4, "time": 0.57}, {"age": 44.0, "marker": -0.9, "time": 1.71}]
NUMBER = re.compile(r"[−-]?\d[\d,]*\.?\d*")


def consortium(seed=0, sizes=SIZES):
    """It has no small cell."""
    rng = np.random.default_rng(seed)
    study = np.repeat(list(sizes), list(sizes.values()))
    n = len(study)
    frame = pd.DataFrame({"study": study, "age": rng.normal(60, 11, n).round(), "marker": rng.normal(size=n)})
    frame = frame.assign(carrier=rng.integers(2, size=n), grade=rng.integers(3, size=n))
    frame["sex"] = rng.choice(["F", "M"], n)
    lp = 0.05 * (frame["age"] - 60) + 0.7 * frame["carrier"] + 0.3 * frame["grade"] + 0.3 * frame["marker"]
    lp += rng.normal(0, 0.2, len(sizes))[pd.factorize(study)[0]]
    frame["y"] = 1 * (rng.random(n) < expit(lp - 1.6))
    times = np.column_stack([rng.uniform(0, 9, n), rng.exponential(9 * np.exp(-lp)), rng.exponential(7, n)])
    return frame.assign(time=times.min(axis=1).round(3), ending=times.argmin(axis=1))


def with_four(frame, count, **changes):
    """Four more in the small study, of whom `count` are changed."""
    rows = [SOMEBODY | {"study": "Small"} | (changes if at < count else {}) for at in range(4)]
    return pd.concat([frame, pd.DataFrame(rows)], ignore_index=True)


def without(frame, column, value, instead):
    return frame.assign(
        **{column: frame[column].mask((frame["study"] == "Small") & (frame[column] == value), instead)}
    )


def with_more(frame, count, **changes):
    return pd.concat([frame, pd.DataFrame([SOMEBODY | changes] * count)], ignore_index=True)


def with_gaps_elsewhere(frame):
    return frame.assign(age=frame["age"].mask((frame.index % 12 == 0) & (frame["study"] != "Small")))


# Each gives the consortium for a secret of 1, 2, 3 or 4.
SECRETS = {
    "events": lambda f, k: with_four(without(without(f, "y", 1, 0), "ending", 1, 0), k, y=1, ending=1),
    "competing events": lambda f, k: with_four(without(f, "ending", 2, 0), k, ending=2),
    "carriers": lambda f, k: with_four(without(f, "carrier", 1, 0), k, carrier=1),
    "third value": lambda f, k: with_four(without(f, "grade", 2, 1), k, grade=2),
    "subgroup": lambda f, k: with_four(without(f, "sex", "M", "F"), k, sex="M"),
    "gaps": lambda f, k: with_four(with_gaps_elsewhere(f), k, age=np.nan),
    "missing outcomes": lambda f, k: with_more(f, k, study="Small", y=np.nan, ending=np.nan),
    "incomplete": lambda f, k: with_more(with_gaps_elsewhere(f), k, study="Small", age=np.nan),
    "size": lambda f, k: with_more(f, k, study="Tiny"),
    "somebody's age": lambda f, k: with_more(f, 1, study="Tiny", age=42.0 + 7 * k),
}


def settings_for(workflow, outcome):
    settings = {"outcome": OUTCOMES[outcome], "predictors": PREDICTORS, "subgroups": ["sex"]}
    settings |= {"missing": {"imputations": 2}, "workflow": workflow}
    if workflow == "develop":
        return settings | {"candidates": {}, **({} if outcome == "binary" else {"horizons": [1]})}
    baseline = {"intercept": -4.4} if outcome == "binary" else {"baseline_survival": 0.99}
    models = {
        "Full": baseline | {"coefficients": {"age": 0.05, "carrier": 0.7, "grade": 0.3}},
        "Plain": baseline | {"coefficients": {"age": 0.06}},
    }
    own = {"models": models, "markers": ["marker"], "good_performance": {"resamples": 50}}
    return settings | own | {"predictors": ["age", "carrier", "grade"]}


def report_on(frame, folder, **settings):
    folder.mkdir(exist_ok=True)
    return run_on(frame, folder, **settings)


def published(report):
    """Each number in a table, a sentence, a model file or a figure's coordinates, by its place."""
    found = {}
    for at, block in enumerate(report.blocks):
        name = f"{type(block).__name__} {getattr(block, 'name', at)}"
        if isinstance(block, Table | Export):
            for column, values in block.data.select_dtypes("number").items():
                found |= {
                    (name, column, row): v for row, v in enumerate(values.to_numpy(float, na_value=np.nan))
                }
        if isinstance(block, ModelFile):
            found |= {(name, *place): value for place, value in _leaves(json.loads(block.json))}
        if isinstance(block, Figure):
            for part, points in enumerate(_coordinates(block.figure)):
                found |= {(name, part, row): value for row, value in enumerate(np.ravel(points))}
        texts = [getattr(block, key, "") for key in ("text", "detail", "caption", "note", "value", "alt")]
        texts += getattr(block, "items", ())
        if getattr(block, "shown", None) is not None:
            texts += [*map(str, block.shown.columns), *map(str, block.shown.to_numpy().ravel())]
        for part, text in enumerate(texts):
            numbers = (float(number.replace("−", "-").replace(",", "")) for number in NUMBER.findall(text))
            found |= {(name, f"text {part}", row): number for row, number in enumerate(numbers)}
    return found


def _leaves(value, place=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*place, key))
    elif isinstance(value, int | float):
        yield place, float(value)


def _coordinates(figure):
    for axes in figure.axes:
        yield from (line.get_xydata() for line in axes.lines)
        yield from (patch.get_path().vertices for patch in axes.patches)
        yield from (np.ma.filled(image.get_array(), np.nan) for image in axes.images)
        yield [
            float(n.replace("−", "-").replace(",", ""))
            for t in axes.texts
            for n in NUMBER.findall(t.get_text())
        ]
        for collection in axes.collections:
            if isinstance(collection, PathCollection):
                yield from (collection.get_offsets(), collection.get_sizes())
            else:
                yield from (path.vertices for path in collection.get_paths())


def _by_count(reports):
    """For each place, its number in each of the reports."""
    first, *others = map(published, reports)
    return {place: [value, *(other.get(place, np.nan) for other in others)] for place, value in first.items()}


def _tell_apart(*families):
    """Whether the values for each count lie all above, or all below, those for the count before."""
    low, high = np.min(families, axis=0), np.max(families, axis=0)
    return (low[1:] > high[:-1] + 1e-9).all() or (high[1:] < low[:-1] - 1e-9).all()


def _is_unrounded(place, values):
    in_a_file = not place[0].startswith("Figure") and "worked_example" not in place[0]
    return in_a_file and all(float(f"{value:.11g}") != float(f"{value:.14g}") for value in values)


def shuffled(frame, seed):
    """Other participants, with the same counts, means and SDs in each study and for each outcome."""
    rng, groups = np.random.default_rng(seed), frame.groupby(["study", "y", "ending"], dropna=False)
    dealt = ["age", "carrier", "grade", "sex", "marker"]
    return frame.assign(**{name: groups[name].transform(lambda own: rng.permutation(own)) for name in dealt})


def telling_numbers(secret, workflow, outcome, folder, seed=0, **settings):
    """The published numbers from which a secret of 1, 2, 3 or 4 can be read off.

    Such a number rises or falls with each step of the secret. If it has all its digits, arithmetic will do
    the rest. If it is rounded, it must tell the steps apart for a reader who knows each summary but no row.
    """
    settings = settings_for(workflow, outcome) | settings
    if secret == "incomplete":
        settings["missing"] = {"method": "complete_case"}

    def numbers(frame, **somebody):
        with mock.patch.dict(SOMEBODY, somebody):
            frames = [SECRETS[secret](frame, count) for count in (1, 2, 3, 4)]
        return _by_count(report_on(own, folder, **settings) for own in frames)

    moving = {place: [values] for place, values in numbers(consortium(seed)).items() if _tell_apart(values)}
    unrounded = {place: values for place, (values,) in moving.items() if _is_unrounded(place, values)}
    for number, somebody in enumerate(OTHERS):
        if set(moving) - set(unrounded):
            somebody = somebody | ({"carrier": 1} if secret == "events" else {})
            others = numbers(shuffled(consortium(seed), number), **somebody)
            moving = {place: [*own, others.get(place, [np.nan] * 4)] for place, own in moving.items()}
            moving = {place: families for place, families in moving.items() if _tell_apart(*families)}
    return unrounded | {place: families[0] for place, families in moving.items()}
