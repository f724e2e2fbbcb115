# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv-dev
LOWEST_PYTHON ?= python3.11  # the oldest dependencies have no wheels for the newest Python
PIP = -m pip install --quiet --disable-pip-version-check
PYTEST = -m pytest --quiet --numprocesses auto -r fEs

.PHONY: compare test test-slow test-all lint docs test-lowest test-install

compare: .venv/installed  ## make compare [DATA=folder] [ARGS="--report report.html"]
	.venv/bin/skvision compare $(if $(DATA),"$(DATA)") $(ARGS)

test: $(VENV)/installed
	$(VENV)/bin/python $(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/installed
	$(VENV)/bin/python $(PYTEST) -m slow $(ARGS)

test-all: $(VENV)/installed
	$(VENV)/bin/python $(PYTEST) --cov $(ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

docs: $(VENV)/installed
	$(VENV)/bin/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/python $(PYTEST) -m "not slow" $(ARGS)

test-install: $(VENV)/installed
	bash .ci/installs $(VENV)/bin/python

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable ".[fast,plot,models,pretrained]"
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python $(PIP) --editable ".[dev]"
	touch $@

.venv-lowest/installed: pyproject.toml .ci/lowest.txt
	$(LOWEST_PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python $(PIP) --constraint .ci/lowest.txt --editable ".[test]"
	touch $@
