"""Functions of one variable, applied elementwise. Each is defined by its entry in FUNCTIONS or FAMILIES."""

from collections.abc import Callable, Container
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq
lazy from scipy import special

from certlm.core.arithmetic import special_functions as enclosures
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import ZERO, Array, compute_reciprocal, create_object_array, map_elements
from certlm.core.graph import domains
from certlm.core.graph.constants import ONE, Pi, create_scalar
from certlm.core.graph.domains import NONZERO, NOT_NEGATIVE, POSITIVE, BoundaryError, Domain
from certlm.core.graph.elementwise import Add, Multiply, Negate, add_nodes, multiply_nodes
from certlm.core.graph.node import CONSTANT, Arithmetic, Node
from certlm.core.graph.primitive import Field, Precedence, PrintFormat
from certlm.errors import InputError, NotRationalError

MAX_ORDER = 10_000  # bounds the magnitude of a parameter, and with it the cost of one FLINT call


class Transcendental(Enum):
    EXP = auto()
    LOG = auto()


class Power(NamedTuple):
    exponent: fmpq  # u ** exponent for u > 0; an odd integer power also covers u < 0


class Hyperbolic(NamedTuple):
    sign: int  # (exp(u) + sign exp(-u)) / 2


class Bounded(NamedTuple):
    bound: int  # on the magnitude, over the real line
    is_monotone: bool = False


class FunctionSpec(NamedTuple):
    on_ball: Callable[[arb], arb]
    on_floats: Callable[[Array], Array]
    derivative: Callable[[Node], Node]
    asymptotic_rule: Transcendental | Power | Hyperbolic | Bounded | None = None  # None leaves an l2 tail undecided
    domain: Domain | None = None
    constant_domain: Domain | None = None  # if it differs from `domain`: a constant needs no derivative
    on_rational: Callable[[fmpq], fmpq | None] = lambda _: None  # exact values that `on_ball` would round
    numpy_aliases: tuple[str, ...] = ()
    inverse_operator: str | None = None


def _compute_rational_root(value: fmpq) -> fmpq | None:
    return fmpq(value.p.isqrt(), value.q.isqrt()) if value.p.is_square() and value.q.is_square() else None


def square_node(operand: Node) -> Node:
    return Multiply(operand, operand)


def invert_elements(operand: Node) -> Node:
    return ElementwiseFunction("reciprocal", operand)


def _bind_function(name: str) -> Callable[[Node], Node]:
    return lambda operand: ElementwiseFunction(name, operand)


_exp, _sqrt, _sin, _cos, _sinh, _cosh = map(_bind_function, ("exp", "sqrt", "sin", "cos", "sinh", "cosh"))


def apply_family(name: str, parameter: fmpq | int, operand: Node) -> Node:
    return ElementwiseFunction(name, operand, create_object_array([fmpq(parameter)]))


def _build_erf_derivative(u: Node) -> Node:
    return Multiply(Multiply(create_scalar(2), invert_elements(_sqrt(Pi()))), _exp(Negate(square_node(u))))


def _bind_zero_derivative(name: str) -> Callable[[Node], Node]:
    """The derivative keeps the function as a factor, so that it has the same domain and no rule sees an affine map."""
    return lambda operand: Multiply(create_scalar(0), ElementwiseFunction(name, operand))


def _enclose_unit_step(ball: arb) -> arb:
    return arb(1) if ball > 0 else ZERO if ball <= 0 else arb(0.5, 0.5)


