"""Formulas, evaluated on NumPy arrays of dual numbers."""

import ast
from fractions import Fraction
from functools import lru_cache, partial, reduce
from math import inf

import numpy as np

from tests.reference.dual import Dual, OutsideDomain, Unresolved
from tests.reference.matrix_functions import MATRIX_FUNCTIONS, convolve_cyclically
from tests.reference.special_functions import SPECIAL_FUNCTIONS

DERIVATIVES = {
    "exp": lambda mp, t: mp.exp(t),
    "log": lambda mp, t: 1 / t,
    "sqrt": lambda mp, t: 1 / (2 * mp.sqrt(t)),
    "sin": lambda mp, t: mp.cos(t),
    "cos": lambda mp, t: -mp.sin(t),
    "tan": lambda mp, t: mp.cos(t) ** -2,
    "sinh": lambda mp, t: mp.cosh(t),
    "cosh": lambda mp, t: mp.sinh(t),
    "tanh": lambda mp, t: mp.cosh(t) ** -2,
    "atan": lambda mp, t: 1 / (1 + t * t),
}
LARGEST_EXPONENT = 1 << 16  # towers of exponentials would exhaust the memory
LARGEST_SPECIAL_ARGUMENT = 100  # beyond it, mpmath is slow


@lru_cache(maxsize=256)
def parse_formula(text):
    source = f"({text}\n)"
    tree = ast.parse(source, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            node.value = Fraction(ast.get_source_segment(source, node))
    return tree


def map_elements(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def laplacian(*cells):
    lines = [m * m * (2 * np.eye(m - 1) - np.eye(m - 1, k=1) - np.eye(m - 1, k=-1)) for m in cells]
    if len(lines) == 1:
        return lines[0]
    return np.kron(lines[0], np.eye(len(lines[1]))) + np.kron(np.eye(len(lines[0])), lines[1])


class Evaluator:
    """`guards` collects every quantity that had to be positive or nonzero, the failing one included.

    An undefined element is NaN, as in NumPy, so it restricts the domain only if it reaches the output.
    """

    def __init__(self, mp, names):
        self.mp, self.names, self.guards = mp, names, []
        self.undefined = Dual(mp.nan)

    def to_duals(self, data):
        """A number, a formula, or nested lists of them."""
        if isinstance(data, list | tuple | np.ndarray):
            return np.array([self.to_duals(entry) for entry in data], dtype=object)
        if isinstance(data, str):
            return self.evaluate_node(parse_formula(data))
        return data if isinstance(data, Dual) else Dual(self.mp.convert(data))

    def evaluate_node(self, node):
        match node:
            case ast.Constant(value):
                return self.to_duals(value)
            case ast.Name(name):
                return Dual(+self.mp.pi) if name == "pi" else self.names[name]
            case ast.List(entries) | ast.Tuple(entries):
                return self.to_duals([self.evaluate_node(entry) for entry in entries])
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return -self.evaluate_node(operand) if isinstance(sign, ast.USub) else self.evaluate_node(operand)
            case ast.BinOp(left, operator, right):
                return self.apply_binary(type(operator), self.evaluate_node(left), self.evaluate_node(right))
            case ast.Subscript(array, index):
                return self.evaluate_node(array)[self.evaluate_index(index)]
            case ast.Call(ast.Name("concatenate"), [ast.List(parts) | ast.Tuple(parts)], []):
                return np.concatenate([np.atleast_1d(self.evaluate_node(part)) for part in parts])
            case ast.Call(ast.Name("laplacian"), cells, []):
                return self.to_duals(laplacian(*map(self.evaluate_index, cells)))
            case ast.Call(ast.Name(name), [operand], []) if name in DERIVATIVES:
                return map_elements(partial(self.apply_elementary, name), self.evaluate_node(operand))
            case ast.Call(ast.Name(name), [operand], []) if name in SPECIAL_FUNCTIONS:
                return map_elements(partial(self.apply_special, SPECIAL_FUNCTIONS[name]), self.evaluate_node(operand))
            case ast.Call(ast.Name("abs"), [operand], []):
                return map_elements(lambda a: self.select_piece(a, a, -a), self.evaluate_node(operand))
            case ast.Call(ast.Name("maximum" | "minimum" as name), [left, right], []):
                a, b = self.evaluate_node(left), self.evaluate_node(right)
                return map_elements(
                    self.select_piece, np.subtract(a, b) if name == "maximum" else np.subtract(b, a), a, b
                )
            case ast.Call(ast.Name("where"), [ast.Compare(left, [ast.Gt()], [right]), first, second], []):
                margin = np.subtract(self.evaluate_node(left), self.evaluate_node(right))
                return map_elements(self.select_piece, margin, self.evaluate_node(first), self.evaluate_node(second))
            case ast.Call(ast.Name("sum" | "cumsum" | "diag" as name), [operand], []):
                return self.to_duals(getattr(np, name)(self.evaluate_node(operand)))
            case ast.Call(ast.Name("convolve" | "solve" as name), [left, right], []):
                return (np.convolve if name == "convolve" else self.solve)(
                    self.evaluate_node(left), self.evaluate_node(right)
                )
            case ast.Call(ast.Name("inv" | "expm" | "det" as name), [operand], []):
                return MATRIX_FUNCTIONS[name](self, self.evaluate_node(operand))
            case ast.Call(ast.Name("matrix_power"), [operand, exponent], []):
                return reduce(np.matmul, [self.evaluate_node(operand)] * self.evaluate_index(exponent))
            case ast.Call(ast.Name("irfft"), [ast.BinOp(ast.Call(_, [left]), _, ast.Call(_, [right])), _], []):
                return convolve_cyclically(
                    self.evaluate_node(left), self.evaluate_node(right)
                )  # irfft(rfft(a) * rfft(b), n)
            case ast.Compare(first, signs, others):
                sides = [self.evaluate_node(side) for side in (first, *others)]
                for sign, left, right in zip(signs, sides, sides[1:], strict=False):
                    low, high = {ast.Lt: (left, right), ast.Gt: (right, left)}[type(sign)]
                    if not np.all(map_elements(self.is_positive, np.subtract(high, low))):
                        raise OutsideDomain
                return None
        raise ValueError(f"not a formula: {ast.dump(node)}")

    def evaluate_index(self, node):
        match node:
            case None | ast.Constant(None):
                return None
            case ast.Slice(lower, upper, step):
                return slice(self.evaluate_index(lower), self.evaluate_index(upper), self.evaluate_index(step))
            case ast.Tuple(entries):
                return tuple(map(self.evaluate_index, entries))
            case ast.List(entries):
                return list(map(self.evaluate_index, entries))
        return int(self.evaluate_node(node).value)

    def apply_binary(self, operator, left, right):
        if operator is ast.Pow:
            return map_elements(self.power, left, right)
        if operator is ast.Div:
            return np.multiply(left, map_elements(self.reciprocal, right))
        operations = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.MatMult: np.matmul}
        return operations[operator](left, right)

    def is_nonzero(self, a):
        self.guards.append(a)
        return a.value > 0 or a.value < 0

    def is_positive(self, a):
        return self.is_nonzero(a) and a.value > 0

    def require_defined(self, values):
        if any(self.mp.isnan(a.value) for a in np.ravel(values)):
            raise OutsideDomain

    def reciprocal(self, a):
        return a.apply_chain_rule(1 / a.value, -(a.value**-2)) if self.is_nonzero(a) else self.undefined

    def apply_elementary(self, name, a):
        if self.mp.isnan(a.value) or (name in ("log", "sqrt") and not self.is_positive(a)):
            return self.undefined
        if name == "tan":
            self.guards.append(self.apply_elementary("cos", a))
        size = abs(a.value) if name in ("exp", "sinh", "cosh", "tanh") else self.mp.mag(a.value)
        if size > LARGEST_EXPONENT:
            raise Unresolved
        return a.apply_chain_rule(getattr(self.mp, name)(a.value), DERIVATIVES[name](self.mp, a.value))

    def apply_special(self, function, a):
        margins = [a - self.to_duals(function.low)] if function.low > -inf else []
        margins += [self.to_duals(function.high) - a] if function.high < inf else []
        if self.mp.isnan(a.value) or not all(map(self.is_positive, margins)):
            return self.undefined
        if abs(a.value) > LARGEST_SPECIAL_ARGUMENT:
            raise Unresolved
        return a.apply_chain_rule(function.value(self.mp, a.value), function.derivative(self.mp, a.value))

    def select_piece(self, margin, first, second):
        """`first` if `margin` is positive. On a kink the reference claims nothing."""
        if self.mp.isnan(margin.value):
            return self.undefined
        if any(margin.partials.values()) and not self.is_nonzero(margin):
            raise Unresolved
        return first if margin.value > 0 else second

    def power(self, base, exponent):
        if exponent.partials or not self.mp.isint(exponent.value):
            if base.value == 0 and not any(base.partials.values()):  # a constant zero, such as a dose of 0
                return base if self.is_positive(exponent) else self.undefined
            return self.apply_elementary("exp", exponent * self.apply_elementary("log", base))
        k = int(exponent.value)
        if self.mp.isnan(base.value) or (k < 0 and not self.is_nonzero(base)):
            return self.undefined
        return base.apply_chain_rule(base.value**k, k * base.value ** (k - 1) if k else 0)

    def solve(self, matrix, vector):
        """Gaussian elimination, differentiated like any other arithmetic."""
        rows, size = np.column_stack([matrix, vector]), len(vector)
        for k in range(size):
            pivot = k + np.argmax([abs(a.value) for a in rows[k:, k]])
            rows[[k, pivot]] = rows[[pivot, k]]
            rows[k, k:] = rows[k, k:] * self.reciprocal(rows[k, k])
            for i in range(size):
                if i != k and (rows[i, k].value or rows[i, k].partials):
                    rows[i, k + 1 :] = rows[i, k + 1 :] - rows[k, k + 1 :] * rows[i, k]
        return rows[:, size]
