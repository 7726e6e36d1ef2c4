"""The primitives that evaluate a problem on functions. A function is one element; Add, Multiply and Negate apply.

A cotangent of a function is its density in L2, or a measure if the function is continuous.
"""

from typing import Any

from flint import arb, ctx

from certlm.core.arithmetic.vector import ZERO, Indices, create_ball_vector, create_object_array
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import FUNCTIONS, ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, rebuild_node, sort_topologically
from certlm.core.spaces.functions import model as models
from certlm.core.spaces.functions.composition import ARGUMENT, compose_model
from certlm.core.spaces.functions.convolution import convolve_models, reflect_model
from certlm.core.spaces.functions.kernel import Kernel
from certlm.core.spaces.functions.kernel_approximation import approximate_kernel
from certlm.core.spaces.functions.polynomial import Partition
from certlm.core.spaces.functions.sobolev import SobolevModel, apply_riesz_map
from certlm.core.spaces.functions.two_point import FLUX, VALUE, solve_two_point
from certlm.errors import NotRationalError


class FunctionNode(Node):
    """Only ball arithmetic applies. The first argument of each constructor is the partition."""

    def __init_subclass__(cls) -> None:
        cls.fingerprint_name = f"functions.{cls.__name__}"

    def __init__(self, partition: Partition, *inputs: Node, size: int = 1) -> None:
        super().__init__(size, *inputs)
        self.partition = partition

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is not Arithmetic.BALL:
            raise NotRationalError
        return self.evaluate_vectors(*values)

    def evaluate_vectors(self, *vectors: Any) -> Any:
        return create_object_array([self.evaluate_element(*(vector[0] for vector in vectors))])

    def evaluate_element(self, /, *elements: Any) -> Any:
        raise NotImplementedError


class Identity(FunctionNode):
    """The function t."""

    def evaluate_element(self, /, *elements: Any) -> Any:
        return models.create_identity(self.partition)


class ExactElement(FunctionNode):
    """An element of X that a witness gives."""

    def __init__(self, partition: Partition, element: models.FunctionModel | SobolevModel) -> None:
        super().__init__(partition)
        self.element = element

    def evaluate_element(self, /, *elements: Any) -> Any:
        return self.element


class Indicator(FunctionNode):
    """1 on the pieces from `start` to `stop` - 1, and 0 on the others."""

    def __init__(self, partition: Partition, start: int, stop: int) -> None:
        super().__init__(partition)
        self.heights = [arb(int(start <= index < stop)) for index in range(len(partition.widths))]

    def evaluate_element(self, /, *elements: Any) -> Any:
        return models.create_steps(self.partition, self.heights)


class ConstantFunction(FunctionNode):
    """A number as a function."""

    is_linear = True

    def evaluate_element(self, /, *elements: Any) -> Any:
        return models.create_constant(self.partition, elements[0])

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return Integral(self.partition, cotangent)


class Integral(FunctionNode):
    is_linear = True

    def evaluate_element(self, /, *elements: Any) -> Any:
        return elements[0].enclose_integral()

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return ConstantFunction(self.partition, cotangent)


class Antiderivative(FunctionNode):
    """The integral from the left endpoint to t or, transposed, from t to the right endpoint."""

    is_linear = True

    def __init__(self, partition: Partition, operand: Node, is_transposed: bool) -> None:
        super().__init__(partition, operand)
        self.is_transposed = is_transposed

    def evaluate_element(self, /, *elements: Any) -> Any:
        return elements[0].integrate_right() if self.is_transposed else elements[0].integrate_left()

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return Antiderivative(self.partition, cotangent, not self.is_transposed)


class Composition(FunctionNode):
    """An elementary function of a bounded function."""

    def __init__(self, partition: Partition, name: str, operand: Node) -> None:
        super().__init__(partition, operand)
        self.name = name

    def evaluate_element(self, /, *elements: Any) -> Any:
        return compose_model(self.name, elements[0])

    def build_jvp(self, position: int, tangent: Node) -> Node:
        derivative, lowered = FUNCTIONS[self.name].derivative(ARGUMENT), dict[Node, Node]({ARGUMENT: self.inputs[0]})
        for node in sort_topologically([derivative]):
            if node.level == CONSTANT:
                lowered[node] = ConstantFunction(self.partition, node)
            elif isinstance(node, ElementwiseFunction):
                lowered[node] = Composition(self.partition, node.name, lowered[node.inputs[0]])
            elif isinstance(node, Add | Multiply | Negate):
                lowered[node] = rebuild_node(node, lowered)
        return Multiply(lowered[derivative], tangent)

    build_vjp = build_jvp


