PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin

.PHONY: demo install test lint check wheel short-soak soak fuzz bench pictures constraints

demo: install
	$(BIN)/vade demo

install: .venv/installed

# The settings keep glibc from handing memory back only to ask for it again, which is a twentieth of the tests' time.
test: install
	MALLOC_TOP_PAD_=67108864 MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432 $(BIN)/pytest -q -n auto --dist loadgroup -m "not soak"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

# Builds the wheel, installs it outside the checkout, and uses it there.
wheel: install
	PYTHON=$(PYTHON) .ci/wheel

short-soak: install
	$(BIN)/pytest -q -m soak tests/soak

soak: install
	$(BIN)/python -m tests.soak --faults 250 --seed $(SEED)

fuzz: install
	$(BIN)/python -m tests.fuzz --seed $(SEED)

# For some only: make bench WHAT="day invoices --sqlite"
bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(WHAT)

pictures: install
	COLORTERM=truecolor TERM=xterm-256color $(BIN)/python -m docs.pictures

# Pins what is installed now. To move a version, upgrade it in .venv first.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Vade needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q console engine screens
	touch $@
