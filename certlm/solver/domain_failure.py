"""The domain of a graph can be smaller than that of the Python function that it was traced from."""

from dataclasses import replace

from certlm.core.graph.domains import POSITIVE
from certlm.core.iteration.loop import IterationResult, Status
from certlm.errors import GraphDomainError, OutsideDomainError, UndecidedError
from certlm.modeling.problem import Problem


def confirm_domain_failure(problem: Problem, result: IterationResult) -> IterationResult:
    """Replace `domain-failure` by `solve-unverified` if an operation causes it and `forward` is finite on floats."""
    if result.status is not Status.DOMAIN_FAILURE or not problem.is_finite_near(result.final_state.centre):
        return result
    with result.use_result_precision():
        cause = _describe_failed_operation(result)
    if cause is None:
        return result
    error = GraphDomainError(f"{cause} in the traced graph, but forward is finite on floats at and near that state")
    return replace(result, status=Status.SOLVE_UNVERIFIED, undecided_error=error)


def _describe_failed_operation(result: IterationResult) -> str | None:
    """None if an inequality of `domain` is proved to cause the failure."""
    instance, state = result.instance, result.final_state
    _, context = result.model.create_contexts(state.centre, state.radius)
    for constraint in instance.constraints:
        try:
            POSITIVE.check_membership(context[constraint], "the margin")
        except OutsideDomainError:
            return None
        except UndecidedError:
            continue
    try:
        context[instance.forward]
    except (OutsideDomainError, UndecidedError) as reason:
        return str(reason)
    return None
