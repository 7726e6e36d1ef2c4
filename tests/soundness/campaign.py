"""One seeded problem, run by certlm at several precisions and compared with the reference."""

import random
import sys
import traceback
import warnings
from collections import Counter
from decimal import Decimal

import certlm
from certlm import limits
from tests.reference import Model, compute_converged_orbit
from tests.reference.random_problems import (
    generate_matrix_problem,
    generate_special_problem,
    random_problem,
    random_structured_problem,
    round_decimal,
)
from tests.soundness.conclusions import check_conclusions
from tests.soundness.containment import contains_point, contains_value, get_midpoint, get_upper_bound, is_narrow, mp
from tests.soundness.run_constants import check_refutations, check_run_constants

LOW_PRECISIONS = (range(2, 12), range(12, 24), range(24, 48), range(48, 100))  # runs from two of them
LARGE_FRACTION = 0.04  # each takes the reference many times as long
FIRST_SPECIAL_SEED = 1_000_000  # from here on, the maps have special and piecewise functions
FIRST_MATRIX_SEED = 2_000_000  # from here on, they have matrix functions and FFTs instead
LOOSE_TIGHTNESS = "0.99"  # so that the wide steps of a low precision are accepted


def generate_problem(seed):
    """A third have a cone rule. Half of the others declare a c and an M, which are often wrong."""
    if seed >= FIRST_MATRIX_SEED:
        return generate_matrix_problem(seed)
    if seed >= FIRST_SPECIAL_SEED:
        return generate_special_problem(seed)
    if seed % 3 == 0:
        return random_structured_problem(seed, LARGE_FRACTION)
    arguments, rng = random_problem(seed, LARGE_FRACTION), random.Random(f"declared {seed}")
    if seed % 3 == 1:
        model = Model(arguments)
        distance = model.compute_x_norm(model.x0 - model.to_vector(arguments["x_true"]))
        arguments["c"] = round_decimal(10 ** rng.uniform(-3, 0) / distance, 3)
        arguments["M"] = (
            round_decimal(model.compute_operator_norm(model.evaluate(model.x0)[1]) * rng.uniform(0.5, 2), 3) or 1
        )
    return arguments


def check_run(run, model, orbit, tightness):
    """Assert that all that a run reports is true of the reference's run, and as tight as was asked."""
    if run.status == "solve-unverified":
        assert run.index <= orbit.index, f"index {run.index} is never reached"
    else:
        assert (run.status, run.index) == (orbit.status, orbit.index), f"{run.status} at index {run.index} is false"
    for n, step in enumerate(run.steps):
        state, length = orbit.states[n], model.compute_x_norm(orbit.steps[n])
        assert contains_point(step.proof.state, model, state) and contains_value(step.x.balls, state), (
            f"state {n} is missed"
        )
        assert contains_value(step.h.balls, orbit.steps[n]) and contains_value(step.length.ball, length), (
            f"step {n} is missed"
        )
        assert contains_value(step.alpha.ball, orbit.alphas[n]), f"alpha {n} is missed"
        assert contains_value(step.residual.ball, orbit.residuals[n]), f"residual {n} is missed"
        assert get_upper_bound(step.proof.error) * (1 - tightness) <= tightness * length, f"step {n} is too wide"
        assert get_midpoint(step.alpha.ball.rad()) <= tightness * get_midpoint(step.alpha.ball), (
            f"alpha {n} is too wide"
        )
    last = orbit.states[run.index]
    assert contains_point(run.outcome.final_state, model, last) and contains_value(run.x.balls, last), (
        "the last state is missed"
    )
    if run.residual is not None:
        assert contains_value(run.residual.ball, orbit.residuals[run.index]), "the last residual is missed"


def check_seed(seed):
    """Counts of what was compared. Raises AssertionError at a false claim, or a decidable run left undecided."""
    arguments, rng = generate_problem(seed), random.Random(f"precisions {seed}")
    orbit, counts = compute_converged_orbit(arguments), Counter(problems=1)
    if orbit is None:
        return counts + Counter({"problems that the reference cannot settle": 1})
    problem, model = certlm.Problem(**arguments), Model(arguments, orbit.bits)

    def compare_run(label, tightness, /, **settings):
        verification = certlm.verify(problem, **settings)
        run = verification.run
        check_run(run, model, orbit, tightness)
        counts.update({f"{label}: {run.status}": 1, f"{label}: steps compared": run.index})
        counts.update(f"conclusions {verdict}" for verdict in check_conclusions(verification, model, orbit))
        counts[f"{label}: run constants compared"] += check_run_constants(verification, model, orbit)
        counts.update(f"refutations confirmed: {name}" for name in check_refutations(verification, model))
        return run

    run = compare_run("default settings", mp.ldexp(1, -53))
    if run.status == "solve-unverified" and not (orbit.depends_on_exact_rank and run.index == orbit.index):
        run = compare_run("raised precision limit", mp.ldexp(1, -53), max_precision=limits.PRECISION)
        assert run.status != "solve-unverified", f"decidable, but {run.reason}"
    assert all(is_narrow(step.residual.ball, 20) for step in run.steps), "a residual is too wide"
    for choices in rng.sample(LOW_PRECISIONS, 2):
        bits = rng.choice(choices)
        try:
            compare_run(
                "2 to 99 bits",
                get_midpoint(Decimal(LOOSE_TIGHTNESS)),
                precision=bits,
                max_precision=bits,
                tightness=LOOSE_TIGHTNESS,
            )
        except Exception as error:
            error.add_note(f"at {bits} bits")
            raise
    return counts


def count_seed_results(seed):
    """The same, but a failure is printed and counted."""
    try:
        with warnings.catch_warnings(action="error"):
            return check_seed(seed)
    except Exception:
        print(f"seed {seed}: {traceback.format_exc(limit=-3)}", file=sys.stderr, flush=True)
        return Counter(problems=1, failures=1)
