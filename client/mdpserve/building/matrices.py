"""Dense and sparse matrices, read through the methods that scipy's have without importing it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, owners
from mdpserve.building.values import as_array, offsets_of
from mdpserve.validation.faults import invalid


def is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocsr")


@dataclass(frozen=True)
class SparseRows:
    """A matrix's nonzero entries, row by row, in memory of its own."""

    offsets: NDArray[Any]
    columns: NDArray[Any]
    values: Floats
    width: int

    @classmethod
    def of(cls, field: str, matrix: Any) -> Self:
        if not is_sparse(matrix):
            matrix = as_array(field, matrix)
        if matrix.ndim != 2:
            raise invalid(field, f"{field} must be a matrix, but its shape is {matrix.shape}")
        if is_sparse(matrix):
            rows = matrix.tocsr()
            count = rows.indptr[-1]
            values = as_array(field, rows.data[:count]).astype(np.float64)
            return cls(rows.indptr.copy(), rows.indices[:count].copy(), values, rows.shape[1])
        present = matrix != 0
        columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
        values = matrix[present].astype(np.float64, copy=False)
        return cls(offsets_of(present.sum(axis=1)), columns[present], values, matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.width

    def entries_of(self, field: str, matrix: Any) -> Floats:
        """What another matrix of this shape holds where this one has its entries."""
        matrix = matrix.tocsr() if is_sparse(matrix) else as_array(field, matrix)
        if matrix.shape != self.shape:
            raise invalid(field, f"{field} has shape {matrix.shape} where {self.shape} is needed")
        if not len(self.values):
            return np.zeros(0)
        entries = as_array(field, matrix[owners(self.offsets), self.columns]).ravel()
        return np.where(self.values == 0, 0.0, entries)

    def positions(self, rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The offsets that a selection of rows would have, and where its entries are now."""
        lengths = np.diff(self.offsets)[rows]
        offsets = offsets_of(lengths)
        entries = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        entries += np.arange(offsets[-1])
        return offsets, entries
