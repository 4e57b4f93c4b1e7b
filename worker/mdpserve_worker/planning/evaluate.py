"""Finds what a given policy is worth, and the greedy policy that improves on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mdpserve.arrays import Floats, Indices, ModelArrays
from mdpserve_worker.engine import Answer, Monitor, Unattended
from mdpserve_worker.planning.average.evaluation import Worth
from mdpserve_worker.planning.average.methods import improve
from mdpserve_worker.planning.bellman import NOISE, backup, best_pairs
from mdpserve_worker.planning.endless import solve_endless
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.methods.backward_induction import backward_induction
from mdpserve_worker.planning.mixing import mix
from mdpserve_worker.planning.outcome import Outcome, Terms
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import look_ahead
from mdpserve_worker.planning.settings import EvaluateSettings
from mdpserve_worker.planning.start import Hint
from mdpserve_worker.policy import Policy

SOLVING_METHOD = {
    "auto": "auto",
    "iteration": "value_iteration",
    "linear_solve": "policy_iteration",
}
"""A policy makes a problem with one action in each state, which these methods then solve."""


@np.errstate(all="ignore")  # overflow is looked for where it matters
def evaluate(
    model: ModelArrays,
    policy: Sequence[Policy],
    settings: EvaluateSettings,
    monitor: Monitor = Unattended(),  # noqa: B008
    *,
    final_rewards: Floats | None = None,
    initial_utilities: Floats | None = None,
) -> Answer:
    """One policy is stationary; several are one for each step of the horizon."""
    warm_start = initial_utilities is not None
    settings.check_inputs(final_rewards=final_rewards is not None, warm_start=warm_start)
    criterion = settings.criterion
    criterion.check_policy_steps(len(policy))
    method = SOLVING_METHOD[settings.method]
    progress = Progress(monitor, method, settings.tolerance, settings.max_iterations)
    terms = Terms(model, criterion)
    problem = terms.problem

    @lru_cache(1)
    def weights_of(step_policy: Policy) -> Floats:
        return step_policy.pair_weights(model.pair_offsets, model.pair_actions)

    @lru_cache(1)
    def likeliest_of(step_policy: Policy) -> Indices:
        if step_policy.is_stochastic:
            return best_pairs(problem, weights_of(step_policy))
        states, pairs, _ = step_policy.completed(model.pair_offsets, model.pair_actions)
        chosen = np.full(problem.state_count, -1, np.int32)
        chosen[states] = pairs
        return chosen

    @lru_cache(1)
    def chain_of(step_policy: Policy) -> Problem:
        if step_policy.is_stochastic:
            return mix(problem, weights_of(step_policy))
        return problem.under(likeliest_of(step_policy))

    likeliest = np.array([likeliest_of(each) for each in policy])
    if criterion.horizon is None:
        hint = Hint(None if initial_utilities is None else terms.inward(initial_utilities))
        outcome = solve_endless(chain_of(policy[0]), criterion.average, hint, progress)
        chain_of.cache_clear()
        outcome = _with_improvement(problem, outcome, likeliest[0])
        progress.method = "linear_solve" if progress.method == "policy_iteration" else "iteration"
    else:
        ends = terms.final_values(final_rewards), terms.terminal_values()
        plan = backward_induction(
            problem, criterion.horizon, *ends, progress, lambda t: chain_of(policy[t % len(policy)])
        )
        unfinished = len(policy) > 1 and progress.iterations < len(policy)
        outcome = Outcome(*plan._replace(error=math.inf if unfinished else plan.error))

    answer = terms.answer(outcome, progress)
    stochastic = len(policy) == 1 and policy[0].is_stochastic
    followed = likeliest if criterion.horizon else likeliest[0]
    return replace(
        answer,
        policy=terms.actions(np.broadcast_to(followed, outcome.policy.shape)),
        improved_policy=answer.policy,
        action_probabilities=weights_of(policy[0]) if stochastic else None,
    )


def _with_improvement(problem: Problem, chain: Outcome, followed: Indices) -> Outcome:
    """The chain's values, with the whole problem's Q table and greedy policy."""
    if problem.discount < 1:
        q = np.empty(problem.pair_count)
        improved = backup(problem, chain.values, followed, q).policy
        return Outcome(chain.values, improved, q, chain.error)
    q = look_ahead(problem.rows, problem.rewards, 1.0, chain.values)
    if chain.gains is not None:
        q -= chain.gains[problem.owners]
        improved = improve(problem, followed, Worth(chain.gains, chain.values))
        return Outcome(chain.values, improved, q, chain.error, gains=chain.gains)
    best = best_pairs(problem, q)
    highest = pick(q, best)
    doubt = 2 * chain.error if chain.error < math.inf else 0.0
    # Judging ties by rounding alone could trade finishing for waiting.
    tying = highest - NOISE * np.abs(highest) - doubt
    improved = np.where(pick(q, followed) >= tying, followed, best)
    improved = Graph(problem).made_to_end(improved, q >= tying[problem.owners])
    return Outcome(chain.values, improved, q, chain.error)
