# Each target makes the virtual environment that it needs. Choose the interpreter that they are
# made from with `make test PYTHON=python3.12`.
PYTHON ?= python3
SOAK_SECONDS ?= 600
DEV := .venv
DEMO := .venv-demo
GRAPHENE := .venv-graphene

INSTALL := -m pip install --quiet --disable-pip-version-check
PYTEST := $(DEV)/bin/python -m pytest --numprocesses=auto --dist=worksteal
ENGINE_TESTS := tests/engine tests/model
# Adapters that have compiled modules, or lean on the engine's futures.
TESTS_ON_BOTH := tests/adapters/test_aiodataloader*.py tests/adapters/executor
CORE_SOURCES := build_core.py $(shell find dataloader adapters -name '*.c' -o -name '*.pxd')
CORE_SOURCES += $(patsubst %.pxd,%.py,$(filter %.pxd,$(CORE_SOURCES)))

.PHONY: demo core test test-graphene bench soak lint

demo: $(DEMO)/.installed
	$(DEMO)/bin/dataloader demo

# Compiles what has changed. With no C compiler it says so, and everything runs as pure Python.
core: $(DEV)/.installed
	$(DEV)/bin/python build_core.py

test: core
	$(PYTEST) $(ENGINE_TESTS)
	DATALOADER_NO_EXTENSIONS=1 $(PYTEST) $(ENGINE_TESTS) $(TESTS_ON_BOTH)
	$(PYTEST) tests $(addprefix --ignore=,$(ENGINE_TESTS))

test-graphene: core $(GRAPHENE)/.installed
	$(GRAPHENE)/bin/python -m pytest --numprocesses=auto tests_graphene

bench: core $(GRAPHENE)/.installed
	$(DEV)/bin/python -m benchmarks.engine
	$(DEV)/bin/python -m benchmarks.graphql_query
	$(DEV)/bin/python -m benchmarks.graphql_server
	$(GRAPHENE)/bin/python -m benchmarks.django_graphene
	$(DEV)/bin/python -m benchmarks.metered
	$(DEV)/bin/python -m benchmarks.eviction
	$(DEV)/bin/python -m benchmarks.embeddings
	$(DEV)/bin/python -m benchmarks.tensorboard_batching
	$(DEV)/bin/python -m benchmarks.drop_in
	$(DEV)/bin/python -m benchmarks.remote_loader
	$(DEV)/bin/python -m benchmarks.stores
	$(DEV)/bin/python -m benchmarks.capacity

soak: core
	$(DEV)/bin/python -m benchmarks.soak --seconds $(SOAK_SECONDS)

lint: $(DEV)/.installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy

# The marker is written last, so an interrupted install is tried again. Installing also compiles.
$(DEMO)/.installed: pyproject.toml $(CORE_SOURCES)
	test -x $(DEMO)/bin/pip || $(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python $(INSTALL) --editable .
	touch $@

# It leaves compiling to `core`, so that lint need not wait for that.
$(DEV)/.installed: pyproject.toml
	test -x $(DEV)/bin/pip || $(PYTHON) -m venv $(DEV)
	DATALOADER_NO_EXTENSIONS=1 $(DEV)/bin/python $(INSTALL) --editable '.[dev]'
	touch $@

# Graphene and Strawberry need different versions of graphql-core.
$(GRAPHENE)/.installed: pyproject.toml
	test -x $(GRAPHENE)/bin/pip || $(PYTHON) -m venv $(GRAPHENE)
	$(GRAPHENE)/bin/python $(INSTALL) --editable '.[test,graphql,django,sqlalchemy]' graphene \
		graphene-django graphql-sync-dataloaders 'psycopg[binary]' gunicorn gevent uvicorn
	touch $@
