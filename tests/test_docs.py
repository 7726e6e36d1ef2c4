"""Checks the manual: its examples run, and its links, source paths and symbols exist."""

import re
from pathlib import Path

import pytest

from tests.support.markdown_examples import parse_code_blocks, run_examples

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "lemmas/README.md", *MANUAL_PAGES]
EXAMPLE_PAGES = [page for page in PAGES if any(block[0] in ("python", "console") for block in parse_code_blocks(page))]
SOURCE_FILES = [*ROOT.glob("certlm/**/*.py"), *ROOT.glob("lemmas/**/*.py")]


def get_page_id(page):
    return str(page.relative_to(ROOT))


def find_matches(pattern, paths):
    """Return (path, match) for each match of `pattern` in the files `paths`; there must be at least one."""
    matches = [(path, match) for path in paths for match in re.findall(pattern, path.read_text(encoding="utf-8"))]
    assert matches, f"no match for {pattern}"
    return matches


def test_readme_links_every_page():
    linked_pages = {ROOT / link for _, link in find_matches(r"\]\((docs/[^)#]+\.md)", [ROOT / "README.md"])}
    assert linked_pages == set(MANUAL_PAGES)
    assert ROOT / "docs/guide/tutorial.md" in EXAMPLE_PAGES


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=get_page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    assert run_examples(page, tmp_path, monkeypatch) > 0


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_link_targets_exist(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text(encoding="utf-8"))
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_source_paths_in_manual_exist():
    """Every Python file, and every directory in backticks, is named by its path from the repository root."""
    rooted_paths = find_matches(r"(?<![\w./-])(?:certlm|lemmas|tests|benchmarks|docs|\.ci)/[\w./-]*[\w/]", PAGES)
    quoted_paths = find_matches(r"`([\w./]+(?:\.py|/))`", PAGES)
    assert [(get_page_id(page), path) for page, path in rooted_paths + quoted_paths if not (ROOT / path).exists()] == []


def test_symbols_in_theory_and_architecture_pages_exist():
    """In these pages, `module.name` and `module.Class.name` refer to definitions in a source file module.py."""
    pages = [*ROOT.glob("docs/theory/*.md"), ROOT / "docs/development/architecture.md"]
    missing_symbols = []
    for page, symbol in find_matches(r"`(?!np\.|scipy\.)([a-z]\w*(?:\.(?!py`|toml`)\w+)+)`", pages):
        module_name, *names = symbol.split(".")
        source = "\n".join(path.read_text(encoding="utf-8") for path in SOURCE_FILES if path.stem == module_name)
        if not all(re.search(rf"(?m)\b(?:def|class|type) {name}\b|^\s*{name} ?[:=]", source) for name in names):
            missing_symbols.append((page.name, symbol))
    assert missing_symbols == []


def test_manual_pages_named_in_source_exist():
    references = find_matches(r"docs/[\w/-]+\.md", [*SOURCE_FILES, *ROOT.glob("benchmarks/*.py")])
    assert [(str(path), page) for path, page in references if not (ROOT / page).exists()] == []
