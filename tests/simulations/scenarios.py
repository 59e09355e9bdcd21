"""Consortia drawn at random from what real ones are like, each with its truth. Nothing here uses ipdma."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtri
from scipy.stats.qmc import Sobol

from tests.simulations.truths import true_binary_performance

KINDS = {"normal": 0.35, "skewed": 0.2, "binary": 0.25, "rare": 0.1, "category": 0.1}
KNOTS = (-1.5, -0.5, 0.5, 1.5)
MOST_PARTICIPANTS = 30_000
FEWEST_EVENTS, FEWEST_EVENTS_PER_TERM = 80, 8


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def spline_part(x, index):
    start, before_last, last = KNOTS[index], *KNOTS[-2:]
    cubes = [np.maximum(x - knot, 0) ** 3 for knot in (start, before_last, last)]
    tails = (cubes[2] * (before_last - start) - cubes[1] * (last - start)) / (last - before_last)
    return (cubes[0] + tails) / (last - KNOTS[0]) ** 2


@dataclass
class Studies:
    """Each one's shift of the latent predictors, and its coefficients with the intercept first."""

    shifts: np.ndarray
    coefficients: np.ndarray


class Scenario:
    """x0 is always a normal number and x1 binary. They carry the shape, interaction and confounding."""

    risk_range = (0.02, 0.4)
    natural = staticmethod(expit)
    observed_share = 1

    def __init__(self, rng, most_participants=MOST_PARTICIPANTS):
        self.k = int(log_uniform(rng, 3, 201))
        self.p = p = int(log_uniform(rng, 3, 26))
        self.kinds = ["normal", "binary", *rng.choice(list(KINDS), p - 2, p=list(KINDS.values()))]
        self.shares = np.where(
            np.array(self.kinds) == "rare", rng.uniform(0.02, 0.05, p), rng.uniform(0.15, 0.5, p)
        )
        self.loadings = rng.uniform(-0.3, 0.7, (p, 2)) * rng.uniform(0.2, 0.95)
        self.case_mix = rng.uniform(0.05, 0.4, p)
        self.shape = rng.choice(["", "quadratic", "spline"], p=[0.6, 0.2, 0.2])
        self.logs = [at for at, kind in enumerate(self.kinds) if kind == "skewed" and rng.random() < 0.4]
        self.interaction = rng.random() < 0.25
        self.confounding = rng.choice([-1, 1]) * rng.uniform(0.2, 0.6) * (rng.random() < 0.35)
        if self.confounding:
            self.case_mix[0] = rng.uniform(0.4, 0.8)
        self.risk = log_uniform(rng, *self.risk_range)
        self.tau = rng.uniform(0.1, 0.7)
        self.varying = rng.choice(["none", "together", "each", "one"], p=[0.2, 0.25, 0.35, 0.2])
        self.gaps = rng.choice(["none", "sporadic", "systematic"], p=[0.6, 0.25, 0.15])
        self.case_controls = int(self.k >= 6 and rng.random() < 0.1) * max(self.k // 5, 1)

        self.latent = ndtri(Sobol(p + 2, seed=rng).random(4096))
        terms = self.terms(self.participants(rng.normal(size=(4096, p)) * self.case_mix, self.latent))
        self.names = list(terms)
        self._draw_coefficients(terms, rng)
        needed = max(FEWEST_EVENTS, FEWEST_EVENTS_PER_TERM * len(self.names)) / self.risk
        needed /= self.observed_share
        total = max(min(self.k * log_uniform(rng, 30, 2000), most_participants), needed)
        sizes = np.exp(rng.normal(0, rng.uniform(0.4, 1.2), self.k))
        self.sizes = np.maximum(total * sizes / sizes.sum(), 6).astype(int)

    def _draw_coefficients(self, terms, rng):
        names, x = self.names, terms.to_numpy()
        per_sd = 1 / np.maximum(x.std(axis=0), 0.4)
        is_spline = np.array(["spline" in name for name in names])
        effects = rng.choice([-1, 1], len(names), p=[0.3, 0.7]) * rng.exponential(size=len(names)) * per_sd
        effects[is_spline] = np.array([0.6, -1.2])[: is_spline.sum()] * effects[0]
        effects *= rng.uniform(0.6, 1.5) / (x @ effects).std()
        lp = x @ effects
        self.mean = np.append(brentq(lambda a: self.natural(a + lp).mean() - self.risk, -30, 30), effects)
        own = np.diag(per_sd * ~is_spline)
        directions = {
            "none": own[:0],
            "together": effects[None] * rng.uniform(0.1, 0.3),
            "each": own * rng.uniform(0.2, 0.5) / np.sqrt(len(names)),
            "one": own[[rng.choice(np.flatnonzero(~is_spline))]] * rng.uniform(0.15, 0.4),
        }[self.varying]
        # The studies' lines cross near the average participant.
        self.directions = np.vstack(
            [
                self.tau * np.eye(len(self.mean))[0],
                np.column_stack([-directions @ x.mean(axis=0), directions]),
            ]
        )

    def studies(self, normal):
        """From rows of `width` standard normal numbers."""
        shifts = normal[:, : self.p] * self.case_mix
        coefficients = self.mean + normal[:, self.p :] @ self.directions
        coefficients[:, 0] += self.confounding * shifts[:, 0]
        return Studies(shifts, coefficients)

    @property
    def width(self):
        return self.p + len(self.directions)

    def participants(self, shifts, normal):
        unique = np.sqrt(1 - (self.loadings**2).sum(axis=1))
        latent = shifts + normal[:, :2] @ self.loadings.T + normal[:, 2:] * unique
        columns = {}
        for at, (kind, z) in enumerate(zip(self.kinds, latent.T, strict=True)):
            if kind == "category":
                columns[f"x{at}"] = np.digitize(z, [0, 0.9])
            elif kind in ("binary", "rare"):
                columns[f"x{at}"] = (z > -ndtri(self.shares[at])) * 1
            else:
                columns[f"x{at}"] = np.exp(0.6 * z) if kind == "skewed" else z
        return pd.DataFrame(columns)

    def terms(self, frame):
        """Uncentred, under the names that ipdma gives them."""
        terms = {}
        for at, (name, x) in enumerate(frame.items()):
            if self.kinds[at] == "category":
                terms |= {f"{name}[{level}]": (x == level) * 1.0 for level in (1, 2)}
            elif at == 0 and self.shape == "quadratic":
                terms |= {"x0[power 1]": x, "x0[power 2]": x**2}
            elif at == 0 and self.shape == "spline":
                terms |= {"x0": x} | {f"x0[spline {index + 1}]": spline_part(x, index) for index in (0, 1)}
            else:
                terms[name] = np.log(x) if at in self.logs else x * 1.0
        if self.interaction:
            terms["x0:x1"] = frame["x0"] * frame["x1"]
        return pd.DataFrame(terms)

    def linear_predictor(self, frame, coefficients):
        return coefficients[..., 0] + np.vecdot(self.terms(frame).to_numpy(), coefficients[..., 1:])

    def sample(self, studies, number, size, rng):
        sampled = number < self.case_controls
        drawn = int(size / 2 / self.risk) + size if sampled else size
        frame = self.participants(studies.shifts[number], rng.normal(size=(drawn, self.p + 2)))
        frame["y"] = 1 * (
            rng.random(drawn) < expit(self.linear_predictor(frame, studies.coefficients[number]))
        )
        return frame.groupby("y").head(size // 2) if sampled else frame

    def data(self, studies, rng):
        parts = [
            self.sample(studies, number, size, rng).assign(study=f"S{number}")
            for number, size in enumerate(self.sizes)
        ]
        data = pd.concat(parts, ignore_index=True)
        data["marker"] = rng.normal(size=len(data)) + 0.3 * data["x1"]
        if self.gaps != "none":
            for name in rng.choice(["x0", *data.columns[2 : self.p]], 2, replace=False):
                chance = expit(rng.uniform(-3, -1) + 0.6 * data["x1"] + 0.5 * (data["y"] == 1))
                data[name] = data[name].mask(rng.random(len(data)) < chance)
            if self.gaps == "systematic":
                lacking = [f"S{number}" for number in range(self.k - self.k // 4, self.k)]
                data[name] = data[name].mask(data["study"].isin(lacking))
        return data

    def by_horizon(self, studies):
        """Their coefficients, under the suffix of each risk that `ipdma.predict` gives."""
        return {"": studies.coefficients}

    def true_performance(self, studies, number, true_lp, lp):
        return true_binary_performance(true_lp, lp)

    def about(self):
        features = ("k", "p", "risk", "varying", "gaps", "shape", "confounding", "case_controls")
        return {name: getattr(self, name) for name in features}

    def outcome(self):
        return "y"

    def settings(self):
        """For developing a model of the right form."""
        shapes = {f"x{at}": "log" for at in self.logs}
        if self.shape:
            shapes["x0"] = {"knots": list(KNOTS)} if self.shape == "spline" else "quadratic"
        kinds = enumerate(self.kinds)
        return {
            "predictors": {
                f"x{at}": {"levels": [0, 1, 2]} if kind == "category" else {} for at, kind in kinds
            },
            "shapes": shapes,
            "interactions": [("linear(x0):x1" if self.shape else "x0:x1")] if self.interaction else [],
        }

    def flawed(self, rng):
        """Coefficients from another population, and overfitted. A curve's terms err together."""
        errors = {name.partition("[")[0]: rng.normal(1, 0.25) for name in self.names}
        effects = (
            self.mean[1:] * rng.uniform(0.8, 1.4) * [errors[name.partition("[")[0]] for name in self.names]
        )
        centre = self.terms(self.participants(0, self.latent)).mean().to_numpy()
        return np.append(self.mean[0] + centre @ (self.mean[1:] - effects) + rng.normal(0, 0.4), effects)

    def published(self, coefficients):
        """As a paper would print them."""

        def written(name):
            column, _, part = name.removesuffix("]").partition("[")
            if part.startswith("spline"):
                start = KNOTS[int(part[-1]) - 1]
                weights = {start: 1, KNOTS[2]: start - KNOTS[3], KNOTS[3]: KNOTS[2] - start}
                return (
                    "("
                    + " + ".join(f"{w} * max(x0 - ({knot}), 0) ^ 3" for knot, w in weights.items())
                    + ") / 9"
                )
            if part:
                return f"x0 ^ {part[-1]}" if part.startswith("power") else f"{column} == {part}"
            return f"log({name})" if name in [f"x{at}" for at in self.logs] else name.replace(":", " * ")

        return {
            "intercept": coefficients[0],
            "coefficients": dict(zip(map(written, self.names), coefficients[1:], strict=True)),
        }
