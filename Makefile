PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

CHECK_VERSION := import sys; sys.version_info >= (3, 14) or sys.exit("hdselect needs Python 3.14 or later, but \
	$(PYTHON) is " + sys.version.split()[0] + ". Name another interpreter, as in: make PYTHON=python3.14")
PRINT_INTERPRETER := import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)

.PHONY: demo test test-fast coverage lint docs benchmark clean FORCE

demo: $(VENV)/.base
	$(BIN)/hdselect demo

test: $(VENV)/.dev
	$(PYTEST)

test-fast: $(VENV)/.dev
	$(PYTEST) -m "not slow"

coverage: $(VENV)/.dev
	$(PYTEST) --cov --cov-report=term-missing:skip-covered

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

benchmark: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(NAMES)

clean:
	find src -name '*.nb[ci]' -delete

# Keep the environment only if PYTHON made it and its pip runs from this directory, which a moved or copied one's does not.
$(VENV)/pyvenv.cfg: FORCE
	@$(PYTHON) -c '$(CHECK_VERSION)'
	@test "$$($(BIN)/python -c '$(PRINT_INTERPRETER)' 2>/dev/null)" = "$$($(PYTHON) -c '$(PRINT_INTERPRETER)')" \
		&& $(BIN)/pip --version 2>/dev/null | grep -qF "$(abspath $(VENV))/" \
		|| { echo "Creating $(VENV) with $$($(PYTHON) --version)"; $(PYTHON) -m venv --clear $(VENV); }

$(VENV)/.base: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.base
