"""Mutation operators, and source instrumentation that selects one mutant at run time."""

import ast
import copy
from ast import unparse
from collections import Counter
from typing import NamedTuple

FLIPPED = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
OPPOSITES = {"min": "max", "minimum": "maximum", "lower": "upper", "abs_lower": "abs_upper", "less": "greater"}
OPPOSITES |= {"less_equal": "greater_equal", "equal": "not_equal"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}
BUILTIN_NAMES = {"min", "max"}
COMPARISON_FUNCTIONS = {"check_less", "check_less_equal"}
UNION_METHOD = "union"
UNDECIDED_ERROR = "UndecidedError"
MATCHED_NAMES = {*OPPOSITES, *BUILTIN_NAMES, *COMPARISON_FUNCTIONS, UNION_METHOD, UNDECIDED_ERROR}


class Mutant(NamedTuple):
    path: str
    line: int
    description: str  # includes the function but no line number, so that it is stable under unrelated edits

    @property
    def name(self):
        return f"{self.path} {self.description}"


def is_sum(node):
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


def replace_fields(node, **fields):
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def generate_mutations(node):
    """Yield the description and the replacement node of each mutation of `node`."""
    match node:
        case ast.Compare(ops=operators):
            for i, operator in enumerate(operators):
                if type(operator) in FLIPPED:
                    flipped = [*operators[:i], FLIPPED[type(operator)](), *operators[i + 1 :]]
                    yield f"flip {unparse(node)}", replace_fields(node, ops=flipped)
        case ast.Call(func=ast.Name(id=function), args=[name, statement, left, right, *rest]) if (
            function in COMPARISON_FUNCTIONS
        ):
            yield f"flip {unparse(statement)}", replace_fields(node, args=[name, statement, right, left, *rest])
        case ast.Attribute(attr=identifier, ctx=ast.Load()) if identifier in OPPOSITES:
            yield f"flip {unparse(node)}", replace_fields(node, attr=OPPOSITES[identifier])
        case ast.Name(id=identifier, ctx=ast.Load()) if identifier in BUILTIN_NAMES:
            yield f"flip {identifier}", replace_fields(node, id=OPPOSITES[identifier])
        case ast.BinOp(left=left, op=operator, right=right) if is_sum(node):
            yield f"drop {unparse(right)} after {unparse(left.right if is_sum(left) else left)}", left
            if not is_sum(left):
                rest = right if isinstance(operator, ast.Add) else ast.UnaryOp(ast.USub(), right)
                yield f"drop {unparse(left)} before {unparse(right)}", rest
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[ast.Starred(pair)]) if method == UNION_METHOD:
            for index in range(2 if isinstance(owner, ast.Name) else 0):  # arb.union(*pair), not set().union(*sets)
                yield f"drop element {index} of {unparse(pair)}", ast.Subscript(pair, ast.Constant(1 - index))
        case ast.Call(func=ast.Attribute(value=first, attr=method), args=[second]) if method == UNION_METHOD:
            yield f"drop {unparse(second)} from a union", first
            yield f"drop {unparse(first)} from a union", second
        case ast.Raise(exc=ast.Call(func=ast.Name(id=error))) if error == UNDECIDED_ERROR:
            yield f"drop {unparse(node)}", ast.Pass()
        case ast.AugAssign():
            yield f"drop {unparse(node)}", ast.Pass()


class Instrumenter(ast.NodeTransformer):
    def __init__(self, path):
        self.path, self.scope, self.mutants, self.occurrence_counts = path, [], [], Counter()

    def visit(self, node):
        if isinstance(node, ast.JoinedStr | ast.pattern):  # messages, and syntax that allows no conditional expression
            return node
        mutations = list(generate_mutations(copy.deepcopy(node) if isinstance(node, ast.expr) else node))
        outer_scope = self.scope
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            self.scope = [*outer_scope, node.name]
        result, self.scope = self.generic_visit(node), outer_scope
        for description, replacement in mutations:
            test = ast.Call(
                ast.Name("_is_active", ast.Load()), [ast.Constant(self.register_mutant(node, description))], []
            )
            result = (
                ast.IfExp(test, replacement, result)
                if isinstance(node, ast.expr)
                else ast.If(test, [replacement], [result])
            )
        return result

    def register_mutant(self, node, summary):
        description = f"{'.'.join(self.scope) or 'module'}: {summary[:70].rstrip()}"
        self.occurrence_counts[description] += 1
        if self.occurrence_counts[description] > 1:
            description += f" ({self.occurrence_counts[description]})"
        self.mutants.append(Mutant(self.path, node.lineno, description))
        return self.mutants[-1].name


def instrument_source(path, source):
    """Return `source` with a conditional at each mutation site, and the list of mutants."""
    instrumenter = Instrumenter(path)
    tree = instrumenter.visit(ast.parse(source))
    futures = [i for i, node in enumerate(tree.body, 1) if getattr(node, "module", None) == "__future__"]
    tree.body.insert(
        max(futures, default=0), ast.parse("from tests.mutants.switch import is_active as _is_active").body[0]
    )
    return unparse(ast.fix_missing_locations(tree)), instrumenter.mutants
