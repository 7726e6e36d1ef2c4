"""All JSON output of the commands. An enclosure is ["lo", "hi"]: decimal strings, rounded outward."""

from typing import Any

from flint import arb, fmpq
lazy import msgspec

from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.rounding import round_outward
from certlm.core.verdicts.theorem import LemmaResult
from certlm.results.interval import Interval
from certlm.results.run import Run, Step
from certlm.results.run_constants import RunConstantIntervals
from certlm.results.verification import Verification
from certlm_lemmas import Check, Link, Verdict
lazy from certlm.catalog.runner import CatalogReport
lazy from certlm.certificate.audit import Audit
lazy from certlm.iterate_audit.audit import IteratesAudit
lazy from certlm.iterate_audit.steps import QUANTITIES, IterateStepResult
lazy from certlm.mpmath_check.comparison import CrossCheck
lazy from certlm.regression.runner import Regression
lazy from certlm.sweeps.result import Sweep

type Json = dict[str, Any]


def serialize_enclosure(value: Interval | arb | fmpq | None, digits: int = 20) -> list[str] | None:
    return None if value is None else list(round_outward(value.ball if isinstance(value, Interval) else value, digits))


def _serialize_enclosures(digits: int = 20, /, **values: Interval | arb | fmpq | None) -> Json:
    return {key: serialize_enclosure(value, digits) for key, value in values.items()}


def _count_digits(run: Run) -> int:
    """Enough that rounding does not undo the tightness."""
    return 24 + -get_magnitude_exponent(run.outcome.tightness) * 3 // 10


def serialize_step(step: Step) -> Json:
    values = {"alpha": step.alpha, "residual": step.residual, "length": step.length, "radius": step.radius}
    return {"n": step.index, **_serialize_enclosures(_count_digits(step.run), **values)}


def serialize_step_details(step: Step) -> Json:
    return {
        **serialize_step(step),
        "x": [serialize_enclosure(entry.ball, _count_digits(step.run)) for entry in step.x.ravel()],
        **_serialize_enclosures(threshold=step.run.threshold, defect=step.defect),
        "lemmas": {name: serialize_check(check) for name, check in step.checks.items()},
    }


def serialize_run(run: Run) -> Json:
    digits = _count_digits(run)
    return {
        "name": run.instance.name,
        "status": run.status,
        "index": run.index,
        "reason": run.reason,
        "remedy": run.remedy,
        "dimension": run.instance.x_space.dimension,
        "about": run.scope,
        "precision": run.precision,
        **_serialize_enclosures(digits, threshold=run.threshold, residual=run.outcome.residual),
        "x": [serialize_enclosure(entry.ball, digits) for entry in run.x.ravel()],
        "steps": [serialize_step(step) for step in run.steps],
    }


def serialize_link(link: Link) -> Json:
    fields = {"name": link.name, "statement": link.statement, "verdict": link.verdict, "how": link.how}
    return fields | _serialize_enclosures(left=link.left, right=link.right, margin=link.margin)


def serialize_check(check: Check) -> Json:
    return {
        "premises": check.premises_verdict,
        "conclusion": check.conclusion_verdict,
        "premise_links": [serialize_link(link) for link in check.premises],
        "links": [serialize_link(link) for link in check.links],
        "conclusion_links": [serialize_link(link) for link in check.conclusions],
    }


def _serialize_lemma(lemma: LemmaResult) -> Json:
    margin_links = [(step, link) for step, link in lemma.conclusions if link.margin is not None]
    return {
        "premises": lemma.premises,
        "conclusion": lemma.conclusion,
        "reason": lemma.reason,
        "run_constants": lemma.run_constants,
        "smallest_margin": serialize_enclosure(lemma.smallest_margin),
        "margins": [{"step": step, **serialize_link(link)} for step, link in margin_links],
    }


def _serialize_run_constants(constants: RunConstantIntervals) -> Json:
    steps = [{"n": n, **_serialize_enclosures(gamma=step.gamma, c=step.c)} for n, step in enumerate(constants.steps)]
    return _serialize_enclosures(gamma=constants.gamma, c=constants.c, M=constants.M) | {"steps": steps}


def serialize_verification(result: Verification) -> Json:
    hypotheses = result.hypotheses
    return {
        **serialize_run(result.run),
        "verdict": result.verdict,
        "bound": serialize_enclosure(result.bound),
        "constants": _serialize_enclosures(
            **{name: getattr(hypotheses, name) for name in ("radius", "M", "c", "e0", "c_lower", "c_upper", "c_limit")}
        ),
        "run_constants": _serialize_run_constants(result.run_constants),
        "summary": result.summary,
        "hypotheses": {
            name: {"verdict": finding.verdict, "reason": finding.reason, "links": [*map(serialize_link, finding.links)]}
            for name, finding in hypotheses.findings.items()
        },
        "lemmas": {name: _serialize_lemma(lemma) for name, lemma in result.lemmas.items()},
        "advice": result.advice,
    }


