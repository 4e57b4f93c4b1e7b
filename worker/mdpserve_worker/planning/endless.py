"""Solves a problem that has no horizon, by whichever criterion and method."""

import math

from mdpserve_worker.engine import TaskError
from mdpserve_worker.planning.average.solve import solve_average
from mdpserve_worker.planning.bellman import greedy
from mdpserve_worker.planning.converge import Method, converge
from mdpserve_worker.planning.locality import Renumbered, is_scattered, nearness_order
from mdpserve_worker.planning.methods.auto import auto
from mdpserve_worker.planning.methods.linear_program import linear_program
from mdpserve_worker.planning.methods.modified_policy_iteration import modified_policy_iteration
from mdpserve_worker.planning.methods.policy_iteration import policy_iteration
from mdpserve_worker.planning.methods.policy_search import policy_search
from mdpserve_worker.planning.methods.value_iteration import value_iteration
from mdpserve_worker.planning.outcome import Outcome
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress
from mdpserve_worker.planning.rows import look_ahead
from mdpserve_worker.planning.start import Hint
from mdpserve_worker.planning.total_reward import solve_total

METHODS: dict[str, Method] = {
    method.__name__: method
    for method in (
        auto,
        value_iteration,
        policy_iteration,
        modified_policy_iteration,
        linear_program,
        policy_search,
    )
}


def solve_endless(problem: Problem, average: bool, hint: Hint, progress: Progress) -> Outcome:
    """By the method that `progress` names."""
    if progress.method != "auto" or not is_scattered(problem):
        return _solve(problem, average, hint, progress)
    if (order := nearness_order(problem)) is None:
        progress.effort.has_distances = False
        return _solve(problem, average, hint, progress)
    renumbered = Renumbered(problem, order)
    try:
        outcome = _solve(renumbered.problem, average, renumbered.hint(hint), progress)
    except TaskError as error:
        error.state = None if error.state is None else int(order[error.state])
        raise
    return renumbered.restored(outcome)


def _solve(problem: Problem, average: bool, hint: Hint, progress: Progress) -> Outcome:
    if average:
        (policy, (gains, bias), _), (q, error, loss) = solve_average(problem, hint, progress)
        return Outcome(bias, policy, q, error, loss, gains)
    method = METHODS[progress.method]
    if problem.discount < 1:
        values, policy, proof = converge(problem, method, hint.start(problem, progress), progress)
        return Outcome(values, policy, *proof)
    try:
        values, policy, proof = solve_total(problem, method, hint, progress)
    except Interrupted:  # before the loops were understood, so nothing is known
        values, policy, _ = greedy(problem, hint.guess(problem), hint.policy(problem))
        q = look_ahead(problem.rows, problem.rewards, 1.0, values)
        progress.method = "value_iteration" if progress.method == "auto" else progress.method
        return Outcome(values, policy, q, math.inf)
    return Outcome(values, policy, *proof)
