"""Discount 1. Reduces a problem to one where some policy ends, and any other loses for ever."""

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve_worker.engine import TaskError, Unattended
from mdpserve_worker.planning.average.loop_gains import loop_that_does_not_lose
from mdpserve_worker.planning.bellman import NOISE, best_pairs
from mdpserve_worker.planning.converge import Method, Solved, converge
from mdpserve_worker.planning.graph import Graph, Loops
from mdpserve_worker.planning.merging import STAY, merge
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress, largest
from mdpserve_worker.planning.proof import prove
from mdpserve_worker.planning.rows import look_ahead
from mdpserve_worker.planning.start import Hint

ADVICE = "use a discount below 1, or average reward"


def solve_total(problem: Problem, method: Method, hint: Hint, progress: Progress) -> Solved:
    """Values are minus infinity in the states that cannot avoid losing for ever."""
    free, safe = _analyse(problem, progress)
    if safe.all() and not free.pairs.any():
        return converge(problem, method, hint.start(problem, progress), progress)

    merged, origins = merge(problem, free, safe)
    start = hint.merged(origins).start(merged, progress)
    solved = converge(merged, method, start, progress)
    solved = _finish_on_ties(merged, origins == STAY, solved, progress)
    values = solved.values[free.leaders]
    values[problem.acts & ~merged.acts[free.leaders]] = -np.inf
    del merged  # as large as the model
    q = look_ahead(problem.rows, problem.rewards, 1.0, values)
    policy = _unmerge(problem, free, origins[solved.policy[solved.policy >= 0]])
    return Solved(values, policy, solved.proof._replace(q=q))


def _analyse(problem: Problem, progress: Progress) -> tuple[Loops, Flags]:
    """The loops that pay nothing, and the pairs that run no risk of losing for ever."""
    graph, anything = Graph(problem), np.ones(problem.pair_count, np.bool_)
    noise = problem.reward_errors if len(problem.reward_errors) else 0.0
    pays, costs = problem.rewards > noise, problem.rewards < -noise
    free = graph.loops(~pays & ~costs, progress)
    if pays.any():
        looping = graph.loops(anything, progress).pairs
        if (looping & pays).any():
            endless = graph.loops(looping & ~costs, progress).pairs & pays
            if endless.any():
                raise _unbounded(int(problem.owners[np.argmax(endless)]))
            _require_losing_loops(merge(problem, free, looping)[0], progress)
    havens = graph.ends(anything)
    havens[problem.owners[free.pairs]] = True
    return free, graph.surely_reaching(anything, havens, progress)


def _require_losing_loops(problem: Problem, progress: Progress) -> None:
    loop = loop_that_does_not_lose(problem, progress)
    if loop and loop.gains:
        raise _unbounded(loop.state)
    if loop:
        raise TaskError(
            "the rewards on a loop through state {state} cancel out, so the running total swings "
            f"for ever and no total reward exists at discount 1: {ADVICE}",
            state=loop.state,
        )


def _unbounded(state: int) -> TaskError:
    return TaskError(
        "the total is unbounded at discount 1, since a loop through state {state} gains without "
        f"end: {ADVICE}",
        state=state,
    )


def require_a_finite_state(problem: Problem, values: Floats, policy: Indices) -> None:
    """A model that is lost everywhere is far likelier to be a mistake than a question."""
    if problem.acts.any() and np.isinf(values[problem.acts]).all():
        graph = Graph(problem)
        loops = graph.loops(graph.taken_by(policy), Progress(Unattended()))
        raise TaskError(
            "no state has a finite total at discount 1, since none can be sure to escape a loop "
            f"that loses for ever, such as the one through state {{state}}: {ADVICE}",
            state=int(problem.owners[np.argmax(loops.pairs)]),
        )


def _finish_on_ties(merged: Problem, stays: Flags, solved: Solved, progress: Progress) -> Solved:
    """Where waiting for ever is worth no more than finishing, finish."""
    values, policy, proof = solved
    graph = Graph(merged)
    taken = graph.taken_by(policy)
    if not (taken & stays).any() or proof.error == np.inf:
        return solved
    regrets = values[merged.owners] - proof.q - NOISE * np.abs(merged.rewards)
    ends = graph.ends(~stays)
    finishing = ends.copy()
    finishing[merged.owners[graph.surely_reaching(taken & ~stays, ends, progress)]] = True
    good_enough = max(proof.error, progress.target(largest(values)))
    for slack in (2 * proof.error, 0.0):
        tied = graph.surely_reaching((regrets <= slack) & ~stays, finishing, progress)
        changed = graph.approach(tied, finishing, policy)
        if (changed == policy).all():
            break
        new_proof = prove(merged, values, changed, progress, enough=good_enough)
        if new_proof.error <= good_enough or (slack == 0 and new_proof.error < np.inf):
            return Solved(values, changed, new_proof)
    return solved


def _unmerge(problem: Problem, free: Loops, chosen: Indices) -> Indices:
    """The policy that takes the chosen pairs, and walks within each loop to its chosen exit."""
    chosen = chosen[chosen != STAY]
    policy = best_pairs(problem, np.where(free.pairs, np.inf, problem.rewards))
    policy[problem.owners[chosen]] = chosen
    decided = np.zeros(problem.state_count, np.bool_)
    decided[problem.owners[chosen]] = True
    return Graph(problem).approach(free.pairs, decided, policy) if free.pairs.any() else policy
