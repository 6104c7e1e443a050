# `make` builds into build/ and installs the package, in editable mode, into .venv.

PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := .venv/bin
# A Python that has TensorFlow and JAX: tests exchange files with it, and benchmarks race it.
PEERS ?= build/peers/bin/python
CXX_FILES = $(shell find include src python/bindings tests examples bench -name '*.h' -o -name '*.cc')

.PHONY: all packages demo test upstream bench lint format clean

all: build/build.ninja
	ninja -C build -j $(JOBS)

packages:
	@tools/install-packages build

.venv/.installed: pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

build/build.ninja: .venv/.installed
	cmake -G Ninja -B build -DEDDYFLOW_TESTS=ON -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python $(CMAKE_FLAGS)

demo: all
	$(BIN)/eddyflow run examples/recursive_autoencoder.py examples/sentences.txt

test: export TF_PYTHON = $(PEERS)
test: all $(PEERS)
	ctest --test-dir build --output-on-failure --no-tests=error
	$(BIN)/pytest -q

upstream: all
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[upstream]'
	set -f; $(BIN)/python tests/upstream/run.py "$(TF_SOURCE)" $(FILES)

$(PEERS):
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --disable-pip-version-check tensorflow-cpu tensorboard jax

# A figure that misses its aim does not stop the others.
bench: export TF_PYTHON = $(PEERS)
bench: export JAX_PYTHON = $(PEERS)
bench: all $(PEERS)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	-$(BIN)/python bench/race.py workloads --chart docs/speed.svg
	-$(BIN)/python bench/race.py memory
	-$(BIN)/python bench/race.py busy
	-$(BIN)/python bench/race.py overheads
	build/bench/bench_api
	$(BIN)/python bench/long_loop.py
	$(BIN)/python bench/functions.py $(PEERS)
	$(BIN)/python bench/features.py $(PEERS)
	$(BIN)/python bench/products.py $(PEERS)
	$(BIN)/python bench/files.py $(PEERS)

lint: all
	@tools/install-packages lint
	clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tools/check_layers.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy-19 -p build --quiet

format: .venv/.installed
	@tools/install-packages lint
	clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

clean:
	rm -rf build dist .venv python/eddyflow/*.so
