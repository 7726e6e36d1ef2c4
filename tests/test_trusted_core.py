"""Only certlm.core and certlm_lemmas may decide a comparison or round an enclosure."""

import ast
from pathlib import Path

import pytest
from flint import arb

import certlm

SOURCE_DIRECTORY = Path(certlm.__file__).parent
# These produce candidates, settings, advice, floating-point plots or a cross-check, and never a proved result.
APPROXIMATE_PACKAGES = ("search", "solver", "mpmath_check", "reports/plots")
ALLOWED_LEMMA_NAMES = {"Check", "Link", "Verdict", "combine", "to_ball"}
BALL_SOURCES = ("flint.arb", "certlm.core", "certlm.results", "certlm_lemmas.numbers")
ROUNDING_METHODS = {"lower", "upper", "abs_lower", "abs_upper", "union", "intersection", "nonnegative_part"}
ROUNDING_MODES = {"ROUND_FLOOR", "ROUND_CEILING", "ROUND_UP", "ROUND_DOWN"}
CORE_ONLY_CALLS = {"Link", "Check", "Claim", "HypothesisResult", "IterationResult", "ProvedStep", "StateEnclosure"}


def find_violations(source):
    nodes = list(ast.walk(ast.parse(source)))
    imports = [
        f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
    ]
    # str has lower and upper too, so these two count only in a module that can receive a ball.
    uses_balls = any(name.startswith(BALL_SOURCES) and not name.endswith(".to_rational") for name in imports)
    methods = ROUNDING_METHODS if uses_balls else ROUNDING_METHODS - {"lower", "upper"}
    for node in nodes:
        match node:
            case ast.ImportFrom(module=str(module), names=aliases) if module.startswith("certlm_lemmas"):
                yield from (alias.name for alias in aliases if alias.name not in ALLOWED_LEMMA_NAMES)
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases if alias.name.startswith("certlm_lemmas"))
            case ast.Call(func=ast.Attribute(value=ast.Attribute(attr="suffix"))):
                pass  # the suffix of a path is a str
            case ast.Call(func=ast.Attribute(attr=name)) if name in methods:
                yield name
            case ast.Call(func=ast.Name(id=name)) if name in CORE_ONLY_CALLS:
                yield name
            case ast.alias(name=name) | ast.Attribute(attr=name) if name in ROUNDING_MODES:
                yield name


def find_package_violations(is_selected):
    paths = [path for path in SOURCE_DIRECTORY.rglob("*.py") if is_selected(path)]
    assert len(paths) > 30
    return {(path.name, name) for path in paths for name in find_violations(path.read_text())}


def test_modules_outside_core_neither_compare_nor_round():
    excluded = [SOURCE_DIRECTORY / package for package in ("core", *APPROXIMATE_PACKAGES)]
    assert all(directory.is_dir() for directory in excluded)
    assert find_package_violations(lambda path: not any(map(path.is_relative_to, excluded))) == set()


def test_detector_matches_the_names_that_core_uses():
    """Fails after a rename that would make the check vacuous."""
    violations = find_package_violations(lambda path: path.is_relative_to(SOURCE_DIRECTORY / "core"))
    assert {name for _, name in violations} >= {"check_less_equal", "abs_upper", "ROUND_FLOOR", *CORE_ONLY_CALLS}
    assert all(hasattr(arb, name) for name in ROUNDING_METHODS)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from certlm_lemmas.verdict import check_less", ["check_less"]),
        ("lazy from certlm_lemmas import Verdict, stopping_bound", ["stopping_bound"]),
        ("import certlm_lemmas.verdict", ["certlm_lemmas.verdict"]),
        ("from decimal import ROUND_CEILING", ["ROUND_CEILING"]),
        ("from flint import arb\narb(1).upper()", ["upper"]),
        ("Link('name', 'statement', 'H', Verdict.PROVED)", ["Link"]),
        ("text.lower()", []),
    ],
)
def test_detector_reports_each_kind_of_violation(source, expected):
    assert list(find_violations(source)) == expected
