"""The terms in which a primitive declares its certificate fields and its print format."""

from enum import Enum, IntEnum, auto
from string.templatelib import Template
from typing import NamedTuple


class Field(Enum):
    """The type of a constructor argument. certificate/codec/graph.py has one codec for each."""

    NODE = auto()
    NODES = auto()
    INDICES = auto()
    SPARSE_TERMS = auto()
    RATIONALS = auto()
    FLOATS = auto()
    SIZE = auto()
    FLAG = auto()
    NAME = auto()


type Signatures = frozendict[str, dict[str, Field]]  # for each certificate tag, the JSON keys in argument order


class Precedence(IntEnum):
    SUM = 0
    PRODUCT = 1
    ATOM = 2


class PrintFormat(NamedTuple):
    """The printer expands interpolated nodes, node lists, arrays and sparse terms.

    The format spec of a node is the Precedence below which it needs parentheses, as in t"-{operand:ATOM}".
    """

    template: Template
    precedence: Precedence = Precedence.ATOM
