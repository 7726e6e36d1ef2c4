"""The exact run, followed in enclosures. Each test answers with a proof or raises UndecidedError."""

from contextlib import suppress

from flint import arb, ctx

from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import bound_max_abs
from certlm.core.iteration.decisions import decide_discrepancy, decide_domain, decide_step, require_magnitude
from certlm.core.iteration.exact_orbit import ExactOrbit
from certlm.core.iteration.regions import EvaluationPlanner
from certlm.core.iteration.root_exclusion import diagnose_rank_deficiency, prove_no_root_by_symmetry
from certlm.core.iteration.state import BallProblem
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.exact_state import ExactState
from certlm.errors import NotRationalError, OutsideDomainError, RankDeficiencyError, UndecidedError


class Orbit:
    def __init__(self, model: BallProblem, tightness: arb) -> None:
        self.model, self.tightness, self.precision = model, tightness, ctx.prec
        self.enclosure = model.enclose_start()
        require_magnitude("x0", self.enclosure.radius + bound_max_abs(self.enclosure.centre))
        self.steps: list[ProvedStep] = []
        self.residual: arb | None = None  # at the current state, once that is proved to lie in U
        self._exact, self._planner = ExactOrbit(model.instance), EvaluationPlanner(model)
        self._max_exponent = get_magnitude_exponent(bound_max_abs(self.enclosure.centre))

    def _compute_exact_state(self) -> ExactState:
        return self._exact.compute_state([step.alpha for step in self.steps])

    def is_in_domain(self) -> bool:
        plan = None
        if self.steps:
            last = self.steps[-1]
            plan = self._planner.select_plan(self.enclosure, last.state, last.length, len(self.steps))
        try:
            self.state = decide_domain(self.model, self.enclosure, self._compute_exact_state, plan)
        except OutsideDomainError:
            return False
        require_magnitude("the residual", self.state.on_ball.residual_norm)
        self.residual = self.state.on_ball.residual_norm
        return True

    def meets_discrepancy(self) -> bool:
        try:
            return decide_discrepancy(self.state, self._compute_exact_state)
        except UndecidedError:
            with suppress(NotRationalError):
                return self._exact.meets_affine_discrepancy(len(self.steps))
            raise

    def take_step(self, candidate: Candidate | None) -> bool:
        """Take the step, or return False with a proof that no forcing root exists."""
        try:
            step = decide_step(
                self.state, lambda: candidate, len(self.steps), self._compute_exact_state, self.tightness
            )
        except UndecidedError:
            if prove_no_root_by_symmetry(self.state.on_ball):
                return False
            try:
                diagnose_rank_deficiency(self.state)
            except RankDeficiencyError:
                if not self._has_exact_root():  # tested last, since it replays the run in rationals
                    raise
            raise
        if step is None:
            return False
        self.steps.append(step)
        del self.state  # its values are released before the next state is evaluated
        self.enclosure, self.residual = step.next_state, None
        self._max_exponent = max(self._max_exponent, get_magnitude_exponent(bound_max_abs(step.next_state.centre)))
        return True

    def _has_exact_root(self) -> bool:
        with suppress(NotRationalError):
            return self._compute_exact_state().has_root()
        return False

    def select_precision(self) -> int:
        """Bits far below the radius are wasted. An ellipsoid may be thin, so it keeps more of them."""
        if not self.steps:
            return self.precision
        # Every step repeats the rounding loss of the first, which is large in a long time-stepping loop.
        rounding_loss = self.precision - self._count_accurate_bits(self.steps[0].next_state.radius)
        rounding_loss *= self.model.instance.discretization.is_exact  # otherwise the radius includes a truncation error
        guard_bits = max(
            128 if self.model.instance.uses_dense_jacobian else 48, self.precision // 4, rounding_loss + 16
        )
        return min(self.precision, self._count_accurate_bits(self.enclosure.radius) + guard_bits)

    def _count_accurate_bits(self, radius: arb) -> int:
        return max(0, self._max_exponent - get_magnitude_exponent(radius))
