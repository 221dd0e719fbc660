PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin

.PHONY: demo test lint bench publish accuracy soak kafka registry

# The demo needs only the product; the other targets add the tools for working on it.
.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/tools: .venv/product
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: .venv/product
	@$(BIN)/stream-linreg demo

test: .venv/tools
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/tools
	$(BIN)/python -m benchmarks.bench $(ARGS)

publish: .venv/tools
	$(BIN)/python -m benchmarks.publish

accuracy: .venv/tools
	$(BIN)/python -m benchmarks.accuracy $(DATA)

soak: .venv/tools
	$(BIN)/python -m pytest -m soak --capture no $(ARGS)

kafka: .venv/tools
	$(BIN)/python -m tests.support.broker --port $(PORT)

registry: .venv/tools
	$(BIN)/python -m tests.support.schema_registry
