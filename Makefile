# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv-dev
LOWEST_PYTHON ?= python3.11  # the oldest dependencies have no wheels for the newest Python
PIP = -m pip install --quiet --disable-pip-version-check
PYTEST = -m pytest --quiet --numprocesses auto -r fEs

.PHONY: compare test test-slow test-all lint docs test-lowest test-convert test-install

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

# Each conversion is a process that imports PyTorch, so its bytecode is worth keeping.
test-convert: .venv-convert/installed
	PYTHONDONTWRITEBYTECODE= .venv-convert/bin/python -m pytest --quiet tests/features/test_conversion.py $(ARGS)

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

# This lies on top of .venv-lowest, whose Hub client is too old for transformers. timm imports
# torchvision but calls none of its compiled code. 0.16 is the last release that can be imported
# without that code, and so beside a PyTorch without CUDA, which is several GB smaller.
.venv-convert/installed: .venv-lowest/installed
	$(LOWEST_PYTHON) -m venv --without-pip .venv-convert
	echo "$(CURDIR)"/.venv-lowest/lib/*/site-packages >"$$(echo .venv-convert/lib/*/site-packages)/lowest.pth"
	.venv-convert/bin/python $(PIP) --no-compile torch==2.13.0 transformers==5.17.0
	.venv-convert/bin/python $(PIP) --no-compile --no-deps timm==1.0.29 torchvision==0.16.2
	PYTHONDONTWRITEBYTECODE= .venv-convert/bin/python -W ignore -c "import timm, transformers"  # or else the tests would be skipped
	touch $@
