"""Formulas: Python's expression syntax, parsed and never executed."""

import ast
import re
import warnings
from collections.abc import Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from certlm import limits
from certlm.core.arithmetic.rationals import to_rational
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import to_integer, to_integer_array
from certlm.modeling.tracing.masks import TracedMask
from certlm.modeling.tracing.registry import dispatch_operation
from certlm.modeling.tracing.traced_array import ComplexArray, TracedArray, create_pi, to_array, to_traced_array

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
_COMPARISONS = {
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def normalize_formula(text: str) -> str:
    """`text` on one line, without comments."""
    return " ".join(re.sub("#.*", "", text).split())


def evaluate_formula(text: str, names: Mapping[str, TracedArray]) -> Any:
    """The value of a formula: a rational if it is a plain number, and otherwise a TracedArray."""
    if len(text) <= limits.DIGITS and _PLAIN_NUMBER.fullmatch(text):
        return to_rational(text)
    formula = _Formula(text, names)
    return formula.evaluate_node(formula.tree)


def parse_constraints(text: str, names: Mapping[str, TracedArray]) -> list[TracedArray]:
    """For a chain of strict inequalities, the expressions that it says are positive."""
    formula = _Formula(text, names)
    tree = formula.tree
    if not (isinstance(tree, ast.Compare) and all(isinstance(operator, ast.Lt | ast.Gt) for operator in tree.ops)):
        raise InputError(f"{text!r:.60} is not a strict inequality; U is open, so use < or >")
    sides = pairwise(formula.evaluate_node(side) for side in (tree.left, *tree.comparators))
    return [a - b if isinstance(operator, ast.Gt) else b - a for operator, (a, b) in zip(tree.ops, sides, strict=True)]


class _Formula:
    def __init__(self, text: str, names: Mapping[str, TracedArray]) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise InputError(f"a formula has more than {limits.FORMULA_CHARACTERS} characters, which is the limit")
        if "^" in text:
            raise InputError("write powers with **, as in x**2, and not with ^")
        text = normalize_formula(text)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{text!r:.60} is not a formula: {getattr(error, 'msg', error)!s:.100}") from None
        except RecursionError, MemoryError:
            raise InputError("a formula is too long or nested too deeply; split it with lists or constants") from None
        self.source, self.names = text.encode(), names

    def get_source(self, tree: ast.expr) -> str:
        return self.source[tree.col_offset : tree.end_col_offset].decode()

    def evaluate_node(self, tree: ast.expr, depth: int = 0) -> Any:
        if depth > limits.NESTING:
            raise InputError(f"a formula is nested more than {limits.NESTING} deep, which is the limit")
        chain = []  # a + b + c + ... is long, not deep
        while isinstance(tree, ast.BinOp) and type(tree.op) in _OPERATORS:
            chain.append(tree)
            tree = tree.left
        result = self._evaluate_operand(tree, depth + 1)
        for link in reversed(chain):
            result = dispatch_operation(_OPERATORS[type(link.op)], result, self.evaluate_node(link.right, depth + 1))
        return result

    def _evaluate_operand(self, tree: ast.expr, depth: int) -> Any:
        match tree:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return to_traced_array(self.get_source(tree))
            case ast.Constant(value=complex()):
                return ComplexArray(0, self.get_source(tree)[:-1])
            case ast.Name() if self.get_source(tree) in self.names:  # tree.id is NFKC-normalized
                return self.names[self.get_source(tree)]
            case ast.Name(id="pi"):
                return create_pi()
            case ast.Name():
                known_names = ", ".join([*self.names, "pi"])
                raise InputError(f"unknown name {self.get_source(tree)!r:.40}; known here: {known_names:.200}")
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return dispatch_operation(_OPERATORS[type(operator)], self.evaluate_node(operand, depth))
            case ast.Compare(left=left, ops=operators, comparators=others) if (
                set(map(type, operators)) <= _COMPARISONS.keys()
            ):
                sides = pairwise(self.evaluate_node(side, depth) for side in (left, *others))
                masks = (dispatch_operation(_COMPARISONS[type(operator)], *next(sides)) for operator in operators)
                return reduce(partial(dispatch_operation, "logical_and"), masks)
            case ast.IfExp(test=condition, body=first, orelse=second):
                operands = (self.evaluate_node(operand, depth) for operand in (condition, first, second))
                return dispatch_operation("where", *operands)
            case ast.List(elts=entries):
                return to_array([self.evaluate_node(entry, depth) for entry in entries])
            case ast.Subscript(value=array, slice=key):
                return _index_array(self.evaluate_node(array, depth), self._evaluate_index(key, depth))
            case ast.Attribute(value=array, attr="T"):
                return self.evaluate_node(array, depth).T
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._evaluate_call(name, [self._evaluate_argument(argument, depth) for argument in arguments])
            case ast.Tuple():
                raise InputError(f"{self.get_source(tree)!r:.60}: lists take square brackets, and decimals a point")
            case ast.Call(func=ast.Attribute(attr=name)):
                raise InputError(f"{self.get_source(tree)!r:.60} is not supported in a formula; write {name:.40}(...)")
        raise InputError(f"{self.get_source(tree)!r:.60} is not supported in a formula")

    def _evaluate_argument(self, tree: ast.expr, depth: int) -> Any:
        if isinstance(tree, ast.List):  # kept as a list, as the parts given to concatenate may differ in length
            return [self.evaluate_node(entry, depth) for entry in tree.elts]
        if isinstance(tree, ast.Constant) and isinstance(tree.value, str):
            return tree.value
        return self.evaluate_node(tree, depth)

    def _evaluate_call(self, name: str, arguments: list[Any]) -> Any:
        try:
            return dispatch_operation(name, *arguments)
        except (TypeError, ValueError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"wrong arguments for {name}: {error!s:.200}") from None

    def _evaluate_index(self, tree: ast.expr | None, depth: int) -> Any:
        match tree:
            case None | ast.Constant(value=None):
                return None
            case ast.Tuple(elts=keys) if not any(isinstance(key, ast.Tuple) for key in keys):
                return tuple(self._evaluate_index(key, depth) for key in keys)
            case ast.Slice(lower=lower, upper=upper, step=step):
                bounds = [
                    None if bound is None else to_integer(self.evaluate_node(bound, depth))
                    for bound in (lower, upper, step)
                ]
                if bounds[2] == 0:
                    raise InputError("the step of a slice cannot be 0")
                return slice(*bounds)
        index = self.evaluate_node(tree, depth)
        if isinstance(index, TracedMask):
            raise InputError("a comparison cannot be an index in a formula; use where")
        return to_integer_array(index) if index.ndim == 1 else to_integer(index)


def _index_array(array: TracedArray, key: Any) -> Any:
    """A list of indices can multiply the size, so the result for its first entry is measured first."""
    keys = key if isinstance(key, tuple) else (key,)
    if lengths := [len(part) for part in keys if isinstance(part, np.ndarray)]:
        first = array[tuple(part[:1] if isinstance(part, np.ndarray) else part for part in keys)]
        check_size(first.size * max(lengths))
    return array[key]
