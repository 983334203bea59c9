# Each target makes the environment that it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
CUDA_FILES = $(shell find nvrtc_src examples tests -name '*.cu' -o -name '*.cuh')
IN_PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
OLDEST := cuda-core==1.2.0 cuda-bindings==12.9.2 nanoarrow==0.7.0 \
  $(foreach part,nvrtc cccl runtime,"nvidia-cuda-$(part)==13.0.*") \
  $(foreach part,nvrtc runtime,"nvidia-cuda-$(part)-cu12==12.4.*")

.PHONY: demo test lint format bench figures sanitize sanitize-cpu soak test-install test-oldest test-compilers

# make demo FILES="a.txt some/folder"
demo: .venv/has-cuhash
	$(BIN)/python examples/count_ngrams.py $(FILES)

# The tests that need torch, CuPy, JAX or Numba skip unless those are there: make test WITH=torch
# ALL=1 also compiles for the old cards and for every dtype.
test: lint
	$(if $(WITH),$(BIN)/pip install --quiet $(WITH))
	$(BIN)/pytest -m exclusive
	$(BIN)/pytest -m "not exclusive $(if $(ALL),,and not exhaustive)" $(IN_PARALLEL)

lint: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CUDA_FILES)

format: .venv/has-test
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CUDA_FILES)

bench: .venv/has-bench
	mkdir -p build
	$(BIN)/pytest benchmarks --benchmark-quiet --benchmark-json build/benchmarks.json

# Writes the last run of `make bench` into docs/performance.md and the charts.
figures: .venv/has-bench
	$(BIN)/python benchmarks/figures.py build/benchmarks.json

# Needs a GPU, and compute-sanitizer from the CUDA toolkit.
sanitize: .venv/has-cuhash
	$(BIN)/python tests/sanitize.py cuda

sanitize-cpu: .venv/has-cuhash
	$(BIN)/python tests/sanitize.py cpu

soak: .venv/has-bench
	$(BIN)/python tests/soak.py

# make test-install FROM=wheel
test-install: .venv/has-test
	$(BIN)/python tests/install.py $(FROM)

# The oldest supported releases, in an environment of their own. Each NVRTC builds every kernel for
# one target: 12 for sm_70, and 13 for sm_90. Of the slow builds with atomic_ref, the map's are kept.
test-oldest:
	$(PYTHON) -m venv build/oldest
	build/oldest/bin/pip install --quiet --editable ".[cu12]" $(OLDEST) hypothesis pandas pytest pytest-xdist xxhash
	build/oldest/bin/pytest $(IN_PARALLEL) tests/jit/test_kernels_compile.py tests/jit/test_build.py \
	  -k "not (sm_52 or sm_61 or oldest_card or sm_75 or sm_120 or fewest or pre_pascal or every_dtype or every_scatter \
	  or every_target and atomic_ref and not cuhash.map.)"

# The oldest and the newest torch and JAX that the docs name, each pair in an environment of its own.
# The newest need Python 3.12.
test-compilers:
	set -e; for pair in "torch==2.11.0 jax==0.6.2" "torch==2.16.0 jax==0.12.2"; do \
	  $(PYTHON) -m venv --clear build/compilers; \
	  build/compilers/bin/pip install --quiet --editable ".[torch,jax]" $$pair hypothesis pandas pytest pytest-xdist safetensors xxhash; \
	  build/compilers/bin/pytest $(IN_PARALLEL) tests/compilers tests/embeddings; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-cuhash: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