FUNCTIONS = {
    "reciprocal": FunctionSpec(
        compute_reciprocal,
        np.reciprocal,
        lambda u: Negate(square_node(invert_elements(u))),
        Power(fmpq(-1)),
        NONZERO,
        on_rational=lambda value: 1 / value,
        inverse_operator="/",
    ),
    "exp": FunctionSpec(arb.exp, np.exp, _exp, Transcendental.EXP),
    "log": FunctionSpec(arb.log, np.log, invert_elements, Transcendental.LOG, domains.POSITIVE_WITH_BOUNDARY, POSITIVE),
    "sqrt": FunctionSpec(
        arb.sqrt,
        np.sqrt,
        lambda u: invert_elements(Multiply(create_scalar(2), _sqrt(u))),
        Power(fmpq(1, 2)),
        domains.POSITIVE_WITH_BOUNDARY,
        constant_domain=NOT_NEGATIVE,
        on_rational=_compute_rational_root,
    ),
    "sin": FunctionSpec(arb.sin, np.sin, _cos, Bounded(1)),
    "cos": FunctionSpec(arb.cos, np.cos, lambda u: Negate(_sin(u)), Bounded(1)),
    "sinh": FunctionSpec(arb.sinh, np.sinh, _cosh, Hyperbolic(-1)),
    "cosh": FunctionSpec(arb.cosh, np.cosh, _sinh, Hyperbolic(1)),
    "tanh": FunctionSpec(
        arb.tanh, np.tanh, lambda u: square_node(invert_elements(_cosh(u))), Bounded(1, is_monotone=True)
    ),
    "atan": FunctionSpec(
        arb.atan,
        np.arctan,
        lambda u: invert_elements(Add(ONE, square_node(u))),
        Bounded(2, is_monotone=True),
        numpy_aliases=("arctan",),
    ),
    "asinh": FunctionSpec(
        arb.asinh, np.arcsinh, lambda u: invert_elements(_sqrt(Add(ONE, square_node(u)))), numpy_aliases=("arcsinh",)
    ),
    "erf": FunctionSpec(
        partial(enclosures.enclose_monotone, arb.erf),
        lambda u: special.erf(u),
        _build_erf_derivative,
        Bounded(1, is_monotone=True),
    ),
    "erfc": FunctionSpec(
        partial(enclosures.enclose_monotone, arb.erfc),
        lambda u: special.erfc(u),
        lambda u: Negate(_build_erf_derivative(u)),
        Bounded(2, is_monotone=True),
    ),
    "erfinv": FunctionSpec(
        partial(enclosures.enclose_monotone, arb.erfinv),
        lambda u: special.erfinv(u),
        lambda u: invert_elements(_build_erf_derivative(ElementwiseFunction("erfinv", u))),
        domain=domains.UNIT_INTERVAL,
    ),
    "gamma": FunctionSpec(
        arb.gamma,
        lambda u: special.gamma(u),
        lambda u: Multiply(ElementwiseFunction("gamma", u), apply_family("polygamma", 0, u)),
        domain=domains.GAMMA_DOMAIN,
    ),
    "gammaln": FunctionSpec(
        enclosures.enclose_log_gamma,
        lambda u: special.gammaln(u),
        partial(apply_family, "polygamma", 0),
        domain=domains.GAMMA_DOMAIN,
    ),
    "expi": FunctionSpec(
        enclosures.enclose_exponential_integral,
        lambda u: special.expi(u),
        lambda u: Multiply(_exp(u), invert_elements(u)),
        domain=NONZERO,
    ),
    "sine_integral": FunctionSpec(
        partial(enclosures.enclose_by_slope, arb.si, lambda _: arb(1)),
        lambda u: special.sici(u)[0],
        lambda u: apply_family("hyp0f1", fmpq(3, 2), Multiply(create_scalar(fmpq(-1, 4)), square_node(u))),
    ),
    "cosine_integral": FunctionSpec(  # of |u|, as in SciPy
        partial(enclosures.enclose_by_slope, lambda u: abs(u).ci(), lambda u: 1 / u.abs_lower()),
        lambda u: special.sici(u)[1],
        lambda u: Multiply(_cos(u), invert_elements(u)),
        domain=NONZERO,
    ),
    # 1 for a positive argument and otherwise 0. Every piecewise map is built from it.
    "unit_step": FunctionSpec(
        _enclose_unit_step,
        lambda u: np.heaviside(u, 0),
        _bind_zero_derivative("unit_step"),
        domain=domains.OFF_KINK,
        constant_domain=domains.REAL_LINE,
        on_rational=lambda value: fmpq(int(value > 0)),
    ),
    "nearest_integer": FunctionSpec(
        lambda ball: (ball + 0.5).floor(),
        np.rint,
        _bind_zero_derivative("nearest_integer"),
        domain=domains.OFF_HALF_INTEGERS,
    ),
    # 0. Its argument is 1 on the Python branches that the graph covers, and 0 elsewhere.
    "require_branch": FunctionSpec(
        lambda _: ZERO, np.zeros_like, _bind_zero_derivative("require_branch"), domain=domains.TRACED_BRANCH
    ),
}


