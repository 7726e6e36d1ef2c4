"""Envelopes against mpmath, term by term."""

import random

import mpmath as mp
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Cumsum
from certlm.core.spaces.l2.asymptotics import (
    FLAT,
    LINEAR,
    AsymptoticTerm,
    Envelope,
    Growth,
    K,
    TailBoundEvaluator,
    create_constant_envelope,
)
from certlm.errors import InputError, UndecidedError
from certlm.modeling.compilation import formula_parser
from certlm.modeling.compilation.l2_terms import create_term_variables, to_term_graph

FUNCTIONS = ["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh", "atan"]
LEAVES = ["k", "x", "(1/k)", "(2**-k)", "log(k)", "(k - 20)", "(k**-1.25)", "(3 + x)", "(k + 1)", "(-k)", "(2 + 0*k)"]


@pytest.fixture(autouse=True)
def set_test_precision():
    with use_precision(64), mp.workprec(300):
        yield


def parse_term_graph(formula):
    return to_term_graph(formula_parser.evaluate_formula(formula, create_term_variables("x", "k")))


def evaluate_reference(formula, k, x=0):
    return eval(formula, {name: getattr(mp, name) for name in FUNCTIONS} | {"k": mp.mpf(k), "x": mp.mpf(x)})


def to_mpf(point):
    return mp.ldexp(*map(int, point.man_exp()))


def evaluate_term(term, k):
    rate, power, logs = (mp.mpf(int(part.p)) / int(part.q) for part in term.growth)
    return to_mpf(term.c) * mp.exp(rate * k) * mp.mpf(k) ** power * mp.log(k) ** logs


def generate_formula(rng, depth):
    if not depth:
        return rng.choice(LEAVES)
    if rng.random() < 0.45:
        return f"{rng.choice(FUNCTIONS)}({generate_formula(rng, depth - 1)})"
    return f"({generate_formula(rng, depth - 1)} {rng.choice('+-*/')} {generate_formula(rng, rng.randrange(depth))})"


def test_envelopes_enclose_random_formulas():
    rng, bounded_count = random.Random(1), 0
    for _ in range(1500):
        formula, head = generate_formula(rng, rng.randint(1, 3)), rng.choice([2, 5, 40])
        try:
            low, high = TailBoundEvaluator(head).compute_envelope(
                parse_term_graph(formula), create_constant_envelope(arb(0.25, 0.5))
            )
        except UndecidedError, InputError:
            continue
        bounded_count += 1
        for k in (head + 1, head + 2, 2 * head + 3, 10 * head, 1000):
            value = evaluate_reference(formula, k, rng.choice([-0.25, 0.1, 0.75]))
            rounding = abs(value) * mp.mpf(2) ** -200  # of the reference
            assert evaluate_term(low, k) <= value + rounding, (formula, head, k)
            assert value - rounding <= evaluate_term(high, k), (formula, head, k)
    assert bounded_count > 900


@pytest.mark.parametrize(
    ("formula", "head", "max_ratio"),
    [
        ("1/k", 16, 1.001),
        ("k**-4", 16, 1.01),
        ("2**-k", 2, 1.001),
        ("k**3 * 2**-k", 16, 1.01),
        ("1 / (1 + 2**k)", 16, 1.001),
        ("1 / cosh(k)", 16, 1.001),
        ("exp(-k**2)", 4, 1.001),
        ("k**-k", 8, 1.01),
        ("sin(1/k)", 16, 1.01),
        ("3/k - 2/k", 16, 1.001),
        ("log(k) / k**2", 100, 1.1),
        ("1 / sqrt(k**4 + k)", 16, 1.01),
    ],
)
def test_norm_bounds_are_tight(formula, head, max_ratio):
    evaluator = TailBoundEvaluator(head)
    norm = to_mpf(evaluator.bound_norm(evaluator.compute_envelope(parse_term_graph(formula))))
    with mp.workprec(80):
        squares = mp.fsum(evaluate_reference(formula, k) ** 2 for k in range(head + 1, 1000))
        reference = mp.sqrt(
            squares + mp.quad(lambda k: evaluate_reference(formula, k) ** 2, [1000, 10**4, 10**5, 10**6, 10**7])
        )
    assert reference <= norm <= max_ratio * reference


