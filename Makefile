# Each target sets up what it needs in .venv. PYTHON must be 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The cuda extra is for a machine with a GPU and, on Linux, for the tests that compile the kernels to PTX.
GPU_EXTRA := $(if $(shell command -v nvidia-smi),[cuda])
TEST_EXTRAS := $(if $(filter Linux,$(shell uname -s)),[dev$(shell echo ,)cuda],[dev])

.PHONY: install demo test lint bench weights

install: .venv/installed

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get an environment of their own, because OpenPIV is under the GPL.
bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(PARTS)

weights: .venv/installed
	$(BIN)/python training/train_planar.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) -e '.$(GPU_EXTRA)'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python $(INSTALL) -e '.$(TEST_EXTRAS)'
	touch $@

.venv-bench/installed: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(INSTALL) -e . -r benchmarks/requirements.txt
	touch $@
