"""The default method: policy iteration that does no more at each step than the step is worth."""

import math
from collections.abc import Generator, Iterator

from mdpserve_worker.planning.bellman import Backup, Estimate, backup, best_pairs
from mdpserve_worker.planning.gauss_seidel import sweep_both_ways
from mdpserve_worker.planning.linear.equations import is_small
from mdpserve_worker.planning.methods.policy_iteration import policy_iteration
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress, largest

SETTLED = 1e-3
"""A policy has nearly settled when a backup switches less than this share of the states."""
MAX_SETBACKS = 5
"""After this many steps that got nowhere, exact policy iteration takes over."""


def auto(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    if not is_small(problem.state_count):
        progress.method = "modified_policy_iteration"
        start = yield from _inexact_policy_iteration(problem, start, progress)
    progress.method = "policy_iteration"
    yield from policy_iteration(problem, start, progress)


def _inexact_policy_iteration(
    problem: Problem, start: Estimate, progress: Progress
) -> Generator[Estimate, None, Estimate]:
    values, q = start.values, problem.rewards.copy()
    if values.any():
        step = backup(problem, values, start.policy, q)
    else:  # the Q values are the rewards, so no row need be read
        policy = best_pairs(problem, q)
        best = pick(q, policy)
        step = Backup(best, policy, largest(best), problem.state_count)
    setbacks, least_residual, highest_total = 0, math.inf, -math.inf
    while setbacks < MAX_SETBACKS:
        yield Estimate(values, step.policy, step.residual)
        if not progress.effort.sweeps_suffice:
            step = _spread_the_news(problem, step, progress)
        goal = max(step.residual * _accuracy(problem, step), progress.wanted_residual / 2)
        earlier = values
        values, policy = policy_values(problem, step.policy, progress, step.values, goal)
        rise = problem.discount * float((values - earlier).max())
        step = backup(problem, values, policy, q, rise if problem.discount < 1 else max(rise, 0.0))
        progress.iterations += 1
        total = float(values.sum())
        setbacks += step.residual >= least_residual and total <= highest_total
        least_residual, highest_total = (
            min(least_residual, step.residual),
            max(highest_total, total),
        )
    return Estimate(values, step.policy)


def _accuracy(problem: Problem, step: Backup) -> float:
    """The share of the residual that an evaluation may leave: more, if the policy won't last."""
    if step.switches == 0 or problem.pair_count <= problem.state_count:
        return 1e-8
    return 0.002 if step.switches < SETTLED * problem.state_count else 0.03


def _spread_the_news(problem: Problem, step: Backup, progress: Progress) -> Backup:
    """When evaluations are dear, spend about as much again on sweeps that improve the policy."""
    states = problem.state_count
    rounds = int(60 * states / (problem.transition_count + 1) + 25 * states / problem.pair_count)
    for _ in range(rounds):
        if step.switches < SETTLED * states:
            break
        step = sweep_both_ways(problem, step.values, step.policy)
        progress.check()
    return step
