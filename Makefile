PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(shell find mimseg -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test lint

demo: $(VENV)/.built
	$(BIN)/mimseg demo

test: $(VENV)/.complete
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.complete
	$(BIN)/ruff check .
	$(BIN)/ruff format --check mimseg hypergraph benchmarks tests setup.py
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The demo needs no extra, so it does not wait for torch.
$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.complete: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install 'pip>=25.1'
	$(BIN)/python -m pip install --editable '.[all]' --group test --group lint
	$(BIN)/python -m pip install --no-deps --group other-tools
	touch $(VENV)/.built $@
