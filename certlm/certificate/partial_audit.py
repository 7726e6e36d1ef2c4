"""Chosen steps of a certificate, each proved from the stored enclosure of its own state."""

from functools import cached_property

from certlm.certificate.claims import read_state, read_step, read_theory
from certlm.certificate.codec.numbers import decode_interval
from certlm.certificate.codec.schema import Certificate
from certlm.core.hypotheses import Witnesses
from certlm.core.iteration.exact_orbit import OffsetExactOrbit
from certlm.core.iteration.loop import IterationResult
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.verdicts.claims import Claim
from certlm.core.verdicts.lemma_checks import RunChecker
from certlm.core.verdicts.partial_run import check_claimed_steps, find_refuted_lemma_claims
from certlm.results.run import Run


class PartialRun(Run):
    """Steps that hold if each stored incoming enclosure does. It says nothing of how the run ends."""

    def __init__(self, outcome: IterationResult, witnesses: Witnesses, first_index: int, source: Certificate) -> None:
        super().__init__(outcome, lambda: witnesses, first_index)
        self._source = source

    @cached_property
    def checker(self) -> RunChecker:
        alphas = (decode_interval(step.alpha) for step in self._source.steps[: self.first_index])
        return RunChecker(self.outcome, self.hypotheses, self.first_index, OffsetExactOrbit(self.instance, alphas))

    @property
    def statement(self) -> str:
        return "The incoming enclosure of each step is taken as given, and the rest of the run is not checked."

    @property
    def remedy(self) -> None:
        return None


def check_steps(
    certificate: Certificate, instance: CompiledProblem, witnesses: Witnesses, indices: range
) -> tuple[PartialRun, list[Claim]]:
    space, tightness = instance.x_space, certificate.read_tightness()
    incoming = read_state(certificate.get_state(indices[0]), space)
    steps = {n: read_step(certificate.steps[n], space) for n in indices}
    outcome, claims = check_claimed_steps(instance, incoming, steps, certificate.precision, tightness)
    run = PartialRun(outcome, witnesses, indices[0], certificate)
    if certificate.theory is not None:
        step_checks = {step.index: step.checks for step in run.steps}
        claims += find_refuted_lemma_claims(read_theory(certificate.theory), run.hypotheses, step_checks)
    return run, claims