def test_supremum_after_first_tail_index_is_bounded():
    evaluator = TailBoundEvaluator(2)
    bound = to_mpf(evaluator.bound_supremum(evaluator.compute_envelope(parse_term_graph("k**10 * 2**-k"))))
    assert 1 <= bound / max(mp.mpf(k) ** 10 / 2**k for k in range(3, 100)) < 1.01


@pytest.mark.parametrize("formula", ["k**-0.5", "1/log(k)", "sin(k)", "1.001**k / k**9", "1/(k - 30)", "log(40 - k)"])
def test_divergent_or_undefined_sequence_has_no_norm_bound(formula):
    evaluator = TailBoundEvaluator(16)
    with pytest.raises(UndecidedError):
        evaluator.bound_norm(evaluator.compute_envelope(parse_term_graph(formula)))


@pytest.mark.parametrize("formula", ["k", "exp(k)", "log(k)", "-exp(k) / k"])
def test_unbounded_sequence_has_no_supremum(formula):
    evaluator = TailBoundEvaluator(16)
    with pytest.raises(UndecidedError):
        evaluator.bound_supremum(evaluator.compute_envelope(parse_term_graph(formula)))


def test_non_finite_or_undefined_constant_has_no_envelope():
    with pytest.raises(UndecidedError):
        create_constant_envelope(arb("nan"))
    with pytest.raises(UndecidedError):
        TailBoundEvaluator(2).compute_envelope(Add(K, ElementwiseFunction("log", create_scalar(-1))))


def test_bounded_function_of_unbounded_term_is_bounded():
    evaluator = TailBoundEvaluator(16)
    assert 1 <= evaluator.bound_supremum(evaluator.compute_envelope(parse_term_graph("sin(k)"))) < 1.001


def test_product_of_positive_terms_is_positive():
    envelope = Envelope(AsymptoticTerm(arb(1)), AsymptoticTerm(arb(1), LINEAR))
    assert TailBoundEvaluator(2).multiply(envelope, envelope).low.c > 0.99


@pytest.mark.parametrize("bits", [2, 5, 10])
def test_bounds_are_rounded_outward(bits):
    c = arb(0.1)
    positive_term, negative_term = AsymptoticTerm(c), -AsymptoticTerm(c)
    with use_precision(bits):
        evaluator = TailBoundEvaluator(6)
        assert evaluator.bound_supremum(Envelope(positive_term, positive_term)) >= c
        assert (
            evaluator._bound_coefficient(positive_term, FLAT) >= c
            and evaluator._bound_coefficient(negative_term, FLAT) >= negative_term.c
        )
        assert to_mpf(evaluator._normalize_at_start(Growth(logs=fmpq(1)))[1]) >= 1 / mp.log(7)


@pytest.mark.parametrize(
    "formula", ["cosh(x)", "sinh(x)", "atan(x)", "sin(x)", "1 / (x - 3)", "log(log(k))", "(x - 1 / k) * (x + 3 / k)"]
)
@pytest.mark.parametrize("midpoint", [-1, 1])
def test_envelope_contains_the_terms_at_both_ends_of_x(formula, midpoint):
    x = create_constant_envelope(arb(midpoint, 0.5))
    low, high = TailBoundEvaluator(4).compute_envelope(parse_term_graph(formula), x)
    for k in (5, 1000):
        for value in (evaluate_reference(formula, k, midpoint + offset) for offset in (-0.5, 0.5)):
            assert evaluate_term(low, k) <= value <= evaluate_term(high, k)


@pytest.mark.parametrize("sign", [-1, 1])
def test_maximum_of_two_terms_of_one_sign_covers_both(sign):
    terms = AsymptoticTerm(arb(9 * sign)), AsymptoticTerm(arb(sign), LINEAR)
    maximum = TailBoundEvaluator(4)._bound_maximum(*terms)
    assert all(evaluate_term(term, k) <= evaluate_term(maximum, k) for term in terms for k in (5, 1000))


@pytest.mark.parametrize("node", [Cumsum(K), ElementwiseFunction("asinh", K)])
def test_node_without_an_asymptotic_rule_is_undecided(node):
    with pytest.raises(UndecidedError, match="no asymptotic rule"):
        TailBoundEvaluator(4).compute_envelope(node)
