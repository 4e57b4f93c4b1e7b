"""What models and logs share: immutable arrays and labels, named by a hash of both."""

import hashlib
import json
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from mdpserve.arrays import ExperienceArrays, ModelArrays
from mdpserve.labels import Labels

Arrays = TypeVar("Arrays", ModelArrays, ExperienceArrays)


class Content(Generic[Arrays]):
    """Validated arrays and their labels. Two are equal when their ids are."""

    kind: ClassVar[str]
    unused_columns: tuple[str, ...] = ()
    """Of the table that it was read from. They are no part of the content."""

    def __init__(self, arrays: Arrays, states: Labels, actions: Labels) -> None:
        self._arrays: Arrays = arrays
        self._states, self._actions = states, actions

    @property
    def arrays(self) -> Arrays:
        """The numbers, which must not be written to."""
        return self._arrays

    @property
    def states(self) -> Labels:
        return self._states

    @property
    def actions(self) -> Labels:
        return self._actions

    def named_arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that are present, by field name."""
        return {name: array for name, array in vars(self._arrays).items() if array is not None}

    @property
    def id(self) -> str:
        """A name that depends on the content alone, the same in every process."""
        return f"{self.kind}-{self._digest}"

    @cached_property
    def _digest(self) -> str:
        arrays = self.named_arrays()
        labels = [each.texts or len(each) for each in (self._states, self._actions)]
        layout = [labels, {name: len(array) for name, array in arrays.items()}]
        digest = hashlib.sha256(json.dumps(layout).encode())
        for array in arrays.values():
            digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).data)
        return digest.hexdigest()[:32]

    @property
    def nbytes(self) -> int:
        """The size of the arrays and the labels' text."""
        labels = self._states.nbytes + self._actions.nbytes
        return labels + sum(array.nbytes for array in self.named_arrays().values())

    def __eq__(self, other: object) -> bool:
        return self.id == other.id if isinstance(other, Content) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)