def _define_polygamma(order: fmpq) -> FunctionSpec:
    if order.q != 1 or order < 0:
        raise InputError(f"the order of polygamma must be a nonnegative integer, not {order}")
    return FunctionSpec(
        partial(enclosures.enclose_polygamma, int(order.p)),
        lambda u: special.polygamma(int(order.p), u),
        partial(apply_family, "polygamma", order + 1),
        domain=domains.GAMMA_DOMAIN,
    )


def _define_hyp0f1(parameter: fmpq) -> FunctionSpec:
    if 2 * parameter < 1:
        raise InputError(f"the parameter of hyp0f1 must be at least 1/2, not {parameter}")
    return FunctionSpec(
        partial(enclosures.enclose_hyp0f1, parameter),
        lambda u: special.hyp0f1(float(parameter), u),
        lambda u: Multiply(create_scalar(1 / parameter), apply_family("hyp0f1", parameter + 1, u)),
    )


def _define_incomplete_gamma(name: str, shape: fmpq) -> FunctionSpec:
    """The regularized lower (gammainc) or upper (gammaincc) function, for a positive argument."""
    if shape <= 0:
        raise InputError(f"the first argument of {name} must be positive, not {shape}")
    evaluate, sign = (arb.gamma_lower, 1) if name == "gammainc" else (arb.gamma_upper, -1)

    def build_derivative(u: Node) -> Node:
        log_power = Multiply(create_scalar(shape - 1), ElementwiseFunction("log", u))
        log_divisor = Add(u, ElementwiseFunction("gammaln", create_scalar(shape)))
        return Multiply(create_scalar(sign), _exp(Add(log_power, Negate(log_divisor))))

    return FunctionSpec(
        partial(enclosures.enclose_monotone, lambda u: evaluate(u, shape, regularized=1)),
        lambda u: getattr(special, name)(float(shape), u),
        build_derivative,
        domain=domains.POSITIVE_WITH_BOUNDARY,
        constant_domain=NOT_NEGATIVE,
    )


def _define_bessel(name: str, enclose: Callable[..., arb], weights: tuple[int, int, int], order: fmpq) -> FunctionSpec:
    """Twice the derivative is the sum of the functions of order - 1, order and order + 1, with these weights."""

    def build_term(u: Node, neighbor: fmpq, weight: int) -> Node:
        if neighbor < 0 and neighbor.q == 1:  # by reflection, so that equal functions are one node
            neighbor, weight = -neighbor, -weight if name[-1] in "jy" and neighbor.p % 2 else weight
        return Multiply(create_scalar(fmpq(weight, 2)), apply_family(name, neighbor, u))

    def build_derivative(u: Node) -> Node:
        return add_nodes([build_term(u, order + shift, weight) for shift, weight in enumerate(weights, -1) if weight])

    def evaluate_floats(u: Array) -> Array:
        scipy_name = f"{name[-1]}ve" if name.startswith("scaled") else f"{name[-1]}v"
        values: Array = getattr(special, scipy_name)(float(order), u)
        return values * np.exp(abs(u) - u) if name == "scaled_bessel_i" else values  # SciPy scales by exp(-|u|)

    is_first_kind = name in ("bessel_j", "bessel_i", "scaled_bessel_i")
    is_entire = is_first_kind and order.q == 1
    is_finite_at_zero = is_first_kind and order > 0
    return FunctionSpec(
        partial(enclose, order),
        evaluate_floats,
        build_derivative,
        domain=None if is_entire else domains.POSITIVE_WITH_BOUNDARY if is_finite_at_zero else POSITIVE,
        constant_domain=NOT_NEGATIVE if is_finite_at_zero and not is_entire else None,
    )


