import random
from fractions import Fraction

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.root_exclusion import _exceeds_span_distance, prove_no_forcing_root
from tests import reference
from tests.reference.algebra import compute_distance_to_span, compute_norm, compute_range_basis
from tests.support.stepping import COMMON_ARGUMENTS, compute_reference_step, create_state_enclosure, sample_points

RANK_TWO = [[1, 2, 3], [2, 4, 6], [1, 0, 1]]
RANK_DEFICIENT_MAPS = {
    "tall": ("[exp(x[0]), x[0] * x[1], sin(x[1])]", 2),
    "zero row": ("[exp(sum(x)), x[0] * x[3], pi]", 4),
    "zero column": ("[exp(x[0]), x[0] * x[1], sin(x[1])]", 3),
    "through a sum": ("exp(sum(sin(x)) * [1, 2, 3] / 4)", 4),
    "through a product": ("exp(x[0] * x[1] * [1, 2, 3] / 4)", 4),
    "rational rank": (f"exp({RANK_TWO} @ x / 8)", 3),
}
INNER_PRODUCTS = [{}, {"y_weights": [1, 5, "0.3"]}, {"y_gram": [[3, 1, 0], [1, 2, -1], [0, -1, 4]]}]


def compute_min_residual_ratio(arguments):
    model = reference.Model(arguments, 512)
    image, jacobian = model.evaluate(model.x0)
    basis = [model.orthonormalize_y(column) for column in compute_range_basis(model.mp, jacobian)]
    residual = model.orthonormalize_y(model.y_delta - image)
    return reference.to_fraction(compute_distance_to_span(model.mp, residual, basis) / compute_norm(model.mp, residual))


def is_root_excluded(arguments, radius=0, bits=128):
    with use_precision(bits):
        return prove_no_forcing_root(create_state_enclosure(arguments, radius).on_ball)


def create_arguments(map_name, inner_product):
    forward, size = RANK_DEFICIENT_MAPS[map_name]
    return COMMON_ARGUMENTS | {"forward": forward, "x0": ["0.5"] * size, "y_delta": [4, -2, 7], **inner_product}


@pytest.mark.parametrize("inner_product", INNER_PRODUCTS)
@pytest.mark.parametrize("map_name", RANK_DEFICIENT_MAPS)
def test_root_is_excluded_only_below_min_residual_ratio(jacobian_mode, map_name, inner_product):
    arguments = create_arguments(map_name, inner_product)
    min_ratio, gap = compute_min_residual_ratio(arguments), Fraction(1, 10**12)
    assert is_root_excluded(arguments | {"sigma": min_ratio - gap})
    assert not any(
        is_root_excluded(arguments | {"sigma": min_ratio + gap}, bits=bits) for bits in (2, 5, 10, 20, 40, 128)
    )


@pytest.mark.parametrize("map_name", RANK_DEFICIENT_MAPS)
def test_exclusion_holds_on_entire_enclosure(map_name):
    arguments, rng = create_arguments(map_name, {}), random.Random(0)
    arguments["sigma"] = compute_min_residual_ratio(arguments) * Fraction(999, 1000)
    radii = [radius for radius in 2.0 ** -np.arange(24) if is_root_excluded(arguments, radius)]
    with use_precision(128):
        enclosure = create_state_enclosure(arguments, max(radii)).enclosure
    assert not any(
        compute_reference_step(arguments, x) for x in sample_points(enclosure, reference.Model(arguments, 512), rng, 3)
    )


@pytest.mark.parametrize(
    "forward",
    [
        "[x[0] + x[1], x[0] + (1 + 1e-60) * x[1]]",
        "[x[0], 1e-300 * x[1]]",
        "sin(sum(x)) * [1, 1] + [0, 1e-60] * x",
        "[x[0], x[0] + exp(-1000 * x[1])]",
    ],
)
def test_nearly_rank_deficient_map_has_root(jacobian_mode, forward):
    arguments = COMMON_ARGUMENTS | {"forward": forward, "x0": [1, 1], "y_delta": [0, 9], "sigma": "0.1"}
    assert not any(is_root_excluded(arguments, bits=bits) for bits in (2, 10, 64, 1024))


@pytest.mark.parametrize(("forward", "y_delta"), [("[x[0], 0]", [0, 1]), ("[x[0], x[0], x[0], x[0]]", [2, 2, 2, 2])])
def test_exclusion_depends_on_distance_to_range(forward, y_delta):
    assert is_root_excluded(COMMON_ARGUMENTS | {"forward": forward, "x0": [0], "y_delta": y_delta}) == (y_delta[0] == 0)


@pytest.mark.parametrize(
    ("columns", "distance"),
    [([[0, 0, 0]], 5), ([[1, 0, 0], [2, 0, 0]], 4), ([[1, 0, 0], [2, arb(0, 2.0**-40), 0]], None)],
    ids=["zero", "dependent", "possibly dependent"],
)
def test_distance_to_a_degenerate_span_is_compared_with_the_target(columns, distance):
    with use_precision(64):
        point = create_state_enclosure(COMMON_ARGUMENTS | {"forward": "x", "x0": [0] * 3, "y_delta": [3, 4, 0]}, 0)
        vectors = [np.array(list(map(arb, column))) for column in columns]
        results = [_exceeds_span_distance(point.on_ball, vectors, arb(target)) for target in (3.5, 4.5, 5.5)]
    assert results == [distance is not None and target < distance for target in (3.5, 4.5, 5.5)]
