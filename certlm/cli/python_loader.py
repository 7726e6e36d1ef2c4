"""Loads a problem from a Python file. This is the only module that runs a user's file."""

import ast
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TypeIs

from certlm import limits
from certlm.cli.problem_source import PythonSource
from certlm.errors import InputError
from certlm.files.paths import check_file, prefix_errors
from certlm.modeling.problem import Problem

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_source_directories: list[str] = []  # of the files that this process has run


def load_python_problem(source: PythonSource) -> Problem:
    """Run the file in a new namespace, so that a problem does not depend on those loaded before it."""
    with prefix_errors(source.path):
        check_file(source.path, limits.FILE_BYTES)
        code = source.path.read_bytes()
    path = source.path.resolve()
    with _locate_errors(source.path, path.parent):
        tree = ast.parse(code, path)
    if not source.attribute:
        raise InputError(f"{source.path}: select a problem, as in {source.path}:NAME; {_describe_names(tree)}")
    with prefix_errors(source.path):
        _check_module_conflicts(str(path.parent))
    module = ModuleType(f"user_file_{len(_source_directories)}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    with _emulate_script(path):
        with _locate_errors(source.path, path.parent):
            exec(compile(tree, path, "exec"), vars(module))
        if source.attribute not in vars(module):
            raise InputError(f"{source.path}: {source.attribute} is not defined; {_describe_names(tree)}")
        with _locate_errors(source.path, path.parent):
            problem = _create_problem(source.attribute, getattr(module, source.attribute))
    return problem.rename(source.default_name) if problem.name == Problem.name else problem


def _create_problem(attribute: str, value: object) -> Problem:
    subject = f"{attribute} is"
    if callable(value):
        try:
            inspect.signature(value).bind()
        except TypeError as error:
            raise InputError(f"{attribute} must be a Problem or a function with no arguments ({error})") from None
        subject, value = f"{attribute}() returns", value()
    if isinstance(value, Mapping):
        return Problem(**value)
    if not isinstance(value, Problem):
        raise InputError(f"{subject} {type(value).__name__}; expected a certlm.Problem or a dict of its arguments")
    return value


def _describe_names(tree: ast.Module) -> str:
    """List the likely problems from the syntax alone, as a file that is given without NAME is not run."""
    names = []
    factories = {"Problem", "load", "load_problem", "replace"}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            if any(_is_problem_expression(child.value, factories) for child in ast.walk(node) if _is_binding(child)):
                factories.add(node.name)
                if len(node.args.posonlyargs + node.args.args) == len(node.args.defaults):
                    names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and _is_problem_expression(node.value, factories):
            names += map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target])
    if not names:
        return "NAME is a top-level certlm.Problem, or a function with no arguments that returns one"
    return f"the file defines {', '.join(dict.fromkeys(names))}"


def _is_binding(node: ast.AST) -> TypeIs[ast.Return | ast.Assign]:
    return isinstance(node, ast.Return | ast.Assign)


def _is_problem_expression(node: ast.expr | None, factories: set[str]) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np" | "numpy" | "json" | "pickle"))):
            return False
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), keywords=keywords):
            return name in factories or (name == "dict" and any(keyword.arg == "forward" for keyword in keywords))
        case ast.Dict(keys=keys):
            return any(isinstance(key, ast.Constant) and key.value == "forward" for key in keys)
    return False


def _check_module_conflicts(directory: str) -> None:
    """Python caches modules by name, so a second directory would silently get the first one's module."""
    other_directories = [other for other in _source_directories if other != directory and other in sys.path]
    for name in [name for name in sys.modules if "." not in name] if other_directories else ():
        spec = getattr(sys.modules[name], "__spec__", None)
        locations = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
        if any(os.path.dirname(path) in other_directories for path in locations) and PathFinder.find_spec(
            name, [directory]
        ):
            raise InputError(
                f"its directory has a module {name}, and so has {os.path.dirname(locations[0])};"
                " rename one, or run one command for each directory"
            )


@contextmanager
def _emulate_script(path: Path) -> Iterator[None]:
    """Set sys.path and sys.argv as `python path` does, and send file descriptor 1 to standard error."""
    directory, argv, stdout_descriptor = str(path.parent), sys.argv, os.dup(1)
    _source_directories.append(directory)
    sys.path.insert(0, directory)
    sys.argv = [str(path)]
    try:
        os.dup2(2, 1)
        with chdir(os.curdir):  # restores the working directory, to which the other arguments are relative
            yield
    finally:
        if sys.__stdout__ is not None:
            sys.__stdout__.flush()
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)
        # `forward` may import a sibling module when it is traced again; in last position, none shadows a library.
        sys.argv, sys.path[:] = argv, [*(entry for entry in sys.path if entry != directory), directory]


@contextmanager
def _locate_errors(path: Path, directory: Path) -> Iterator[None]:
    """Convert an exception to an InputError with its innermost line in `directory`, the absolute parent of `path`."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if sys.flags.dev_mode:
            traceback.print_exception(error)
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        message = str(error)
        if isinstance(error, SyntaxError) and error.filename:
            frames.append((str(error.filename), error.lineno or 1))
            message = error.msg
        locations = [
            f"{path.parent / Path(file).relative_to(directory)}:{line}"
            for file, line in frames
            if Path(file).is_relative_to(directory)
            and not Path(file).is_relative_to(_PACKAGE_DIRECTORY)
            and "site-packages" not in Path(file).relative_to(directory).parts
        ]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        description = " ".join(f"{kind}{message}".split()).removesuffix(":")
        raise InputError(f"{locations[-1] if locations else path}: {description:.1000}") from None
