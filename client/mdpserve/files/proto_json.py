"""The JSON of the proto's Model and Experience messages, as any gRPC client would send it."""

import json
from collections import Counter
from pathlib import Path
from typing import IO, Any

from google.protobuf import json_format

from mdpserve.experience import Experience
from mdpserve.files.text import checked_utf8
from mdpserve.labels import composed, quoted, shown
from mdpserve.model import Model
from mdpserve.v1 import experience_pb2, model_pb2
from mdpserve.validation.faults import invalid
from mdpserve.validation.slips import lookalikes
from mdpserve.wire.experiences import experience_from_proto, experience_to_proto
from mdpserve.wire.models import model_from_proto, model_to_proto

MAX_BYTES = 2_000_000_000
"""A protobuf message holds under 2 GiB."""


def write_json(content: Model | Experience, file: IO[bytes]) -> None:
    if content.nbytes > MAX_BYTES:
        raise invalid("format", f"the {content.kind} is too large for JSON; use .npz")
    message = (
        model_to_proto(content) if isinstance(content, Model) else experience_to_proto(content)
    )
    text = json_format.MessageToJson(message, preserving_proto_field_name=True)
    file.write(f"{text}\n".encode())


def read_json(path: Path) -> Model | Experience:
    document = _parsed(checked_utf8(path.read_bytes()).decode("utf-8-sig"))
    packed = document.get("packed")
    keys = {*document, *(packed if isinstance(packed, dict) else ())}
    is_log = not keys.isdisjoint({"steps", "episode_offsets", "episodeOffsets"})
    message = experience_pb2.Experience() if is_log else model_pb2.Model()
    try:
        json_format.ParseDict(document, message)
    except (json_format.ParseError, TypeError, ValueError, OverflowError, SystemError) as error:
        raise invalid("file", shown(" ".join(str(error).split()), limit=400)) from None
    if not message.HasField("packed"):
        _compose_accents(message)
    if isinstance(message, model_pb2.Model):
        return model_from_proto(message)
    log = experience_from_proto(message)
    if message.steps:
        for field, labels in ("states", log.states), ("actions", log.actions):
            for one, other in lookalikes(labels):
                both = f"{quoted(labels.text(one))} and {quoted(labels.text(other))}"
                raise invalid(field, f"the {field} {both} look like one label typed in two ways")
    return log


def _compose_accents(message: model_pb2.Model | experience_pb2.Experience) -> None:
    """In the hand-typed form, as in a table, a label may have been typed on two systems."""
    message.states[:] = [composed(text) for text in message.states]
    message.actions[:] = [composed(text) for text in message.actions]
    rows: Any = message.transitions if isinstance(message, model_pb2.Model) else message.steps
    for row in rows:
        row.state, row.action = composed(row.state), composed(row.action)
        row.next_state = composed(row.next_state)


def _parsed(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise invalid("file", f"{where}: this is not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise invalid("file", f"this is not valid JSON: {shown(str(error), limit=200)}") from None
    if not isinstance(document, dict):
        raise invalid("file", 'the JSON must be {"transitions": [...]} or {"steps": [...]}')
    return document


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(members)
    if len(unique) < len(members):
        repeated = Counter(key for key, _ in members).most_common(1)[0][0]
        raise ValueError(f"the key '{repeated}' appears twice in one object")
    return unique
