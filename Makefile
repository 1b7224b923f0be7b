# `make demo` and `make test` set up all that they need: uv, and a virtual environment.

PYTHON ?= python3
VENV ?= .venv
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := $(VENV)/bin
# Side by side, test processes would fight over the cores with threads of their own.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal
LOWEST_VENV ?= .venv-lowest
LOWEST_TESTS ?= tests/calibration tests/classifiers/test_peers.py tests/cli/test_fit_predict.py \
	tests/inference/test_arviz.py tests/inference/test_sample_kwargs.py tests/kernels \
	tests/model/test_dask.py tests/readers
# The slow tests of what differs between PyMC 5 with ArviZ 0.23 and PyMC 6 with ArviZ 1.
PYMC_SLOW_TESTS := tests/inference/test_models_folder.py::test_censored_readings \
	tests/latent/test_published.py tests/weighting/test_round_trip.py

.PHONY: demo test pymc slow samplers lint notebooks api lock lowest install

demo: install
	$(BIN)/bayesnb study

test: install
	$(PYTEST)

pymc: test
	$(PYTEST) -m "" $(PYMC_SLOW_TESTS)

slow: install
	$(PYTEST) -m "slow and not sampler"

samplers: install
	$(PYTEST) -m sampler

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: install
	$(PYTEST) -m notebook tests/test_notebooks.py

api: install
	$(BIN)/python docs/api.py

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --group dev pyproject.toml --output-file requirements.lock

# Tests the floors in pyproject.toml. The test tools have none, so they come in a second step.
lowest: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(LOWEST_VENV)
	$(UV) pip install --quiet --python $(LOWEST_VENV) --resolution lowest-direct \
		--extra dask --extra polars --extra readstat -r pyproject.toml --editable .
	$(UV) pip install --quiet --python $(LOWEST_VENV) hypothesis openpyxl psutil pytest
	OPENBLAS_NUM_THREADS=1 $(LOWEST_VENV)/bin/python -m pytest $(LOWEST_TESTS)

install: $(VENV)/installed

$(VENV)/installed: requirements.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) -r requirements.lock --editable .
	touch $@

# Debian's Python may have pip without venv, or venv without pip.
.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv || \
		($(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv)
