PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin

.PHONY: run install test test-all test-slurm lint check-wheel

run: install
	$(BIN)/snakemake --cores $(CORES)
	@echo "Open $(CURDIR)/results/index.html"

install: .venv/installed-workflow

test: .venv/installed-test
	$(BIN)/pytest

test-all: .venv/installed-test
	$(BIN)/pytest -m ""

# Needs root, and Debian's slurm-wlm, munge and iproute2.
test-slurm: .venv/installed-test
	tests/workflow/cluster.sh $(BIN)/pytest -m "" tests/workflow/test_slurm.py

check-wheel: .venv/installed-test
	$(BIN)/pytest -m "" tests/workflow/test_wheel.py

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

# One stamp for each extra, so that `make run` does not wait for the tests' packages.
.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[$*]"
	touch $@
