"""Models and logs that a server holds."""

from dataclasses import dataclass, field
from typing import TypeAlias

from mdpserve.experience import Experience
from mdpserve.model import Model


@dataclass(unsafe_hash=True)
class StoredModel:
    """Stands wherever a Model does. `StoredModel(id)` is enough in another process."""

    id: str
    content: Model | None = field(default=None, repr=False, compare=False)
    """Kept so that the model can be sent again if it expires."""


@dataclass(unsafe_hash=True)
class StoredExperience:
    """Stands wherever an Experience does."""

    id: str
    content: Experience | None = field(default=None, repr=False, compare=False)


AnyModel: TypeAlias = Model | StoredModel
Source: TypeAlias = Model | StoredModel | Experience | StoredExperience


def content_of(source: Source) -> Model | Experience | None:
    return source if isinstance(source, Model | Experience) else source.content
