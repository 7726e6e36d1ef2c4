"""Finding the forcing root: Halley's method in log(alpha), safeguarded by a bracket."""

from collections.abc import Callable
from typing import Any

from flint import arb

# At alpha: phi^2 - sigma^2 R^2, <h, w> and |w|^2, where w = (T* T + alpha)^-1 h.
type Profile = Callable[[arb], tuple[Any, Any, Any]]


def find_root(evaluate_profile: Profile, initial_alpha: arb, min_alpha: arb, bits: int) -> arb | None:
    """An approximate root, or None if there seems to be none above `min_alpha`."""
    alpha, bracket, exponent_step = initial_alpha.max(min_alpha).mid(), {}, 1
    for _ in range(100):
        excess, h_w, w_w = (arb(value).mid() for value in evaluate_profile(alpha))
        if not (excess.is_finite() and h_w > 0) or (excess > 0 and alpha <= min_alpha):
            return None
        bracket[excess > 0] = alpha
        log_step = (-excess / (2 * alpha * alpha * h_w)).mid()
        if abs(log_step) < 0.4:
            curvature = (1 - 1.5 * alpha * w_w / h_w).max(-1)
            alpha = (alpha * (log_step / (1 + log_step * curvature)).exp()).mid()
            if abs(log_step) < arb((1, -bits // 3)):
                break
        elif len(bracket) == 2:
            alpha = (bracket[False] * bracket[True]).sqrt().mid()
        else:
            alpha = (alpha * arb((1, -exponent_step if excess > 0 else exponent_step))).max(min_alpha / 2).mid()
            exponent_step = min(2 * exponent_step, 1 << 16)
    return alpha if alpha.is_finite() and alpha > 0 else None
