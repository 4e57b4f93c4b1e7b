"""The server as a client with only the proto meets it, careless or hostile."""

import random

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from mdpserve.v1 import model_pb2
from mdpserve.v1 import service_pb2 as api
from mdpserve.wire.models import model_to_proto
from tests.deployment import is_serving, stub
from tests.models import case, machine

REFUSALS = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.fixture(scope="module")
def raw(server_address):
    return stub(server_address)


def solve_request(*rows, **criterion):
    names = "state", "action", "nextState", "probability", "reward"
    transitions = [dict(zip(names, row, strict=True)) for row in rows]
    task = {"model": {"transitions": transitions}, "criterion": criterion}
    return ParseDict({"task": task}, api.SolveRequest())


def refusal(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    return caught.value


def test_labelled_in_labelled_out(raw):
    request = solve_request(("007", "go", "NA", None, 2), ("NA", "go", "7", 1, 4), horizon=2)
    answers = raw.Solve(request).solution.answers
    assert [(a.step, a.state, a.action, a.utility, dict(a.q_values)) for a in answers[:4]] == [
        (0, "007", "go", 6, {"go": 6}),
        (0, "NA", "go", 4, {"go": 4}),
        (0, "7", "", 0, {}),
        (1, "007", "go", 2, {"go": 2}),
    ]


def test_a_bad_model_gets_a_status_with_details_of_bounded_size(raw):
    rows = [(f"é{n}" * 150, "ship", "end", 0.9, 1) for n in range(300)]
    error = refusal(raw.Solve, solve_request(("depot", "ship", "end", 0.7, 1), *rows, discount=1))
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert all(word in error.details() for word in ("depot", "ship", "0.7"))
    info, request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    details = rpc_status.from_call(error).details
    assert details[0].Unpack(info)
    assert details[1].Unpack(request)
    assert (info.reason, len(request.field_violations)) == ("INVALID_INPUT", 10)


def test_an_option_from_a_newer_release_is_refused(raw):
    request = solve_request(("a", "go", "b", 1, 1), discount=1)
    request.task.MergeFromString(b"\xf8\x06\x01")
    assert "too old" in refusal(raw.Solve, request).details()


@pytest.mark.parametrize("model_id", ["", "model-x y", "solution-" + "0" * 32, "model-" + "0" * 32])
def test_an_id_of_the_wrong_kind_is_not_found(raw, model_id):
    request = api.SolveRequest(task={"model_id": model_id, "criterion": {"discount": 1}})
    assert refusal(raw.Solve, request).code() == grpc.StatusCode.NOT_FOUND


def test_typed_rows_and_packed_arrays_make_the_same_model(raw):
    rows = [
        model_pb2.Transition(state=s, action=a, next_state=t, probability=p, reward=r)
        for s, a, t, p, r in machine().to_frame().rows()
    ]
    parts = (api.UploadModelRequest(part={"transitions": [row]}) for row in rows)
    assert raw.UploadModel(parts).info.id == machine().id


def mutated(packed, rng):
    """The same arrays with one thing wrong, or at least different."""
    field, value = rng.choice(packed.ListFields())
    if isinstance(value, int):
        value = rng.choice([0, 1, value - 1, value + 1, 2**31 - 1, 2**32 + value, 2**63])
    elif rng.random() < 0.3:
        value = rng.choice([b"", value[:-1], value[:-8], value + value[-8:], value[::-1]])
    else:
        is_index = field.name.endswith(("offsets", "actions", "states"))
        array = np.frombuffer(value, "<i4" if is_index else "<f8").copy()
        wild = [-1, -(2**31), 2**31 - 1, 0, 11, 97] if is_index else [np.nan, np.inf, -1, 1e308, 0]
        array[rng.randrange(len(array))] = rng.choice(wild)
        value = array.tobytes()
    setattr(packed, field.name, value)


def in_pieces(message, rng):
    """Parts cut at random, then perhaps one dropped, repeated or moved."""
    parts = [model_pb2.Model(states=message.states, actions=message.actions)]
    for field, value in message.packed.ListFields():
        if isinstance(value, int):
            setattr(parts[0].packed, field.name, value)
        else:
            cut = rng.randrange(len(value) + 1)
            parts += [model_pb2.Model(packed={field.name: v}) for v in (value[:cut], value[cut:])]
    for _ in range(rng.randrange(2)):
        taken = parts.pop(rng.randrange(len(parts)))
        for _ in range(rng.randrange(3)):
            parts.insert(rng.randrange(len(parts) + 1), taken)
    return [api.UploadModelRequest(part=part) for part in parts]


def test_malformed_arrays_and_streams_are_refused_or_solved(raw, server_address):
    rng, outcomes = random.Random(1), {"refused": 0, "solved": 0}
    for _ in range(600):
        message = model_to_proto(case("aima_4x3_4e"))
        for _ in range(rng.randrange(3)):
            mutated(message.packed, rng)
        try:
            stored = raw.UploadModel(iter(in_pieces(message, rng))).info
            task = {"model_id": stored.id, "criterion": {"discount": 0.9}}
            solution = raw.Solve(api.SolveRequest(task=task)).solution
        except grpc.RpcError as error:
            code = error.code(), error.details()
        else:
            code = None
            assert all(np.isfinite(answer.utility) for answer in solution.answers)
        assert code is None or code[0] in REFUSALS, code
        outcomes["refused" if code else "solved"] += 1
    assert min(outcomes.values()) > 50
    assert is_serving(server_address)


def test_damaged_bytes_never_cause_an_internal_error(server_address):
    rng = random.Random(2)
    task = {"model": model_to_proto(machine()), "criterion": {"horizon": 2}, "time_limit": 1}
    inputs = {"policy": {"packed_actions": bytes(12)}, "final_rewards": {"packed": bytes(24)}}
    sound = api.EvaluateRequest(task=task | inputs).SerializeToString()
    codes = set()
    with grpc.insecure_channel(server_address) as channel:
        call = channel.unary_unary("/mdpserve.v1.MdpService/Evaluate")
        for _ in range(1000):
            damaged = bytearray(sound)
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
            try:
                call(bytes(damaged))
            except grpc.RpcError as error:
                codes.add(error.code())
    assert grpc.StatusCode.INVALID_ARGUMENT in codes
    assert codes <= {*REFUSALS, grpc.StatusCode.NOT_FOUND}
