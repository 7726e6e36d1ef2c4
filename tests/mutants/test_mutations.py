import ast

import pytest

from tests.mutants import switch
from tests.mutants.mutations import MATCHED_NAMES, generate_mutations, instrument_source
from tests.mutants.targets import ROOT, find_source_paths

SOURCE = """
def bound(a, b, c):
    if a < 0:
        raise UndecidedError("negative")
    return max(a + b + c, 1)
"""


def test_each_mutant_injects_one_fault_and_none_is_active_by_default(monkeypatch):
    source, mutants = instrument_source("file.py", SOURCE)
    exec(source, names := {"UndecidedError": ValueError})
    bound, results = names["bound"], {}
    assert bound(1, 2, 4) == 7
    with pytest.raises(ValueError, match="negative"):
        bound(-1, 2, 4)
    for mutant in mutants:
        monkeypatch.setattr(switch, "active_mutant", mutant.name)
        results[mutant.description] = bound(
            -1 if "a < 0" in mutant.description or "raise" in mutant.description else 1, 2, 4
        )
    assert results == {
        "bound: flip a < 0": 5,
        "bound: drop raise UndecidedError('negative')": 5,
        "bound: flip max": 1,
        "bound: drop a before b": 6,
        "bound: drop b after a": 5,
        "bound: drop c after b": 3,
    }


def test_union_of_an_unpacked_pair_drops_each_element(monkeypatch):
    source, mutants = instrument_source("file.py", "result = set.union(*pair)")
    for mutant, expected in zip(mutants, ({2}, {1}), strict=True):
        monkeypatch.setattr(switch, "active_mutant", mutant.name)
        exec(source, names := {"pair": ({1}, {2})})
        assert names["result"] == expected


def test_every_matched_name_produces_a_mutant_in_the_source():
    """A rename in the source must not silently disable a mutation operator."""
    mutated_names = set()
    for path in find_source_paths():
        for node in ast.walk(ast.parse((ROOT / path).read_text())):
            if any(generate_mutations(node)):
                expression = getattr(node, "exc", node)
                target = getattr(expression, "func", expression)
                mutated_names.add(getattr(target, "id", None) or getattr(target, "attr", None))
    assert MATCHED_NAMES - mutated_names == set()
