PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
MAKE_VENV = test -x $(BIN)/pip || $(PYTHON) -m venv .venv

.PHONY: train setup test lint format notebooks cpp gpu-check bench rename

train: $(READY)
	$(BIN)/imgcls train $(ARGS)

setup: $(READY)
	@echo 'Installed. Next: source .venv/bin/activate'

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Runs each notebook, and keeps none of its output.
notebooks: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute notebooks/*.ipynb

cpp: $(READY)
	cmake -S scripts/cpp -B build/cpp -DTORCH="$$($(BIN)/python -c 'import torch; print(torch.__path__[0])')"
	cmake --build build/cpp
	$(BIN)/python scripts/cpp/compare.py build/cpp/classify

# The GPU tests and the GPU benchmark. It writes gpu-check.md.
gpu-check: $(READY)
	$(BIN)/python scripts/benchmarks/gpu.py

# docs/performance.md says what the four folders hold.
bench: $(READY)
	@test -d "$(CLOTHING)" -a -d "$(LEAVES)" -a -d "$(PHOTOS)" -a -d "$(FASHION)" \
		|| { echo "Usage: make bench CLOTHING=DIR LEAVES=DIR PHOTOS=DIR FASHION=DIR"; exit 2; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python scripts/benchmarks/finetune.py "$(CLOTHING)"
	$(BIN)/python scripts/benchmarks/foundation.py "$(CLOTHING)"
	$(BIN)/python scripts/benchmarks/epoch.py "$(FASHION)" "$(CLOTHING)"
	$(BIN)/python scripts/benchmarks/start.py
	$(BIN)/python scripts/benchmarks/loading.py "$(PHOTOS)"
	$(BIN)/python scripts/benchmarks/predicting.py "$(PHOTOS)"
	$(BIN)/python scripts/benchmarks/shipping.py "$(PHOTOS)"
	$(BIN)/python scripts/benchmarks/checking.py "$(FASHION)"
	$(BIN)/python scripts/benchmarks/grouping.py "$(FASHION)"
	$(BIN)/python scripts/benchmarks/duplicates.py "$(CLOTHING)" "$(LEAVES)"

# It needs no environment. One that is there loses the old name, and `make setup` installs the new one.
rename:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) scripts/rename.py "$(NAME)"
	$(if $(wildcard $(READY)),$(BIN)/pip uninstall --quiet --yes imgcls)
	@echo 'Renamed. Now: make setup format; source .venv/bin/activate; git add -A; git commit -m "Rename"'

# TORCH=cu126 or TORCH=cpu installs that build of the pinned torch, from PyTorch's own index. Later commands keep it.
.venv/.torch-%:
	$(MAKE_VENV)
	$(BIN)/pip install --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/$* \
		$$(grep -E '^torch(vision)?==' constraints.txt | sed 's/$$/+$*/')
	rm -f .venv/.torch-*
	touch $@

$(READY): pyproject.toml constraints.txt $(if $(TORCH),.venv/.torch-$(TORCH))
	$(MAKE_VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[experiments,export,formats,inspect,loggers,serve,dev]"
	touch $@
