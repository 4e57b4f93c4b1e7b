"""What a learning job is asked to do. The server checks requests with it, so it stays light."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from mdpserve_worker.planning.settings import Criterion, refuse

DEFAULT_STEPS = 10_000_000
DEFAULT_MIN_VISITS = 5
PASSIVE = ("direct_estimation", "passive_adp", "td")

_BUDGET = {"steps", "episodes"}
_SAMPLING = {*_BUDGET, "max_episode_steps", "seed"}
_EXPLORING = {"exploration", "epsilon", "temperature"}
_STEPPING = {"step_size", "step_decay"}

OPTIONS_ON_MODELS = {
    "direct_estimation": {*_SAMPLING, "policy", "warm_start"},
    "passive_adp": {*_SAMPLING, "policy", "warm_start"},
    "td": {*_SAMPLING, *_STEPPING, "trace_decay", "policy", "warm_start"},
    "active_adp": {*_SAMPLING, *_EXPLORING, "warm_start"},
    **dict.fromkeys(
        ("q_learning", "sarsa", "expected_sarsa", "double_q_learning"),
        frozenset({*_SAMPLING, *_EXPLORING, *_STEPPING, "warm_start"}),
    ),
    **dict.fromkeys(
        ("reinforce", "actor_critic"),
        frozenset({*_SAMPLING, *_STEPPING, "policy_step_size", "warm_start"}),
    ),
}
_ANY_LOG = {"unknown_value", "warm_start", "seed"}  # a seed asks for the same result, and gets it
OPTIONS_ON_LOGS = {
    "fitted_model": {*_ANY_LOG, "min_visits"},
    "passive_adp": {*_ANY_LOG, "policy"},
    "direct_estimation": _ANY_LOG - {"warm_start"},
    "td": {*_ANY_LOG, *_BUDGET, *_STEPPING, "trace_decay"},
    "q_learning": {*_ANY_LOG, *_BUDGET, *_STEPPING, "min_visits"},
}
_ALWAYS = {"criterion", "method", "on_log", "time_limit"}
_MAX_COUNT = 2**60


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    """learning.proto describes each option. `policy` and `warm_start` say if one was given."""

    criterion: Criterion
    on_log: bool = False
    method: str = "auto"
    policy: bool = False
    warm_start: bool = False
    steps: int | None = None
    episodes: int | None = None
    time_limit: float | None = None
    seed: int | None = None
    max_episode_steps: int | None = None
    exploration: str | None = None
    epsilon: float | None = None
    temperature: float | None = None
    step_size: float | None = None
    step_decay: float | None = None
    trace_decay: float | None = None
    policy_step_size: float | None = None
    min_visits: int | None = None
    unknown_value: float | None = None

    def __post_init__(self) -> None:
        if self.criterion.average or self.criterion.horizon is not None:
            name = "average" if self.criterion.average else "horizon"
            refuse(name, f"learning, and evaluating on a log, take a discount and no `{name}`")
        if self.method == "auto":
            active = "fitted_model" if self.on_log else "active_adp"
            object.__setattr__(self, "method", "passive_adp" if self.policy else active)
        self._check_options(self._usable_options())
        self._check_ranges()
        if self.explores_by == "softmax" and self.epsilon is not None:
            refuse("epsilon", "softmax exploration cannot use epsilon")
        if self.explores_by != "softmax" and self.temperature is not None:
            refuse("temperature", f"{self.explores_by} exploration cannot use temperature")

    @property
    def explores_by(self) -> str:
        if self.exploration is not None:
            return self.exploration
        if self.temperature is not None:
            return "softmax"
        return "optimistic" if self.epsilon is None else "epsilon_greedy"

    @property
    def has_budget(self) -> bool:
        return bool(self.steps or self.episodes or self.time_limit)

    def _usable_options(self) -> Collection[str]:
        methods = OPTIONS_ON_LOGS if self.on_log else OPTIONS_ON_MODELS
        if self.method not in methods:
            why = "must act, so it cannot learn from a log" if self.on_log else "needs a log"
            refuse("method", f"{self.method} {why}: choose from {', '.join(methods)}")
        return methods[self.method]

    def _check_options(self, usable: Collection[str]) -> None:
        for field in fields(self):
            name = field.name
            if name in usable or name in _ALWAYS or getattr(self, name) is field.default:
                continue
            methods = OPTIONS_ON_LOGS if self.on_log else OPTIONS_ON_MODELS
            able = ", ".join(method for method, options in methods.items() if name in options)
            where = "on a log" if self.on_log else "on a model"
            refuse(name, f"{self.method} cannot use {name} {where}; {able or 'no method'} can")

    def _check_ranges(self) -> None:
        _require_counts(self, "steps", "episodes", "max_episode_steps", "min_visits")
        for name in "epsilon", "step_size", "step_decay", "trace_decay":
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                refuse(name, f"{name} must be from 0 to 1, not {value}")
        for name in "temperature", "step_size", "policy_step_size":
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                refuse(name, f"{name} must be positive and finite, not {value}")
        if self.unknown_value is not None and not math.isfinite(self.unknown_value):
            refuse("unknown_value", f"unknown_value must be finite, not {self.unknown_value}")


@dataclass(frozen=True, kw_only=True)
class SimulateSettings:
    criterion: Criterion
    episodes: int = 1000
    time_limit: float | None = None
    seed: int | None = None
    max_episode_steps: int | None = None
    record: bool = False

    def __post_init__(self) -> None:
        _require_counts(self, "episodes", "max_episode_steps")
        if self.criterion.horizon is not None and self.max_episode_steps is not None:
            refuse("max_episode_steps", "the horizon ends each episode: omit max_episode_steps")


def _require_counts(settings: Any, *names: str) -> None:
    for name in names:
        if (value := getattr(settings, name)) is not None and not 1 <= value <= _MAX_COUNT:
            refuse(name, f"{name} must be from 1 to 2^60, not {value}")
