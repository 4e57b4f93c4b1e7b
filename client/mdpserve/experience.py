"""Logged steps to learn from."""

from mdpserve.arrays import ExperienceArrays
from mdpserve.content import Content
from mdpserve.labels import Labels
from mdpserve.validation.logs import canonical_log


class Experience(Content[ExperienceArrays]):
    """An immutable, validated log of episodes."""

    kind = "log"

    def __init__(self, arrays: ExperienceArrays, states: Labels, actions: Labels) -> None:
        """Validate the arrays and keep them, without a copy: the caller gives them up."""
        super().__init__(*canonical_log(arrays, states, actions))
