"""One run of the recipe, on the participants as they are or on a resample of them."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ipdma.analysis.building.stack import Stack
from ipdma.data.coding import Coding, Term
from ipdma.data.cohort import Cohort
from ipdma.data.recipe import Knots, Recipe
from ipdma.data.terms import place_knots
from ipdma.errors import FitError
from ipdma.parallel import generator
from ipdma.stats.building.candidate import POWERS, Candidate, Model, design, power_basis
from ipdma.stats.building.elimination import (
    Fitted,
    eliminate_backward,
    remove_heterogeneous,
    select_polynomials,
)
from ipdma.stats.building.lasso import LassoPath, cross_validate_lasso
from ipdma.stats.building.newton import maximise, standardised
from ipdma.stats.building.objective import Objective
from ipdma.stats.fit import find_aliases


@dataclass(frozen=True)
class Draft:
    """A chosen model, refitted without a penalty."""

    fitted: Fitted
    knots: Knots
    candidates: Sequence[Candidate]
    """Over all rows, drawn or not."""
    path: LassoPath | None = None
    heterogeneous: dict[int, float] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.fitted.model

    @property
    def index(self) -> np.ndarray:
        return self.fitted.fit.coefficients @ design(self.candidates, self.model)


class Workbench:
    def __init__(self, cohort: Cohort, recipe: Recipe) -> None:
        self.recipe = recipe
        folds = recipe.selection.folds if recipe.selection and recipe.selection.method == "lasso" else 0
        width = recipe.n_parameters + len(POWERS) * len(recipe.polynomials) + 3 * folds
        self.stack = stack = Stack.of(cohort, width)
        self.everyone = np.ones(stack.n, np.intp)
        self.set_aside: dict[str, str] = {}
        """The labels, by name, of terms that these data cannot estimate. They are held at 0."""

    @cached_property
    def objective(self) -> Objective:
        objective = self.stack.outcome.objective(self.stack.study, self.stack.weights(self.everyone))
        if not objective.null.curvature.any():
            raise FitError("No study has participants both with and without the outcome.")
        return objective

    @cached_property
    def knots(self) -> Knots:
        return self._place_knots(self.everyone)

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [self._candidate(name, self.knots) for name in self.recipe.names]

    def develop(self) -> Draft:
        """The model of these participants. If a term proves unestimable, it is chosen again without it."""
        return self._estimable(self.everyone, generator(self.recipe.seed, "folds"))

    def redevelop(self, counts: np.ndarray, rng: np.random.Generator, near: Draft) -> tuple[Draft, bool]:
        """The model of a resample, and whether it had to set aside a further term."""
        own = copy(self)
        own.set_aside = dict(self.set_aside)
        return own._estimable(counts, rng, near), own.set_aside != self.set_aside

    def _estimable(self, counts: np.ndarray, rng: np.random.Generator, near: Draft | None = None) -> Draft:
        while True:
            draft = self.draft(counts, deepcopy(rng), near)
            if (term := self._unestimable_term(draft)) is None:
                return draft
            self.set_aside[term.name] = term.label
            del self.candidates

    def draft(self, counts: np.ndarray, rng: np.random.Generator, near: Draft | None = None) -> Draft:
        """With each participant drawn so many times. A fixed model's fit starts from the draft `near`."""
        stack, recipe, selection = self.stack, self.recipe, self.recipe.selection
        knots = self._place_knots(counts)
        moved = {name for name in knots if knots[name] != self.knots[name]}
        everywhere = [
            self._candidate(name, knots) if moved.intersection(recipe.columns(name)) else candidate
            for name, candidate in zip(recipe.names, self.candidates, strict=True)
        ]
        objective, candidates, rows = self.objective, everywhere, np.arange(len(stack.study))
        if resampled := counts is not self.everyone:
            weights = stack.weights(counts)
            rows = np.flatnonzero(weights > 0)
            objective = stack.outcome.take(rows).objective(stack.study[rows], weights[rows])
            if not objective.null.curvature.any():
                raise FitError("no study had both outcomes")
            candidates = [candidate.take(rows) for candidate in everywhere]

        if selection is None:
            model: Model = dict.fromkeys(range(len(candidates)), ())
            start = near.fitted.fit.coefficients if near and not moved else None
            fit = maximise(objective, design(candidates, model), start)
            return Draft(Fitted(objective, candidates, model, fit), knots, everywhere)
        path = None
        if selection.method == "lasso":
            path = cross_validate_lasso(
                objective, candidates, stack.folds(counts, selection.folds, rng)[rows]
            )
            fitted = Fitted.of(
                objective, candidates, path.model(candidates, getattr(path, selection.penalty))
            )
        else:
            select = eliminate_backward if selection.method == "backward" else select_polynomials
            fitted = select(objective, candidates, selection.threshold)
        removed: dict[int, float] = {}
        if selection.prefer_homogeneous:
            fitted, removed = remove_heterogeneous(fitted, selection.max_i2, selection.threshold, resampled)
        return Draft(fitted, knots, everywhere, path, removed)

    def terms(self, model: Model, knots: Knots) -> list[Term]:
        names = self.recipe.names
        return [term for at, powers in model.items() for term in self.recipe.terms(names[at], knots, powers)]

    def coding(self, draft: Draft) -> Coding:
        return Coding(terms=tuple(self.terms(dict(sorted(draft.model.items())), draft.knots)))

    def _unestimable_term(self, draft: Draft) -> Term | None:
        """One that is not yet set aside."""
        fit = draft.fitted.fit
        if fit.runaway is None and not fit.aliased.any():
            return None
        terms = self.terms(draft.model, draft.knots)
        suspects = [*np.flatnonzero(fit.aliased), *([] if fit.runaway is None else [fit.runaway])]
        return next((terms[at] for at in suspects if terms[at].name not in self.set_aside), None)

    def screen(self) -> None:
        """Set aside the terms that vary within no study, and refuse those that duplicate others."""
        everything: Model = dict.fromkeys(range(len(self.candidates)), ())
        terms, null = self.terms(everything, self.knots), self.objective.null
        information = self.objective.information(null, design(self.candidates, everything))
        kept, directions = find_aliases(information, np.full(len(terms), np.sqrt(null.curvature.sum())))
        for at, direction in zip(np.flatnonzero(~kept), directions.T, strict=True):
            involved = dict.fromkeys(":".join(terms[other].columns) for other in np.flatnonzero(direction))
            if len(involved) == 1:
                self.set_aside[terms[at].name] = terms[at].label
            elif 2 * len(terms) < self.stack.n:
                raise FitError(
                    f"These predictors are collinear within studies: {', '.join(involved)}. "
                    "Leave one of them out."
                )
        if self.set_aside:
            del self.candidates

    def _place_knots(self, counts: np.ndarray) -> Knots:
        if not self.recipe.splines:
            return {}
        rows, recipe = np.repeat(self.stack.imputation(0), counts), self.recipe
        return {
            name: place_knots(recipe.variables[name], self.stack.frame[name].to_numpy()[rows], number)
            for name, number in recipe.splines.items()
        }

    def _candidate(self, name: str, knots: Knots) -> Candidate:
        recipe, frame = self.recipe, self.stack.frame
        terms = recipe.terms(name, knots)
        x = standardised(
            np.array([term.uncentred(frame) * (term.name not in self.set_aside) for term in terms])
        )
        parents = tuple(map(recipe.names.index, recipe.interactions.get(name, ())))
        share = min(self.stack.observed_share[column] for column in recipe.columns(name))
        candidate = Candidate(x, recipe.is_forced(name), parents, share)
        polynomial = recipe.polynomials.get(name)
        if polynomial is None or any(
            aside.startswith(f"{name}[") or aside == name for aside in self.set_aside
        ):
            return candidate
        basis = power_basis((frame[name].to_numpy() + polynomial.shift) / polynomial.per)
        return replace(candidate, degree=polynomial.degree, basis=basis)
