PYTHON ?= python3
BIN := .venv/bin

.PHONY: mutants soak soak-functions bench install-check regress verify test lint

verify: .venv/installed
	$(BIN)/certlm verify

regress: .venv/installed
	$(BIN)/certlm regress --baseline tests/catalogue-baseline.json --strict $(ARGS)

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

soak: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.soundness $(ARGS)

soak-functions: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.soundness.function_runs $(ARGS)

mutants: .venv/installed-dev
	$(BIN)/python -m tests.mutants $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks --write $(ARGS)

install-check:
	tests/installation.sh $(PYTHON)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
