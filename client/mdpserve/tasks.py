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
    kind = "learn"


@dataclass(frozen=True)
class Simulate(Task):
    kind = "simulate"
