PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PACKAGING := pyproject.toml setup.py constraints.txt

.PHONY: run install-dev test cov lint bench constraints

## Run the demo, or with TARGETS=file follow those targets.
run: .venv/.base
	$(BIN)/ujin $(if $(TARGETS),serve "$(TARGETS)",demo)

install-dev: .venv/.dev

test: .venv/.dev
	$(BIN)/pytest -n auto

cov: .venv/.dev
	$(BIN)/pytest -n auto --cov

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict ujin spiders middlewares pipelines

## TRACES=file adds the replay of recorded change times. PAGES=folder gives real pages to extract.
bench: .venv/.dev
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.pacing
	$(BIN)/python -m benchmarks.extraction $(if $(PAGES),"$(PAGES)")
	$(if $(TRACES),$(BIN)/python -m benchmarks.cadence "$(TRACES)")

## Record the installed versions as the tested ones.
constraints: .venv/.dev
	{ echo "# The versions that the tests have passed with. Written by: make constraints"; \
	  $(BIN)/python -m pip freeze --exclude-editable; } > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: $(PACKAGING) | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev: $(PACKAGING) | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.base
