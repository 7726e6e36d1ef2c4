"""Shortcuts for applying one rule on a ball."""

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses.ball import HypothesisBall
from certlm.core.hypotheses.rules.registry import RuleEvaluator
from certlm.modeling.problem import Problem
from tests.soundness.containment import get_midpoint, get_upper_bound


def create_hypothesis_ball(forward, x0, extent, data_size=1, **options):
    return HypothesisBall(Problem(forward, x0=x0, y_delta=[0] * data_size, delta=1, **options).instance, arb(extent))


def apply_rule(rule, ball, inner=None):
    node = ball.instance.forward
    return rule(ball, node, to_balls(np.ones(node.size)), inner or RuleEvaluator(ball).derive_bounds)


def is_tight_upper_bound(bound, value, max_ratio=1.001):
    return 1 <= get_upper_bound(bound) / get_midpoint(value) <= max_ratio


def create_path_adjacency(size):
    return np.eye(size, k=1) + np.eye(size, k=-1)
