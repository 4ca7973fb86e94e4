PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(shell find mimseg -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test test-lowest lint

demo: $(VENV)/.built
	$(BIN)/mimseg demo

test: $(VENV)/.complete
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Tests against the oldest version that pyproject.toml allows of each dependency and extra, in an
# environment of its own. On Linux that includes a CUDA build of torch, which takes about 5 GB.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --editable '.[all]'
	$(LOWEST)/bin/uv pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --constraints $(LOWEST)/lowest.txt --group test
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --no-deps --group other-tools
	$(LOWEST)/bin/pytest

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
