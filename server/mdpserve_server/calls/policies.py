"""Publishing policies, and answering queries from memory."""

import hashlib
import json
import logging
import re
import secrets
import threading

from cachetools import LRUCache
from grpc import ServicerContext

from mdpserve.errors import Conflict, InvalidInput, LimitExceeded
from mdpserve.reports import optional, stopped_short
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1.published_pb2 import PolicyQuery
from mdpserve.wire.enums import get_word
from mdpserve.wire.solutions import Tables
from mdpserve_server.answers import fill_answer
from mdpserve_server.calls.jobs import page_size
from mdpserve_server.ids import resolve_solution
from mdpserve_server.settings import Settings
from mdpserve_worker.contents import read_tables
from mdpserve_worker.store import Store

log = logging.getLogger(__name__)

_NAME = re.compile(r"[\w./-]{1,256}", re.ASCII)


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"a policy's name is 1 to 256 ASCII letters, digits and `_.-/`, not {name[:80]!r}"
        )
    return name


class PolicyCalls:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        budget = settings.policy_memory
        # One that is larger than the budget takes all of it, rather than a reading for each query.
        self._ready: LRUCache[str, Tables] = LRUCache(budget, lambda t: min(t.nbytes, budget))
        self._ready_lock, self._reading_lock = threading.Lock(), threading.Lock()

    def _tables(self, solution_id: str) -> Tables:
        with self._ready_lock:
            tables = self._ready.get(solution_id)
        if tables is None:
            with self._reading_lock:  # a crowd that wants a new version reads it once
                with self._ready_lock:
                    tables = self._ready.get(solution_id)
                tables = tables or read_tables(self._store.objects.open(solution_id))
                with self._ready_lock:
                    self._ready[solution_id] = tables
        return tables

    def PublishPolicy(
        self, request: api.PublishPolicyRequest, _: ServicerContext
    ) -> api.PublishPolicyResponse:
        name = _checked_name(request.name)
        solution_id, _marks = resolve_solution(self._store, request.solution_id)
        tables = self._tables(solution_id)
        if "policy" not in tables.arrays:
            raise InvalidInput(f"{solution_id} is a simulation's result, which holds no policy")
        if stopped_short(tables.summary) and not request.allow_stopped_short:
            raise Conflict(
                f"{solution_id} stopped short ({get_word(tables.summary, 'termination')}); "
                "set allow_stopped_short to publish it anyway"
            )
        if_version = optional(request, "if_version")
        policy = self._store.policies.publish(name, solution_id, _digest(tables), if_version)
        log.info("policy published", extra={"policy": name, "version": policy.version})
        return api.PublishPolicyResponse(policy=policy)

    def QueryPolicies(
        self, request: api.QueryPoliciesRequest, _: ServicerContext
    ) -> api.QueryPoliciesResponse:
        queries, limit = list(request.queries), self._settings.max_query_states
        if (count := sum(len(query.states) or 1 for query in queries)) > limit:
            raise LimitExceeded(f"the query has {count:,} states, past the limit of {limit:,}")
        names = [_checked_name(query.name) for query in queries]
        utilities, q_values = request.include_utilities, request.include_q_values
        response = api.QueryPoliciesResponse()
        versions = self._store.policies.present_versions(names)
        for query, (version, solution_id) in zip(queries, versions, strict=True):
            tables = self._tables(solution_id)
            step = _step(query, tables, q_values)
            answers = response.policies.add(name=query.name, version=version).answers
            for label in query.states:
                answer, state = answers.add(state=label), tables.states.find_text(label)
                fill_answer(answer, tables, state, step, utilities=utilities, q_values=q_values)
        return response

    def GetPolicy(self, request: api.GetPolicyRequest, _: ServicerContext) -> api.GetPolicyResponse:
        return api.GetPolicyResponse(policy=self._store.policies.get(_checked_name(request.name)))

    def RollBackPolicy(
        self, request: api.RollBackPolicyRequest, _: ServicerContext
    ) -> api.RollBackPolicyResponse:
        policy = self._store.policies.roll_back(
            _checked_name(request.name),
            optional(request, "to_version"),
            optional(request, "if_version"),
            request.request_id[:256] or secrets.token_hex(16),
        )
        log.info("policy rolled back", extra={"policy": policy.name, "version": policy.version})
        return api.RollBackPolicyResponse(policy=policy)

    def ListPolicies(
        self, request: api.ListPoliciesRequest, _: ServicerContext
    ) -> api.ListPoliciesResponse:
        policies, token = self._store.policies.page(
            request.prefix, page_size(request.page_size), request.page_token
        )
        return api.ListPoliciesResponse(policies=policies, next_page_token=token)

    def DeletePolicy(
        self, request: api.DeletePolicyRequest, _: ServicerContext
    ) -> api.DeletePolicyResponse:
        self._store.policies.delete(_checked_name(request.name))
        log.info("policy deleted", extra={"policy": request.name})
        return api.DeletePolicyResponse()


def _step(query: PolicyQuery, tables: Tables, wants_q: bool) -> int:
    horizon = tables.summary.criterion.horizon
    if not horizon:
        return 0
    if not query.HasField("step") or query.step >= horizon:
        raise InvalidInput(
            f"policy {query.name!r} has a horizon of {horizon}, so it needs a step "
            f"from 0 to {horizon - 1}"
        )
    if wants_q and query.step >= tables.summary.q_table_steps:
        raise Conflict(f"policy {query.name!r} is too large to keep Q values past step 0")
    return query.step


def _digest(tables: Tables) -> str:
    """The same for two solutions that answer every query alike."""
    labels = [each.texts or len(each) for each in (tables.states, tables.actions)]
    digest = hashlib.sha256(json.dumps([labels, tables.summary.criterion.horizon]).encode())
    for name in sorted(tables.arrays):
        digest.update(name.encode())
        digest.update(tables.arrays[name].data)
    return digest.hexdigest()[:32]
