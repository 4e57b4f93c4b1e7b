"""Named policies, and their answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from secrets import token_hex
from typing import NamedTuple

from mdpserve.calls.session import Session
from mdpserve.calls.transport import blocking
from mdpserve.errors import InvalidInput, UnknownState
from mdpserve.labels import Key, decode, encode, quoted
from mdpserve.v1 import published_pb2, solution_pb2


class PolicyVersion(NamedTuple):
    version: int
    solution_id: str
    publish_time: datetime


@dataclass(frozen=True)
class PolicyInfo:
    """A name, the version that answers for it, and the versions that it can roll back to."""

    name: str
    version: int
    versions: list[PolicyVersion]

    @staticmethod
    def from_proto(policy: published_pb2.PublishedPolicy) -> "PolicyInfo":
        versions = [
            PolicyVersion(each.version, each.solution_id, each.publish_time.ToDatetime(UTC))
            for each in policy.versions
        ]
        return PolicyInfo(policy.name, policy.version, versions)


class Answers:
    """One version's answers, each list in the order of the states asked."""

    def __init__(self, message: published_pb2.PolicyAnswers) -> None:
        self.name, self.version = message.name, message.version
        self._answers = message.answers

    @cached_property
    def actions(self) -> list[Key | None]:
        """None where the state is terminal, or unknown if that was allowed."""
        return [decode(each.action) if each.action else None for each in self._answers]

    @cached_property
    def unknown(self) -> list[Key]:
        """The states that the policy knows nothing about."""
        kind = solution_pb2.ANSWER_KIND_UNKNOWN
        return [decode(each.state) for each in self._answers if each.kind == kind]

    @cached_property
    def probabilities(self) -> list[dict[Key, float]]:
        return [
            _by_key(each.probabilities or ({each.action: 1.0} if each.action else {}))
            for each in self._answers
        ]

    @cached_property
    def utilities(self) -> list[float | None]:
        """None unless asked for with `utilities=True`."""
        return [each.utility if each.HasField("utility") else None for each in self._answers]

    @cached_property
    def q(self) -> list[dict[Key, float]]:
        """Empty unless asked for with `q=True`."""
        return [_by_key(each.q_values) for each in self._answers]

    def __repr__(self) -> str:
        return f"Answers({self.name!r}, version={self.version}, actions={self.actions[:10]})"


def _by_key(numbers: Mapping[str, float]) -> dict[Key, float]:
    return {decode(text): numbers[text] for text in sorted(numbers)}


async def query(
    session: Session,
    questions: Mapping[str, Iterable[Key]],
    *,
    step: int | None = None,
    utilities: bool = False,
    q: bool = False,
    allow_unknown: bool = False,
    timeout: float | None = None,
) -> dict[str, Answers]:
    queries = []
    for name, states in questions.items():
        if isinstance(states, str | int):
            raise InvalidInput(f"give a list of states, such as [{states!r}]")
        queries.append({"name": name, "states": list(map(encode, states)), "step": step})
    response = await session.call(
        "QueryPolicies", timeout, queries=queries, include_utilities=utilities, include_q_values=q
    )
    found = {policy.name: Answers(policy) for policy in response.policies}
    for answers in () if allow_unknown else found.values():
        if unknown := answers.unknown:
            raise UnknownState(
                f"policy {answers.name!r} (version {answers.version}) knows nothing about state "
                + quoted(encode(unknown[0]))
                + (f", nor {len(unknown) - 1:,} more" if unknown[1:] else "")
            )
    return found


class AsyncPublishedPolicy:
    """Whatever is published under a name at the time of each call."""

    def __init__(self, session: Session, name: str) -> None:
        self.name = name
        self._session = session

    async def query(
        self,
        states: Sequence[Key],
        *,
        step: int | None = None,
        utilities: bool = False,
        q: bool = False,
        allow_unknown: bool = False,
        timeout: float | None = None,
    ) -> Answers:
        """Raises UnknownState unless `allow_unknown`. A policy with a horizon needs the step."""
        options = {"utilities": utilities, "q": q, "allow_unknown": allow_unknown}
        found = await query(
            self._session, {self.name: states}, step=step, timeout=timeout, **options
        )
        return found[self.name]

    async def actions(
        self, states: Sequence[Key], *, step: int | None = None, timeout: float | None = None
    ) -> list[Key | None]:
        """Each state's action, or None where it is terminal."""
        return (await self.query(states, step=step, timeout=timeout)).actions

    async def action(
        self, state: Key, *, step: int | None = None, timeout: float | None = None
    ) -> Key | None:
        return (await self.actions([state], step=step, timeout=timeout))[0]

    async def info(self) -> PolicyInfo:
        return PolicyInfo.from_proto((await self._session.call("GetPolicy", name=self.name)).policy)

    async def roll_back(
        self, to_version: int | None = None, *, if_version: int | None = None
    ) -> PolicyInfo:
        """Serve a version that is kept; by default, the one before the present."""
        response = await self._session.call(
            "RollBackPolicy",
            name=self.name,
            to_version=to_version,
            if_version=if_version,
            request_id=token_hex(16),
        )
        return PolicyInfo.from_proto(response.policy)

    async def delete(self) -> None:
        await self._session.call("DeletePolicy", name=self.name)


class PublishedPolicy:
    """Whatever is published under a name at the time of each call."""

    def __init__(self, policy: AsyncPublishedPolicy) -> None:
        self.name = policy.name
        self._async = policy

    query = blocking(AsyncPublishedPolicy.query)
    actions = blocking(AsyncPublishedPolicy.actions)
    action = blocking(AsyncPublishedPolicy.action)
    info = blocking(AsyncPublishedPolicy.info)
    roll_back = blocking(AsyncPublishedPolicy.roll_back)
    delete = blocking(AsyncPublishedPolicy.delete)
