"""Locates the call that draws random numbers in a function that is not deterministic."""

import sys
import threading
from collections.abc import Callable
from traceback import walk_stack
from types import CodeType, TracebackType
from typing import Any

from certlm.modeling.tracing.interception import acquire_tool_id, is_user_code


def _is_random_function(function: Any) -> bool:
    owners = (function, getattr(function, "__objclass__", None), type(getattr(function, "__self__", None)))
    module_names = (str(getattr(owner, "__module__", "")) for owner in owners)
    return any(name in ("random", "_random") or name.startswith("numpy.random") for name in module_names)


def find_random_call(run_function: Callable[[], Any]) -> TracebackType | None:
    """The first call in user code that reaches numpy.random or random during `run_function()`."""
    monitoring, thread_id, caller = sys.monitoring, threading.get_ident(), sys._getframe()
    entries: list[TracebackType] = []

    def handle_call(code: CodeType, offset: int, function: Any, first_argument: Any) -> None:
        if not entries and threading.get_ident() == thread_id and _is_random_function(function):
            for frame, line_number in walk_stack(sys._getframe(1)):
                if frame is caller:
                    break
                if is_user_code(frame.f_code):
                    entries.append(TracebackType(None, frame, frame.f_lasti, line_number or 0))

    tool_id = acquire_tool_id()
    try:
        monitoring.register_callback(tool_id, monitoring.events.CALL, handle_call)
        monitoring.set_events(tool_id, monitoring.events.CALL)
        run_function()
    finally:
        monitoring.free_tool_id(tool_id)
    return entries[0] if entries else None
