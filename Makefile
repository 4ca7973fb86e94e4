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
	$(BIN)/ruff format --check mimseg hypergraph benchmarks docs/examples tests setup.py
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The demo needs no extra, so it does not wait for torch.
$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

# uv builds the kernels while it fetches torch, and unpacks far sooner than pip.
$(VENV)/.complete: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install uv
	$(BIN)/uv pip install --python $(VENV) --editable '.[all]' --group test --group lint
	$(BIN)/uv pip install --python $(VENV) --no-deps --group other-tools
	touch $(VENV)/.built $@
