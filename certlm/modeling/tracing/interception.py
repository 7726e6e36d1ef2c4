"""Redirects the library calls of a user's code to their traced implementations, during the tracing call only.

NumPy and SciPy are never patched. When a frame of user code starts, the variables that it names and that hold a library
module or function are rebound to proxies, and they are restored afterwards.
"""

import dis
import os
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from certlm.core.arithmetic.vector import Array
from certlm.errors import InputError
from certlm.modeling.tracing.buffers import get_owner, is_assignable
from certlm.modeling.tracing.proxies import Proxy, create_proxy
from certlm.modeling.tracing.registry import find_implementation
from certlm.modeling.tracing.trace_context import is_intercepting, mark_intercepted_thread
from certlm.modeling.tracing.traced_array import AssignableArray

_LIBRARY_PACKAGES = ("numpy", "scipy", "certlm", "flint", "pandas", "mpmath", "numba")  # their frames are unchanged
_MISSING = object()

type Namespace = MutableMapping[str, Any]


@cache
def _is_user_file(filename: str) -> bool:
    for name in _LIBRARY_PACKAGES:
        if any(filename.startswith(path + os.sep) for path in getattr(sys.modules.get(name), "__path__", ())):
            return False
    is_standard_library = filename.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in filename
    return not (is_standard_library or filename.startswith("<frozen") or filename.endswith(".pyx"))


def is_user_code(code: CodeType) -> bool:
    return _is_user_file(code.co_filename)


class _Names(NamedTuple):
    """The names that some instructions load."""

    globals: set[str]
    locals: set[str]
    attributes: set[str]


class _CodeNames(NamedTuple):
    loaded: _Names
    imported_by_line: dict[int | None, _Names]  # the variables that may hold the result of an import statement
    assigned_by_line: dict[int | None, _Names]  # the variables that may be the target of an item assignment


def _collect_names(instructions: Iterable[dis.Instruction]) -> _Names:
    names = _Names(set(), set(), set())
    for instruction in instructions:
        name, argument = instruction.opname, instruction.argval
        if name == "LOAD_GLOBAL":
            names.globals.add(argument)
        elif "LOAD_FAST" in name or name == "LOAD_DEREF":
            names.locals.update(argument if isinstance(argument, tuple) else [argument])
        elif name == "LOAD_ATTR":
            names.attributes.add(argument)
    return names


def _get_column(instruction: dis.Instruction) -> int | None:
    return instruction.positions and instruction.positions.col_offset


@lru_cache(maxsize=4096)
def _analyze_code(code: CodeType) -> _CodeNames:
    instructions, lines = list(dis.get_instructions(code)), defaultdict(list)
    for instruction in instructions:
        lines[instruction.line_number].append(instruction)
    has_import = any(instruction.opname == "IMPORT_NAME" for instruction in instructions)
    names = _CodeNames(_collect_names(instructions), {}, {})
    for line_number, line in lines.items():
        if has_import:
            names.imported_by_line[line_number] = _collect_names(line)
        if columns := {_get_column(item) for item in line if item.opname in ("STORE_SUBSCR", "STORE_SLICE")}:
            # One instruction may load two local variables, so their columns are unknown.
            targets = (item for item in line if _get_column(item) in columns or "LOAD_FAST" in item.opname)
            names.assigned_by_line[line_number] = _collect_names(targets)
    return names


def acquire_tool_id() -> int:
    for tool_id in (4, 3, 5, 2):
        with suppress(ValueError):  # the id is in use
            sys.monitoring.use_tool_id(tool_id, "certlm")
            return tool_id
    raise InputError("tracing needs a sys.monitoring tool id, but all are in use")


