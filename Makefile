PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed .venv/kernels

.PHONY: demo test lint types benchmark

demo: $(READY)
	$(BIN)/streamreg demo

test: $(READY) .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/installed-dev
	$(BIN)/mypy

benchmark: $(READY) .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[benchmark]"
	$(BIN)/python tools/benchmark.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# numba misses a change to a kernel's callee in another file, so any change empties its cache.
.venv/kernels: $(shell grep -rl --include='*.py' -e streamreg._simd -e numba streamreg) | .venv/installed
	find streamreg -name '*.nb[ic]' -delete
	touch $@
