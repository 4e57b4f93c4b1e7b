"""The default method: policy iteration that does no more at each step than the step is worth."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from mdpserve.arrays import Floats
from mdpserve_worker.planning.bellman import Backup, Ceilings, Estimate, backup, best_pairs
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
SWEPT = 0.2
"""The cost of an evaluation by sweeps, against one by factors."""
REHEARSAL_DISCOUNT = 1 - 1e-4


def auto(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    if not is_small(problem.state_count):
        progress.method = "modified_policy_iteration"
        if problem.discount == 1 and problem.has_choices and not start.values.any():
            # A first guess at a policy may take aeons to end, which no iteration can evaluate.
            start = yield from rehearse(problem, REHEARSAL_DISCOUNT, SETTLED, start, progress)
        for values, step in _inexact_policy_iteration(problem, start, progress):
            yield (start := Estimate(values, step.policy, step.residual))
    progress.method = "policy_iteration"
    yield from policy_iteration(problem, start, progress)


def rehearse(
    problem: Problem, discount: float, settled: float, start: Estimate, progress: Progress
) -> Generator[Estimate, None, Estimate]:
    """Find a good start under a discount, stopping when no more than a share of states switch."""
    stand_in = replace(problem, discount=discount)
    for values, step in _inexact_policy_iteration(stand_in, start, progress):
        yield Estimate(values, step.policy)
        is_trifling = step.residual <= max(progress.wanted_residual, 1e-12 * largest(values))
        if is_trifling or step.switches <= settled * problem.state_count:
            break
    return Estimate(values, step.policy)


def _inexact_policy_iteration(
    problem: Problem, start: Estimate, progress: Progress
) -> Iterator[tuple[Floats, Backup]]:
    """Yields values with their backup."""
    values, policy, ceilings = start.values, start.policy, Ceilings(problem)
    if values.any():
        step = backup(problem, values, policy, ceilings=ceilings)
        step = step._replace(switches=max(step.switches, 1))  # the values are not yet the policy's
    else:  # the Q values are the rewards, so no row need be read
        greedy = best_pairs(problem, problem.rewards)
        best = pick(problem.rewards, greedy)
        step = Backup(best, greedy, largest(best), problem.state_count)
    setbacks, lowest, highest = 0, math.inf, -math.inf
    earlier_switches = 0
    while setbacks < MAX_SETBACKS:
        yield values, step
        lowest = min(lowest, step.residual)
        if progress.effort.mixes_slowly and progress.effort.has_distances:
            is_crawling = 0 < earlier_switches <= step.switches
            earlier_switches = step.switches
            step = _spread_the_news(problem, step, is_crawling, progress)
        # Aiming from the lowest residual yet keeps a poor evaluation from excusing a poorer one.
        goal = max(
            min(lowest, step.residual) * _accuracy(problem, step), progress.wanted_residual / 2
        )
        values, policy = policy_values(problem, step.policy, progress, step.values, goal)
        step = backup(problem, values, policy, ceilings=ceilings)
        progress.iterations += 1
        total = float(values.sum())
        setbacks += step.residual >= lowest and total <= highest
        highest = max(highest, total)


def _accuracy(problem: Problem, step: Backup) -> float:
    """The share of the residual that an evaluation may leave: more, if the policy won't last."""
    if step.switches == 0 or not problem.has_choices:
        return 1e-12
    return 0.002 if step.switches < SETTLED * problem.state_count else 0.03


def _spread_the_news(
    problem: Problem, step: Backup, is_crawling: bool, progress: Progress
) -> Backup:
    """When evaluations are dear, spend about as much again on sweeps that improve the policy."""
    states = problem.state_count
    rounds = int(60 * states / (problem.transition_count + 1) + 25 * states / problem.pair_count)
    dearness = progress.effort.core_share * (SWEPT if progress.effort.sweeps_suffice else 1)
    for done in range(min(rounds, 1 + int(rounds * dearness))):
        if step.switches < SETTLED * states and (done or not is_crawling):
            break
        step = sweep_both_ways(problem, step.values, step.policy, progress.wanted_residual)
        progress.check()
    return step
