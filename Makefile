PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint check constraints

demo: install
	$(BIN)/vade demo

install: .venv/installed

test: install
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

# Pins what is installed now. To move a version, upgrade it in .venv first.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Vade needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q console engine screens
	touch $@
