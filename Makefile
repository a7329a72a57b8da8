# Each target sets up what it needs in .venv. PYTHON must be 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The cuda extra is for a machine with a GPU and, on Linux, for the tests that compile the kernels to PTX.
EXTRAS := video$(if $(shell command -v nvidia-smi),$(shell echo ,)cuda)
TEST_EXTRAS := dev,video$(if $(filter Linux,$(shell uname -s)),$(shell echo ,)cuda)
SIMULATED := tests/kernels/test_cuda.py
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iproto proto/lumipiv/v1/*.proto
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: install demo up test lint stubs tools paper bench weights general

install: .venv/installed

demo: .venv/installed
	$(BIN)/python examples/demo.py

up: .venv/installed
	exec $(BIN)/lumipiv serve

# The CUDA simulator takes minutes on one core, so it runs beside the rest.
test: .venv/installed-dev
	$(BIN)/pytest --quiet $(SIMULATED) & tests/isolated $(BIN)/pytest --ignore $(SIMULATED); \
		rest=$$?; wait $$! && exit $$rest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	buf lint proto
	buf format --diff --exit-code proto

# A test fails if the committed ones are stale.
stubs: .venv/installed-dev
	$(PROTOC) --python_out=libs --pyi_out=libs --grpc_python_out=libs

# The programs that lint and some tests need. A test whose program is missing is skipped.
tools:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --override-channels --channel conda-forge buf mediamtx prometheus

# The peers get an environment of their own, because OpenPIV is under the GPL.
bench: .venv-bench/installed
	tests/isolated .venv-bench/bin/python benchmarks/run.py $(PARTS)

# SIZE is small or full. CACHE is a folder of simulations and checkpoints.
paper: .venv/installed
	$(BIN)/python -m paper $(if $(SIZE),--size '$(SIZE)') $(if $(CACHE),--cache '$(CACHE)')

weights: .venv/installed
	$(BIN)/python training/train_planar.py

# The shipped shadow filler. Its simulations and checkpoints are kept, so it resumes.
general: .venv/installed
	$(BIN)/python training/train_general.py lumipiv-cache/general

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) -e '.[$(EXTRAS)]'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python $(INSTALL) -e '.[$(TEST_EXTRAS)]'
	touch $@

.venv-bench/installed: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(INSTALL) -e . -r benchmarks/requirements.txt
	touch $@
