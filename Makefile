# Each target makes the virtual environment that it needs. Choose the interpreter that they are
# made from with `make test PYTHON=python3.12`.
PYTHON ?= python3
SOAK_SECONDS ?= 600
DEV := .venv
DEMO := .venv-demo

.PHONY: demo test bench soak lint

demo: $(DEMO)/.installed
	$(DEMO)/bin/dataloader demo

test: $(DEV)/.installed
	$(DEV)/bin/python -m pytest

bench: $(DEV)/.installed
	$(DEV)/bin/python -m benchmarks.engine
	$(DEV)/bin/python -m benchmarks.tensorboard_batching
	$(DEV)/bin/python -m benchmarks.graphql_query
	$(DEV)/bin/python -m benchmarks.drop_in
	$(DEV)/bin/python -m benchmarks.remote_loader
	$(DEV)/bin/python -m benchmarks.stores
	$(DEV)/bin/python -m benchmarks.capacity

soak: $(DEV)/.installed
	$(DEV)/bin/python -m benchmarks.soak --seconds $(SOAK_SECONDS)

lint: $(DEV)/.installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy

# The marker is written last, so an interrupted install is tried again.
$(DEMO)/.installed: pyproject.toml
	test -x $(DEMO)/bin/pip || $(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(DEV)/.installed: pyproject.toml
	test -x $(DEV)/bin/pip || $(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
