"""Distances and probability distributions, whose code in SciPy is compiled or masks its arguments."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from certlm.errors import InputError
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.traced_array import create_pi, to_traced_array
from certlm.modeling.tracing.values import Function, Traced


def _measure_differences(differences: Any, metric: str) -> Any:
    if metric not in ("euclidean", "sqeuclidean"):
        raise InputError(f"the metric {metric!r:.40} is not supported; use np.linalg.norm(a[:, None] - b, p, axis=-1)")
    squares = (differences**2).sum(axis=-1)
    return np.sqrt(squares) if metric == "euclidean" else squares


@register_function("scipy.spatial.distance.cdist")
def compute_cross_distances(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    return _measure_differences(to_traced_array(XA)[:, None] - to_traced_array(XB), metric)


@register_function("scipy.spatial.distance.pdist")
def compute_pairwise_distances(X: Any, metric: str = "euclidean") -> Any:
    points = to_traced_array(X)
    rows, columns = np.triu_indices(len(points), 1)
    return _measure_differences(points[rows] - points[columns], metric)


class StandardForm(NamedTuple):
    """The functions take the standardized variable z, and then the shape parameter if there is one."""

    logpdf: Function
    cdf: Function
    shape_name: str | None = None
    has_positive_support: bool = False


def _compute_normal_logpdf(z: Any) -> Any:
    return -(z**2 + np.log(2 * create_pi())) / 2


_STANDARD_FORMS = {
    "norm": StandardForm(_compute_normal_logpdf, partial(dispatch_operation, "ndtr")),
    "cauchy": StandardForm(lambda z: -np.log(create_pi() * (1 + z**2)), lambda z: 0.5 + np.arctan(z) / create_pi()),
    "logistic": StandardForm(lambda z: -2 * np.log(2 * np.cosh(z / 2)), partial(dispatch_operation, "expit")),
    "expon": StandardForm(lambda z: -z, lambda z: 1 - np.exp(-z), None, True),
    "gamma": StandardForm(
        lambda z, a: (a - 1) * np.log(z) - z - dispatch_operation("gammaln", a),
        lambda z, a: dispatch_operation("gammainc", a, z),
        "a",
        True,
    ),
    "lognorm": StandardForm(
        lambda z, s: _compute_normal_logpdf(np.log(z) / s) - np.log(s * z),
        lambda z, s: dispatch_operation("ndtr", np.log(z) / s),
        "s",
        True,
    ),
    "weibull_min": StandardForm(
        lambda z, c: np.log(c) + (c - 1) * np.log(z) - z**c, lambda z, c: 1 - np.exp(-(z**c)), "c", True
    ),
}


class FrozenDistribution(Traced):
    def __init__(self, name: str, /, *arguments: Any, **options: Any) -> None:
        self.name, self.form = name, _STANDARD_FORMS[name]
        shape_names = [self.form.shape_name] if self.form.shape_name else []
        names = [*shape_names, "loc", "scale"]
        values = {"loc": 0, "scale": 1} | dict(zip(names, arguments, strict=False)) | options
        if set(values) != set(names) or len(arguments) > len(names):
            raise InputError(f"scipy.stats.{name} takes the parameters {', '.join(names)}")
        self.location, self.shapes = to_traced_array(values["loc"]), [to_traced_array(values[n]) for n in shape_names]
        # The logarithms restrict the domain to a positive scale and shape, outside which SciPy returns NaN.
        self.log_scale = sum((0 * np.log(shape) for shape in self.shapes), np.log(to_traced_array(values["scale"])))

    def _evaluate_on_support(self, function: Function, x: Any, includes_zero: bool = False) -> Any:
        """`function` of z and the shape parameter, and 0 outside the support."""
        offset, inverse_scale = to_traced_array(x) - self.location, np.exp(-self.log_scale)
        if not self.form.has_positive_support:
            return function(offset * inverse_scale, *self.shapes)
        is_inside = offset >= 0 if includes_zero else offset > 0
        return np.where(is_inside, function(np.where(is_inside, offset, 1) * inverse_scale, *self.shapes), 0)

    def logpdf(self, x: Any) -> Any:
        if self.form.has_positive_support:
            return np.log(self.pdf(x))
        return self._evaluate_on_support(self.form.logpdf, x) - self.log_scale

    def pdf(self, x: Any) -> Any:
        density = self._evaluate_on_support(
            lambda *arguments: np.exp(self.form.logpdf(*arguments) - self.log_scale), x, self.name == "expon"
        )
        if self.name in ("gamma", "weibull_min"):  # the density at z = 0 is 0 only for a shape above 1
            return density + 0 * np.log(np.where(to_traced_array(x) == self.location, self.shapes[0] - 1, 1))
        return density

    def cdf(self, x: Any) -> Any:
        return self._evaluate_on_support(self.form.cdf, x)

    def sf(self, x: Any) -> Any:
        if self.form.has_positive_support:
            return 1 - self.cdf(x)
        return self._evaluate_on_support(lambda z: self.form.cdf(-z), x)  # the other distributions are symmetric


def _evaluate_distribution(name: str, method_name: str, x: Any, *arguments: Any, **options: Any) -> Any:
    return getattr(FrozenDistribution(name, *arguments, **options), method_name)(x)


for _name in _STANDARD_FORMS:
    register_function(f"scipy.stats.{_name}")(partial(FrozenDistribution, _name))
    for _method_name in ("logpdf", "pdf", "cdf", "sf"):
        register_function(f"scipy.stats:{_name}.{_method_name}")(partial(_evaluate_distribution, _name, _method_name))
