"""regpy's Levenberg-Marquardt solver on g(Ax), with its defaults: alpha falls geometrically, and CG finds the step."""

from regpy.hilbert import L2
from regpy.operators import Operator
from regpy.solvers import Setting
from regpy.solvers.nonlinear.irgnm import LevenbergMarquardt
from regpy.vecsps import NumPyVectorSpace

from benchmarks.problems import Array, Dense


class Forward(Operator):
    def __init__(self, problem: Dense) -> None:
        rows, columns = problem.matrix.shape
        super().__init__(NumPyVectorSpace(columns), NumPyVectorSpace(rows))
        self.problem = problem

    def _eval(self, x: Array, differentiate: bool = False) -> Array:
        self.linearization = self.problem.linearize(x)
        return self.linearization.value

    def _derivative(self, x: Array) -> Array:
        return self.linearization.apply(x)

    def _adjoint(self, y: Array) -> Array:
        return self.linearization.transpose(y)


def run_baseline(problem: Dense) -> tuple[Array, int, str]:
    """For a problem with Euclidean norms."""
    data = problem.data
    setting = Setting(Forward(problem), L2, L2)
    solver = LevenbergMarquardt(setting, data.y_delta, init=data.x0)
    while setting.h_codomain.norm(solver.y - data.y_delta) > problem.tau * data.delta:
        if solver.iteration_step_nr == problem.max_steps:
            return solver.x, problem.max_steps, "budget-exhausted"
        solver.next()
    return solver.x, solver.iteration_step_nr, "discrepancy"
