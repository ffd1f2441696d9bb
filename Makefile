# Each target sets up what it needs in .venv first.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint clean

demo: .venv/has-package
	$(BIN)/python examples/students.py build/students.csv
	$(BIN)/tallyml train build/students.csv --target quit --categorical '* grade' -o build/students.tally

test: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[spark,onnx,$*]'
	touch $@
