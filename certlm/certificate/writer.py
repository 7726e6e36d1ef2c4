"""Writing a run, or a verification, as a certificate."""

from pathlib import Path
from typing import Any, get_args

import flint
import numpy as np
from flint import arb, fmpq

from certlm import __version__, limits
from certlm.certificate.codec import schema
from certlm.certificate.codec.functions import encode_point
from certlm.certificate.codec.numbers import StoredInterval, encode_dyadic
from certlm.certificate.codec.problem import encode_problem
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import BallVector
from certlm.core.hypotheses import Witnesses, witnesses
from certlm.core.iteration.state import NormBall
from certlm.core.verdicts.claims import widen_interval, widen_state_radius
from certlm.errors import InputError
from certlm.results.run import Run
from certlm.results.verification import Verification

# Limbs keep up to 55 bits more than the precision, and the audit on FLINT must not round more than they did.
_LIMB_GUARD_BITS = 96


def write_certificate(result: Run | Verification, path: str | Path) -> None:
    """Store the problem, the candidates and the claims in one file, which `certlm.audit` proves again."""
    run = result.run if isinstance(result, Verification) else result
    if type(run) is not Run or run.first_index:
        raise InputError("a certificate is written from the result of certlm.solve or certlm.verify")
    outcome = run.outcome
    libraries = {"certlm": __version__, "python-flint": flint.__version__, "numpy": np.__version__}
    theory = _encode_theory(result) if isinstance(result, Verification) else None
    with use_precision(run.precision + 64):
        states = list(map(_encode_state, outcome.states, outcome.residuals, strict=True))
        steps = [
            schema.StoredStep(encode_dyadic(step.trial_alpha), _encode_interval(step.alpha), next_state)
            for step, next_state in zip(outcome.steps, states[1:], strict=True)
        ]
    certificate = schema.Certificate(
        format=schema.FORMAT,
        version=schema.VERSION,
        libraries=libraries | {"FLINT": flint.__FLINT_VERSION__},
        status=run.status,
        index=run.index,
        precision=int(run.precision) + (_LIMB_GUARD_BITS if outcome.uses_limbs else 0),
        tightness=encode_dyadic(outcome.tightness),
        theory=theory,
        problem=encode_problem(run.instance),
        start=states[0],
        steps=steps,
    )
    schema.save_certificate(certificate, path)


def _encode_interval(value: arb | fmpq) -> StoredInterval:
    if isinstance(value, fmpq):
        return str(value), str(value)
    lower, upper = widen_interval(value)
    return encode_dyadic(lower), encode_dyadic(upper)


def _encode_state(enclosure: NormBall, residual: arb | None) -> schema.StoredState:
    radius = encode_dyadic(widen_state_radius(enclosure))
    return schema.StoredState(
        encode_point(enclosure.centre), radius, None if residual is None else _encode_interval(residual)
    )


def _encode_constant(value: arb | fmpq | None) -> StoredInterval | None:
    if value is None or (
        isinstance(value, arb) and not (value.is_finite() and get_magnitude_exponent(value) <= limits.EXPONENT)
    ):
        return None
    with use_precision(256):
        return _encode_interval(value)


def _encode_constants(source: object, names: Any) -> dict[Any, StoredInterval]:
    """The finite attributes of `source` that the Literal type `names` lists."""
    return {name: bounds for name in get_args(names) if (bounds := _encode_constant(getattr(source, name)))}


def _encode_theory(result: Verification) -> schema.Theory:
    hypotheses = result.hypotheses
    # An interrupted check has no radius, and its search must not start now, outside the deadline.
    evidence = Witnesses() if hypotheses.radius is None else result.run.witnesses

    def encode_witness(values: BallVector | None) -> schema.Vector | None:
        if values is None or witnesses.validate_witness(result.run.instance, values) is None:
            return None
        return encode_point(values)

    def encode_pair(vectors: tuple[BallVector, BallVector] | None) -> tuple[schema.Vector, schema.Vector] | None:
        first, second = map(encode_witness, vectors or (None, None))
        return (first, second) if first and second else None

    radius = None if evidence.radius is None else encode_dyadic(evidence.radius)
    verdicts: dict[Any, Any] = hypotheses.verdicts
    lemmas: dict[Any, Any] = {
        name: schema.StoredLemma(lemma.premises, lemma.conclusion) for name, lemma in result.lemmas.items()
    }
    pairs = encode_pair(evidence.cone_pair), encode_pair(evidence.norm_witness)
    return schema.Theory(
        schema.StoredEvidence(
            radius, *pairs, encode_witness(evidence.outside_point), encode_pair(evidence.lower_bound_pair)
        ),
        _encode_constants(hypotheses, schema.ConstantName),
        verdicts,
        lemmas,
        _encode_constant(result.bound),
        result.verdict,
        _encode_constants(result.run_constant_balls, schema.RunConstantName),
    )
