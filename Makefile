# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
PYTEST = -m pytest --quiet --numprocesses auto -r fEs

.PHONY: compare test test-all lint docs test-lowest test-install

compare: .venv/installed  ## make compare [DATA=folder] [ARGS="--report report.html"]
	.venv/bin/skvision compare $(if $(DATA),"$(DATA)") $(ARGS)

test: .venv-dev/installed
	.venv-dev/bin/python $(PYTEST) -m "not slow"

test-all: .venv-dev/installed
	.venv-dev/bin/python $(PYTEST) --cov

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports --no-cache

docs: .venv-dev/installed
	.venv-dev/bin/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python $(PIP) --constraint .ci/lowest.txt --editable ".[test]"
	.venv-lowest/bin/python $(PYTEST)

test-install: .venv-dev/installed
	bash .ci/installs .venv-dev/bin/python

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable ".[fast,plot,models,pretrained]"
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/python $(PIP) --editable ".[dev]"
	touch $@
