PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# Servers and programs for tests/cluster, from conda-forge.
TOOLS := bubblewrap etcd kubernetes-client=1.34 kubernetes-server=1.34 kustomize seaweedfs=4.18
# Namespaces in which a server can reach only loopback, and cannot outlive the tests.
SANDBOX := unshare --map-root-user --pid --kill-child --mount-proc bwrap --dev-bind / / --unshare-net --cap-add ALL

.PHONY: demo test test-examples test-cluster lint install torch

demo: install
	$(BIN)/tbdask demo

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-examples: .venv/dev
	$(BIN)/pytest tests/docs/test_examples.py

test-cluster: .venv/cluster-tests .tools/installed
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(SANDBOX) $(BIN)/pytest tests/cluster $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# The extras that bring in PyTorch, so nothing else depends on this. `make test` then tests them too.
torch: .venv/torch

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv/torch: .venv/dev
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,deep,lungmask]"
	touch $@

.venv/cluster-tests: .venv/dev
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[cluster-tests]"
	touch $@

.tools/installed: Makefile
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $(TOOLS)
	touch $@
