"""The entries of a sparse matrix under assembly, where an access costs as much as the entries that it touches."""

from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array, Indices
from certlm.core.graph.node import check_size
from certlm.modeling.operations.linear_algebra.terms import Components, create_matrix, sum_duplicates
from certlm.modeling.tracing.traced_array import AssignableArray, TracedArray, list_components
from certlm.modeling.tracing.values import contains_traced


class EntryTable:
    """Maps flat indices to slots of an array of values. Slot 0 is the zero of the entries that are not stored."""

    def __init__(self, components: Components) -> None:
        self.shape, self.slot_count = components[0].shape, 1
        self.slots: dict[int, int] = {}
        self.values = AssignableArray(np.zeros(64, float if len(components) == 1 else complex))
        for part, unit in zip(components, (1, 1j), strict=False):
            values, rows, columns = sum_duplicates(part).terms[0]
            slots = self._allocate_slots(rows * self.shape[1] + columns)
            array = TracedArray(values, slots.shape)
            self.values[slots] = array if unit == 1 else self.values[slots] + unit * array

    def _select_coordinates(self, key: Any) -> list[Array]:
        return [np.broadcast_to(axis, self.shape)[key] for axis in np.indices(self.shape, sparse=True)]

    def select_indices(self, key: Any, max_size: int) -> Indices | None:
        """The flat indices of one entry or of a block, for which dense and sparse indexing agree. Otherwise None."""
        rows, columns = self._select_coordinates(key)
        if rows.ndim not in (0, 2) or not 0 < rows.size <= max_size:
            return None
        return np.asarray(rows * self.shape[1] + columns)

    def _find_slots(self, indices: Indices) -> Indices:
        return np.array([self.slots.get(index, 0) for index in indices.ravel().tolist()]).reshape(indices.shape)

    def _allocate_slots(self, indices: Indices) -> Indices:
        for index in indices.ravel().tolist():
            if index not in self.slots:
                self.slots[index], self.slot_count = self.slot_count, self.slot_count + 1
        if self.slot_count > len(self.values):
            previous, self.values = self.values, AssignableArray(np.zeros(2 * self.slot_count, self.values.dtype))
            self.values[: len(previous)] = previous
        return self._find_slots(indices)

    def get_values(self, indices: Indices) -> Any:
        return self.values[self._find_slots(indices)[()]]

    def assign_values(self, key: Any, value: Any) -> None:
        rows, columns = self._select_coordinates(key)
        check_size(max(1, rows.size))
        indices = np.asarray(rows * self.shape[1] + columns)
        if np.ndim(value) > indices.ndim:  # a row or a column, given as a matrix
            value = np.reshape(value, indices.shape if np.size(value) > 1 else ())
        if not contains_traced(value):  # constant zeros, such as those of a cleared row, are not stored
            value = np.broadcast_to(value, indices.shape)
            if len(np.unique(indices)) == indices.size:
                for index in self.slots.keys() & indices[value == 0].tolist():
                    del self.slots[index]
                indices, value = indices[value != 0], value[value != 0]
        if indices.size:
            slots = self._allocate_slots(indices)
            self.values[slots[()]] = value

    def to_components(self) -> Components:
        indices = np.array(list(self.slots) or [0], np.intp)
        parts = list_components(self.get_values(indices))
        return tuple(create_matrix([(part.node, *np.divmod(indices, self.shape[1]))], self.shape) for part in parts)
