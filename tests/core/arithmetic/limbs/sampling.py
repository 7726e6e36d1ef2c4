"""Random blocks, and their exact endpoints as FLINT balls."""

from functools import reduce

import numpy as np
from flint import arb

from certlm.core.arithmetic.limbs.blocks import Block

REFERENCE_BITS = 3000
HALF = 1 << 27


def create_block(rng, size, exponent=None):
    """Random limbs, with extreme values, leading zeros, and radii from far below the last limb to above the first."""
    limb_count = int(rng.choice([0, 1, 2, 3, 5, 9, 30], p=[0.1, 0.15, 0.15, 0.2, 0.2, 0.15, 0.05]))
    limbs = rng.integers(-HALF, HALF + 1, (limb_count, size))
    if rng.random() < 0.3:
        limbs = np.full_like(limbs, HALF * rng.choice([-1, 1]))
    elif rng.random() < 0.5:
        limbs *= np.arange(limb_count)[:, None] >= rng.integers(0, limb_count + 1, size)
        limbs[:1] = np.sign(limbs[:1])
    radii = None if rng.random() < 0.4 else np.ldexp(rng.random(size), int(rng.integers(-30 * limb_count - 60, 90)))
    return Block(limbs, int(rng.choice([0, 0, 1, -1, -3, 50, -(10**6)])) if exponent is None else exponent, radii)


def get_midpoints(block):
    """From the definition of a block, independently of its conversions."""
    integers = [reduce(lambda total, limb: (total << 28) + limb, column, 0) for column in block.limbs.T.tolist()]
    return [arb((integer, 28 * (block.exponent + 1 - len(block.limbs)))) for integer in integers]


def get_radii(block):
    radii = np.zeros(block.size) if block.radii is None else block.radii
    return [arb(radius) * arb((1, 28 * block.exponent)) for radius in radii.tolist()]


def sample_endpoints(rng, block):
    """The endpoints of largest magnitude, where the radius of a product is attained, or random ones."""
    midpoints = get_midpoints(block)
    signs = [1 if m >= 0 else -1 for m in midpoints] if rng.random() < 0.5 else rng.choice([-1, 1], block.size).tolist()
    return [m + r * sign for m, r, sign in zip(midpoints, get_radii(block), signs, strict=True)]


def assert_contains(block, expected):
    assert np.abs(block.limbs).max(initial=0) <= HALF
    assert block.radii is None or np.isfinite(block.radii).all()
    for midpoint, radius, value in zip(get_midpoints(block), get_radii(block), expected, strict=True):
        assert abs(value - midpoint) <= radius


def assert_relative_radius(block, bits):
    assert block.radii is None or block.radii.max() <= 2.0**-bits * block.midpoint_bounds.max()
