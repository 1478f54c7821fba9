PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin

.PHONY: run install test test-long test-slurm lint pins

run: .venv/installed
	$(BIN)/repdiff run --cores $(CORES)

install: .venv/installed

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(CORES) --dist loadgroup

test-long: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(CORES) --dist loadgroup -m long

test-slurm: .venv/installed
	OMP_NUM_THREADS=1 .ci/with-slurm $(BIN)/pytest tests/workflow/test_slurm.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/mypy
	$(BIN)/snakemake --lint

pins: .venv/installed
	PYTHONPATH=src:tests:tools $(BIN)/python -m pins --raise $(RAISE) --new $(NEW)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "repdiff needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
