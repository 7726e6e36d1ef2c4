"""Seeded random problems, as keywords of `certlm.Problem`."""

import random
from decimal import Decimal
from fractions import Fraction

import numpy as np

from tests.reference.dual import OutsideDomain, Unresolved
from tests.reference.model import Model
from tests.reference.random_maps import RandomMap, RandomMatrixMap, RandomSpecialMap


def random_problem(seed, large_fraction=0.1):
    """Any graph and any status. Now and then the noise exceeds delta, or x_true lies outside the declared domain."""
    return draw_problem(random.Random(f"any {seed}"), large_fraction, structured=False)


def random_structured_problem(seed, large_fraction=0.1):
    """A mildly nonlinear map of a shape that has a cone rule, with noise within delta and x_true within the radius."""
    return draw_problem(random.Random(f"structured {seed}"), large_fraction, structured=True)


def generate_special_problem(seed):
    """A small problem with special or piecewise functions. Odd seeds have a shape with a cone rule."""
    return draw_problem(random.Random(f"special {seed}"), 0, seed % 2 == 1, RandomSpecialMap)


def generate_matrix_problem(seed):
    """A small problem with matrix functions or FFTs."""
    return draw_problem(random.Random(f"matrix {seed}"), 0, seed % 2 == 1, RandomMatrixMap)


def draw_problem(rng, large_fraction, structured, map_class=RandomMap):
    sizes = (13, 20) if rng.random() < large_fraction else (1, 6)
    while True:
        try:
            return generate_arguments(rng, sizes, structured, map_class)
        except OutsideDomain, Unresolved:
            continue


def generate_arguments(rng, sizes, structured, map_class):
    n = rng.randint(*sizes)
    m = n if rng.random() < 0.4 else rng.randint(*sizes)
    x_power, y_power = (rng.choice([0, 0, 0, rng.randint(-300, 300), rng.choice([-300, 300])]) for _ in "xy")
    maps = map_class(rng, n, f"(x / 1e{x_power})" if x_power else "x")
    forward, m = maps.draw_structured(m) if structured else (maps.draw_graph(m, rng.randint(1, 3)), m)
    x0 = [Decimal(rng.randint(-100, 100)).scaleb(x_power - 2) for _ in range(n)]
    arguments = {
        "forward": f"1e{y_power} * {forward}" if y_power else forward,
        "constants": maps.constants,
        "x0": [convert_to_random_type(rng, entry) for entry in x0],
        "y_delta": [0] * m,
        **generate_inner_product(rng, "x", n),
        **generate_inner_product(rng, "y", m),
    }
    model = Model(arguments, 128)
    shift = np.array([Decimal(rng.choice([-1, 1]) * rng.randint(10, 99)) for _ in range(n)])
    distance = rng.choice([0.002, 0.01, 0.04] if structured else [0.03, 0.1, 0.3, 1])
    shift *= round_decimal(distance / model.compute_x_norm(shift), 2).scaleb(x_power)
    arguments["x_true"] = list(x0 + shift)
    arguments |= generate_data(rng, model, arguments["x_true"], y_power, structured)
    if structured:
        arguments["radius"] = round_decimal(model.compute_x_norm(shift) * rng.uniform(1.1, 2), 3)
    if rng.random() < 0.3:
        i = rng.randrange(n)
        arguments["domain"] = [generate_inequality(rng, i, x0[i], shift[i], x_power, structured)]
    return arguments


def generate_data(rng, model, x_true, y_power, structured):
    """The datum and the parameters, such that a linear map would take a few steps."""
    image = model.evaluate(x_true)[0]
    gap = image - model.evaluate(model.x0)[0]
    if not 1e-9 < abs(gap).max() / model.mp.mpf(10) ** y_power < 1e4:
        raise Unresolved  # constant, or of extreme magnitude
    sigma = Decimal(rng.choice(["0.3", "0.5", "0.5", "0.6", "0.75", "0.9"]))
    tau = round_decimal(model.mp.mpf(rng.uniform(2 if structured else 0.95, 3)) / sigma, 3)
    steps = rng.uniform(1.5, 7) if rng.random() < 0.97 else -0.5
    delta = round_decimal(model.compute_y_norm(gap) * float(sigma) ** steps / tau, 6)
    level = rng.uniform(0, 0.95) if structured or rng.random() < 0.8 else rng.choice([1.1, 10, 30, 100])
    noise = np.array([rng.gauss(0, 1) for _ in image], dtype=object)
    y_delta = [round_decimal(entry, 30) for entry in image + noise * (level / model.compute_y_norm(noise) * delta)]
    max_steps = 12 if structured else 9 if rng.random() < 0.88 else rng.randint(0, 4)
    return {"y_delta": y_delta, "delta": delta, "sigma": sigma, "tau": tau, "max_steps": max_steps}


def generate_inequality(rng, i, start, shift, x_power, structured):
    wide = f"-2e{x_power} < x < 3e{x_power}"
    if structured:
        return wide
    middle = start + shift / 2
    slab = f"(x[{i}] - ({middle}))**2 > ({shift * Decimal('0.47')})**2"
    return rng.choice([wide, slab, f"x[{i}] {'<' if shift > 0 else '>'} {start + shift * Decimal('0.43')}"])


def generate_inner_product(rng, space, size):
    kind = rng.random()
    if kind < 0.5:
        return {}
    if kind < 0.8:
        return {
            f"{space}_weights": [convert_to_random_type(rng, Decimal(rng.randint(2, 40)) / 10) for _ in range(size)]
        }
    root = np.array([[rng.randint(-3, 3) for _ in range(size)] for _ in range(size)])
    gram = root @ root.T + size * np.eye(size, dtype=int)
    return {f"{space}_gram": [[Fraction(entry, 3 * size) for entry in row] for row in gram.tolist()]}


def round_decimal(number, digits):
    return Decimal(number.context.nstr(number, digits))


def convert_to_random_type(rng, number):
    """About the same number, in any of the accepted types."""
    return rng.choice([Decimal, Fraction, float, str])(number)
