"""One step of the iteration, and every quantity that the lemmas read from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certlm_lemmas.numbers import Absent, Number, Term, simplify_number, sqrt, square, to_term
from certlm_lemmas.protocol import Operator, Vector
from certlm_lemmas.verdict import Verdict


class _MissingInputError(Exception):
    pass


def _require_input[Input](value: Input | None, name: str) -> Input:
    if value is None:
        raise _MissingInputError(name)
    return value


def _define_quantity(formula: Callable[[Step], Term]) -> cached_property[Term]:
    """A cached property whose value is Absent if an input is missing."""

    def evaluate(step: Step) -> Term:
        try:
            value = formula(step)
        except _MissingInputError as missing:
            return Absent(str(missing))
        return value if isinstance(value, Absent) else simplify_number(value)

    return cached_property(evaluate)


def _compute_norm(vector: Vector) -> Number:
    return sqrt(vector.squared_norm())


@dataclass(frozen=True, eq=False)
class Step:
    """The state x and the step from it. All lemmas share four operator calls: T e, T h, T* s and T T* s.

    Capitals are norms: R = |r|, E = |e|, H = |h|. Also s = r - T h and w = T e + r.
    """

    T: Operator[Any]  # F'(x)
    r: Vector  # y_delta - F(x)
    h: Vector | None = None
    alpha: Number | None = None
    e: Vector | None = None  # x - x_true
    noise: Vector | None = None  # y_delta - F(x_true)
    r_next: Vector | None = None  # y_delta - F(x + h)
    first: bool = False  # x is x0.
    certified: bool = False  # The caller has proved that h is the minimizer and alpha a forcing root.
    no_root: bool = False  # The caller has proved that no forcing root exists.
    affine: bool = False  # The caller has proved that F is affine everywhere.
    norm_bound: Verdict = Verdict.ASSUMED  # What the caller knows of |T| <= M.

    def evaluate_quantities(self) -> dict[str, Term]:
        """Every scalar that the lemmas read, so that a caller can release the vectors."""
        return {name: getattr(self, name) for name in _QUANTITY_NAMES}

    @classmethod
    def from_quantities(cls, quantities: dict[str, Term], **fields: Any) -> Step:
        """A step without vectors, from the result of `evaluate_quantities`."""
        step = cls(None, None, **fields)  # type: ignore[arg-type]
        vars(step).update(quantities)
        return step

    @property
    def penalty(self) -> Term:
        """alpha, as it enters formulas."""
        return to_term(self.alpha, "alpha")

    @property
    def _h(self) -> Vector:
        return _require_input(self.h, "the step h")

    @property
    def _e(self) -> Vector:
        return _require_input(self.e, "x_true")

    @property
    def _noise(self) -> Vector:
        return _require_input(self.noise, "x_true")

    @property
    def _r_next(self) -> Vector:
        return _require_input(self.r_next, "the residual at x + h")

    @cached_property
    def _Th(self) -> Vector:
        return self.T.apply(self._h)  # type: ignore[no-any-return]

    @cached_property
    def _s(self) -> Vector:
        return self.r - self._Th

    @cached_property
    def _w(self) -> Vector:
        return self.T.apply(self._e) + self.r  # type: ignore[no-any-return]

    @cached_property
    def _adjoint_s(self) -> Vector:
        return self.T.adjoint(self._s)  # type: ignore[no-any-return]

    @cached_property
    def _normal_s(self) -> Vector:
        return self.T.apply(self._adjoint_s)  # type: ignore[no-any-return]

    R = _define_quantity(lambda step: _compute_norm(step.r))
    E = _define_quantity(lambda step: _compute_norm(step._e))
    H = _define_quantity(lambda step: _compute_norm(step._h))
    R_next = _define_quantity(lambda step: _compute_norm(step._r_next))
    E_next = _define_quantity(lambda step: _compute_norm(step._e + step._h))
    # E^2 - E_next^2, in the form that does not cancel.
    decrease = _define_quantity(lambda step: -2 * step._e.dot(step._h) - square(step.H))

    s_norm = _define_quantity(lambda step: _compute_norm(step._s))
    w_norm = _define_quantity(lambda step: _compute_norm(step._w))
    noise_norm = _define_quantity(lambda step: _compute_norm(step._noise))
    Th_norm = _define_quantity(lambda step: _compute_norm(step._Th))
    r_dot_s = _define_quantity(lambda step: step.r.dot(step._s))
    w_dot_s = _define_quantity(lambda step: step._w.dot(step._s))
    # |T (e + h)|
    error_image = _define_quantity(lambda step: _compute_norm(step._w - step._s))
    # |T T* s|
    normal_s_norm = _define_quantity(lambda step: _compute_norm(step._normal_s))
    # |T* s - alpha h| and |T T* s - alpha T h|, both 0 at the minimizer.
    gradient = _define_quantity(
        lambda step: _compute_norm(step._adjoint_s - step._h.scaled(_require_input(step.alpha, "alpha")))
    )
    gradient_image = _define_quantity(
        lambda step: _compute_norm(step._normal_s - step._Th.scaled(_require_input(step.alpha, "alpha")))
    )

    # |F(x) - F(z)| and |F(x) - F(z) - T (x - z)|, first for z = x_true, then for z = x + h.
    misfit = _define_quantity(lambda step: _compute_norm(step._noise - step.r))
    remainder = _define_quantity(lambda step: _compute_norm(step._noise - step._w))
    change = _define_quantity(lambda step: _compute_norm(step._r_next - step.r))
    step_remainder = _define_quantity(lambda step: _compute_norm(step._r_next - step._s))


_QUANTITY_NAMES = [
    name for name, member in vars(Step).items() if isinstance(member, cached_property) and not name.startswith("_")
]
