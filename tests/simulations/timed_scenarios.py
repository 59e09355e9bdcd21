"""Random consortia with a time to event. Nothing here uses ipdma.

Time u runs from 0 at the start to 1 at the horizon. Up to there, a participant's cumulative hazard is
exp(linear predictor) * u ** power, where the power is the study's own. With competing events it is the
subdistribution hazard, so that Fine and Gray's form is right.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from tests.simulations.scenarios import MOST_PARTICIPANTS, Scenario, Studies, log_uniform
from tests.simulations.truths import risk_of_log_hazard, slope_at_horizon, true_timed_performance

CENSORED_BY_HORIZON = {"none": (0, 0), "light": (0.02, 0.15), "heavy": (0.1, 0.7)}
STARTING_AGE = 50
# Daily ties matter to c only in the first days, where a falling hazard crowds the events.
TIED_STEPS = 10


@dataclass
class TimedStudies(Studies):
    powers: np.ndarray
    competing_shifts: np.ndarray
    ends_early: np.ndarray
    recruits_late: np.ndarray


class TimedScenario(Scenario):
    risk_range = (0.03, 0.85)
    natural = staticmethod(risk_of_log_hazard)

    def __init__(self, rng, most_participants=MOST_PARTICIPANTS):
        self.power = log_uniform(rng, 0.5, 2.5)
        self.power_variation = rng.uniform(0.03, 0.2)
        self.lasting = rng.uniform(0, 0.5) if rng.random() < 0.4 else 1
        self.ties = rng.choice(["none", "daily", "visits"], p=[0.4, 0.25, 0.35])
        self.censoring = rng.choice(list(CENSORED_BY_HORIZON), p=[0.15, 0.35, 0.5])
        self.ending_early = rng.uniform(0.1, 0.35) * (rng.random() < 0.35)
        self.entry = rng.choice(["none", "age", "prevalent"], p=[0.7, 0.15, 0.15])
        self._draw_time_scale(rng)
        self.observed_share = 1 - np.mean(CENSORED_BY_HORIZON[self.censoring]) / 2
        if self.entry != "none":
            self.observed_share *= 0.6
        super().__init__(rng, most_participants)
        self.case_controls = 0
        self._draw_competing_risk(rng)

    def _draw_time_scale(self, rng):
        """`steps` is the number of days or visits up to the horizon, and `earlier` a second horizon's u."""
        on_age = self.entry == "age"
        self.start = STARTING_AGE if on_age else 0
        self.span = 20 if on_age else int(rng.choice([1, 2, 5, 10]))
        self.steps = 365 * self.span if self.ties == "daily" else None
        earlier = rng.choice([0.2, 0.4, 0.6])
        if self.ties == "visits":
            self.steps = int(rng.integers(2, 7))
            self.span = self.steps * (4 if on_age else 1)
            earlier = rng.integers(1, self.steps) / self.steps
        self.earlier = earlier if rng.random() < 0.35 else None

    def _draw_competing_risk(self, rng):
        """Its predictors' effects are partly the event's, and partly their own."""
        x = self.terms(self.participants(0, self.latent)).to_numpy()
        self.centre = x.mean(axis=0)
        self.competing = min(rng.uniform(0.05, 0.4), 0.8 * (1 - self.risk)) * (rng.random() < 0.4)
        if not self.competing:
            return
        self.competing_power, self.competing_tau = log_uniform(rng, 0.7, 2), rng.uniform(0.1, 0.5)
        own = rng.normal(size=len(self.names)) / np.maximum(x.std(axis=0), 0.4)
        effects = rng.uniform(-0.3, 0.6) * self.mean[1:] + rng.uniform(0.3, 0.7) * own / (x @ own).std()
        spared, lp = 1 - self.natural(self.mean[0] + x @ self.mean[1:]), x @ effects
        level = brentq(lambda a: np.mean(spared * self.natural(a + lp)) - self.competing, -30, 30)
        self.competing_coefficients = np.append(level, effects)

    @property
    def width(self):
        return super().width + 2

    def studies(self, normal):
        """The first study always covers the whole time from the start to the horizon."""
        plain, count = super().studies(normal[:, :-2]), len(normal)
        place = np.arange(count)
        return TimedStudies(
            plain.shifts,
            plain.coefficients,
            powers=self.power * (1 + self.power_variation * normal[:, -2].clip(-3, 3)),
            competing_shifts=normal[:, -1],
            ends_early=place >= count - np.ceil(self.ending_early * count),
            recruits_late=place % 3 == 1,
        )

    def years(self, u):
        """Rounded, so that a visit at a horizon falls exactly on it."""
        return np.round(self.start + self.span * u, 10)

    def _recorded(self, u, rounding):
        return rounding(np.round(u * self.steps, 8)) / self.steps if self.steps else u

    def observation(self, studies, number, rng):
        """Draws a study's design. Returns what draws its participants' times of entry and last contact."""
        dropout = -np.log1p(-rng.uniform(*CENSORED_BY_HORIZON[self.censoring]))
        youngest = rng.uniform(0, 0.5) if studies.recruits_late[number] else rng.uniform(-0.5, -0.2)
        incident = rng.uniform(0.15, 0.6)
        if studies.ends_early[number]:
            length = rng.uniform(0.3, 0.9)
        elif self.entry == "age":
            length = rng.uniform(0.7, 1.5)
        else:
            length = rng.uniform(2, 8) if self.lasting < 1 else max(rng.uniform(0.7, 2), 1)
        if self.steps:
            length = max(length, 1 / self.steps)

        def draw(n):
            entry = np.zeros(n)
            if self.entry == "age":
                entry = youngest + rng.random(n)
            elif self.entry == "prevalent":
                entry = rng.uniform(0, 0.8, n) * (rng.random(n) > incident)
            entry = self._recorded(entry, np.floor)
            stay = np.minimum(rng.exponential(1 / dropout, n), length) if dropout else length
            return entry, self._recorded(entry + stay, np.floor)

        return draw

    def fates(self, frame, studies, number, rng):
        """Each one's time and cause if followed from the start for ever."""
        coefficients, n = studies.coefficients[number], len(frame)
        lp, typical = self.linear_predictor(frame, coefficients), coefficients @ np.append(1, self.centre)
        hazard, faded = np.exp(lp), np.exp(typical + self.lasting * (lp - typical))
        threshold = rng.exponential(size=n)
        baseline = np.where(threshold <= hazard, threshold / hazard, 1 + (threshold - hazard) / faded)
        time = baseline ** (1 / studies.powers[number])
        if not self.competing:
            return time, np.ones(n, int)
        other_lp = self.linear_predictor(frame, self.competing_coefficients)
        other_lp += self.competing_tau * studies.competing_shifts[number]
        other = (rng.exponential(size=n) / np.exp(other_lp)) ** (1 / self.competing_power)
        # Sparing those who will have the event by the horizon keeps its cumulative incidence as stated.
        competes = (time > 1) & (other < time)
        return np.where(competes, other, time), np.where(competes, 2, 1)

    def sample(self, studies, number, size, rng):
        draw_observation, parts = self.observation(studies, number, rng), []
        n = size if self.entry == "none" else 2 * size + 100
        while sum(map(len, parts)) < size:
            frame = self.participants(studies.shifts[number], rng.normal(size=(n, self.p + 2)))
            entry, last_seen = draw_observation(n)
            time, cause = self.fates(frame, studies, number, rng)
            # Events before the starting age ignore the predictors, and so leave the case mix as stated.
            premature = entry + rng.exponential(2 / self.risk, n)
            time = self._recorded(np.where(premature < 0, premature, time), np.ceil)
            frame["y"] = cause * (time <= last_seen)
            frame["t"] = self.years(np.minimum(time, last_seen))
            if self.entry != "none":
                frame["entry"] = self.years(entry)
                frame = frame[frame["t"] > frame["entry"]]
            parts.append(frame)
        return pd.concat(parts).head(size)

    def outcome(self):
        outcome = {"column": "y", "event": 1, "censored": 0, "time": "t", "time_unit": "years"}
        outcome["horizon"] = self.years(1.0)
        if self.competing:
            outcome["competing"] = 2
        if self.entry != "none":
            outcome["entry"] = "entry"
        if self.start:
            outcome["start"] = self.start
        return outcome

    def settings(self):
        return super().settings() | {"horizons": [self.years(self.earlier)] if self.earlier else []}

    def by_horizon(self, studies):
        equations = super().by_horizon(studies)
        if self.earlier:
            moved = studies.coefficients.copy()
            moved[:, 0] += studies.powers * np.log(self.earlier)
            equations[f"_{self.years(self.earlier):g}"] = moved
        return equations

    def true_performance(self, studies, number, true_lp, lp):
        rng = np.random.default_rng(number)
        entry, last_seen = self.observation(studies, number, rng)(2000)
        power = studies.powers[number]

        def observed(baseline):
            u = baseline[:, None] ** (1 / power)
            return np.mean((entry < u) & (u <= last_seen + 1e-9), axis=1)

        visits = np.zeros(1)
        if self.steps:
            visits = (np.arange(min(self.steps, TIED_STEPS) + 1) / self.steps) ** power
        truths = true_timed_performance(true_lp, lp, observed, visits)
        if self.competing:
            return truths | {"c": truths["c_uno"], "slope": slope_at_horizon(true_lp, lp)}
        # Here Harrell's c depends on which pairs an estimator chooses to compare.
        if self.entry != "none":
            del truths["c"]
        return truths

    def about(self):
        return super().about() | {
            "fading": self.lasting < 1,
            "ties": self.ties,
            "censoring": self.censoring,
            "ending_early": self.ending_early > 0,
            "entry": self.entry,
            "competing": self.competing,
        }
