PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: docs demo test lint models test-large test-sweep bench

demo: $(READY)
	$(BIN)/python -m models.demo

test: $(READY)
	$(BIN)/python -m models.fetch
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m tests.operator_page

# About 2.5 GB of models. The exporters need torch, so they get an environment of their own.
models: .venv-export/.ready
	.venv-export/bin/python -m models.export

test-large: $(READY) models
	$(BIN)/python -m pytest -m large

test-sweep: $(READY)
	$(BIN)/python -m pytest -m sweep -n 2 -rP

bench: $(READY) models
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m models.benchmark

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv-export/.ready: models/export-requirements.txt
	$(PYTHON) -m venv .venv-export
	.venv-export/bin/python -m pip install --quiet --requirement $<
	touch $@
