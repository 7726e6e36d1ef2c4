"""The state of the tracer while one problem is compiled."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from traceback import walk_stack
from types import TracebackType

from certlm import limits
from certlm.core.graph.node import Node
from certlm.errors import InputError


@dataclass
class TraceContext:
    on_sequences: bool = False
    on_functions: bool = False
    has_column_state: bool = False
    element_count: int = 0
    counted_nodes: set[Node] = field(default_factory=set)
    errors: list[Exception] = field(default_factory=list)
    first_error_stack: list[TracebackType] = field(default_factory=list)  # the innermost frame first
    intercepted_thread_id: int | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)  # runs when the intercepted call ends

    def add_element_count(self, count: int) -> None:
        self.element_count += count
        if self.element_count > limits.TOTAL_ENTRIES:
            raise InputError(f"the arrays have more than {limits.TOTAL_ENTRIES} entries in all, which is the limit")

    def count_node(self, node: Node) -> None:
        if node not in self.counted_nodes:
            self.counted_nodes.add(node)
            self.add_element_count(node.size)


_CURRENT: ContextVar[TraceContext | None] = ContextVar("trace_context", default=None)


def get_trace_context() -> TraceContext:
    return _CURRENT.get() or TraceContext()


def is_intercepting() -> bool:
    """Whether this thread is inside the tracing call of a user's function."""
    context = _CURRENT.get()
    return context is not None and context.intercepted_thread_id == threading.get_ident()


@contextmanager
def mark_intercepted_thread() -> Iterator[None]:
    context = get_trace_context()
    token, context.intercepted_thread_id = _CURRENT.set(context), threading.get_ident()
    try:
        with context.cleanup:
            yield
    finally:
        context.intercepted_thread_id = None
        _CURRENT.reset(token)


@contextmanager
def start_trace(*, on_sequences: bool = False) -> Iterator[None]:
    token = _CURRENT.set(TraceContext(on_sequences))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def record_error(error: Exception) -> Exception:
    """Record `error`: a function that catches it takes a branch that it would not take on floats."""
    context = get_trace_context()
    if not context.errors:  # the traceback of a caught error ends at its handler, before the user's call
        stack = walk_stack(sys._getframe())
        context.first_error_stack = [TracebackType(None, frame, frame.f_lasti, line or 0) for frame, line in stack]
    context.errors.append(error)
    return error
