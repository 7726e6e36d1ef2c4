"""Find the precisions at which the baselines are timed.

python -m benchmarks.calibrate digits [DATASET...]    for mpmath_nist.DIGITS
python -m benchmarks.calibrate balls N [FROM_BITS]    for ball_matrices.PRECISION
"""

import sys
from contextlib import suppress

from benchmarks import ball_matrices, mpmath_nist, nist
from benchmarks.problems import Dense


def find_minimum_digits(row: nist.ExpectedRun) -> int:
    data = nist.read_dataset(row.dataset, row.start)
    for digits in mpmath_nist.DIGIT_COUNTS:
        with suppress(ArithmeticError):
            if mpmath_nist.run_baseline(row, data, digits, max_steps=row.index + 1)[1:] == (row.index, row.status):
                return digits
    raise ArithmeticError(f"no value in DIGIT_COUNTS reproduces {row}")


def find_minimum_precision(n: int, initial_precision: int = 128) -> int:
    problem = Dense(n)
    for precision in range(initial_precision, 8192, 64):
        with suppress(ball_matrices.InsufficientPrecisionError):
            ball_matrices.run_baseline(problem, precision)
            return precision
    raise ArithmeticError(f"no precision suffices for n = {n}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["digits", *datasets]:
            for row in nist.read_expected_runs():
                if (
                    row.dataset in (datasets or nist.FORMULAS)
                    and (digits := find_minimum_digits(row)) > mpmath_nist.DIGIT_COUNTS[0]
                ):
                    print(f'("{row.dataset}", "{row.sigma}"): {digits},', flush=True)
        case ["balls", *numbers] if len(numbers) in (1, 2):
            print(find_minimum_precision(*map(int, numbers)))
        case _:
            sys.exit(__doc__)
