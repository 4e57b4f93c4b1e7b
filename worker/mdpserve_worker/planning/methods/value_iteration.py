"""Value iteration: apply the Bellman backup again and again."""

from collections.abc import Iterator

from mdpserve_worker.planning.bellman import Estimate, backup, repeat_backups
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Patience, Progress


def value_iteration(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    values, policy, _ = start
    patience, may_restart = Patience(problem.state_count), problem.discount == 1
    while True:
        step = backup(problem, values, policy)
        policy = step.policy
        yield Estimate(values, policy, step.residual)
        count = progress.next_batch(problem.transition_count)
        values = repeat_backups(problem, step.values, count - 1)
        if not patience.is_due(count):
            continue
        if may_restart and (Graph(problem).made_to_end(policy) != policy).any():
            # From above, values sink by only a loop's cost each sweep, however tiny that is.
            # From below, where any policy that ends puts them, loops hold nothing up.
            values, policy = policy_values(problem, policy, progress)
            patience, may_restart = Patience(problem.state_count), False
        elif patience.has_run_out(step.residual):
            return
