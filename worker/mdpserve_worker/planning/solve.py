"""Finds the best policy for a model."""

import numpy as np

from mdpserve.arrays import Flags, Floats, ModelArrays
from mdpserve_worker.engine import Answer, Monitor, Unattended
from mdpserve_worker.planning.endless import solve_endless
from mdpserve_worker.planning.methods.backward_induction import backward_induction
from mdpserve_worker.planning.methods.policy_search import require_few_policies
from mdpserve_worker.planning.outcome import Outcome, Terms
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.settings import SolveSettings
from mdpserve_worker.planning.start import Hint
from mdpserve_worker.planning.total_reward import require_a_finite_state
from mdpserve_worker.policy import Policy


@np.errstate(all="ignore")  # overflow is looked for where it matters
def solve(
    model: ModelArrays,
    settings: SolveSettings,
    monitor: Monitor = Unattended(),  # noqa: B008
    *,
    final_rewards: Floats | None = None,
    initial_utilities: Floats | None = None,
    initial_policy: Policy | None = None,
) -> Answer:
    """The initial utilities may hold NaN or infinities, and the initial policy may be partial."""
    warm_start = initial_utilities is not None or initial_policy is not None
    settings.check_inputs(final_rewards=final_rewards is not None, warm_start=warm_start)
    if settings.method == "policy_search":
        require_few_policies(model.pair_offsets)
    criterion = settings.criterion
    progress = Progress(monitor, settings.method, settings.tolerance, settings.max_iterations)
    terms = Terms(model, criterion)
    problem = terms.problem

    if criterion.horizon is not None:
        ends = terms.final_values(final_rewards), terms.terminal_values()
        plan = backward_induction(problem, criterion.horizon, *ends, progress)
        return terms.answer(Outcome(*plan, loss=2 * plan.error), progress)

    hint = Hint(
        None if initial_utilities is None else terms.inward(initial_utilities),
        None if initial_policy is None else _pairs_taken(model, initial_policy),
    )
    outcome = solve_endless(problem, criterion.average, hint, progress)
    if criterion.kind == "total reward":
        require_a_finite_state(problem, outcome.values, outcome.policy)
    return terms.answer(outcome, progress)


def _pairs_taken(model: ModelArrays, policy: Policy) -> Flags:
    pairs = policy.pairs(model.pair_offsets, model.pair_actions)
    taken = np.zeros(model.pair_count, np.bool_)
    taken[pairs[pairs >= 0]] = True
    return taken
