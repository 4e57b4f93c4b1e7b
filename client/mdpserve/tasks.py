"""What can be asked of the service, as values. The proto gives each option's range and default."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from mdpserve.stored import AnyModel, Source


@dataclass(frozen=True)
class Task:
    """What all tasks have. Give a discount, a horizon or `average`: there is no default."""

    kind: ClassVar[str]

    source: Source
    _: KW_ONLY
    discount: float | None = None
    horizon: int | None = None
    average: bool = False
    minimize: bool = False
    time_limit: float | None = None
    """Seconds of computing, after which the best answer so far is returned."""
    cache: bool = True


@dataclass(frozen=True, kw_only=True)
class _Planning(Task):
    method: str = "auto"
    tolerance: float | None = None
    max_iterations: int | None = None
    final_rewards: Any = None
    """With a horizon: `{state: value}`, an array, or a Solution for its utilities."""
    warm_start: Any = None
    """A Solution, a job or either's id; or utilities; or a policy."""


@dataclass(frozen=True)
class Solve(_Planning):
    """Find an optimal policy, with a bound on its error."""

    kind = "solve"

    source: AnyModel


@dataclass(frozen=True)
class Evaluate(_Planning):
    """Find what a policy is worth, on a model or from a log."""

    kind = "evaluate"

    policy: Any = None
    """`{state: action}` or `{state: {action: chance}}`, a list of those for the steps of a horizon,
    a Solution, a job, `"uniform"`, or an array: of action indices by state, or of chances by pair.
    """


@dataclass(frozen=True, kw_only=True)
class Learn(Task):
    """Learn from a log, or by sampling a model. It takes a discount, not a horizon."""

    kind = "learn"

    method: str = "auto"
    policy: Any = None
    """For a passive method, in any form that Evaluate takes."""
    warm_start: Any = None
    """A Solution, a job or either's id."""
    steps: int | None = None
    episodes: int | None = None
    seed: int | None = None
    max_episode_steps: int | None = None
    exploration: str = "auto"
    epsilon: float | None = None
    temperature: float | None = None
    step_size: float | None = None
    step_decay: float | None = None
    trace_decay: float | None = None
    """TD's λ."""
    policy_step_size: float | None = None
    min_visits: int | None = None
    unknown_value: float | None = None


@dataclass(frozen=True)
class Simulate(Task):
    """Roll a policy out on a model."""

    kind = "simulate"

    source: AnyModel
    policy: Any = None
    _: KW_ONLY
    episodes: int | None = None
    seed: int | None = None
    max_episode_steps: int | None = None
    record: bool = False
    """Keep the episodes, as the solution's `experience`."""
