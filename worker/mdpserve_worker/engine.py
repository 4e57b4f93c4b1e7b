"""What planning and learning have in common: their answer, their errors and their supervisor."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices

Termination: TypeAlias = Literal[
    "converged",
    "rounding_limit",  # rounding stopped progress before the bound met the tolerance
    "iteration_limit",
    "time_limit",
    "cancelled",
    "budget_spent",  # learning or simulation used its steps or episodes
]

MAX_STEP_Q_ENTRIES = 1 << 22
"""Past this horizon × pairs, only step 0 keeps its Q table."""


class TaskError(Exception):
    """The task has no answer as posed.

    The algorithms know no labels, so the message says `{state}` and `{action}` where the labels of
    those indices belong.
    """

    def __init__(self, message: str, *, state: int | None = None, action: int | None = None):
        super().__init__(message)
        self.state = state
        self.action = action


class Monitor(Protocol):
    """Watches a computation. Both calls are cheap; make them about every 0.1 s or more often."""

    def stop_reason(self) -> Termination | None:
        """Why to return the best answer so far, if it is time to."""

    def report(self, iteration: int, error_bound: float | None) -> None:
        """Note the progress made."""


class Unattended:
    """A monitor that never interrupts."""

    def stop_reason(self) -> Termination | None:
        return None

    def report(self, iteration: int, error_bound: float | None) -> None:
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    """A policy and its worth, in S states and P pairs.

    With a horizon H, `policy` and `improved_policy` are [H, S], `utilities` is [H + 1, S], and
    `q_table` is [H, P], or [1, P] past MAX_STEP_Q_ENTRIES.
    """

    method: str  # the one that really ran
    termination: Termination
    iterations: int = 0
    pair_offsets: Indices  # [S + 1] the layout of the arrays over pairs
    pair_actions: Indices  # [P]
    policy: Indices  # [S] action indices, TERMINAL or UNKNOWN; if stochastic, the likeliest
    utilities: Floats  # [S]
    q_table: Floats  # [P]
    action_probabilities: Floats | None = None  # [P] if the policy is stochastic
    improved_policy: Indices | None = None  # [S] greedy for an evaluated policy's utilities
    gains: Floats | None = None  # [S] under average reward
    visits: NDArray[np.int64] | None = None  # [P] when learned
    error_bound: float | None = None
    policy_loss_bound: float | None = None
    start_utility: float | None = None  # expected from the start distribution; gain if average
