"""The baseline record of a result, rounded so that it depends on the exact run and not on its balls."""

from decimal import Decimal
from itertools import pairwise

from flint import arb, fmpq

from certlm.api.lemma_checks import LemmaChecks
from certlm.core.arithmetic.stable_rounding import get_min_exponent, round_stably
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.theorem import LemmaResult, StepLink
from certlm.files.fingerprint import compute_input_fingerprint
from certlm.regression.baseline_file import CHECKER_VERSION, BaselineRecord, Endpoints, LemmaRecord, Margin
from certlm.results.run import Run
from certlm.results.verification import Verification

_MAX_ITERATE_COMPONENTS = 8


def _summarize_final_iterate(run: Run) -> dict[str, arb]:
    """Return at most _MAX_ITERATE_COMPONENTS linear functionals of the final iterate, by label."""
    entries = run.x.balls
    if run.instance.sequence is not None:  # the truncation depends on the settings, so compare leading terms
        return {f"x[{k}]": entry for k, entry in enumerate(entries[:_MAX_ITERATE_COMPONENTS], start=1)}
    if len(entries) <= _MAX_ITERATE_COMPONENTS:
        return {f"x[{index}]": entry for index, entry in enumerate(entries)}
    boundaries = [len(entries) * block // _MAX_ITERATE_COMPONENTS for block in range(_MAX_ITERATE_COMPONENTS + 1)]
    with run.outcome.use_result_precision():
        # Distinct irrational weights, so that a permutation or an oscillating change does not cancel.
        terms = [entry * arb(index + 1).sin() for index, entry in enumerate(entries)]
        return {
            f"checksum of x[{start}:{stop}]": sum(terms[start:stop], arb(0)) for start, stop in pairwise(boundaries)
        }


class RoundedResult:
    """`is_sharp` is True if both endpoints of every ball round identically; all sharp results have the same record."""

    def __init__(self, result: Verification | LemmaChecks) -> None:
        self.result, self.is_sharp = result, True
        if isinstance(result, Verification):
            run, hypotheses = result.run, result.hypotheses
            constants = (hypotheses.M, hypotheses.c, result.bound)
            M, c, B = (None if value is None else self._round_enclosure(value) for value in constants)
            lemmas = {name: self._round_lemma(lemma) for name, lemma in result.lemmas.items()}
            final_iterate = None if run.status is Status.SOLVE_UNVERIFIED else self._round_final_iterate(run)
            input_fingerprint = compute_input_fingerprint(run.instance)
            run_constants = tuple(sorted({name for lemma in result.lemmas.values() for name in lemma.run_constants}))
            fields = (run.status, run.index, result.verdict, M, c, B, hypotheses.verdicts, lemmas)
            self.record = BaselineRecord(*fields, final_iterate, input_fingerprint, run_constants, CHECKER_VERSION)
        else:
            lemmas = {name: self._round_lemma(LemmaResult(name, {0: check})) for name, check in result.items()}
            self.record = BaselineRecord(
                None, None, None, None, None, None, {}, lemmas, checker_version=CHECKER_VERSION
            )

    def _round_enclosure(self, value: arb | fmpq, min_exponent: int | None = None) -> Endpoints:
        endpoints, is_sharp = round_stably(value, min_exponent)
        self.is_sharp &= is_sharp
        return endpoints

    def _round_final_iterate(self, run: Run) -> dict[str, Endpoints]:
        """Each component is rounded at its own scale. One that may be 0 has none, and uses the largest component's."""
        components = _summarize_final_iterate(run)
        zero_exponent = get_min_exponent(components.values())
        return {
            label: self._round_enclosure(ball, zero_exponent if ball.contains(0) else None)
            for label, ball in components.items()
        }

    def _round_lemma(self, lemma: LemmaResult) -> LemmaRecord:
        refuted: dict[str, int | None] = {}
        for step, link in lemma.refuted_links:
            refuted.setdefault(link.name, step)
        by_name: dict[str, list[Margin]] = {}
        for step, link in _list_margin_links(lemma):
            if link.margin is not None and (min_exponent := get_min_exponent((link.left, link.right))) is not None:
                by_name.setdefault(link.name, []).append(Margin(step, self._round_enclosure(link.margin, min_exponent)))
        margins = {name: _find_smallest_margin(by_name[name]) for name in sorted(by_name)}
        return LemmaRecord(lemma.premises, lemma.conclusion, dict(sorted(refuted.items())), margins)


def _list_margin_links(lemma: LemmaResult) -> list[StepLink]:
    """The conclusions and the links that rest on a hypothesis. The others hold for any vectors."""
    return [
        StepLink(step, link)
        for step, check in lemma.checks.items()
        for link in dict.fromkeys((*check.conclusions, *check.links))
        if link.kind in "HS"
    ]


def _find_smallest_margin(margins: list[Margin]) -> Margin:
    closest = min(margins, key=lambda entry: Decimal(entry.margin[1]))
    return Margin(closest.step, (min((entry.margin[0] for entry in margins), key=Decimal), closest.margin[1]))