# Functions with one rational parameter.
FAMILIES: dict[str, Callable[[fmpq], FunctionSpec]] = {
    "polygamma": _define_polygamma,
    "hyp0f1": _define_hyp0f1,
    "gammainc": partial(_define_incomplete_gamma, "gammainc"),
    "gammaincc": partial(_define_incomplete_gamma, "gammaincc"),
    "bessel_j": partial(_define_bessel, "bessel_j", enclosures.enclose_bessel_j, (1, 0, -1)),
    "bessel_y": partial(_define_bessel, "bessel_y", enclosures.enclose_bessel_y, (1, 0, -1)),
    "bessel_i": partial(_define_bessel, "bessel_i", enclosures.enclose_bessel_i, (1, 0, 1)),
    "bessel_k": partial(_define_bessel, "bessel_k", enclosures.enclose_bessel_k, (-1, 0, -1)),
    "scaled_bessel_i": partial(
        _define_bessel, "scaled_bessel_i", partial(enclosures.enclose_bessel_i, scaled=True), (1, -2, 1)
    ),
    "scaled_bessel_k": partial(
        _define_bessel, "scaled_bessel_k", partial(enclosures.enclose_bessel_k, scaled=True), (-1, 2, -1)
    ),
}


def _find_function(name: str, parameters: Array | None) -> FunctionSpec:
    if name not in (FUNCTIONS if parameters is None else FAMILIES):
        raise InputError(f"unknown function {name!r:.40}")
    if parameters is None:
        return FUNCTIONS[name]
    if len(parameters) != 1 or abs(parameters[0]) > MAX_ORDER:
        raise InputError(f"{name} takes one parameter, of magnitude at most {MAX_ORDER}")
    return FAMILIES[name](parameters[0])


_SUBJECTS = {
    "nearest_integer": "an argument of floor, ceil, round or mod",
    "reciprocal": "a divisor",
    "unit_step": "the argument of abs or the margin of a comparison",
}


class ElementwiseFunction(Node):
    fingerprint_name = "Apply"
    signatures = frozendict(
        function={"name": Field.NAME, "operand": Field.NODE},
        parametric_function={"name": Field.NAME, "operand": Field.NODE, "parameters": Field.RATIONALS},
    )
    is_elementwise = True

    def __init__(self, name: str, operand: Node, parameters: Array | None = None) -> None:
        super().__init__(operand.size, operand)
        self.name, self.parameters, self.function = name, parameters, _find_function(name, parameters)
        self.inverse_operator = self.function.inverse_operator
        self.subject = _SUBJECTS.get(name, f"an argument of {name}")
        self.domain = (self.level == CONSTANT and self.function.constant_domain) or self.function.domain

    @property
    def tag(self) -> str:
        return "function" if self.parameters is None else "parametric_function"

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.FLOAT:
            return self.function.on_floats(values[0])
        if self.domain is not None:
            try:
                self.domain.check_membership(values[0], self.subject)
            except BoundaryError as error:
                error.node = self
                raise
        evaluate_element = self.function.on_ball if arithmetic is Arithmetic.BALL else self._evaluate_exactly
        return map_elements(evaluate_element, values[0])

    def _evaluate_exactly(self, value: fmpq) -> fmpq:
        if (result := self.function.on_rational(value)) is not None:
            return result
        ball = self.function.on_ball(arb(value))  # exact at points such as exp(0)
        if not (ball.is_exact() and is_within_magnitude_limit(ball)):
            raise NotRationalError
        return ball.fmpq()

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return multiply_nodes(self.function.derivative(self.inputs[0]), tangent)

    build_vjp = build_jvp

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        if self.inverse_operator == "/":
            return PrintFormat(t"1 / {self.inputs[0]:ATOM}", Precedence.PRODUCT)
        if self.parameters is not None:
            return PrintFormat(t"{self.name}({self.parameters}, {self.inputs[0]})")
        return PrintFormat(t"{self.name}({self.inputs[0]})")
