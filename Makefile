PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: train setup test lint format

train: $(READY)
	$(BIN)/imgcls train $(ARGS)

setup: $(READY)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[experiments,export,inspect,loggers,dev,bench]"
	touch $@
