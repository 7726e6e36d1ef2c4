"""Array functions of NumPy and SciPy give the graph of the function that they compute on floats."""

import cmath
import math

import numpy as np
import pytest
from scipy import constants, integrate, interpolate, linalg, ndimage, signal, stats

from tests.modeling.evaluation import assert_matches_numpy

X = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
NAMES = {
    **vars(np),
    **{module.__name__.rpartition(".")[2]: module for module in (constants, integrate, interpolate, ndimage, signal)},
    "np": np,
    "math": math,
    "cmath": cmath,
    "stats": stats,
    "scipy_linalg": linalg,
    "norm": np.linalg.norm,
    "A": np.random.default_rng(1).normal(size=(4, 4)),
    "t": np.array([0.0, 0.3, 1.0, 1.2]),
}
SHARED_WITH_FORMULAS = """
prod(x); prod(x, 1); cumprod(x, 1); cumprod(x); trace(x); roll(x, -1, 1); roll(x, 5); flip(x, 0); tile(x, [2, 1])
repeat(x, 2, 0); kron(x, A); kron(t, x[0]); tensordot(x, A, 1); polyval(x[0], t); pad(x, 1); pad(x, [1, 2], 'reflect')
norm(x); norm(x, 2, 1); gradient(x[0], 0.5); trapezoid(x, t); correlate(x[0], x[1, :2], 'same')
einsum('ij,jk->ki', x, A); interp([-1, 0.2, 1, 3], t, x[0])
"""
PYTHON_ONLY = """
x.sum((0, 1)); x.sum(1, keepdims=True); x.mean(axis=-1, dtype=float); x.var(0, ddof=1); x.std(); x.prod(0)
x.cumsum(0); x.T.cumsum(axis=1); diff(x, 2); diff(x, axis=0, prepend=0); diff(x[0], append=x[1, :2]); ediff1d(x)
average(x, 1, t); add.reduce(x); multiply.accumulate(x, 1); subtract.outer(x[0], t); bincount([0, 2, 2, 0], x[0], 4)
norm(x, axis=0, keepdims=True); norm(x[0], 4); norm(x, 'fro'); math.fsum(x[0]); math.prod(x[0])
x.T.ravel('K'); x.reshape(2, 6, order='F'); x.flatten('F'); x.transpose(1, 0); x.swapaxes(0, 1); x.mT; x[None].squeeze()
moveaxis(x[None], 0, 2); rot90(x); x.take([0, 5]); delete(x, 1, 1); x.diagonal(1); diag(x); diag(x[0], -1); x.flat[2:7]
list(x.flat); x.tolist(); x.item(3); x.astype(float); array(x, ndmin=3); asfortranarray(x).ravel('A'); float64(x[0, 0])
atleast_2d(x[0, 0]); split(x, 2, 1)[1]; broadcast_arrays(x[0], A)[0]; broadcast_to(x[0], (2, 4)); meshgrid(x[0], t)
column_stack([t, x[0]]); dstack([x, x]); block([[x], [A]]); append(x, 1); insert(x[0], 1, x[1, 1]); triu(x); tril(x, -1)
r_[0, x[0], 1:3, x[1, 1]]; c_[x.T, t]; where(t > 0.5, x, 2); pad(x, 1, constant_values=x[0, 0]); pad(x[0], 2, 'wrap')
hstack([x[0, :0] * x[0, 0], [], x[1]]); x[0, :0] @ x[1, :0] + x[0, :0].sum() + x; concatenate(x, dtype=float)
sort(x[0]); median(x[:, 0]); t[searchsorted(t, x[0, :2] / 2)] * x[0, 0]; interp(x[0] / 2, t, x[1])
nansum(x, 0); sum(x, 1, where=t > 0.5, initial=1); compress([1, 0, 1], x, 0); x.astype('float64', order='F')
fft.fftshift(x); scipy_linalg.toeplitz(x[0]); scipy_linalg.block_diag(x, A); vander(x[0], 3); cross(x[0, :3], x[1, 1:])
lib.stride_tricks.sliding_window_view(x[0], 2); full(3, x[0, 0]); full_like(x, x[0]); ones_like(x) * x; nan_to_num(x)
einsum('ii', x[:, :3]); einsum('ij,ij->i', x, x); einsum('...j,kj', x, A); einsum('ij,jk,lk->il', x, eye(4), x)
einsum('i,j->ij', t, x[0]); einsum('ij,ij->j', x[:1], x); einsum('ij,jk', eye(3)[[0, 0]], x); inner(x, A); vdot(x, x)
vecdot(x, t); matvec(x, t); tensordot(x, x, (0, 0)); linalg.multi_dot([x, A, t]); apply_along_axis(cumsum, 1, x)
gradient(x); gradient(x, t, axis=1, edge_order=2); trapezoid(x, dx=0.1, axis=0); trapezoid(t, x[0])
integrate.trapezoid(x, t); integrate.cumulative_trapezoid(x[0], t, initial=0); integrate.simpson(x[:, 0], dx=0.5)
integrate.simpson(x[0], x=t); integrate.fixed_quad(lambda s: exp(-s * x[0, 0]), 0, 1)[0]
interp(0.5, t, x[0]); interp([-1, 0.1, 2], t, x[0], 0, x[1, 1]); linspace(x[0], 2, num=3, endpoint=False)
logspace(x[0, 0], 2, 4); interpolate.CubicSpline(t, x[0])([0.1, 0.7], 1); interpolate.interp1d(t, x[0])(0.4)
polynomial.polynomial.polyval(t, x[0]); polynomial.chebyshev.chebval(t, x[0]); polynomial.legendre.legval(x[0], t)
polynomial.Polynomial(t)(x[0]); poly1d(t)(x[0]); polyder(x[0]); vectorize(lambda a: math.exp(a))(x[0])
fromiter((a * a for a in x[0]), float); math.log(x[0, 0], 2) + math.pow(x[0, 1], 1.5) + math.atan(x[1, 1])
correlate(x[0, :2], x[1], 'same'); correlate(x[0], t[:3], 'full'); signal.convolve(x, A[:2, :3], 'same')
signal.convolve(x[:2, :2], A, 'valid'); signal.correlate(x, A[:2, :2], 'same'); signal.convolve2d(x, A)
signal.convolve2d(x, A[:2, :3], 'same', 'symm'); signal.correlate2d(x, A[:2, :3], mode='same', boundary='wrap')
ndimage.convolve(x, A[:2, :3]); ndimage.correlate(x, A[:2, :3], mode='constant', cval=2, origin=(0, 1))
ndimage.convolve1d(x, t, mode='mirror', origin=-1); ndimage.gaussian_filter(x, 0.8, mode='nearest'); ndimage.laplace(x)
ndimage.gaussian_filter1d(x, 1, 0, 1); ndimage.uniform_filter(x, 2); signal.lfilter(t[1:], [2, x[0, 0]], x[1])
"""
COMPLEX = """
z * z.conj(); 1 / z; z / (2 - 1j) - x; z**2; z**-3; z ** array([0, 1, -2, 3]); z**0.3; 1j**x; z**z; sqrt(z - 2); log(-z)
exp(z); expm1(z); sin(z); cos(z); tan(z); sinh(z); cosh(z); tanh(z); z.real * z.imag; z @ (A + 1j); A @ z[0]; z.sum(0)
z.prod(1); z.cumsum(1); z.var(); norm(z); vdot(z, z); einsum('ij,kj', z, z); kron(z, 1j * t); convolve(z[0], z[1])
correlate(z[0], z[1, :2]); stack([z, x]); array([z[0, 0], 1, 2j]); pad(z, 1); where(t > 0.5, z, 0); z.T[::-1]; diff(z)
complex(x[0, 0], x[0, 1]); cmath.exp(z[0, 0]); cmath.sqrt(x[0, 0]); x.astype(complex); polyval(x[0], 1j * t)
interp([0.1, 0.5], t, z[0]); trapezoid(z, t); outer(z[0], t); z.mean()
"""


def split_expressions(text):
    return [expression.strip() for line in text.strip().splitlines() for expression in line.split(";")]


@pytest.mark.parametrize("expression", split_expressions(SHARED_WITH_FORMULAS + PYTHON_ONLY.lstrip()))
def test_function_matches_numpy(expression):
    assert_matches_numpy(eval(f"lambda x: {expression}", dict(NAMES)), X)


@pytest.mark.parametrize("formula", split_expressions(SHARED_WITH_FORMULAS))
def test_formula_matches_numpy(formula):
    function = eval(f"lambda x: {formula}", dict(NAMES))
    assert_matches_numpy(function, X, formula, constants={name: NAMES[name] for name in "At"})


@pytest.mark.parametrize("expression", split_expressions(COMPLEX))
def test_complex_function_matches_numpy(expression):
    function = eval(f"lambda x, z: {expression}", dict(NAMES))

    def compute_components(x):
        value = function(x, x + 0.5j * x[::-1])
        return np.stack([np.real(value), np.imag(value)])

    assert_matches_numpy(compute_components, X)
