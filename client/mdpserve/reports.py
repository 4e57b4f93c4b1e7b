"""Plain values for what the service reports. The proto describes each field."""

from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import Message

from mdpserve.v1 import service_pb2, solution_pb2


@dataclass(frozen=True)
class CurvePoint:
    steps: int
    episodes: int
    mean_return: float | None
    utility_error: float | None


@dataclass(frozen=True)
class TrueWorth:
    utility: float
    optimal_utility: float | None
    loss: float | None
    mean_loss: float | None
    max_loss: float | None


@dataclass(frozen=True)
class Gain:
    estimate: float
    low: float
    high: float
    logged_utility: float
    episodes: int
    coverage: float


@dataclass(frozen=True)
class LearningReport:
    steps: int
    episodes: int
    seconds: float
    checkpoint_seconds: float
    curve: list[CurvePoint] = field(repr=False)
    learned_model_id: str
    truth: TrueWorth | None
    gain: Gain | None
    unknown_value: float | None
    min_visits: int
    unseen_states: int
    unseen_pairs: int
    rare_pairs: int


@dataclass(frozen=True)
class SimulationReport:
    episodes: int
    steps: int
    mean_return: float | None
    low: float | None
    high: float | None
    standard_deviation: float | None
    truncated_episodes: int
    experience_id: str


_KINDS = {
    kind.__name__: kind for kind in (CurvePoint, TrueWorth, Gain, LearningReport, SimulationReport)
}


@dataclass(frozen=True)
class ServerInfo:
    version: str
    limits: dict[str, float]
    live_workers: int
    queued_jobs: int
    running_jobs: int

    @staticmethod
    def from_proto(info: service_pb2.GetServerInfoResponse) -> "ServerInfo":
        limits = {each.name: value for each, value in info.limits.ListFields()}
        load = info.live_workers, info.queued_jobs, info.running_jobs
        return ServerInfo(info.version, limits, *load)


def optional(message: Message, name: str) -> Any:
    """The field's value, or None if it is unset."""
    return getattr(message, name) if message.HasField(name) else None


def report(message: Message | None) -> Any:
    """The dataclass of the same name, with None for what is unset."""
    if message is None:
        return None
    kind, values = _KINDS[message.DESCRIPTOR.name], {}
    for name in kind.__match_args__:
        described = message.DESCRIPTOR.fields_by_name[name]
        value = optional(message, name) if described.has_presence else getattr(message, name)
        if described.message_type is not None:
            value = report(value) if described.has_presence else list(map(report, value))
        values[name] = value
    return kind(**values)


def curve_measure(curve: list[CurvePoint]) -> tuple[str, list[tuple[int, float]]]:
    """What best shows a curve's progress: its name, and its values by step."""
    errors = [(p.steps, p.utility_error) for p in curve if p.utility_error is not None]
    returns = [(p.steps, p.mean_return) for p in curve if p.mean_return is not None]
    return ("error of the utilities", errors) if errors else ("mean return", returns)


def stopped_short(solution: solution_pb2.Solution) -> bool:
    """Time is a budget for taking steps, but a plan that runs out of it is unfinished."""
    if solution.termination == solution_pb2.TERMINATION_TIME_LIMIT:
        return not solution.learning.curve
    finished = solution_pb2.TERMINATION_CONVERGED, solution_pb2.TERMINATION_BUDGET_SPENT
    return solution.termination not in finished
