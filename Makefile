PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
RUNNERS := .tools/runners/.ready
GITEA := .tools/gitea/.ready
BUBBLEWRAP := .tools/bubblewrap/.ready
UV := .tools/uv/bin/uv
LOCK := requirements-dev.lock

.PHONY: demo test test-agents test-browser test-fleet test-forges test-long test-packaging test-runners test-sandbox test-versions lint lock docs bench

demo: $(READY)
	$(BIN)/orchestrator demo

test: $(READY)
	$(BIN)/pytest -q -n auto

test-agents: $(READY) $(BUBBLEWRAP)
	$(BIN)/pytest -v -m agents tests/real_agents

test-browser: $(READY)
	sh tests/report/install.sh
	$(BIN)/pytest -q -m browser tests/report

test-fleet: $(READY)
	$(BIN)/pytest -q -m fleet tests/fleet tests/formats

test-forges: $(READY) $(GITEA)
	$(BIN)/pytest -q -m forges tests/delivery

test-long: $(READY)
	$(BIN)/pytest -q -n auto -m 'long and not (fleet or forges)'

test-packaging: $(READY)
	$(BIN)/pytest -q -m packaging tests/test_packaging.py

test-runners: $(READY) $(RUNNERS)
	$(BIN)/pytest -q -n auto -m runners

test-sandbox: $(READY) $(RUNNERS) $(BUBBLEWRAP)
	$(BIN)/pytest -q -n auto -m sandbox tests/sandbox tests/formats

test-versions: $(UV)
	PYTHON=$(PYTHON) UV=$(UV) sh .ci/test-versions.sh

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/orchestrator verify

# Upgrade every locked version. `make lock UPGRADE=` only applies the changes in pyproject.toml.
UPGRADE ?= --upgrade
lock: $(UV)
	$(UV) pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate $(UPGRADE) --output-file $(LOCK)

docs: $(READY)
	$(BIN)/python -m tests.support.references

bench: $(READY) $(BUBBLEWRAP)
	PATH="$$PWD/.tools/bin:$$PATH" $(BIN)/python -m bench

$(READY): pyproject.toml $(LOCK)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint $(LOCK) --editable '.[dev]'
	touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

$(GITEA):
	rm -rf .tools/gitea
	micromamba create --yes --quiet --prefix "$$PWD/.tools/gitea" --override-channels --channel conda-forge gitea=1.25
	touch $@

$(BUBBLEWRAP): tests/sandbox/install.sh
	sh tests/sandbox/install.sh
	touch $@

$(RUNNERS): tests/runners/install.sh
	sh tests/runners/install.sh
	touch $@
