"""The driver on functions of one number, whose minima and Newton steps are known by hand."""

import numpy as np
import pytest

from ipdma.stats.newton import Limits, minimise

LIMITS = Limits(tolerance=1e-6, max_steps=20)


def search_hyperbola(start, visited, limits=LIMITS, local=None):
    """√(1 + x²) is lowest at 0. A whole Newton step goes from x to −x³, which diverges beyond 1."""

    def evaluate(at):
        visited.append(at[0])
        return at[0]

    def propose(x):
        step = -x * (1 + x**2)
        return np.array([step]), abs(step)

    return minimise(evaluate, propose, np.array([start]), limits, local, lambda x: np.hypot(1, x))


def test_whole_steps_are_taken_where_they_help_and_the_last_is_left_to_the_caller():
    visited = []
    search = search_hyperbola(0.5, visited)
    assert visited == pytest.approx([2**-1, -(2**-3), 2**-9, -(2**-27)])
    assert search.local == search.at[0] == visited[-1]
    assert abs(search.end) < 1e-20


def test_a_step_that_overshoots_is_halved():
    visited = []
    search = search_hyperbola(2.0, visited)
    assert visited[:4] == [2, -8, -3, -0.5]
    assert abs(search.end) < 1e-20


def test_a_trusted_step_is_not_halved_and_the_search_ends_after_its_steps():
    visited = []
    search = search_hyperbola(2.0, visited, Limits(1e-6, max_steps=2, trusted=np.inf))
    assert visited == [2, -8, 512]
    assert search.step is None
    assert search.at == [512]


def test_a_start_that_is_given_is_not_evaluated():
    visited = []
    search_hyperbola(0.5, visited, local=0.5)
    assert visited[0] == -0.125


def test_a_step_to_where_the_objective_is_undefined_is_halved():
    """x − ln x is lowest at 1, and the first step from 3 is to −3."""

    def propose(x):
        return x - x**2, abs(x - x**2).max()

    def objective(x):
        return x[0] - np.log(x[0]) if x[0] > 0 else np.nan

    search = minimise(np.copy, propose, np.array([3.0]), LIMITS, objective=objective)
    assert search.end == pytest.approx([1])


@pytest.mark.parametrize("curvature", [0.0, np.nan, 1e-320])
def test_no_usable_curvature_is_running_away(curvature):
    def propose(at):
        step = np.linalg.solve([[curvature]], [1.0])
        return step, abs(step).max()

    search = minimise(np.copy, propose, np.array([3.0]), LIMITS)
    assert search.step is None
    assert search.at == [3]
