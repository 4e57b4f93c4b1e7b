"""numpy's .npz archive: the arrays as they are in memory, with a header in JSON and no pickle."""

import json
from dataclasses import MISSING, fields
from pathlib import Path
from typing import IO, Any

import numpy as np

from mdpserve.arrays import ExperienceArrays, ModelArrays
from mdpserve.experience import Experience
from mdpserve.labels import Labels, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid

HEADER = "mdpserve"
VERSION = 1


def write_npz(content: Model | Experience, file: IO[bytes]) -> None:
    header = {
        "version": VERSION,
        "kind": content.kind,
        "states": content.states.texts or len(content.states),
        "actions": content.actions.texts or len(content.actions),
    }
    members: dict[str, Any] = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    members |= content.named_arrays()
    np.savez(file, **members)


def read_npz(path: Path) -> Model | Experience:
    members = _members(path)
    header = _header(members)
    del members[HEADER]
    is_model = header["kind"] == Model.kind
    expected = {f.name: f.default for f in fields(ModelArrays if is_model else ExperienceArrays)}
    for name in members.keys() - expected.keys():
        raise invalid("file", f"the archive has an unknown array, '{shown(name)}'")
    for name, default in expected.items():
        if default is MISSING and name not in members:
            raise invalid(name, f"the archive lacks the array '{name}'")
    labels = _labels(header, "states"), _labels(header, "actions")
    if is_model:
        return Model(ModelArrays(**members), *labels)
    return Experience(ExperienceArrays(**members), *labels)


def _members(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if HEADER in archive:
                    return dict(archive)
                names = shown(", ".join(archive), limit=200)
        except Exception as error:  # zipfile and numpy raise a dozen kinds for a damaged archive
            cause = shown(str(error), limit=200)
            raise invalid("file", f"this is not a readable .npz archive: {cause}") from None
    raise invalid(
        "file",
        f"this archive was not saved by mdpserve (it holds {names}); load it with numpy, and pass "
        "the arrays to Model.from_matrices or Experience.from_arrays",
    )


def _header(members: dict[str, Any]) -> dict[str, Any]:
    try:
        header: dict[str, Any] = json.loads(members[HEADER].tobytes())
        version, kind = header["version"], header.get("kind")
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise invalid("file", "the archive's header is damaged") from None
    if version != VERSION:
        raise invalid(
            "file",
            f"the archive has format version {shown(repr(version))}, and this release of mdpserve "
            f"reads version {VERSION}",
        )
    if kind not in (Model.kind, Experience.kind):
        raise invalid("file", f"the archive holds a {shown(repr(kind))}, not a model or a log")
    return header


def _labels(header: dict[str, Any], field: str) -> Labels:
    source = header.get(field)
    if isinstance(source, int) or (
        isinstance(source, list) and all(isinstance(text, str) for text in source)
    ):
        return Labels(source)
    raise invalid(field, f"the archive's {field} must be a count or a list of labels")
