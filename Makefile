PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install lungmask

demo: install
	$(BIN)/tbdask demo

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# Brings in PyTorch, so nothing else depends on it. `make test` then tests this segmenter too.
lungmask: .venv/lungmask

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv/lungmask: .venv/dev
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,lungmask]"
	touch $@
