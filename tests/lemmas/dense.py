"""Small weighted vectors and operators, on rationals or on balls, and steps made from them."""

from collections import Counter
from dataclasses import dataclass, field, replace

from flint import arb, fmpq

from certlm_lemmas import Constants, Step, Verdict, alpha_bound, fejer_decrease, forcing_existence, range_bound
from certlm_lemmas.stopping_bound import check_step

CHECKERS = (range_bound.check, forcing_existence.check, fejer_decrease.check, alpha_bound.check, check_step)


def to_exact(value):
    return value if isinstance(value, arb) else fmpq(value)


def to_inexact_ball(value):
    """Return a ball of nonzero radius, so that dyadic data cannot decide a tie."""
    return arb(to_exact(value)) / 3 * 3 + (arb(1) / 3 - arb(1) / 3)


@dataclass
class DenseVector:
    entries: list
    weights: list

    def __add__(self, other):
        return DenseVector([a + b for a, b in zip(self.entries, other.entries, strict=True)], self.weights)

    def __sub__(self, other):
        return self + other.scaled(-1)

    def scaled(self, factor):
        return DenseVector([factor * a for a in self.entries], self.weights)

    def dot(self, other):
        return sum(w * a * b for w, a, b in zip(self.weights, self.entries, other.entries, strict=True))

    def squared_norm(self):
        return self.dot(self)


@dataclass
class DenseOperator:
    rows: list
    x_weights: list
    y_weights: list
    calls: Counter = field(default_factory=Counter)

    def apply(self, v):
        self.calls["apply"] += 1
        return DenseVector(
            [sum(a * b for a, b in zip(row, v.entries, strict=True)) for row in self.rows], self.y_weights
        )

    def adjoint(self, w):
        self.calls["adjoint"] += 1
        columns = zip(zip(*self.rows, strict=True), self.x_weights, strict=True)
        return DenseVector(
            [w.dot(DenseVector(column, self.y_weights)) / weight for column, weight in columns], self.x_weights
        )


def create_step(rows, convert=to_exact, x_weights=None, y_weights=None, alpha=None, **fields):
    """Create a step from integers or rational strings. A scalar is treated as a list of length 1."""

    def to_list(value):
        return value if isinstance(value, list) else [value]

    rows = [[convert(a) for a in to_list(row)] for row in to_list(rows)]
    x_weights = [fmpq(w) for w in x_weights or [1] * len(rows[0])]
    y_weights = [fmpq(w) for w in y_weights or [1] * len(rows)]
    spaces = {"h": x_weights, "e": x_weights, "r": y_weights, "noise": y_weights, "r_next": y_weights}
    for name in spaces.keys() & fields.keys():
        fields[name] = DenseVector([convert(a) for a in to_list(fields[name])], spaces[name])
    return Step(DenseOperator(rows, x_weights, y_weights), alpha=None if alpha is None else convert(alpha), **fields)


def create_base_step(convert=to_exact, **changes):
    """The first step for F(x) = x from x0 = 1, with x_true = 0 and no noise."""
    fields = {"rows": 1, "r": -1, "h": "-1/2", "alpha": 1, "e": 1, "noise": 0, "r_next": "-1/2"}
    return create_step(convert=convert, **{"norm_bound": Verdict.PROVED, **fields, **changes})


def create_weighted_step(convert=to_exact, **changes):
    """An exact forcing step in weighted spaces, with s = (3, 2) and R = 10. No inequality in it ties."""
    fields = {
        "rows": [["-3/2", "13/4"], [2, "-1/2"]],
        "x_weights": [2, "1/2"],
        "y_weights": [1, 4],
        "r": [8, 3],
        "h": [1, 2],
        "alpha": "23/4",
        "e": ["-12/5", "-7/2"],
        "noise": ["1/5", "-1/25"],
        "r_next": ["301/100", 2],
        "norm_bound": Verdict.PROVED,
    }
    return create_step(convert=convert, **{**fields, **changes})


def create_weighted_constants(**changes):
    return create_base_constants(**{"delta": "1/4", "M": 10, "e0": 5, "radius": 6, **changes})


def create_base_constants(**changes):
    values = {"sigma": "1/2", "tau": 5, "delta": "1/1000000", "c": "1/100", "M": 1, "e0": 1, "radius": 2} | changes
    proved_hypotheses = dict.fromkeys(["cone", "noise_bound", "ball_in_domain", "derivative_bound"], Verdict.PROVED)
    numbers = {name: fmpq(value) if type(value) in (int, str) else value for name, value in values.items()}
    return replace(Constants(fmpq(0), **proved_hypotheses), **numbers)


def get_link(check, name):
    return next(item for item in (*check.links, *check.premises) if item.name == name)


def get_names_with_verdict(verdict, links):
    return {item.name for item in links if item.verdict is verdict}
