"""Solve and learn finite Markov decision processes."""

from mdpserve import examples
from mdpserve.async_client import AsyncClient
from mdpserve.client import Client
from mdpserve.errors import (
    Conflict,
    DeadlineExceeded,
    Error,
    InvalidInput,
    JobFailed,
    LimitExceeded,
    NoSolution,
    NotFound,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
    UnknownState,
)
from mdpserve.experience import Experience
from mdpserve.jobs import AsyncJob, Job, JobStatus
from mdpserve.launcher import local
from mdpserve.model import Model
from mdpserve.published import Answers, AsyncPublishedPolicy, PolicyInfo, PublishedPolicy
from mdpserve.solution import Solution
from mdpserve.stored import StoredExperience, StoredModel
from mdpserve.tasks import Evaluate, Learn, Simulate, Solve

__all__ = [
    "Answers",
    "AsyncClient",
    "AsyncJob",
    "AsyncPublishedPolicy",
    "Client",
    "Conflict",
    "DeadlineExceeded",
    "Error",
    "Evaluate",
    "Experience",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobStatus",
    "Learn",
    "LimitExceeded",
    "Model",
    "NoSolution",
    "NotFound",
    "PermissionDenied",
    "PolicyInfo",
    "PublishedPolicy",
    "Simulate",
    "Solution",
    "Solve",
    "StoredExperience",
    "StoredModel",
    "Unauthenticated",
    "Unavailable",
    "UnknownState",
    "examples",
    "local",
]
