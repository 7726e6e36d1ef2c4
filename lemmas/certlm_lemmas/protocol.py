"""The vector and operator interfaces that the checkers require."""

from typing import Protocol, Self

from certlm_lemmas.numbers import Number


class Vector(Protocol):
    """An element of a real Hilbert space, or an enclosure of one. Inner products include the space's weights."""

    def __add__(self, other: Self, /) -> Self: ...

    def __sub__(self, other: Self, /) -> Self: ...

    def scaled(self, factor: Number, /) -> Self: ...

    def dot(self, other: Self, /) -> Number: ...

    def squared_norm(self) -> Number:
        """A ball may extend below 0."""


class Operator[V: Vector](Protocol):
    def apply(self, vector: V, /) -> V: ...

    def adjoint(self, vector: V, /) -> V:
        """The Hilbert adjoint: in weighted spaces this is not the transpose."""
