"""Random formulas, meant for unknowns of size about 1."""

from fractions import Fraction

import numpy as np

MONOTONE = [
    *("exp({})", "log(3 + {})", "sqrt(3 + {})", "sin({} / 2)", "cos(pi / 2 + {} / 2)", "tan({} / 3)", "sinh({})"),
    *("cosh(2 + {} / 2)", "tanh({})", "atan({})", "(3 + {})**2", "(3 + {})**-2", "(3 + {})**1.5", "2**{}"),
    *("1 / (3 + {})", "1 / (1 + exp(-{}))"),
]
POINTWISE = [
    *MONOTONE,
    *("sin({})", "cos({})", "tan({})", "cosh({})", "{}**2", "{}**3", "-{}", "log(0.7 + {})", "sqrt(0.6 + {})"),
    *("(0.8 + {})**(1/3)", "1 / {}", "0.1 * {}", "{} - sqrt(2)"),
]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / (2 + {}**2)", "{} / {}", "(2 + {})**{}"]


class RandomMap:
    """Every formula comes in parentheses and has the length asked for. `x` is the text of the n unknowns."""

    def __init__(self, rng, n, x):
        self.rng, self.n, self.x, self.constants = rng, n, x, {}

    def draw_integers(self, *shape):
        return np.array([self.rng.randint(-9, 9) for _ in range(np.prod(shape))], dtype=object).reshape(shape)

    def add_constant(self, array):
        name = f"A{len(self.constants)}"
        self.constants[name] = array.tolist()
        return name

    def draw_vector(self, size):
        return self.add_constant((abs(self.draw_integers(size)) + 3) * Fraction(1, 7))

    def draw_matrix(self, rows, columns):
        """One in five is a product of thinner factors, so that its rank is deficient exactly."""
        entries = self.draw_integers(rows, columns) * Fraction(1, 3 * columns + 6)
        if min(rows, columns) > 1 and self.rng.random() < 0.2:
            rank = self.rng.randint(1, min(rows, columns) - 1)
            entries = entries[:, :rank] @ self.draw_integers(rank, columns) * Fraction(1, 5 * rank)
        return self.add_constant(entries)

    def draw_linear(self, size):
        if size == self.n and self.rng.random() < 0.5:
            return self.rng.choice(
                [self.x, self.x, f"({self.draw_vector(size)} * {self.x})", f"(cumsum({self.x}) / {size})"]
            )
        return f"({self.draw_matrix(size, self.n)} @ {self.x})"

    def draw_indexed(self, size):
        start = self.rng.randint(0, max(self.n - size, 0))
        picks = [self.rng.randrange(-self.n, self.n) for _ in range(size)]
        if size <= self.n and self.rng.random() < 0.7:
            return f"({self.x}[{start}:{start + size}]{self.rng.choice(['', '[::-1]'])})"
        return f"([{', '.join(f'{self.x}[{i}]' for i in picks)}])"

    def draw_pointwise(self, functions, operand):
        return f"({self.rng.choice(functions).format(operand)})"

    def draw_solve(self, size, coefficient, source):
        side = round(size**0.5)
        operators = [
            f"laplacian({size + 1})",
            self.add_constant(self.draw_integers(size, size) * Fraction(1, 9 * size) + 3 * np.eye(size, dtype=object)),
        ]
        if side * side == size:
            operators.append(f"laplacian({side + 1}, {side + 1})")
        return f"solve({self.rng.choice(operators)} + diag({coefficient}), {source})"

    def draw_graph(self, size, depth):
        rng = self.rng
        if depth == 0:
            return self.draw_linear(size) if rng.random() < 0.8 else self.draw_indexed(size)

        def draw_part(length=size):
            return self.draw_graph(length, rng.choice([depth - 1, rng.randrange(depth)]))

        other, split = rng.randint(1, 6), rng.randint(1, size)
        shapes = [
            *[lambda: self.draw_pointwise(POINTWISE, draw_part())] * 6,
            *[lambda: rng.choice(BINARY).format(draw_part(), draw_part(rng.choice([size, size, 1])))] * 4,
            lambda: rng.choice(BINARY).format(draw_part(), f"sum({draw_part(other)})"),
            lambda: f"{draw_part()} + {draw_part(other)} @ {draw_part(other)}",
            lambda: f"{self.draw_vector(size)} * {draw_part()} - {draw_part(other)}[{rng.randrange(other)}]",
            lambda: f"{self.draw_matrix(size, other)} @ {draw_part(other)}",
            lambda: f"{draw_part(other)} @ {self.draw_matrix(other, size)}",
            lambda: f"({self.draw_matrix(size, other)} * {draw_part(other)}) @ {draw_part(other)}",
            lambda: f"cumsum({draw_part()})",
            lambda: f"convolve({draw_part(split)}, {draw_part(size + 1 - split)})",
            lambda: f"convolve({self.draw_vector(other)}, {draw_part()})[:{size}]",
            lambda: f"concatenate([{draw_part(split)}, {draw_part(size - split)}])" if split < size else draw_part(),
            lambda: f"concatenate([{draw_part(size - 1)}, [{rng.choice(['0', 'pi'])}]])" if size > 1 else draw_part(),
            lambda: f"laplacian({size + 1}) @ {draw_part()} / {size * size}",
            lambda: self.draw_solve(size, draw_part(), rng.choice([draw_part, lambda: self.draw_vector(size)])()),
        ]
        return f"({rng.choice(shapes)()})"

    def draw_structured(self, size):
        """A formula and its length, which the shape may dictate."""
        n, x = self.n, self.x

        def draw_outer(length=size):
            return self.draw_pointwise(MONOTONE, self.draw_linear(length))

        def draw_dominant():
            return self.add_constant(
                self.draw_integers(size, size) * Fraction(1, 20 * size) + np.eye(size, dtype=object)
            )

        shapes = [
            lambda: (f"{self.draw_linear(size)} + {self.draw_vector(size)}", size),
            lambda: (draw_outer(), size),
            lambda: (f"{self.draw_vector(size)} * {draw_outer()} - 0.3", size),
            lambda: (f"concatenate([{draw_outer()}, {self.draw_linear(1)}, {draw_outer(2)}])", size + 3),
            lambda: (self.draw_pointwise(MONOTONE, f"({draw_outer()} / 8)"), size),
            lambda: (f"{draw_dominant()} @ {draw_outer()}", size),
            lambda: (f"(2 + {self.draw_linear(1)}) / (3 + {self.draw_linear(1)})", 1),
            lambda: (f"{self.draw_linear(size)} / (3 + {x}[-1])", size),
            lambda: (self.draw_solve(n, x, self.draw_vector(n)), n),
            lambda: (self.draw_solve(size, self.draw_linear(size), self.draw_vector(size)), size),
        ]
        if n <= 6:
            shapes += [
                lambda: (f"{x} + {draw_outer(n)} * {draw_outer(n)} / 40", n),
                lambda: (f"concatenate([{x}, {self.draw_linear(size)} * {self.draw_linear(size)}])", n + size),
            ]
        formula, length = self.rng.choice(shapes)()
        return f"({formula})", length


