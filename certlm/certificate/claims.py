"""Decodes the claims of a certificate for certlm.core.verdicts.claims."""

from msgspec.structs import asdict

from certlm.certificate.codec.functions import decode_point
from certlm.certificate.codec.numbers import decode_dyadic, decode_interval
from certlm.certificate.codec.schema import StoredState, StoredStep, Theory
from certlm.core.hypotheses import Witnesses
from certlm.core.iteration.state import NormBall
from certlm.core.iteration.step_check import Candidate
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.base import HilbertSpace
from certlm.core.verdicts.claims import Bounds, ClaimedState, ClaimedStep, ClaimedTheory, is_valid_radius
from certlm.errors import InputError


def read_state(stored: StoredState, space: HilbertSpace) -> ClaimedState:
    if (radius := decode_dyadic(stored.radius)) < 0:
        raise InputError("a radius is negative")
    residual = None if stored.residual is None else decode_interval(stored.residual)
    return ClaimedState(NormBall(decode_point(stored.centre, space), radius), residual)


def read_step(stored: StoredStep, space: HilbertSpace) -> ClaimedStep:
    next_state = read_state(stored.following, space)
    candidate = Candidate(next_state.enclosure.centre, decode_dyadic(stored.trial_alpha))
    return ClaimedStep(candidate, decode_interval(stored.alpha), next_state)


def read_witnesses(theory: Theory | None, instance: CompiledProblem) -> Witnesses:
    witnesses = Witnesses() if theory is None else theory.evidence.decode_witnesses(instance.x_space)
    if witnesses.radius is not None and not is_valid_radius(witnesses.radius, instance):
        raise InputError("its evidence may name a radius only if the problem has none, and then from e0 to 1.02 e0")
    return witnesses


def read_run_constants(theory: Theory) -> dict[str, Bounds]:
    return {name: decode_interval(bounds) for name, bounds in theory.run_constants.items()}


def read_theory(theory: Theory) -> ClaimedTheory:
    return ClaimedTheory(
        {name: decode_interval(bounds) for name, bounds in theory.constants.items()},
        {str(name): verdict for name, verdict in theory.hypotheses.items()},
        {name: asdict(lemma) for name, lemma in theory.lemmas.items()},
        None if theory.bound is None else decode_interval(theory.bound),
        theory.verdict,
    )
