# Each target sets up what it needs in .venv. To choose a Python: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# hnswlib otherwise compiles for this CPU only, and a copy of the venv would crash on an older one.
export HNSWLIB_NO_NATIVE := 1

.PHONY: demo test test-cluster lint format stubs bench dev clean

demo: $(VENV)/.installed
	$(BIN)/shortlist demo

test: dev
	$(BIN)/pytest $(TESTS)

# Starts PostgreSQL, MariaDB, an S3 server and Ray on loopback, and stops them.
test-cluster: dev $(addprefix $(VENV)/.installed-,postgres mysql s3 ray)
	$(BIN)/python scripts/cluster.py $(BIN)/pytest -rs tests/store tests/snapshots tests/files tests/cluster $(TESTS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/stubs.py --check

format: dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

stubs: dev
	$(BIN)/python scripts/stubs.py

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(BENCH)

dev: $(VENV)/.installed-dev

clean:
	rm -rf $(VENV) .tools dist

$(VENV)/.created:
	@$(PYTHON) scripts/prerequisites.py
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.installed: pyproject.toml constraints.txt $(VENV)/.created
	@echo "Installing Shortlist in $(VENV). The first time takes a few minutes."
	@$(INSTALL) --editable .
	@touch $@

# The tools of an extra, such as dev or bench.
$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	@touch $@
