PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bounds lowest lint types benchmark

demo: .venv/installed
	$(BIN)/streamreg demo

test: .venv/installed-dev
	$(BIN)/streamreg compile
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bounds lowest: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/$@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/installed-dev
	$(BIN)/mypy

benchmark: .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[benchmark]"
	$(BIN)/python tools/benchmark.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
