"""Modified policy iteration: follow each backup with some cheaper sweeps under its policy."""

from collections.abc import Iterator

from mdpserve_worker.planning.bellman import Estimate, backup, greedy, repeat_backups
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Patience, Progress
from mdpserve_worker.planning.rows import BATCH_WORK

SWEEPS = 20
"""After each change of policy. While the policy holds, the count doubles."""


def modified_policy_iteration(
    problem: Problem, start: Estimate, progress: Progress
) -> Iterator[Estimate]:
    values, policy, _ = start
    if problem.discount == 1:  # here it is only known to converge from below
        values, policy = policy_values(problem, greedy(problem, values, policy).policy, progress)
    patience, sweeps = Patience(problem.state_count), SWEEPS
    while True:
        step = backup(problem, values, policy)
        policy = step.policy
        yield Estimate(values, policy, step.residual)
        chain = problem.under(policy)
        longest = max(SWEEPS, BATCH_WORK // (chain.transition_count + 1))
        sweeps = SWEEPS if step.switches else min(2 * sweeps, longest)
        values = repeat_backups(chain, step.values, sweeps)
        progress.iterations += 1
        if patience.is_due(sweeps) and patience.has_run_out(step.residual):
            return
