PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run ui test test-long lint check reference

run: $(READY)  ## Compare the three implementations on Titanic. ARGS="dataset=digits" passes overrides.
	$(BIN)/python run.py $(ARGS)

ui: $(READY)  ## See the runs in MLflow.
	$(BIN)/python run.py ui

test: $(READY)
	$(BIN)/python -m pytest -n 2

test-long: $(READY)  ## Hostile random configs, and installs into new environments.
	$(BIN)/python -m pytest -n 2 -m long -rP

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check: test lint

reference: $(READY)  ## Make the README's picture again.
	rm -rf build/reference
	$(BIN)/python run.py results=build/reference
	cp build/reference/runs/*/comparison.png results/reference/titanic.png

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Lockstep needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
