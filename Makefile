PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# One more than the cores, since the tests also wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
PACKAGING := pyproject.toml setup.py constraints.txt
apt = command -v apt-get >/dev/null || { echo "install these first: $(1)"; exit 1; }; \
  $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --no-install-recommends $(1) >/dev/null

# Only a tenth of what is installed is ever imported, so it is compiled on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install-dev test cov lint bench constraints chromium servers

## Run the demo, or with TARGETS=file follow those targets.
run: .venv/.base
	$(BIN)/ujin $(if $(TARGETS),serve "$(TARGETS)",demo)

install-dev: .venv/.dev

test: .venv/.dev servers
	$(BIN)/pytest -n $(WORKERS)

cov: .venv/.dev servers
	$(BIN)/pytest -n $(WORKERS) --cov

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict ujin spiders middlewares pipelines

## TRACES=file adds the replay of recorded change times. PAGES=folder gives real pages to extract.
bench: .venv/.dev chromium
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.pacing
	$(BIN)/python -m benchmarks.sizing
	$(BIN)/python -m benchmarks.diffs
	$(BIN)/python -m benchmarks.dashboard
	$(BIN)/python -m benchmarks.extraction $(if $(PAGES),"$(PAGES)")
	$(if $(PAGES),$(if $(wildcard $(PAGES)/truth.json),$(BIN)/python -m benchmarks.content "$(PAGES)"))
	$(BIN)/python -m benchmarks.crawling
	$(BIN)/python -m benchmarks.rendering
	$(if $(TRACES),$(BIN)/python -m benchmarks.cadence "$(TRACES)")

## Install Chromium and its driver where they are missing.
chromium:
	@{ [ -n "$$UJIN_CHROME_BIN" ] || command -v chromium || command -v google-chrome; } >/dev/null \
	  && command -v chromedriver >/dev/null || { \
	  $(call apt,chromium chromium-driver); }

## The same for Redis, and for Compose, which checks its file without a Docker engine.
servers: chromium
	@command -v redis-server >/dev/null || { $(call apt,redis-server); }
	@{ docker compose version || command -v docker-compose; } >/dev/null 2>&1 || { \
	  $(call apt,docker-compose); }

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