def serialize_audit(audit: Audit, cross_checks: list[CrossCheck] | None = None) -> Json:
    """`verdict` is that of the certificate. The verdict that the audit reached on the theory is `theory_verdict`."""
    if audit.partial:
        fields: Json = {"assumes": audit.run.statement}
    else:
        fields = serialize_run(audit.run) if audit.verification is None else serialize_verification(audit.verification)
        fields["theory_verdict"] = fields.get("verdict")
    if audit.shows_steps:
        fields["steps"] = list(map(serialize_step_details, audit.run.steps))
    fields |= {
        "verdict": audit.verdict,
        "statement": audit.statement,
        "problem": {**audit.problem.parts, "definitions": audit.problem.definitions},
        "libraries": audit.certificate.libraries,
        "claims": [{"kind": claim.kind, "subject": claim.subject, "verdict": claim.verdict} for claim in audit.claims],
    }
    return fields if cross_checks is None else fields | {"cross_checks": list(map(serialize_cross_check, cross_checks))}


def serialize_cross_check(check: CrossCheck) -> Json:
    keys = ("quantity", "reference", "distance", "radius", "inside")
    comparisons = [dict(zip(keys, row, strict=True)) for row in check.comparisons]
    fields = {"n": check.index, "label": check.LABEL, "agrees": check.agrees}
    return fields | {"reason": check.reason, "precision": check.precision, "comparisons": comparisons}


def _serialize_iterate_step(step: IterateStepResult, shows_links: bool) -> Json:
    return {
        "n": step.index,
        "has_exact_step": step.has_exact_step,
        "in_range": step.in_range,
        "note": step.note,
        **{key: serialize_enclosure(getattr(step, key)) for key in QUANTITIES},
        "lemmas": {
            name: serialize_check(check) if shows_links else {"conclusion": check.conclusion_verdict}
            for name, check in step.checks.items()
        },
    }


def serialize_iterate_audit(audit: IteratesAudit) -> Json:
    return {
        "name": audit.run.instance.name,
        "verdict": audit.verdict,
        "fraction": serialize_enclosure(audit.fraction),
        "ratio_range": audit.ratio_range and list(map(serialize_enclosure, audit.ratio_range)),
        "in_range": audit.in_range,
        "stops": audit.stops,
        "accurate": audit.accurate,
        "conclusions": audit.conclusions,
        "lemmas": {
            name: {"conclusion": lemma.conclusion, "smallest_margin": serialize_enclosure(lemma.smallest_margin)}
            for name, lemma in audit.lemmas.items()
        },
        "steps": [_serialize_iterate_step(step, audit.shows_links) for step in audit.steps],
        "index": audit.index,
        "threshold": serialize_enclosure(audit.run.threshold),
        "points": [
            {"passes": point.passes, "residual": serialize_enclosure(point.residual), "note": point.note}
            for point in audit.points
        ],
        "run": {"status": audit.run.status, "index": audit.run.index, "reason": audit.run.reason},
        "same_index": audit.same_index,
        "parts_at": audit.parts_at,
        "drifts": [_serialize_enclosures(distance=drift.distance, relative=drift.relative) for drift in audit.drifts],
    }


def serialize_catalog(report: CatalogReport) -> Json:
    cases = []
    for outcome in report.case_results:
        if isinstance(outcome.result, Verification):
            fields = serialize_verification(outcome.result)
        else:
            fields = {"lemmas": {name: serialize_check(check) for name, check in outcome.result.items()}}
        fields |= {"name": outcome.case.name, "expected": outcome.case.expected, "passed": not outcome.mismatches}
        cases.append(fields)
    return {"passed": not report.failures, "cases": cases}


def serialize_regression(result: Regression) -> Json:
    alarms, keys = set(result.alarms), ("problem", "lemma", "what", "step", "baseline", "now", "effect")
    all_changes = (change for problem_changes in result.changes.values() for change in problem_changes)
    changes = [dict(zip(keys, change, strict=True), alarm=change in alarms) for change in all_changes]
    return {"passed": result.passed, "problems": list(result.changes), "changes": changes, "doubts": result.doubts}


def serialize_sweep(sweep: Sweep) -> Json:
    points = msgspec.to_builtins(sweep.points)  # the schema of a line of the sweep file
    return {"name": sweep.name, "title": sweep.title, "points": points, "dimension": sweep.dimension}


def serialize_report(verdict: Verdict | None, statement: str, files: list[str]) -> Json:
    return {"audit": verdict, "statement": statement, "files": files}
