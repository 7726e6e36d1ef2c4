"""The campaign on functions: python -m tests.soundness.function_runs --start 0 --count 200

A seed runs one random problem at a low precision against the spectral reference, tests its M and c on pairs of the
ball, and runs ten trials of each operation on models.
"""

import argparse
from collections import Counter

import numpy as np

import certlm
from benchmarks.spectral import Collocation, Dual, run_spectral
from tests.soundness.function_models import CHECKS, run_trials

REFERENCE_ERROR = 1e-9
LOGISTIC = "1 / (1 + exp(-{}))"
# The norm, x0, certlm's formula, and the reference's if it differs.
FAMILIES = (
    ("L2", "0", "exp(cumulative_integral(x))", None),
    ("L2", "0", "(1 + t) * log(2 + cumulative_integral(x)) + t", None),
    ("L2", "1", "x * cumulative_integral(x) + x", None),
    ("L2", "0", "solve_dirichlet(1 + t / 2, 2 * x, 10 * exp(t))", None),
    ("L2", "0", "evaluate(solve_dirichlet(1, x, 10), [1/4, 1/2])", None),
    ("L2", "1", "convolve(x, x)", None),
    (
        "L2",
        "0",
        "evaluate(sin(convolve(exp(-t), x)), [1/4, 1/2, 1])",
        "evaluate(sin(fredholm(lambda t, s, sign: exp(s - t) * (sign > 0), x)), [1/4, 1/2, 1])",
    ),
    (
        "L2",
        "1",
        LOGISTIC.format("fredholm(exp(-abs(t - s)), x)"),
        LOGISTIC.format("fredholm(lambda t, s, sign: exp(sign * (s - t)), x)"),
    ),
    (
        "L2",
        "0",
        "atan(fredholm(minimum(t, s) * (1 + t), x))",
        "atan(fredholm(lambda t, s, sign: (s if sign > 0 else t) * (1 + t), x))",
    ),
    ("L2", "0", "cumulative_integral(x) * exp(integral(t * x))", None),
    ("H1", "0", "cumulative_integral((1 + t) * exp(x))", None),
    ("H1", "1", "cumulative_integral(x + x**3)", None),
    ("H1", "1", "solve_dirichlet(x, 0, 4)", None),
    ("H1", "1 + t", "solve_dirichlet(x, 3 * t - 1, 8 * cos(t))", None),
    ("H1", "1", "solve_dirichlet(x, x, 4 + x)", None),
    ("H1", "1", "evaluate(sqrt(x), [0, 1/2, 1])", None),
    ("H1", "0", "tanh(x + t)", None),
)


def draw_fields(seed):
    random, (x_norm, x0, forward, reference) = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    a, b, c = (random.uniform(-1, 1, 3) * random.choice([0.05, 0.2])).round(3)
    noise = ["0"] * (forward.count(",", forward.rindex("[")) + 1) if "evaluate" in forward else "1e-4 * cos(9 * t)"
    fields = {"forward": forward, "x_norm": x_norm, "x0": x0, "x_true": f"{x0} + {a} + {b} * t + {c} * cos(3 * t)"}
    fields |= {"noise": noise, "delta": "2e-4", "sigma": str(random.choice([0.5, 0.7])), "tau": 3, "max_steps": 4}
    interval = [0, float(random.choice([1, 1, 1.5]))]
    return fields | {"interval": interval}, reference or forward, random


def assert_contains(ball, value):
    assert abs(float(ball.mid()) - value) <= float(ball.rad()) + REFERENCE_ERROR * abs(value)


def check_constants(hypotheses, forward, x0, grid, x_norm, random):
    """M and c against pairs on the boundary of the ball, along singular vectors of F' and their combinations."""
    basis, extent = grid.build_orthonormal_basis(x_norm), 2 * float(hypotheses.radius)

    def linearize(offset):
        image = grid.evaluate_formula(forward, x=Dual(x0 + basis @ offset, basis))
        scale = np.sqrt(grid.weights) if len(image.value) == len(grid.t) else np.ones(len(image.value))
        return scale * image.value, scale[:, None] * image.jacobian

    directions = np.linalg.svd(linearize(np.zeros(basis.shape[1]))[1]).Vh[:6]
    for index in range(12):
        first = directions[index // 2] * (-1) ** index + random.normal(size=6) @ directions * random.choice([0, 0.5])
        first *= extent / np.linalg.norm(first)
        second = first * random.choice([-1, 0.9])
        (value, jacobian), change = linearize(first), linearize(first)[0] - linearize(second)[0]
        remainder, distance = np.linalg.norm(change - jacobian @ (first - second)), np.linalg.norm(first - second)
        assert np.linalg.norm(jacobian, 2) <= float(hypotheses.M)
        if hypotheses.c is not None:
            assert remainder <= float(hypotheses.c) * distance * np.linalg.norm(change) + 1e-12 * (
                1 + np.linalg.norm(value)
            )


def check_seed(seed):
    """The counts of what was compared. A wrong enclosure or constant raises AssertionError."""
    fields, forward, random = draw_fields(seed)
    bits, grid = int(random.integers(24, 49)), Collocation(fields["interval"], 48)
    if "evaluate" in forward:
        grid = Collocation(sorted({0.25, 0.5, 1, *fields["interval"]}), 32)
    problem = certlm.Problem(space="functions", **fields)
    result = certlm.verify(problem, precision=bits, max_precision=bits, tightness="0.5")
    run, reference = result.run, run_spectral(fields | {"forward": forward}, grid)
    assert run.index <= len(reference.alphas)
    assert run.status == "solve-unverified" or run.index == len(reference.alphas)
    for step, alpha, norm in zip(run.steps, reference.alphas, reference.residual_norms, strict=False):
        assert_contains(step.alpha.ball, alpha)
        assert_contains(step.residual.ball, norm)
    edges = np.linspace(*fields["interval"], 129)
    means = np.diff(grid.build_interpolation(edges) @ grid.volterra @ reference.states[run.index]) / np.diff(edges)
    for ball, mean in zip(run.x.balls, means, strict=True):
        assert abs(float(ball.mid()) - mean) <= float(ball.rad()) + REFERENCE_ERROR
    if result.hypotheses.M is not None:
        check_constants(result.hypotheses, forward, reference.states[0], grid, fields["x_norm"], random)
    derived = {"derived M": result.hypotheses.M is not None, "derived c": result.hypotheses.c is not None}
    return Counter(
        {"problems": 1, "steps": run.index, f"status {run.status}": 1, f"verdict {result.verdict}": 1} | derived
    )


def main():
    parser = argparse.ArgumentParser(description="Compare certlm with the reference on problems on functions.")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    options, totals = parser.parse_args(), Counter()
    for seed in range(options.start, options.start + options.count):
        try:
            totals.update(check_seed(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        totals["enclosures of operations"] += sum(run_trials(name, range(10 * seed, 10 * seed + 10)) for name in CHECKS)
    print("| Count | Of |\n|---:|---|", *(f"| {totals[name]:,} | {name} |" for name in sorted(totals)), sep="\n")


if __name__ == "__main__":
    main()
