"""The graph in plain mpmath, with derivatives by dual numbers. It shares no arithmetic with the proof."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

lazy from mpmath import MPContext

from certlm import limits
from certlm.core.graph import constants, definiteness, elementwise, indexing, linear, matrix_functions
from certlm.core.graph.complex_functions import ComplexFunction
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import Node, sort_topologically
from certlm.core.spaces.l2.space import TailBound
from certlm.errors import LimitExceededError, OutsideDomainError

Real = Any  # a number of the private mpmath context
Row = dict[int, Real]
_DUAL_COST = 8  # one term of a dual number takes about as long as this many plain products


class ReferenceFunction(NamedTuple):
    """`derivative` and `value` take the mpmath context and the argument."""

    derivative: Callable[[Any, Real], Real]
    is_defined: Callable[[Real], bool] = lambda u: True
    value: Callable[[Any, Real], Real] | None = None  # by default, the mpmath function of the same name


def _is_gamma_regular(u: Real) -> bool:
    return bool(u > 0 or u != int(u))


REFERENCE_FUNCTIONS = {
    "reciprocal": ReferenceFunction(lambda mp, u: -1 / u**2, lambda u: u != 0, lambda mp, u: 1 / u),
    "exp": ReferenceFunction(lambda mp, u: mp.exp(u)),
    "log": ReferenceFunction(lambda mp, u: 1 / u, lambda u: u > 0),
    "sqrt": ReferenceFunction(lambda mp, u: 1 / (2 * mp.sqrt(u)), lambda u: u >= 0),
    "sin": ReferenceFunction(lambda mp, u: mp.cos(u)),
    "cos": ReferenceFunction(lambda mp, u: -mp.sin(u)),
    "sinh": ReferenceFunction(lambda mp, u: mp.cosh(u)),
    "cosh": ReferenceFunction(lambda mp, u: mp.sinh(u)),
    "tanh": ReferenceFunction(lambda mp, u: mp.sech(u) ** 2),
    "atan": ReferenceFunction(lambda mp, u: 1 / (1 + u**2)),
    "asinh": ReferenceFunction(lambda mp, u: 1 / mp.hypot(1, u)),
    "erf": ReferenceFunction(lambda mp, u: 2 * mp.exp(-(u**2)) / mp.sqrt(mp.pi)),
    "erfc": ReferenceFunction(lambda mp, u: -2 * mp.exp(-(u**2)) / mp.sqrt(mp.pi)),
    "erfinv": ReferenceFunction(lambda mp, u: mp.exp(mp.erfinv(u) ** 2) * mp.sqrt(mp.pi) / 2, lambda u: abs(u) < 1),
    "gamma": ReferenceFunction(lambda mp, u: mp.gamma(u) * mp.digamma(u), _is_gamma_regular),
    "gammaln": ReferenceFunction(lambda mp, u: mp.digamma(u), _is_gamma_regular, lambda mp, u: mp.loggamma(u).real),
    "expi": ReferenceFunction(lambda mp, u: mp.exp(u) / u, lambda u: u != 0, lambda mp, u: mp.ei(u)),
    "sine_integral": ReferenceFunction(lambda mp, u: mp.sinc(u), value=lambda mp, u: mp.si(u)),
    "cosine_integral": ReferenceFunction(lambda mp, u: mp.cos(u) / u, lambda u: u != 0, lambda mp, u: mp.ci(abs(u))),
    "unit_step": ReferenceFunction(lambda mp, u: 0 / u, value=lambda mp, u: mp.mpf(int(u > 0))),
    "nearest_integer": ReferenceFunction(lambda mp, u: mp.zero, value=lambda mp, u: mp.nint(u)),
    "require_branch": ReferenceFunction(lambda mp, u: mp.zero, lambda u: u > 0, lambda mp, u: mp.zero),
}

# Functions of the mpmath context, the parameter and the argument. mpmath differentiates them numerically.
REFERENCE_FAMILIES: dict[str, Callable[[Any, Real, Real], Real]] = {
    "polygamma": lambda mp, order, u: mp.psi(int(order), u),
    "hyp0f1": lambda mp, parameter, u: mp.hyp0f1(parameter, u),
    "gammainc": lambda mp, shape, u: mp.gammainc(shape, 0, u, regularized=True),
    "gammaincc": lambda mp, shape, u: mp.gammainc(shape, u, regularized=True),
    "bessel_j": lambda mp, order, u: mp.besselj(order, u),
    "bessel_y": lambda mp, order, u: mp.bessely(order, u),
    "bessel_i": lambda mp, order, u: mp.besseli(order, u),
    "bessel_k": lambda mp, order, u: mp.besselk(order, u),
    "scaled_bessel_i": lambda mp, order, u: mp.besseli(order, u) * mp.exp(-u),
    "scaled_bessel_k": lambda mp, order, u: mp.besselk(order, u) * mp.exp(u),
}


class Dual(NamedTuple):
    value: Real
    partials: Row  # zeros are left out


class MpmathEvaluator:
    """One precision, in a context of its own, and a count of the work done."""

    def __init__(self, bits: int) -> None:
        self.mp, self.work = MPContext(), 0
        self.mp.prec, self.zero, self.one = bits, Dual(self.mp.zero, {}), Dual(self.mp.one, {})
        self.cache: dict[Node, list[Dual]] = {}

    def check_budget(self, products: int) -> None:
        if self.work + products > limits.CROSS_CHECK_PRODUCTS:
            raise LimitExceededError(f"it needs more than {limits.CROSS_CHECK_PRODUCTS} products, which is the limit")

    def add_work(self, products: int) -> None:
        self.check_budget(products)
        self.work += products

    def dot(self, left: Sequence[Real], right: Iterable[Real]) -> Real:
        self.add_work(len(left))
        return self.mp.fdot(left, right)

    def multiply_sparse(self, rows: Sequence[Row], vector: Sequence[Real]) -> list[Real]:
        return [self.dot(list(row.values()), map(vector.__getitem__, row)) for row in rows]

    def sum_products(self, pairs: Iterable[tuple[Dual, Dual]]) -> Dual:
        """The sum of the products of the pairs."""
        values, terms = [], defaultdict(list)
        for a, b in pairs:
            self.add_work(1 + _DUAL_COST * (len(a.partials) + len(b.partials)))
            values.append((a.value, b.value))
            for factor, other in ((a, b), (b, a)):
                for index, derivative in factor.partials.items():
                    terms[index].append((derivative, other.value))
        return Dual(self.mp.fdot(values), {index: self.mp.fdot(parts) for index, parts in terms.items()})

    def evaluate_values(self, root: Node) -> list[Real]:
        return [entry.value for entry in self.evaluate_duals(root)]

    def evaluate_duals(self, root: Node) -> list[Dual]:
        nodes = [node for node in sort_topologically([root]) if node not in self.cache]
        self.add_work(_DUAL_COST * sum(node.size for node in nodes))
        for node in nodes:
            self.cache[node] = self._evaluate_node(node, *(self.cache[operand] for operand in node.inputs))
        return self.cache[root]

    def _evaluate_node(self, node: Node, *inputs: list[Dual]) -> list[Dual]:
        match node:
            case constants.Constant():
                return [Dual(self._convert_number(entry), {}) for entry in node.values.tolist()]
            case constants.Pi():
                return [Dual(+self.mp.pi, {})]
            case TailBound() | definiteness.RequirePositiveDefinite():
                return [self.zero]
            case elementwise.Add():
                return [self._sum_duals(pair) for pair in _broadcast_pairs(*inputs)]
            case elementwise.Multiply():
                return [self.sum_products([pair]) for pair in _broadcast_pairs(*inputs)]
            case elementwise.Negate():
                return [self._apply_chain_rule(entry, -entry.value, -self.mp.one) for entry in inputs[0]]
            case ComplexFunction():
                return self._apply_complex_function(node, inputs[0])
            case ElementwiseFunction() if node.parameters is not None:
                parameter = self._convert_number(node.parameters[0])
                function = partial(REFERENCE_FAMILIES[node.name], self.mp, parameter)
                return [self._apply_family(node.name, function, entry) for entry in inputs[0]]
            case ElementwiseFunction():
                return [self._apply_function(node.name, entry) for entry in inputs[0]]
            case indexing.Gather():
                return [inputs[0][index] for index in node.indices]
            case indexing.Scatter():
                return [self._sum_duals(group) for group in _group_by_index(node.size, node.indices, inputs[0])]
            case indexing.Concatenate():
                return [entry for part in inputs for entry in part]
            case indexing.Cumsum():
                sums = [self.zero]
                for entry in inputs[0]:
                    sums.append(self._sum_duals([sums[-1], entry]))
                return sums[1:]
            case linear.MatrixProduct():
                (matrix, vector), (_, width) = inputs, node.shape
                rows = (
                    matrix[i::width] if node.transposed else matrix[i * width : (i + 1) * width]
                    for i in range(node.size)
                )
                return [self.sum_products(zip(row, vector, strict=True)) for row in rows]
            case linear.Convolve():
                a, b = inputs
                overlaps = (range(max(0, k + 1 - len(b)), min(k + 1, len(a))) for k in range(node.size))
                return [self.sum_products((a[i], b[k - i]) for i in overlap) for k, overlap in enumerate(overlaps)]
            case linear.Solve():
                return self._solve_system(self.assemble_matrix(node.size, node.terms, node.transposed), inputs[0])
            case matrix_functions.MatrixMultiply():
                (a, b), width = inputs, node.shape[1]
                return [
                    self.sum_products(zip(row, b[j::width], strict=True))
                    for row in batched(a, node.inner_size, strict=True)
                    for j in range(width)
                ]
            case matrix_functions.MatrixInverse():
                return self._invert_matrix(node.row_count, inputs[0])
            case matrix_functions.MatrixExponential():
                return self._exponentiate_matrix(node.row_count, inputs[0])
        raise NotImplementedError(type(node).__name__)

    def _convert_number(self, entry: Any) -> Real:
        return self.mp.mpf(entry) if isinstance(entry, float) else self.mp.mpf(int(entry.p)) / int(entry.q)

    def _sum_duals(self, entries: Iterable[Dual]) -> Dual:
        return self.sum_products((entry, self.one) for entry in entries)

    def _apply_chain_rule(self, entry: Dual, value: Real, derivative: Real) -> Dual:
        return Dual(value, self.sum_products([(entry, Dual(derivative, {}))]).partials)

    def _apply_function(self, name: str, entry: Dual) -> Dual:
        function, u = REFERENCE_FUNCTIONS[name], entry.value
        if function.is_defined(u):
            value = function.value(self.mp, u) if function.value else getattr(self.mp, name)(u)
            if not entry.partials:
                return Dual(value, {})
            with suppress(ZeroDivisionError):  # defined but not differentiable, as sqrt is at 0
                return self._apply_chain_rule(entry, value, function.derivative(self.mp, u))
        raise OutsideDomainError(f"the centre is outside the domain of {name}")

    def _apply_family(self, name: str, function: Callable[[Real], Real], entry: Dual) -> Dual:
        with suppress(ZeroDivisionError, ValueError):  # a pole
            value = function(entry.value)
            slope = self._differentiate_numerically(function, entry.value) if entry.partials else self.mp.zero
            if all(self.mp.isfinite(number) and not number.imag for number in (value, slope)):
                return self._apply_chain_rule(entry, value.real, slope.real)
        raise OutsideDomainError(f"the centre is outside the domain of {name}")

    def _differentiate_numerically(self, function: Callable[[Real], Real], point: Real) -> Real:
        """By a central difference at more than twice the precision, with a step relative to a small `point`."""
        scale = min(abs(point), 1) or 1
        return self.mp.diff(lambda offset: function(point + scale * offset), 0) / scale

    def _apply_complex_function(self, node: ComplexFunction, entries: list[Dual]) -> list[Dual]:
        def evaluate_point(z: Real) -> Real:
            if node.name == "wofz":
                with self.mp.extraprec(2 * max(0, self.mp.mag(z))):
                    return self.mp.exp(-(z**2)) * self.mp.erfc(-1j * z)
            return self.mp.psi(node.order - 1, z) if node.order else self.mp.loggamma(z)

        real_parts, imaginary_parts = [], []
        for real, imaginary in zip(entries[: node.size // 2], entries[node.size // 2 :], strict=True):
            point = self.mp.mpc(real.value, imaginary.value)
            value, slope = evaluate_point(point), self._differentiate_numerically(evaluate_point, point)
            a, b, negated_b = Dual(slope.real, {}), Dual(slope.imag, {}), Dual(-slope.imag, {})
            real_parts.append(Dual(value.real, self.sum_products([(real, a), (imaginary, negated_b)]).partials))
            imaginary_parts.append(Dual(value.imag, self.sum_products([(real, b), (imaginary, a)]).partials))
        return real_parts + imaginary_parts

    def assemble_matrix(
        self, size: int, terms: Sequence[linear.SparseTerm], transposed: bool = False
    ) -> list[dict[int, Dual]]:
        matrix: list[dict[int, Dual]] = [{} for _ in range(size)]
        for values, rows, columns in terms:
            indices = (columns, rows) if transposed else (rows, columns)
            for entry, i, j in zip(self.evaluate_duals(values), indices[0].tolist(), indices[1].tolist(), strict=True):
                matrix[i][j] = self._sum_duals([matrix[i].get(j, self.zero), entry])
        return matrix

    def _invert_matrix(self, size: int, entries: list[Dual]) -> list[Dual]:
        """Row i of the inverse solves the transposed system for unit vector i."""
        transposed = [dict(enumerate(entries[j::size])) for j in range(size)]
        unit_vectors = ([self.one if i == j else self.zero for j in range(size)] for i in range(size))
        return [entry for unit in unit_vectors for entry in self._solve_system(transposed, unit)]

    def _exponentiate_matrix(self, size: int, entries: list[Dual]) -> list[Dual]:
        """The derivative along E is the upper right block of the exponential of [[A, E], [0, A]]."""
        indices = {index for entry in entries for index in entry.partials}
        self.add_work((1 + 8 * len(indices)) * size**3 * 2 * int(self.mp.prec**0.5))
        block = self.mp.zeros(2 * size)
        matrix = self.mp.matrix([[entry.value for entry in row] for row in batched(entries, size, strict=True)])
        block[:size, :size] = block[size:, size:] = matrix
        results = [Dual(value, {}) for value in self.mp.expm(matrix)]
        for index in indices:
            for position, entry in enumerate(entries):
                block[position // size, size + position % size] = entry.partials.get(index, 0)
            for result, derivative in zip(results, self.mp.expm(block)[:size, size:], strict=True):
                result.partials[index] = derivative
        return results

    def _solve_system(self, matrix: list[dict[int, Dual]], right: list[Dual]) -> list[Dual]:
        """S u = b gives S du = db - dS u."""
        factors = SparseLU(self, matrix)
        negated = [Dual(-u, {}) for u in factors.solve_values([entry.value for entry in right])]
        defects = (
            self.sum_products([(b, self.one), *((entry, negated[j]) for j, entry in row.items())])
            for b, row in zip(right, matrix, strict=True)
        )
        return factors.solve([Dual(b.value, defect.partials) for b, defect in zip(right, defects, strict=True)])


class SparseLU:
    """Gaussian elimination with row pivoting on the values of a sparse matrix."""

    def __init__(self, evaluator: MpmathEvaluator, matrix: list[dict[int, Dual]]) -> None:
        self.evaluator = evaluator
        rows = [{j: entry.value for j, entry in row.items()} for row in matrix]
        column_rows = _group_by_index(
            len(rows), [j for row in rows for j in row], [i for i, row in enumerate(rows) for _ in row]
        )
        self.lower: list[dict[int, Dual]] = [{} for _ in rows]
        self.pivots: dict[int, tuple[Dual, dict[int, Dual]]] = {}  # by row, in the order of the columns
        for column, row_indices in enumerate(column_rows):
            candidates = {i: rows[i].pop(column) for i in row_indices if i not in self.pivots}
            if not any(candidates.values()):
                raise OutsideDomainError("the matrix of a solve is singular at the centre")
            pivot_row = max(candidates.items(), key=lambda item: abs(item[1]))[0]
            pivot, remainder = candidates.pop(pivot_row), rows[pivot_row]
            self.pivots[pivot_row] = (
                Dual(1 / pivot, {}),
                {j: Dual(-entry / pivot, {}) for j, entry in remainder.items()},
            )
            evaluator.add_work(3 * len(candidates) * len(remainder))
            for i, candidate in candidates.items():
                self.lower[i][column] = Dual(factor := -candidate / pivot, {})
                for j, entry in remainder.items():
                    if j not in rows[i]:
                        column_rows[j].append(i)
                    rows[i][j] = rows[i].get(j, 0) + factor * entry

    def solve(self, right: list[Dual]) -> list[Dual]:
        sum_products, one = self.evaluator.sum_products, self.evaluator.one
        u: list[Dual] = []
        for i in self.pivots:
            u.append(sum_products([(right[i], one), *((u[j], factor) for j, factor in self.lower[i].items())]))
        for column, (scale, remainder) in reversed(list(enumerate(self.pivots.values()))):
            u[column] = sum_products([(u[column], scale), *((u[j], factor) for j, factor in remainder.items())])
        return u

    def solve_values(self, right: Sequence[Real]) -> list[Real]:
        return [entry.value for entry in self.solve([Dual(value, {}) for value in right])]


def _broadcast_pairs(left: list[Dual], right: list[Dual]) -> Iterable[tuple[Dual, Dual]]:
    size = max(len(left), len(right))
    return zip(left * (size // len(left)), right * (size // len(right)), strict=True)


def _group_by_index(size: int, indices: Iterable[Any], entries: Iterable[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = [[] for _ in range(size)]
    for index, entry in zip(indices, entries, strict=True):
        groups[index].append(entry)
    return groups
