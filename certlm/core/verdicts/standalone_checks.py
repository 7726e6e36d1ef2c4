"""The lemma checks on user-supplied vectors and constants, given as constant nodes by name."""

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import BallVector
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.iteration.enclosures import enclose_step
from certlm.core.iteration.exact_orbit import ExactOrbit
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.core.verdicts.adapters import OperatorAdapter
from certlm.core.verdicts.lemma_checks import Checks, check_lemmas, check_with_exact_retry
from certlm.core.verdicts.measurements import linearize
from certlm_lemmas import Check, Constants, stopping_bound

CONSTANT_NAMES = ("sigma", "gamma", "tau", "delta", "c", "M", "e0", "radius")


def _evaluate_constants(context: EvaluationContext, nodes: dict[str, Node]) -> Constants:
    return Constants(**{name: context.evaluate_scalar(nodes[name]) for name in CONSTANT_NAMES if name in nodes})


def check_single_step(outcome: IterationResult, nodes: dict[str, Node]) -> Checks:
    """`outcome` is a run from x0 = 0 of at most one step. If it has a step, that supplies h and alpha."""

    def evaluate_checks(exact: bool) -> Checks:
        model, state = outcome.model, ExactOrbit(outcome.instance).compute_state([]) if exact else None
        point = state or linearize(model, model.enclose_start())
        context, no_root = point.context, outcome.status is Status.FORCING_UNAVAILABLE
        names = nodes.keys() & {"e", "h", "noise", "r_next"}
        vectors: dict[str, BallVector | None] = {name: context[nodes[name]] for name in names}
        alpha = context.evaluate_scalar(nodes["alpha"]) if "alpha" in nodes else None
        for step in outcome.steps:
            alpha, vectors["h"] = state.compute_step(step.alpha) if state else (step.alpha, enclose_step(outcome, step))
        lemma_step = OperatorAdapter(point).build_step(
            vectors, alpha=alpha, certified=bool(outcome.steps), no_root=no_root
        )
        return check_lemmas(lemma_step, _evaluate_constants(context, nodes))

    with use_precision(outcome.precision):
        return check_with_exact_retry(evaluate_checks)


def check_residual_sequence(residuals: Node, nodes: dict[str, Node]) -> Check:
    """Check the stopping bound for a run that stopped with these residual norms."""

    def evaluate_checks(exact: bool) -> Checks:
        context = EvaluationContext(Arithmetic.EXACT if exact else Arithmetic.BALL)
        misfit, constants = context.evaluate_scalar(nodes["initial_misfit"]), _evaluate_constants(context, nodes)
        return {"stopping_bound": stopping_bound.check_run(list(context[residuals]), True, misfit, constants)}

    with use_precision(INPUT_PRECISION):
        return check_with_exact_retry(evaluate_checks, needs_retry=lambda _: True)["stopping_bound"]
