PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# One more than the cores, since the tests also wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
PACKAGING := pyproject.toml setup.py constraints.txt

# Only a tenth of what is installed is ever imported, so it is compiled on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install-dev test test-fast test-slow test-lowest cov lint bench soak reference constraints programs

## Run the demo, or with TARGETS=file follow those targets.
run: .venv/.base
	$(BIN)/ujin $(if $(TARGETS),serve "$(TARGETS)",demo)

install-dev: .venv/.dev

test: .venv/.dev programs
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m "not slow"

## The tests of endurance and scale, and the repeats on a second engine.
test-slow: .venv/.dev programs
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m slow

## The tests that need no server, process or browser.
test-fast: .venv/.dev
	$(BIN)/pytest -n $(WORKERS) --dist worksteal tests/unit

# Parts of the names of tests and their files. Between them, these tests use every direct dependency.
LOWEST_TESTS := test_usage each_help_has_examples a_terminal_gets_colour test_config.py \
  test_extract.py test_modes.py test_sources.py test_fuzz.py test_dates test_prices \
  test_schedules.py a_runaway_regex a_pdf_with_no_text a_cut_compressed every_cut_of_a_compressed \
  robots_txt_is_obeyed curl_passes_for_a_browser a_pipeline_that_drops_the_item \
  a_refusal_gives_its_status errors_reach_sentry the_websocket_has_changes the_life_of_a_job \
  the_pages_with_no_script a_model_scrapes_looks a_screenshot_goes_to_a_bucket \
  forms_and_scripts_do_the_same a_job_with_the_runner_scrapyd the_bounds_hold_over_all_the_nodes

## Test with the lowest version of each direct dependency that pyproject.toml allows.
test-lowest: .venv/.lowest programs
	.venv/lowest/bin/pytest -n $(WORKERS) --dist worksteal -k "$(subst $() ,$() or ,$(strip $(LOWEST_TESTS)))"

cov: .venv/.dev programs
	$(BIN)/pytest -n $(WORKERS) --cov

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict ujin spiders middlewares pipelines

## TRACES=file adds the replay of recorded change times. PAGES=folder gives real pages to extract.
## SHOPS=folder gives labelled product pages, and TYPES=folder labelled pages of several types.
## HISTORIES=folder gives successive versions of real pages.
bench: .venv/.dev programs .venv/urlwatch .venv/changedetection
	$(BIN)/python -m benchmarks.pages --peer .venv/changedetection/bin/python $(if $(HISTORIES),"$(HISTORIES)")
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.peers .venv/urlwatch/bin/python
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.pacing
	$(BIN)/python -m benchmarks.sizing $(if $(HISTORIES),"$(HISTORIES)")
	$(BIN)/python -m benchmarks.diffs
	$(BIN)/python -m benchmarks.dashboard
	$(BIN)/python -m benchmarks.extraction $(if $(PAGES),"$(PAGES)")
	$(if $(PAGES),$(if $(wildcard $(PAGES)/truth.json),$(BIN)/python -m benchmarks.content "$(PAGES)"))
	$(if $(TYPES),$(BIN)/python -m benchmarks.content "$(TYPES)" --types)
	$(if $(SHOPS),$(BIN)/python -m benchmarks.shops "$(SHOPS)")
	$(BIN)/python -m benchmarks.crawling $(if $(SITE),"$(SITE)")
	$(BIN)/python -m benchmarks.incremental
	$(BIN)/python -m benchmarks.rendering
	$(if $(TRACES),$(BIN)/python -m benchmarks.cadence "$(TRACES)")
	$(if $(TRACES),$(BIN)/python -m benchmarks.budget "$(TRACES)")

## Each limit at its real size, and then ten minutes of faults.
soak: .venv/.dev
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.soak

## Write docs/reference.md from the models, and pin any new public name.
reference: .venv/.dev
	$(BIN)/python -m tests.reference
	$(BIN)/python -m tests.surface

## Install what is missing of Chromium, Redis and Compose, which checks its file with no engine.
programs:
	@missing=; \
	{ [ -n "$$UJIN_CHROME_BIN" ] || command -v chromium || command -v google-chrome; } >/dev/null \
	  && command -v chromedriver >/dev/null || missing="chromium chromium-driver"; \
	command -v redis-server >/dev/null || missing="$$missing redis-server"; \
	{ command -v docker-compose || docker compose version; } >/dev/null 2>&1 \
	  || missing="$$missing docker-compose"; \
	[ -z "$$missing" ] || { \
	  command -v apt-get >/dev/null || { echo "install these first: $$missing"; exit 1; }; \
	  $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
	    apt-get install -qq --no-install-recommends $$missing >/dev/null; }

## Record the installed versions as the tested ones.
constraints: .venv/.dev
	{ echo "# The versions that the tests have passed with. Written by: make constraints"; \
	  $(BIN)/python -m pip freeze --exclude-editable; } > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each peer has an environment of its own, so that it has the versions that it wants.
.venv/urlwatch:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet urlwatch==2.29

.venv/changedetection:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet changedetection.io==0.60.10

# The test tools keep their usual versions.
TEST_TOOLS := pytest.*|hypothesis|trustme|pillow|moto|py-partiql-parser|flask.*
.venv/.lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest/bin/python --resolution lowest-direct \
	  -e '.[all]' $$(grep -iE '^($(TEST_TOOLS))==' constraints.txt)
	@touch $@

.venv/.base: $(PACKAGING) | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# uv takes a sixth of pip's time, but does not read pip's settings, such as a mirror's address.
.venv/.dev: $(PACKAGING) | $(BIN)/python
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt -e '.[dev]' \
	  || $(PIP) --editable '.[dev]'
	@touch $@ .venv/.base
