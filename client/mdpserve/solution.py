"""A policy, what it is worth, and how far to trust it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import TERMINAL, UNKNOWN, Floats, Indices, owners
from mdpserve.errors import InvalidInput, NotFound, UnknownState
from mdpserve.experience import Experience
from mdpserve.labels import Key, encode, quoted
from mdpserve.model import Model
from mdpserve.reports import LearningReport, SimulationReport, optional, report, stopped_short
from mdpserve.wire.enums import get_word
from mdpserve.wire.solutions import Tables

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """Something large that is fetched on first use."""

    def __init__(self, fetch: Callable[[], Value]) -> None:
        self._fetch: Callable[[], Value] | None = fetch

    @staticmethod
    def of(value: Value) -> "Deferred[Value]":
        deferred = Deferred(lambda: value)
        deferred.get()
        return deferred

    def get(self) -> Value:
        if (fetch := self._fetch) is not None:
            self._value, self._fetch = fetch(), None
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process cannot take the connection along."""
        self.get()
        return vars(self)


class Solution:
    """The result of any task. Arrays follow `states`, or their (state, action) pairs.

    With a horizon, the arrays and lookups are of step 0 unless they say otherwise.
    """

    def __init__(self, tables: Tables, later: Mapping[str, Deferred[Any]]) -> None:
        self._tables, self._later = tables, later
        summary = tables.summary
        self.id, self.source_id = summary.id, summary.source_id
        self.states, self.actions = tables.states, tables.actions
        self.basis = get_word(summary, "basis")
        """`model`, or for an estimate, `sampled_model` or `log`."""
        self.discount: float | None = optional(summary.criterion, "discount")
        self.horizon: int | None = optional(summary.criterion, "horizon")
        self.average, self.minimize = summary.criterion.average, summary.criterion.minimize
        self.method = summary.method
        self.termination = get_word(summary, "termination")
        """Why it stopped, such as `converged`, `time_limit`, `cancelled` or `budget_spent`."""
        self.converged = summary.converged
        """The error bound met the tolerance."""
        self.iterations = summary.iterations
        self.error_bound: float | None = optional(summary, "error_bound")
        """At least max |utility − true utility|; None if nothing can be proved."""
        self.policy_loss_bound: float | None = optional(summary, "policy_loss_bound")
        self.start_utility: float | None = optional(summary, "start_utility")
        self.compute_seconds, self.cached = summary.compute_seconds, summary.cached
        self.seed: int | None = optional(summary, "seed")

    @property
    def stopped_short(self) -> bool:
        """It was cut off: a plan before it converged, or learning before its budget was spent."""
        return stopped_short(self._tables.summary)

    @property
    def convergence(self) -> list[tuple[int, float]]:
        """A plan's (iteration, error bound) along the way, thinned to a few hundred."""
        return [(point.iteration, point.error_bound) for point in self._tables.summary.convergence]

    @cached_property
    def learning(self) -> LearningReport | None:
        """What learning, or an evaluation on a log, rests on."""
        return cast("LearningReport | None", report(optional(self._tables.summary, "learning")))

    @cached_property
    def simulation(self) -> SimulationReport | None:
        return cast("SimulationReport | None", report(optional(self._tables.summary, "simulation")))

    def action(self, state: Key, step: int = 0) -> Key | None:
        """None if the state is terminal. Of a stochastic policy, the likeliest action."""
        return self._action("policy", state, step)

    def improved_action(self, state: Key, step: int = 0) -> Key | None:
        """After `evaluate`: the action that is greedy for the policy's utilities."""
        return self._action("improved_policy", state, step)

    def probabilities(self, state: Key, step: int = 0) -> dict[Key, float]:
        """The chance that the policy takes each action."""
        if "action_probabilities" in self._tables.arrays:
            return self._by_action("action_probabilities", self._index(state))
        action = self.action(state, step)
        return {} if action is None else {action: 1.0}

    def utility(self, state: Key, step: int = 0) -> float:
        """Under average reward, the bias. At `step=horizon`, the final reward."""
        return float(self._row("utilities", step, past_end=1)[self._index(state)])

    def gain(self, state: Key) -> float:
        """The long-run reward per step, under average reward."""
        return float(self.gains[self._index(state)])

    def q(self, state: Key, step: int = 0) -> dict[Key, float]:
        """What each of the state's actions is worth."""
        index, step = self._index(state), self._step(step)
        if step >= self._tables.summary.q_table_steps:
            return self._look_ahead(index, step)
        return self._by_action("q_table", index, step)

    def visit_counts(self, state: Key) -> dict[Key, int]:
        """After learning: how often each action was tried in the state."""
        return self._by_action("visits", self._index(state))

    def rarely_tried(self, fewer_than: int | None = None) -> dict[Key, dict[Key, int]]:
        """After learning: by state, the actions tried fewer times than this, or than `min_visits`.

        A log does not say which actions a state has, so each is taken to have all that it names.
        """
        limit = fewer_than or (self.learning and self.learning.min_visits) or 1
        never = dict.fromkeys(self.actions, 0) if self.basis == "log" else {}
        rare = {}
        for index in np.flatnonzero(self.policy != TERMINAL).tolist():
            counts = never | self._by_action("visits", index)
            if few := {action: count for action, count in counts.items() if count < limit}:
                rare[self.states[index]] = few
        return rare

    def policy_by_state(self, step: int = 0) -> dict[Key, Any]:
        """For each state that acts, its action; or if stochastic, each action's chance."""
        acting = [
            (self.states[state], action)
            for state, action in enumerate(self._row("policy", step).tolist())
            if action >= 0
        ]
        if "action_probabilities" in self._tables.arrays:
            return {state: self.probabilities(state) for state, _ in acting}
        return {state: self.actions[action] for state, action in acting}

    @property
    def policy(self) -> Indices:
        """[states] indices into `actions`: −1 where terminal, −2 where a log showed no action."""
        return self._row("policy")

    @property
    def utilities(self) -> Floats:
        return self._row("utilities")

    @property
    def q_table(self) -> Floats:
        """[pairs], which `pair_states` and `pair_actions` name."""
        return self._array("q_table")[: len(self.pair_actions)]

    @property
    def pair_states(self) -> Indices:
        return owners(self._array("pair_offsets"))

    @property
    def pair_actions(self) -> Indices:
        return self._array("pair_actions")

    @property
    def policy_by_step(self) -> Indices:
        """[horizon, states]"""
        return self._array("policy").reshape(-1, len(self.states))

    @property
    def utilities_by_step(self) -> Floats:
        """[horizon + 1, states]"""
        return self._array("utilities").reshape(-1, len(self.states))

    @property
    def q_table_by_step(self) -> Floats:
        """[horizon, pairs], or [1, pairs] where that was too large to keep."""
        steps = self._tables.summary.q_table_steps
        return self._array("q_table").reshape(steps, len(self.pair_actions))

    @property
    def improved_policy(self) -> Indices:
        return self._row("improved_policy")

    @property
    def gains(self) -> Floats:
        return self._array("gains")

    @property
    def action_probabilities(self) -> Floats:
        """[pairs], of a stochastic policy."""
        return self._array("action_probabilities")

    @property
    def visits(self) -> NDArray[np.int64]:
        """[pairs], after learning."""
        return self._array("visits")

    @property
    def terminal_states(self) -> list[Key]:
        return [self.states[i] for i in np.flatnonzero(self.policy == TERMINAL).tolist()]

    @property
    def unknown_states(self) -> list[Key]:
        """Those that a log never showed acting."""
        return [self.states[i] for i in np.flatnonzero(self.policy == UNKNOWN).tolist()]

    @property
    def learned_model(self) -> Model:
        """The model that was fitted, by ADP or from a log. It is stored on the server too."""
        model: Model = self._fetched("learned_model")
        return model

    @property
    def experience(self) -> Experience:
        """The episodes of a simulation that was asked to record them."""
        log: Experience = self._fetched("experience")
        return log

    def has(self, table: str) -> bool:
        """Whether it has an array that not all solutions do, such as `gains` or `visits`."""
        return table in self._tables.arrays or table in self._later

    def to_frame(self, *, q: bool = False, library: str = "polars") -> Any:
        """A row for each state (and step), or with `q` for each action too. Or in `pandas`."""
        from mdpserve.views.frames import solution_frame

        return solution_frame(self, q=q, library=library)

    def plot(self, file: str | PathLike[str] | None = None, **options: Any) -> Any:
        """A matplotlib figure of the solution, saved to `file` if one is given."""
        from mdpserve.views.plots import plot_solution

        return plot_solution(self, file, **options)

    def _repr_html_(self) -> str:
        from mdpserve.views.notebook import solution_html

        return solution_html(self)

    def __repr__(self) -> str:
        if self.simulation:
            return f"<Solution: {self.simulation}>"
        bound = "" if self.error_bound is None else f", error ≤ {self.error_bound:.2g}"
        return (
            f"<Solution of {len(self.states):,} states: {self.method}, {self.termination}{bound}>"
        )

    def _fetched(self, name: str) -> Any:
        if name not in self._later:
            if self.simulation and name != "experience":
                raise InvalidInput("a simulation's result has no tables: see its `simulation`")
            raise InvalidInput(f"this result of {self.method} has no {name}")
        try:
            return self._later[name].get()
        except NotFound as gone:
            raise NotFound(f"the {name} was left on the server until needed, and {gone}") from None

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self._tables.arrays:
            self._tables.arrays[name] = self._fetched(name)
        view = self._tables.arrays[name].view()
        view.flags.writeable = False  # some are the model's own
        return view

    def _row(self, name: str, step: int = 0, past_end: int = 0) -> NDArray[Any]:
        first = self._step(step, past_end) * len(self.states)
        return self._array(name)[first : first + len(self.states)]

    def _step(self, step: int, past_end: int = 0) -> int:
        if self.horizon is None:
            return 0
        if step not in range(self.horizon + past_end):
            raise InvalidInput(f"step must be from 0 to {self.horizon + past_end - 1}, not {step}")
        return int(step)

    def _index(self, state: Key) -> int:
        index = self.states.find(state)
        if index < 0:
            raise UnknownState(f"there is no state {quoted(encode(state))}")
        return index

    def _action(self, name: str, state: Key, step: int) -> Key | None:
        action = int(self._row(name, step)[self._index(state)])
        if action == UNKNOWN:
            raise UnknownState(f"the log never shows state {quoted(encode(state))} acting")
        return None if action == TERMINAL else self.actions[action]

    def _by_action(self, name: str, state: int, step: int = 0) -> dict[Key, Any]:
        self._array(name)
        return {self.actions[a]: value for a, value in self._tables.by_action(name, state, step)}

    def _look_ahead(self, state: int, step: int) -> dict[Key, float]:
        """One state's Q values from the next step's utilities, where the table was too large."""
        model = self._fetched("model").arrays
        following = self._row("utilities", step + 1, past_end=1)
        values = {}
        for pair in range(*model.pair_offsets[state : state + 2]):
            row = slice(*model.transition_offsets[pair : pair + 2])
            worth = following[model.next_states[row]] * self._tables.summary.criterion.discount
            if model.terminated is not None:
                worth[model.terminated[row]] = 0
            paid = (model.transition_rewards, row), (model.pair_rewards, pair)
            for rewards, where in (*paid, (model.state_rewards, state)):
                worth += 0 if rewards is None else rewards[where]
            values[self.actions[model.pair_actions[pair]]] = float(model.probabilities[row] @ worth)
        return values
