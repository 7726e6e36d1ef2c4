"""The verdict on each of the five hypotheses."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_FLOOR
from functools import cached_property

from flint import arb, ctx, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_endpoints, get_magnitude_exponent, is_within_magnitude_limit
from certlm.core.arithmetic.rounding import format_midpoint, round_decimal, round_outward, round_up_decimal
from certlm.core.arithmetic.vector import Array
from certlm.core.graph.autodiff import find_affine_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, substitute_nodes
from certlm.core.hypotheses import witnesses
from certlm.core.hypotheses.constants import compute_norm, evaluate_positive_constant, scale_point, subtract_nodes
from certlm.core.hypotheses.open_ball import is_positive_on_open_ball
from certlm.core.hypotheses.results import (
    Hypotheses,
    HypothesisResult,
    Witnesses,
    compute_c_limit,
    compute_initial_error,
    compute_min_error,
)
from certlm.core.hypotheses.rules.registry import PRECISION, Derivation, derive_constants
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.deadline import check_deadline
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError
from certlm.memory import RESOURCE_ERRORS, describe_resource_error
from certlm_lemmas import Link, Verdict, combine
from certlm_lemmas.numbers import Number, Surd, to_ball
from certlm_lemmas.stopping_bound import check_start_conditions
from certlm_lemmas.verdict import check_less, check_less_equal

RADIUS_DIGITS, CONSTANT_DIGITS = 8, 4
_HYPOTHESIS_NAMES = ("noise", "domain", "derivative_bound", "cone", "start")
_NO_SOLUTION = HypothesisResult(Verdict.NOT_APPLICABLE, "needs x_true or error_bound")
_NO_BALL = HypothesisResult(Verdict.NOT_APPLICABLE, "needs x_true, error_bound or radius")


def check_hypotheses(instance: CompiledProblem, evidence: Witnesses, quick: bool = False) -> Hypotheses:
    """With `quick`, M and c are derived on fewer boxes."""
    with use_precision(PRECISION):
        return HypothesisChecker(instance, lambda: evidence, quick).check_all()


def decide_hypotheses(instance: CompiledProblem, get_witnesses: Callable[[], Witnesses]) -> Hypotheses:
    """After a timeout or a lack of memory, the noise bound keeps a verdict that was already reached."""
    with use_precision(PRECISION):
        checker = HypothesisChecker(instance, get_witnesses)
        try:
            check_deadline()
            return checker.check_all()
        except RESOURCE_ERRORS as error:
            reason = describe_resource_error(error)
    findings = dict.fromkeys(_HYPOTHESIS_NAMES, HypothesisResult(Verdict.UNDECIDED, reason)) | checker.completed
    return Hypotheses(instance, findings, None, None, None, None, None, None, None, affine=False)


def _retry_undecided_links(build_links: Callable[[bool], tuple[Link, ...]], bits: int = PRECISION) -> tuple[Link, ...]:
    """Call `build_links` at higher precision and exactly while a link is undecided. The result may be empty."""
    links: tuple[Link, ...] = ()
    for factor, exact in ((1, False), (4, False), (4, True), (16, False)):
        with use_precision(min(bits * factor, limits.PRECISION)), suppress(UndecidedError, NotRationalError):
            new_links = build_links(exact)
            links = tuple(
                new if old.verdict is Verdict.UNDECIDED else old
                for old, new in zip(links or new_links, new_links, strict=True)
            )
            if all(link.verdict is not Verdict.UNDECIDED for link in links):
                break
    return links


def is_derivation_optional(instance: CompiledProblem, c_lower: fmpq) -> bool:
    """Whether `c_lower` refutes the hypotheses, and no declared constant needs the derived M or c. Requires x_true."""
    if instance.M or instance.c:
        return False
    c_limit = compute_c_limit(instance, compute_initial_error(instance))
    return c_limit is not None and 0 < c_limit <= round_down_constant(c_lower)


def round_down_constant(value: fmpq) -> fmpq:
    return fmpq(*round_decimal(value, CONSTANT_DIGITS, ROUND_FLOOR).as_integer_ratio())


def _to_ball_or_rational(number: Number | None) -> arb | fmpq | None:
    return to_ball(number) if isinstance(number, Surd) else number


class HypothesisChecker:
    def __init__(self, instance: CompiledProblem, get_witnesses: Callable[[], Witnesses], quick: bool = False) -> None:
        self.instance, self._get_witnesses, self.quick = instance, get_witnesses, quick
        self.contexts: dict[int, EvaluationContext] = {}
        self.completed: dict[str, HypothesisResult] = {}  # the finished verdicts that do not depend on the ball

    @cached_property
    def affine(self) -> bool:
        forward = self.instance.forward
        return forward.level == CONSTANT or forward in find_affine_nodes(forward, self.instance.x)

    @cached_property
    def witnesses(self) -> Witnesses:
        """Lazy, so that the noise bound is decided before the search starts."""
        evidence = self._get_witnesses()
        check_deadline()  # if the search timed out, `evidence` is incomplete
        return evidence

    @cached_property
    def radius(self) -> Node | fmpq | None:
        proposed, declared = self.witnesses.radius, self.instance.radius
        if declared is None and isinstance(proposed, arb) and is_within_magnitude_limit(proposed) and proposed > 0:
            return round_up_decimal(proposed, RADIUS_DIGITS)
        return declared

    def get_radius(self) -> Number:
        assert self.radius is not None
        return evaluate_positive_constant(self.radius, exact=True) if isinstance(self.radius, Node) else self.radius

    @cached_property
    def min_error(self) -> Number:
        assert self.radius is not None
        M = None if self.instance.x_true else self.derivation.get_best_bound("M")[0]
        return compute_min_error(self.instance, self.get_radius(), M)

    @cached_property
    def derivation(self) -> Derivation:
        assert self.radius is not None
        # Without x_true, c_lower depends on this derivation.
        quick = self.quick or (self.instance.x_true is not None and is_derivation_optional(self.instance, self.c_lower))
        return derive_constants(self.instance, self.radius, quick)

    @cached_property
    def c_lower(self) -> fmpq:
        """The cone ratio of the stored pair if that lies in every admissible ball, and otherwise 0."""
        pair = self.witnesses.lower_bound_pair or (None, None)
        x, z = (witnesses.validate_witness(self.instance, values) for values in pair)
        if x is None or z is None or not (self.is_in_every_ball(x) and self.is_in_every_ball(z)):
            return fmpq(0)
        return round_down_constant(witnesses.bound_cone_ratio(self.instance, x, z, self.get_context()))

    def refute_every_c(self) -> HypothesisResult | None:
        """The refutation of `start` by c_lower. Without x_true it uses the lower bound on e0, never error_bound."""
        instance = self.instance
        if self.radius is None or self.c_lower == 0 or (instance.x_true or instance.error_bound) is None:
            return None
        c_limit = compute_c_limit(instance, self.min_error)
        if c_limit is None or not c_limit > 0:
            return None
        link = check_less("c_lower", "the cone ratio at the witness < c_limit", self.c_lower, c_limit)
        if link.verdict is not Verdict.REFUTED:
            return None
        scope = "every radius" if instance.radius is None else "the declared radius"
        lower, limit = round_outward(self.c_lower, 4)[0], round_outward(c_limit, 4)[1]
        reason = f"c >= {lower} for {scope}, and the start needs c < {limit}"
        return HypothesisResult(Verdict.REFUTED, reason, (link,))

    def is_in_every_ball(self, point: Node) -> bool:
        """Without a declared radius the theorem allows every r > e0, so only a point within 2 e0 of x0 refutes."""
        if self.instance.radius is not None:
            return witnesses.is_in_ball(self.instance, point, self.get_radius())
        return witnesses.is_in_ball(self.instance, point, self.min_error, closed=True)

    def generate_witnesses(self, *points: Node) -> Iterator[tuple[Node, ...]]:
        """`points` if they lie in the ball, then their images in the ball of radius 2 e0 if they lie outside that."""
        if not all(witnesses.is_in_ball(self.instance, point, self.get_radius()) for point in points):
            return
        yield points
        if not all(map(self.is_in_every_ball, points)):
            ratio = to_ball(self.min_error) / to_ball(self.get_radius())
            factor = get_endpoints(ratio)[0] if ratio > 0 and is_within_magnitude_limit(ratio) else fmpq(0)
            yield tuple(scale_point(self.instance.x0, point, factor) for point in points)

    def explain_chosen_ball(self, failure: str) -> HypothesisResult:
        origin = "error_bound" if self.instance.x_true is None else "e0"
        scope = f"the ball of radius {format_midpoint(2 * self.get_radius())} chosen from {origin}"
        return HypothesisResult(Verdict.UNDECIDED, f"{failure} in {scope}; a smaller radius may meet the hypothesis")

    def check_all(self) -> Hypotheses:
        instance = self.instance
        self.completed["noise"] = self.check_noise()
        findings, derived = dict(self.completed), dict[str, fmpq]()
        e0 = _to_ball_or_rational(compute_initial_error(instance))
        if self.radius is None:
            result = _NO_BALL if e0 is None else HypothesisResult(Verdict.UNDECIDED, "no radius was chosen")
            findings |= dict.fromkeys(("domain", "derivative_bound", "cone"), result)
        else:
            findings["domain"] = self.check_domain()
            for key, name in (("derivative_bound", "M"), ("cone", "c")):
                bound, rule = self.derivation.get_best_bound(name)
                if bound is not None:
                    derived[name] = round_up_decimal(bound, CONSTANT_DIGITS, strictly=name == "M")
                findings[key] = self.check_constant(key, name, bound, derived.get(name), rule)
        M, c = (
            derived.get(name) if node is None else _to_ball_or_rational(evaluate_positive_constant(node, exact=True))
            for name, node in (("M", instance.M), ("c", instance.c))
        )
        radius = None if self.radius is None else _to_ball_or_rational(self.get_radius())
        derived_M, derived_c, misfit = derived.get("M"), derived.get("c"), self.compute_initial_misfit()
        hypotheses = Hypotheses(instance, findings, radius, M, c, e0, derived_M, derived_c, misfit, self.affine)
        start, refutation = check_start(hypotheses), self.refute_every_c()
        # A declared c that the pair refutes may still meet the start condition, which is then about that c.
        if refutation is not None and Verdict.REFUTED not in (start.verdict, findings["cone"].verdict):
            start = replace(refutation, links=start.links + refutation.links)
        c_lower = None if self.radius is None else self.c_lower
        findings = findings | {"start": start}
        return replace(hypotheses, findings=findings, c_lower=c_lower, is_cone_refuted=refutation is not None)

    def get_context(self) -> EvaluationContext:
        """Return the cached context of the current precision, so that a large matrix is converted once."""
        return self.contexts.setdefault(ctx.prec, EvaluationContext(Arithmetic.BALL))

    def build_image(self, point: Node) -> Node:
        return substitute_nodes(self.instance.forward, {self.instance.x: point})

    def compute_initial_misfit(self) -> arb | None:
        instance = self.instance
        if instance.x_true is None:
            return None
        with suppress(UndecidedError, OutsideDomainError):
            difference = subtract_nodes(self.build_image(instance.x0), self.build_image(instance.x_true))
            misfit = to_ball(compute_norm(instance.y_space, difference, False, self.get_context()))
            return misfit if is_within_magnitude_limit(misfit) else None
        return None

    def check_noise(self) -> HypothesisResult:
        instance, x_true = self.instance, self.instance.x_true
        if x_true is None:
            return _NO_SOLUTION if instance.error_bound is None else self.check_error_bound(instance.error_bound)
        space, noise = instance.y_space, subtract_nodes(instance.y_delta, self.build_image(x_true))
        if (terms := instance.discretization.get_finite_noise()) is not None:
            space, noise = DiagonalSpace(terms.size), terms  # with no tail, its norm can be exact

        def build_links(exact: bool) -> tuple[Link, ...]:
            witnesses.require_in_domain(instance, x_true, exact, self.get_context())
            noise_norm = compute_norm(space, noise, exact, self.get_context())
            delta = evaluate_positive_constant(instance.delta, exact)
            return (check_less_equal("noise", "|y_delta - F(x_true)| <= delta", noise_norm, delta),)

        try:
            delta_bits = -get_magnitude_exponent(self.get_context().evaluate_scalar(instance.delta))
            links = _retry_undecided_links(build_links, PRECISION + 64 * max(0, delta_bits // 64))
        except OutsideDomainError as cause:
            return HypothesisResult(Verdict.REFUTED, f"x_true is not in the domain: {cause}")
        if not links or links[0].left is None or links[0].right is None:
            return HypothesisResult(Verdict.UNDECIDED, "x_true is not proved to lie in the domain")
        noise_norm, delta = format_midpoint(links[0].left), format_midpoint(links[0].right)
        reason = f"|y_delta - F(x_true)| is about {noise_norm}, and delta is {delta}"
        return HypothesisResult(links[0].verdict, reason, links)

    def check_error_bound(self, declared: Node) -> HypothesisResult:
        """The assumption that some x within error_bound of x0 has |y_delta - F(x)| <= delta."""
        error_bound = to_ball(evaluate_positive_constant(declared, exact=False))
        if self.radius is not None and to_ball(self.min_error) > error_bound:
            return HypothesisResult(
                Verdict.REFUTED,
                f"error_bound = {format_midpoint(error_bound)} or delta is too small:"
                " |y_delta - F(x)| > delta for every x"
                f" within about {format_midpoint(self.min_error)} of x0",
            )
        return HypothesisResult(Verdict.ASSUMED, "x_true is not given")

    def check_domain(self) -> HypothesisResult:
        instance, derivation = self.instance, self.derivation
        if derivation.bounds and (derivation.constraints_hold or self.prove_constraints_on_open_ball()):
            reason = f"the ball of radius {format_midpoint(2 * self.get_radius())} around x0 lies in the domain"
            return HypothesisResult(Verdict.PROVED, reason)
        witness = witnesses.validate_witness(instance, self.witnesses.outside_point)
        inconclusive = None
        for name, candidate in (("x0", instance.x0), ("x_true", instance.x_true), ("a point of the ball", witness)):
            for (point,) in self.generate_witnesses(candidate) if candidate else ():
                if cause := witnesses.get_domain_violation(instance, point):
                    reason, failure = f"{name} is not in the domain: {cause}", f"{cause} at a point"
                elif witnesses.has_divisor_sign_change(instance, point):
                    reason, failure = f"a divisor changes sign between x0 and {name}", "a divisor changes sign"
                else:
                    continue
                if self.is_in_every_ball(point):
                    return HypothesisResult(Verdict.REFUTED, reason)
                inconclusive = self.explain_chosen_ball(failure)
        if inconclusive:
            return inconclusive
        obstacle = "an inequality of the domain is not proved on the ball" if derivation.bounds else derivation.obstacle
        return HypothesisResult(Verdict.UNDECIDED, obstacle)

    def prove_constraints_on_open_ball(self) -> bool:
        """Affine inequalities are decided exactly; the rules must prove the others on the closed ball."""
        assert self.radius is not None
        instance, radius = self.instance, self.get_radius()
        remaining = tuple(node for node in instance.constraints if not is_positive_on_open_ball(instance, node, radius))
        if len(remaining) == len(instance.constraints):
            return False
        return not remaining or derive_constants(replace(instance, constraints=remaining), self.radius).constraints_hold

    def check_constant(
        self, key: str, name: str, bound: arb | None, derived: fmpq | None, rule: str
    ) -> HypothesisResult:
        """Return the result for M or c. If `bound` is None, `rule` is the reason why no rule applies."""
        if (declared := getattr(self.instance, name)) is None:
            if derived is None:
                return HypothesisResult(Verdict.UNDECIDED, f"{name} is not declared, and not derived: {rule}")
            return HypothesisResult(Verdict.PROVED, f"{name} = {format_midpoint(derived)} is derived ({rule})")
        value = evaluate_positive_constant(declared, exact=True)
        subject = f"the declared {name} = {format_midpoint(value)}"
        if bound is not None:
            link = check_less_equal(key, f"the derived bound <= the declared {name}", bound, value)
            if link.verdict is Verdict.PROVED:
                return HypothesisResult(Verdict.PROVED, f"{subject} is at least the derived bound ({rule})", (link,))
        inconclusive = None
        evidence = self.witnesses
        pairs = [evidence.norm_witness] if name == "M" else [evidence.cone_pair, evidence.lower_bound_pair]
        refutations = (result for pair in pairs for result in self.generate_refutations(name, declared, pair))
        for link, is_conclusive in refutations:
            if is_conclusive:
                return HypothesisResult(Verdict.REFUTED, f"{subject} fails at a witness inside the ball", (link,))
            inconclusive = self.explain_chosen_ball(f"{subject} fails at a witness")
        is_affine_norm = name == "M" and self.affine and bound is not None
        if is_affine_norm and (is_bounded := witnesses.check_affine_norm(self.instance, declared)) is not None:
            verdict, relation = (Verdict.PROVED, "at least") if is_bounded else (Verdict.REFUTED, "less than")
            return HypothesisResult(verdict, f"{subject} is {relation} the norm of the affine map, in exact arithmetic")
        obstacle = rule if derived is None else f"the best derived bound is {format_midpoint(derived)} ({rule})"
        return inconclusive or HypothesisResult(Verdict.ASSUMED, f"{subject} is neither proved nor refuted: {obstacle}")

    def generate_refutations(
        self, name: str, declared: Node, pair: tuple[Array, Array] | None
    ) -> Iterator[tuple[Link, bool]]:
        """Each refuted link, and whether its witness lies in every admissible ball."""
        instance = self.instance
        check_inequality = witnesses.check_norm_witness if name == "M" else witnesses.check_cone_witness
        first, second = (witnesses.validate_witness(instance, values) for values in pair or (None, None))
        if first is None or second is None:
            return

        def check_witness(x: Node, other: Node = second) -> tuple[Link, ...]:
            return _retry_undecided_links(
                lambda exact: (check_inequality(instance, x, other, evaluate_positive_constant(declared, exact)),)
            )

        # For M, `second` is a direction and not a point.
        for points in self.generate_witnesses(*(first, second)[: 1 if name == "M" else 2]):
            with suppress(OutsideDomainError):
                for link in check_witness(*points):
                    if link.verdict is Verdict.REFUTED:
                        yield link, all(map(self.is_in_every_ball, points))


def check_start(hypotheses: Hypotheses) -> HypothesisResult:
    if hypotheses.e0 is None:
        return _NO_SOLUTION
    links = _retry_undecided_links(lambda exact: check_start_conditions(hypotheses.build_constants(exact)))
    verdict = combine(link.verdict for link in links)
    subject = f"e0 {'<=' if hypotheses.e0_is_bound else 'is about'} {format_midpoint(hypotheses.e0)}"
    if verdict is Verdict.PROVED:
        return HypothesisResult(verdict, f"{subject}, which meets the conditions on the start", links)
    if verdict is not Verdict.REFUTED:
        obstacle = "; ".join(f"{link.statement} ({link.how})" for link in links if link.verdict is not Verdict.PROVED)
        return HypothesisResult(Verdict.UNDECIDED, f"{subject}; not decided: {obstacle}", links)
    failing = [link for link in links if link.verdict is Verdict.REFUTED]
    reason = f"{subject}; false: {'; '.join(link.statement for link in failing)}"
    # error_bound and a derived c are only upper bounds, so their failure does not show that the true values fail.
    if hypotheses.e0_is_bound and links[0] not in failing:
        reason += ", with error_bound for e0; the true e0 may be smaller"
        return HypothesisResult(Verdict.UNDECIDED, reason, links)
    if hypotheses.instance.c is None and all(link in links[2:] for link in failing):
        return HypothesisResult(Verdict.UNDECIDED, f"{reason}, with the derived c; a smaller c may hold", links)
    return HypothesisResult(verdict, reason, links)
