"""Models and logs from Gymnasium's environments, which are used without importing it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from mdpserve.building.declarations import Declarations
from mdpserve.building.rows import model_from_rows
from mdpserve.building.steps import experience_from_text_rows
from mdpserve.building.values import as_array
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.labels import encode, quoted, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid
from mdpserve.validation.models import SUM_TOLERANCE

Chooser = Callable[[Any], Any]


def model_from_gymnasium(env: Any, declared: Declarations) -> Model:
    """From a toy-text environment's table `P`, or from that table itself."""
    if isinstance(env, str):
        raise invalid("env", f"give the environment, not its name: gymnasium.make('{shown(env)}')")
    core = getattr(env, "unwrapped", env)
    table = core if isinstance(core, Mapping) else getattr(core, "P", None)
    if not isinstance(table, Mapping):
        raise invalid(
            "env",
            f"{type(core).__name__} has no transition table P; "
            "record it with Experience.collect and learn from the log",
        )
    if getattr(core, "fickle_passenger", False):
        raise invalid("env", "Taxi's table P leaves out the fickle passenger, so it would be wrong")
    _check_wrappers(env, core)
    try:
        rows = [
            (state, action, next_state, probability, reward, terminated)
            for state, by_action in table.items()
            for action, outcomes in _items(by_action)
            for probability, next_state, reward, terminated in outcomes
        ]
    except (TypeError, ValueError):
        form = "(probability, next_state, reward, terminated)"
        raise invalid("env", f"P[state][action] must be a list of {form}") from None
    start = getattr(core, "initial_state_distrib", None)
    if declared.start is None and start is not None:
        chances = as_array("initial_state_distrib", start).ravel().tolist()
        declared = replace(declared, start={str(s): p for s, p in enumerate(chances) if p})
    return model_from_rows(rows, declared)


def _items(values: Any) -> Any:
    return values.items() if isinstance(values, Mapping) else enumerate(values)


def _check_wrappers(env: Any, core: Any) -> None:
    """The table describes the bare environment, so no wrapper may change what it does."""
    while env is not core and hasattr(env, "env"):
        kinds = {kind.__name__ for kind in type(env).__mro__}
        if kinds & {"RewardWrapper", "ActionWrapper", "ObservationWrapper", "NormalizeReward"}:
            raise invalid(
                "env",
                f"the table P knows nothing of the wrapper {type(env).__name__}; pass "
                "env.unwrapped to ignore it, or record the environment with Experience.collect",
            )
        env = env.env


def collect(
    env: Any,
    episodes: int | None,
    steps: int | None,
    policy: Any,
    seed: int | None,
    max_episode_steps: int,
) -> Experience:
    """As `Experience.collect`."""
    if episodes is None and steps is None:
        raise invalid("episodes", "say how much to collect, with episodes or steps")
    limits = {"episodes": episodes, "steps": steps, "max_episode_steps": max_episode_steps}
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
            raise invalid(name, f"{name} is {shown(repr(limit))}; it must be a positive integer")
    # One seed for both would tie each random action to the environment's own next draw.
    random = np.random.default_rng(seed)
    env_seed, action_seed = random.integers(2**32, size=2).tolist()
    env.action_space.seed(action_seed)
    choose = _chooser(policy, env.action_space, random)
    rows = islice(_play(env, choose, env_seed, episodes, max_episode_steps), steps)
    return experience_from_text_rows(
        *zip(*rows, strict=True),
        state_order=_all_texts(env.observation_space),
        action_order=_all_texts(env.action_space),
    )


def _play(
    env: Any, choose: Chooser, seed: int, episodes: int | None, max_episode_steps: int
) -> Iterator[tuple[Any, ...]]:
    for episode in islice(count(), episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        state = _text("observation", observation)
        for _ in range(max_episode_steps):
            action = choose(observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            reached = _text("observation", observation)
            yield str(episode), state, _text("action", action), reward, reached, bool(terminated)
            if terminated or truncated:
                break
            state = reached


def _key(value: Any) -> Any:
    """A point of a discrete space as a key: arrays and dicts become tuples."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = [value[name] for name in sorted(value)]
    return tuple(map(_key, value)) if isinstance(value, list | tuple) else value


def _text(noun: str, value: Any) -> str:
    try:
        return encode(_key(value))
    except InvalidInput:
        raise invalid(
            "env",
            f"the {noun} {shown(repr(value))} is not discrete; wrap the environment to bin it",
        ) from None


def _all_texts(space: Any) -> list[str]:
    """Every point of a Discrete space, so that the log also knows the ones it never saw."""
    if not hasattr(space, "start") or not hasattr(space, "n") or space.n > 1 << 20:
        return []
    return list(map(str, range(space.start, space.start + space.n)))


def _chooser(policy: Any, space: Any, random: np.random.Generator) -> Chooser:
    if policy is None:
        return lambda _: space.sample()

    def choose(observation: Any) -> Any:
        action = _looked_up(policy, observation)
        if isinstance(action, Mapping):
            chances = as_array("policy", list(action.values()))
            if not ((chances >= 0).all() and abs(chances.sum() - 1) <= SUM_TOLERANCE):
                raise _bad_choice(observation, action, "whose probabilities must sum to 1")
            action = list(action)[random.choice(len(chances), p=chances / chances.sum())]
        if isinstance(action, tuple) and hasattr(space, "nvec"):
            action = np.array(action, space.dtype)
        if action is None or not space.contains(action):
            raise _bad_choice(observation, action, f"which is not an action of {space}")
        return action

    return choose


def _looked_up(policy: Any, observation: Any) -> Any:
    if hasattr(policy, "action"):
        return policy.action(_key(observation))
    if callable(policy):
        return policy(observation)
    try:
        return policy[_key(observation)]
    except (LookupError, TypeError):
        state = quoted(_text("observation", observation))
        raise invalid("policy", f"the policy has no action for state {state}") from None


def _bad_choice(observation: Any, action: Any, cause: str) -> InvalidInput:
    state = quoted(_text("observation", observation))
    return invalid("policy", f"in state {state} the policy gives {shown(repr(action))}, {cause}")
