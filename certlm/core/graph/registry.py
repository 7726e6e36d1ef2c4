"""The primitives that a certificate can store. Each is defined by its class alone."""

from certlm.core.graph.complex_functions import ComplexFunction
from certlm.core.graph.constants import Constant, Pi
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve
from certlm.core.graph.matrix_functions import MatrixExponential, MatrixInverse, MatrixMultiply
from certlm.core.graph.node import Node, Variable

PRIMITIVES: tuple[type[Node], ...] = (
    *(Variable, Constant, Pi, Add, Multiply, Negate, ElementwiseFunction, ComplexFunction),
    *(Gather, Scatter, Concatenate, Cumsum, Convolve, MatrixProduct, Solve),
    *(MatrixMultiply, MatrixInverse, MatrixExponential, RequirePositiveDefinite),
)
