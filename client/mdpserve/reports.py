"""Plain values for what the service reports. The proto describes each field."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from mdpserve.v1 import service_pb2, solution_pb2

Report = TypeVar("Report")


@dataclass(frozen=True)
class CurvePoint:
    steps: int


@dataclass(frozen=True)
class LearningReport:
    learned_model_id: str


@dataclass(frozen=True)
class SimulationReport:
    experience_id: str


@dataclass(frozen=True)
class ServerInfo:
    version: str
    limits: dict[str, float]
    live_workers: int
    queued_jobs: int
    running_jobs: int

    @staticmethod
    def from_proto(info: service_pb2.GetServerInfoResponse) -> "ServerInfo":
        limits = {field.name: value for field, value in info.limits.ListFields()}
        load = info.live_workers, info.queued_jobs, info.running_jobs
        return ServerInfo(info.version, limits, *load)


def optional(message: Message, field: str) -> Any:
    """The field's value, or None if it is unset."""
    return getattr(message, field) if message.HasField(field) else None


def report(kind: type[Report], message: Message | None) -> Report | None:
    return None


def curve_of(points: Iterable[Message]) -> list[CurvePoint]:
    return []


def stopped_short(solution: solution_pb2.Solution) -> bool:
    """Time is a budget for learning, but a plan that runs out of it is unfinished."""
    if solution.termination == solution_pb2.TERMINATION_TIME_LIMIT:
        return not solution.HasField("learning")
    finished = solution_pb2.TERMINATION_CONVERGED, solution_pb2.TERMINATION_BUDGET_SPENT
    return solution.termination not in finished
