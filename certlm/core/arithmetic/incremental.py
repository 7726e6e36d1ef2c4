"""A linear map that is applied to a sequence of nearby vectors."""

from collections.abc import Callable

from flint import ctx

from certlm.core.arithmetic.limbs.blocks import REQUIRED_BITS
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import BallVector, estimate_max_abs, is_all_exact

_GUARD_BITS, _MIN_PRECISION = 8, 56


class IncrementalMap:
    """Encloses L u as L u0 + L (u - u0), where u0 is the last exact argument: the small difference needs few bits."""

    def __init__(self, apply_map: Callable[[BallVector], BallVector]) -> None:
        self._apply_map = apply_map
        self._previous: tuple[BallVector, BallVector] | None = None

    def __call__(self, vector: BallVector) -> BallVector:
        image = self._update_image(vector, *self._previous) if self._previous else None
        image = self._apply_map(vector) if image is None else image
        if is_all_exact(vector):
            self._previous = vector, image
        return image

    def _update_image(self, vector: BallVector, previous: BallVector, image: BallVector) -> BallVector | None:
        difference = vector - previous
        change, size = estimate_max_abs(difference), estimate_max_abs(vector)
        if not (size.is_finite() and change * 2**_GUARD_BITS < size):
            return None
        bits = max(ctx.prec - get_magnitude_exponent(size) + get_magnitude_exponent(change), _GUARD_BITS)
        with use_precision(min(ctx.prec, max(bits + _GUARD_BITS, _MIN_PRECISION))), REQUIRED_BITS.set(bits):
            image_change = self._apply_map(difference)
        return image + image_change
