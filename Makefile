PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint bench test-gpu bench-gpu

demo: .venv/base
	$(BIN)/ood demo

test: .venv/dev
	$(BIN)/pytest -q

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks

# These two install nothing: they run on the torch and timm that $(PYTHON) has.
test-gpu:
	PYTHONPATH=src $(PYTHON) -m pytest -q tests/gpu

bench-gpu:
	PYTHONPATH=src $(PYTHON) -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev .venv/bench: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
