"""Forward-mode derivatives."""


class OutsideDomain(Exception):
    """The point is not in U."""


class Unresolved(Exception):
    """The precision is too low, or the numbers are too large to go on."""


class Dual:
    """A value and its partial derivatives by index. A constant has none."""

    __slots__ = ("partials", "value")

    def __init__(self, value, partials=None):
        self.value, self.partials = value, partials or {}

    def apply_chain_rule(self, value, slope):
        return Dual(value, {i: slope * d for i, d in self.partials.items()})

    def __neg__(self):
        return Dual(-self.value, {i: -d for i, d in self.partials.items()})

    def __add__(self, other):
        shared = {i: self.partials[i] + d for i, d in other.partials.items() if i in self.partials}
        return Dual(self.value + other.value, self.partials | other.partials | shared)

    def __sub__(self, other):
        return self + -other

    def __mul__(self, other):
        product = self.apply_chain_rule(self.value * other.value, other.value)
        return product + other.apply_chain_rule(0, self.value) if other.partials else product
