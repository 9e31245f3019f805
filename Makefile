PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-install samples pins

demo: .venv/installed
	$(BIN)/ontal demo

test: .venv/installed
	$(BIN)/pytest

# buf must be on the PATH.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python proto/generate.py --check
	buf lint

# Slow: it installs the last commit in four new environments.
check-install:
	PYTHON=$(PYTHON) scripts/check_install.sh client wheel git image

# After a change of a stored format, add a folder of samples beside the older ones.
samples: .venv/installed
	$(BIN)/python -m tests.samples.make

# After a change of dependencies, record the versions that the tests passed with.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

# torch goes first, by its exact version, so that a build of it that pip has at hand is taken.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt $$(grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
