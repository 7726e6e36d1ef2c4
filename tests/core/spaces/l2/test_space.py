"""Tails of diagonal maps on l2, against closed forms."""

import pytest
from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE, create_scalar
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.core.spaces.l2.space import Tail
from certlm.errors import InputError
from certlm.modeling.compilation import formula_parser
from certlm.modeling.compilation.l2_terms import create_term_variables, to_term_graph
from certlm.modeling.problem import Problem
from tests.soundness.containment import get_radius, mp


def test_tail_derivatives_are_bounded_by_term_derivatives():
    offset = Variable("offset", 1, STATE)
    value = Tail(
        to_term_graph(formula_parser.evaluate_formula("exp(3 * x)", create_term_variables("x", "k"))),
        create_scalar(0),
        8,
        0,
        offset,
    )
    first = build_tangent(value, offset, ONE)
    with use_precision(64):
        context = EvaluationContext(Arithmetic.BALL).bind_variables({offset: create_object_array([arb(0, 2**-10)])})
        for node, factor in ((value, 3 * 2**-10), (first, 3), (build_tangent(first, offset, ONE), 9)):
            assert 1 <= get_radius(context.evaluate_scalar(node)) / (factor * mp.exp(3 * 2**-10)) < 1.001


def test_head_includes_all_explicit_terms():
    instance = Problem("x / k", space="l2", x0="0", y_delta=[1] * 40, delta=1).instance
    assert instance.head >= 40
    with pytest.raises(InputError, match="from 40"):
        instance.with_head(39)