class _Interceptor:
    """The process-wide state. It is restored when the last of the concurrent tracing calls ends."""

    def __init__(self) -> None:
        self.lock, self.call_count, self.tool_id = threading.RLock(), 0, 0
        self.rebindings: dict[tuple[int, str], tuple[Namespace, Any, Any]] = {}
        self.monitored_code: dict[int, CodeType] = {}

    def start_monitoring(self) -> None:
        monitoring = sys.monitoring
        with self.lock:
            if not self.call_count:
                self.tool_id = acquire_tool_id()
                monitoring.register_callback(self.tool_id, monitoring.events.PY_START, self.handle_frame_start)
                monitoring.register_callback(self.tool_id, monitoring.events.LINE, self.handle_line)
                monitoring.set_events(self.tool_id, monitoring.events.PY_START)
            self.call_count += 1

    def stop_monitoring(self) -> None:
        with self.lock:
            self.call_count -= 1
            if self.call_count:
                return
            for code in self.monitored_code.values():
                sys.monitoring.set_local_events(self.tool_id, code, 0)
            sys.monitoring.set_events(self.tool_id, 0)
            sys.monitoring.free_tool_id(self.tool_id)
            for (_, name), (namespace, original, replacement) in self.rebindings.items():
                if namespace.get(name) is replacement:
                    if original is _MISSING:
                        del namespace[name]
                    else:
                        namespace[name] = original
            self.rebindings.clear()
            self.monitored_code.clear()

    def rebind_shared(self, namespace: Namespace, name: str, replacement: Any) -> None:
        with self.lock:
            if type(original := namespace.get(name, _MISSING)) is not type(replacement) or type(original) is partial:
                self.rebindings[id(namespace), name] = namespace, original, replacement
                namespace[name] = replacement

    def rebind_variables(self, frame: FrameType, names: _Names, convert: Any) -> None:
        """Apply `convert` to the variables in `names`, and to their attributes in `names`."""
        for name in names.globals:
            value = frame.f_globals.get(name, frame.f_builtins.get(name))
            if (replacement := convert(value)) is not value:
                self.rebind_shared(frame.f_globals, name, replacement)
            else:
                self.rebind_attributes(value, names, convert)
        variables = frame.f_locals
        for name in names.locals:
            value = variables.get(name)
            if (replacement := convert(value)) is value:
                self.rebind_attributes(value, names, convert)
            elif name in frame.f_code.co_freevars or name in frame.f_code.co_cellvars:
                self.rebind_shared(variables, name, replacement)
            else:
                variables[name] = replacement

    def rebind_attributes(self, instance: Any, names: _Names, convert: Any) -> None:
        if names.attributes and type(instance).__dictoffset__ and not isinstance(instance, type | ModuleType | Proxy):
            attributes = vars(instance)
            for name in names.attributes & attributes.keys():
                if (replacement := convert(attributes[name])) is not attributes[name]:
                    self.rebind_shared(attributes, name, replacement)

    def handle_frame_start(self, code: CodeType, offset: int) -> Any:
        if not is_user_code(code):
            return sys.monitoring.DISABLE
        if is_intercepting():
            names = _analyze_code(code)
            self.rebind_variables(sys._getframe(1), names.loaded, create_proxy)
            if (names.assigned_by_line or names.imported_by_line) and id(code) not in self.monitored_code:
                self.monitored_code[id(code)] = code
                sys.monitoring.set_local_events(self.tool_id, code, sys.monitoring.events.LINE)
        return None

    def handle_line(self, code: CodeType, line_number: int) -> None:
        if is_intercepting():
            code_names = _analyze_code(code)
            if names := code_names.imported_by_line.get(line_number):
                self.rebind_variables(sys._getframe(1), names, create_proxy)
            if names := code_names.assigned_by_line.get(line_number):
                self.rebind_variables(sys._getframe(1), names, _wrap_array)


def _wrap_array(value: Any) -> Any:
    return AssignableArray(value) if is_assignable(value) and value.flags.writeable else value


_interceptor = _Interceptor()


def replace_array_aliases(owner: Array) -> None:
    """Rebind the variables of the active user frames that are plain views of `owner`, which now holds references."""

    def wrap_alias(value: Any) -> Any:
        return AssignableArray(value) if is_assignable(value) and get_owner(value) is owner else value

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "trace_function":
        if is_user_code(frame.f_code):
            _interceptor.rebind_variables(frame, _analyze_code(frame.f_code).loaded, wrap_alias)
        frame = frame.f_back


@contextmanager
def intercept_calls() -> Iterator[None]:
    find_implementation(None)  # imports the implementations before the first frame is inspected
    _interceptor.start_monitoring()
    try:
        with mark_intercepted_thread():
            yield
    finally:
        _interceptor.stop_monitoring()
