"""The source files to mutate, and the tests to run for each."""

from pathlib import Path, PurePosixPath

ROOT = Path(__file__).parents[2]
SOURCE_PATTERNS = [
    "certlm/core/**/*.py",
    "lemmas/certlm_lemmas/**/*.py",
    "certlm/certificate/audit.py",
    "certlm/certificate/claims.py",
    "certlm/results/verification.py",
]
FUNCTION_TEST_PATHS = ["tests/api/test_function_formulas.py", "tests/api/test_functions.py"]
# By source path prefix: the tests outside the mirrored directory whose subject is that source.
RELATED_TEST_PATHS = {
    "certlm/core/graph/": ["tests/modeling"],
    "certlm/core/hypotheses/rules/": ["tests/core/hypotheses"],
    "certlm/core/hypotheses/rules/functions.py": FUNCTION_TEST_PATHS,
    "certlm/core/hypotheses/rules/hammerstein.py": FUNCTION_TEST_PATHS,
    "certlm/core/problem/": ["tests/modeling/test_problem.py", "tests/core/iteration/test_exact_orbit.py"],
    "certlm/core/spaces/functions/discretization.py": FUNCTION_TEST_PATHS,
    "certlm/core/spaces/functions/formulas.py": FUNCTION_TEST_PATHS,
    "certlm/core/spaces/functions/lowering.py": FUNCTION_TEST_PATHS,
    "certlm/core/spaces/functions/operations.py": FUNCTION_TEST_PATHS,
    "certlm/core/spaces/l2/": ["tests/api/test_sequences.py"],
    "certlm/core/verdicts/claims.py": ["tests/certificate"],
    "certlm/core/verdicts/iterate": ["tests/iterate_audit"],
    "certlm/core/verdicts/partial_run.py": ["tests/certificate"],
    "certlm/core/verdicts/version_1.py": ["tests/version_1/test_theory_claims.py"],
    "certlm/results/verification.py": ["tests/core/verdicts"],
}
SHARED_TEST_PATHS = [
    "tests/core",
    "tests/modeling",
    "tests/soundness/test_library_pitfalls.py",
    "tests/robustness/test_limits.py",
    "tests/api",
]


def find_source_paths(root=ROOT):
    """Return the files that match SOURCE_PATTERNS, relative to `root`."""
    paths = []
    for pattern in SOURCE_PATTERNS:
        if not (matches := sorted(root.glob(pattern))):
            raise FileNotFoundError(f"no source file matches {pattern}")
        paths += [match.relative_to(root).as_posix() for match in matches]
    return paths


def find_test_paths(source_path, root=ROOT, nearest_only=False):
    """Return the mirrored test file, its directory, the related tests and the shared tests, most specific first.

    With `nearest_only`, the list ends with the related tests.
    """
    source = PurePosixPath("tests", source_path.replace("lemmas/certlm_lemmas/", "lemmas/").removeprefix("certlm/"))
    candidates = [source.with_name(f"test_{source.name}"), source.parent]
    candidates += [path for key, paths in RELATED_TEST_PATHS.items() if source_path.startswith(key) for path in paths]
    if not nearest_only:
        candidates += [*source.parents[1:-2], *SHARED_TEST_PATHS]
    return list(dict.fromkeys(str(path) for path in candidates if (root / path).exists()))
