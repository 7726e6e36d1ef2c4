"""Fingerprints do not depend on class names or on new optional fields."""

from dataclasses import dataclass, fields

import certlm
from certlm.core.graph.elementwise import Add
from certlm.core.problem.compiled import CompiledProblem
from certlm.files.fingerprint import compute_fingerprint, compute_input_fingerprint


def compile_example():
    return certlm.Problem("x + exp(x)", x0=[1], y_delta=[2], delta="0.1").instance


def test_new_field_is_hashed_only_if_set():
    @dataclass(frozen=True, eq=False)
    class ExtendedProblem(CompiledProblem):
        extension: int | None = None

    instance = compile_example()
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    for compute in (compute_fingerprint, compute_input_fingerprint):
        assert compute(ExtendedProblem(**values)) == compute(instance)
        assert compute(ExtendedProblem(**values, extension=1)) != compute(instance)


def test_class_name_is_not_hashed():
    expected = compute_fingerprint(instance := compile_example())
    Add.__name__ = "Renamed"
    try:
        assert compute_fingerprint(instance) == expected
    finally:
        Add.__name__ = "Add"