class PointValues(FunctionNode):
    """The values of a continuous function at the breakpoints with these indices."""

    is_linear = True

    def __init__(self, partition: Partition, operand: Node, indices: Indices) -> None:
        super().__init__(partition, operand, size=len(indices))
        self.indices = indices

    def evaluate_vectors(self, *vectors: Any) -> Any:
        return create_ball_vector(vectors[0][0].enclose_value(self.partition.breakpoints[i]) for i in self.indices)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return PointMasses(self.partition, cotangent, self.indices)


class PointMasses(FunctionNode):
    def __init__(self, partition: Partition, operand: Node, indices: Indices) -> None:
        super().__init__(partition, operand)
        self.indices = indices

    def evaluate_vectors(self, *vectors: Any) -> Any:
        masses = [ZERO] * len(self.partition.breakpoints)
        for index, mass in zip(self.indices, vectors[0], strict=True):
            masses[index] += mass
        return create_object_array([models.Measure(models.create_constant(self.partition, 0), masses)])


class Minimum(FunctionNode):
    """The minimum of a bounded function, for an inequality of the domain."""

    def evaluate_element(self, /, *elements: Any) -> Any:
        return elements[0].enclose_extrema().minimum


class SobolevElement(FunctionNode):
    """The element of H1 with the left endpoint value of the first input and the second input as its derivative."""

    def evaluate_element(self, /, *elements: Any) -> Any:
        return SobolevModel(elements[0].enclose_value(self.partition.breakpoints[0]), elements[1])


class Embedding(FunctionNode):
    """An element of H1 as a continuous function."""

    is_linear = True

    def evaluate_element(self, /, *elements: Any) -> Any:
        return elements[0].enclose_values()

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return RieszMap(self.partition, cotangent)


class RieszMap(FunctionNode):
    def evaluate_element(self, /, *elements: Any) -> Any:
        return apply_riesz_map(elements[0])


class KernelFormula(FunctionNode):
    """Its element is the Kernel of two formulas in t and s: for s < t, and for s > t."""

    def __init__(self, partition: Partition, lower: Node, upper: Node) -> None:
        super().__init__(partition)
        self.formulas = lower, upper

    def evaluate_element(self, /, *elements: Any) -> Kernel:
        return approximate_kernel(*self.formulas, self.partition, ctx.prec)


class KernelProduct(FunctionNode):
    def __init__(self, partition: Partition, kernel: Node, operand: Node, is_transposed: bool) -> None:
        super().__init__(partition, kernel, operand)
        self.is_transposed = is_transposed

    def evaluate_element(self, /, *elements: Any) -> Any:
        return (elements[0].transposed if self.is_transposed else elements[0]).apply_operator(elements[1])

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return KernelProduct(self.partition, self.inputs[0], tangent, self.is_transposed)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return KernelProduct(self.partition, self.inputs[0], cotangent, not self.is_transposed)


class TwoPointSolve(FunctionNode):
    """Entry (`row`, `column`) of the solution operator of `two_point`, applied to `source`."""

    def __init__(self, partition: Partition, b: Node, q: Node, source: Node, row: int, column: int) -> None:
        super().__init__(partition, b, q, source)
        self.row, self.column = row, column

    def evaluate_element(self, /, *elements: Any) -> Any:
        b, q, source = elements
        return solve_two_point(b, q, source, self.row, self.column)

    def build_solve(self, source: Node, row: int, column: int) -> Node:
        return TwoPointSolve(self.partition, self.inputs[0], self.inputs[1], source, row, column)

    def _build_sensitivity(self, component: int) -> Node:
        """A change of b adds the source p times that change to g, and a change of q adds -u times it to f."""
        solution = self.build_solve(self.inputs[2], component, self.column)
        return solution if component == FLUX else Negate(solution)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        if position == 2:
            return self.build_solve(tangent, self.row, self.column)
        component = (FLUX, VALUE)[position]
        return self.build_solve(Multiply(self._build_sensitivity(component), tangent), self.row, component)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        if position == 2:
            return self.build_solve(cotangent, self.column, self.row)
        component = (FLUX, VALUE)[position]
        return Multiply(self._build_sensitivity(component), self.build_solve(cotangent, component, self.row))


class Convolution(FunctionNode):
    def evaluate_element(self, /, *elements: Any) -> Any:
        return convolve_models(*elements)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return Convolution(self.partition, self.inputs[1 - position], tangent)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return Reflection(self.partition, self.build_jvp(position, Reflection(self.partition, cotangent)))


class Reflection(FunctionNode):
    def evaluate_element(self, /, *elements: Any) -> Any:
        return reflect_model(elements[0])
