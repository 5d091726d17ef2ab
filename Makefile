PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := .venv-oldest
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4 --dist loadfile
BUILD_INPUTS := setup.cfg setup.py $(wildcard simfl/kernels/*.[ch])

.PHONY: quickstart test test-oldest lint

quickstart: $(VENV)/.installed
	$(BIN)/simfl run quickstart

test: $(VENV)/.installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE)

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest $(SIDE_BY_SIDE)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip $(OLDEST)/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.installed

# Every requirement of setup.cfg at exactly its lower bound. Those releases need PYTHON to be Python 3.11.
$(OLDEST)/.installed: $(BUILD_INPUTS) | $(OLDEST)/bin/pip
	sed -n 's/^ \{1,\}\(.*\)>=/\1==/p' setup.cfg > $(OLDEST)/lower-bounds.txt
	$(OLDEST)/bin/pip install --requirement $(OLDEST)/lower-bounds.txt --editable '.[dev]'
	touch $@
