"""Heuristic choice of the truncation. No verdict depends on it."""

from contextlib import suppress

from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import OutsideDomainError, UndecidedError


def estimate_truncation_bits(instance: CompiledProblem) -> float:
    """Return log2 of the ratio of the first residual to its truncation error, which is infinite without truncation."""
    if not instance.discretization.is_exact:
        with use_precision(128), suppress(OutsideDomainError, UndecidedError):
            residual = instance.compute_initial_residual(context := EvaluationContext(Arithmetic.BALL))
            error = instance.discretization.enclose_truncation_error(residual)
            return get_magnitude_exponent(instance.y_space.norm(context, residual)) - get_magnitude_exponent(error)
    return float("inf")


def select_discretization(instance: CompiledProblem, tightness: arb, reduction_bits: float) -> CompiledProblem:
    """The squared relative truncation error of the last residual is about the relative radius of the last alpha."""
    required_bits = reduction_bits + (8 - get_magnitude_exponent(tightness)) / 2
    while instance.discretization.can_refine and estimate_truncation_bits(instance) < required_bits:
        instance = instance.refine_discretization()
    return instance
