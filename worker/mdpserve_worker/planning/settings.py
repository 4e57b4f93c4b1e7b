"""What a planning job is asked to do. The server checks requests with it, so it stays light."""

import math
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

from mdpserve.errors import InvalidInput, Violation

Kind: TypeAlias = Literal["discounted reward", "total reward", "a finite horizon", "average reward"]

_SUMS: tuple[Kind, ...] = ("discounted reward", "total reward")
_ALL: tuple[Kind, ...] = (*_SUMS, "a finite horizon", "average reward")


@dataclass(frozen=True)
class Abilities:
    """The criteria that a method serves, and the options that it can use."""

    criteria: tuple[Kind, ...]
    warm_start: bool = True
    max_iterations: bool = True


SOLVE_METHODS = {
    "auto": Abilities(_ALL),
    "value_iteration": Abilities(_ALL),
    "policy_iteration": Abilities((*_SUMS, "average reward")),
    "modified_policy_iteration": Abilities(_SUMS),
    "linear_program": Abilities(_SUMS, warm_start=False),
    "policy_search": Abilities(_SUMS, warm_start=False),
    "backward_induction": Abilities(("a finite horizon",)),
}

EVALUATE_METHODS = {
    "auto": Abilities(_ALL),
    "iteration": Abilities(_ALL),
    "linear_solve": Abilities(_ALL, warm_start=False, max_iterations=False),
}


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """What makes one policy better than another."""

    discount: float | None = None
    horizon: int | None = None
    average: bool = False
    minimize: bool = False

    def __post_init__(self) -> None:
        if self.discount is not None and not 0 <= self.discount <= 1:
            refuse("discount", f"discount must be from 0 to 1, not {self.discount}")
        if self.horizon is not None and self.horizon < 1:
            refuse("horizon", f"horizon must be at least 1, not {self.horizon}")
        if self.average and self.discount is not None:
            refuse("discount", "average reward takes no discount: give one or the other")
        if self.average and self.horizon is not None:
            refuse("horizon", "average reward takes no horizon: give one or the other")
        if self.discount is None and self.horizon is None and not self.average:
            refuse(
                "discount",
                "there is no default discount: give a discount from 0 to 1, a horizon, "
                "or ask for average reward",
            )

    def check_policy_steps(self, steps: int) -> None:
        """One policy is stationary; several are one for each step of the horizon."""
        if steps not in (1, self.horizon):
            horizon = f"the horizon is {self.horizon}" if self.horizon else "there is no horizon"
            refuse("policy", f"the policy has {steps} steps, but {horizon}")

    @property
    def factor(self) -> float:
        """The discount in effect."""
        return 1.0 if self.discount is None else float(self.discount)

    @property
    def kind(self) -> Kind:
        if self.average:
            return "average reward"
        if self.horizon is not None:
            return "a finite horizon"
        return "total reward" if self.factor == 1 else "discounted reward"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A criterion, a method, and when to stop."""

    criterion: Criterion
    method: str = "auto"
    tolerance: float | None = None
    max_iterations: int | None = None

    def __post_init__(self) -> None:
        methods, kind = self._methods(), self.criterion.kind
        if self.method not in methods:
            refuse("method", f"unknown method {self.method!r}: choose from {', '.join(methods)}")
        if kind not in methods[self.method].criteria:
            fitting = ", ".join(name for name, can in methods.items() if kind in can.criteria)
            refuse("method", f"{self.method} does not serve {kind}: choose from {fitting}")
        if self.tolerance is not None and not 0 < self.tolerance < math.inf:
            refuse("tolerance", f"tolerance must be positive and finite, not {self.tolerance}")
        if self.max_iterations is not None:
            if self.max_iterations < 1:
                refuse(
                    "max_iterations",
                    f"max_iterations must be at least 1, not {self.max_iterations}",
                )
            self._require("max_iterations", methods[self.method].max_iterations)

    def check_inputs(self, *, final_rewards: bool, warm_start: bool) -> None:
        """Refuse the inputs that were given, if these settings cannot use them."""
        if final_rewards and self.criterion.horizon is None:
            refuse("final_rewards", "final_rewards are paid at the horizon, so they need one")
        if warm_start:
            self._require("warm_start", self._methods()[self.method].warm_start)

    def _require(self, option: str, usable: bool) -> None:
        if self.criterion.horizon is not None:
            refuse(option, f"backward_induction, which a horizon calls for, cannot use {option}")
        if not usable:
            refuse(option, f"{self.method} cannot use {option}")

    def _methods(self) -> dict[str, Abilities]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class SolveSettings(Settings):
    """How to find the best policy."""

    def _methods(self) -> dict[str, Abilities]:
        return SOLVE_METHODS


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Settings):
    """How to find what a given policy is worth."""

    def _methods(self) -> dict[str, Abilities]:
        return EVALUATE_METHODS


def refuse(field: str, description: str) -> NoReturn:
    raise InvalidInput(description, [Violation(field, description)])