SPECIAL = [
    *("erf({0})", "erfc({0})", "erfcx({0})", "dawsn({0})", "expit({0})", "gamma(3 + {0})", "loggamma(2 + {0})"),
    *("j0(2 + {0})", "i1({0})", "sinc(0.6 + {0} / 4)", "log10(1 + {0})", "arcsin({0} / 2)", "arcsinh({0})"),
    "arctanh({0} / 2)",
]
PIECEWISE = [
    *(
        "abs({0} - 0.123)",
        "maximum({0}, 0.0123)",
        "minimum({0}, {0} / 3 + 0.0123)",
        "{0} + sqrt(maximum({0} - 0.123, 0))",
    ),
    *("where({0} > 0.123, log({0}), {0})", "where(0.123 > {0}, sqrt(0.2 - {0}), 2 * {0})"),
    "{0} + where({0} > 0.0123, 0.01, 0)",
]


class RandomSpecialMap(RandomMap):
    """Special and piecewise functions replace the elementary ones."""

    def draw_pointwise(self, functions, operand):
        return super().draw_pointwise(self.rng.choice([SPECIAL, PIECEWISE]), operand)


class RandomMatrixMap(RandomMap):
    """Matrix functions and FFTs take the place of solves, and of some linear maps."""

    def draw_solve(self, size, coefficient, source):
        matrix = f"({self.draw_matrix(size, size)} + diag({coefficient}) / 4)"
        shifted = f"({matrix} + diag({self.add_constant(np.full(size, 2))}))"
        return self.rng.choice(
            [
                f"(inv({shifted}) @ {source})",
                f"(expm({matrix}) @ {source})",
                f"(matrix_power({shifted} / 2, {self.rng.randint(2, 5)}) @ {source})",
                f"(det({shifted} / 2) * {source} + {coefficient})",
                f"irfft(rfft({coefficient}) * rfft({source}), {size})",
            ]
        )

    def draw_linear(self, size):
        operand = super().draw_linear(size)
        return (
            self.draw_solve(size, operand, self.draw_vector(size)) if size <= 4 and self.rng.random() < 0.4 else operand
        )
