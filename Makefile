# Each target does its own set-up, in virtual environments that git ignores.
PYTHON ?= python3
MLSERVER_PYTHON ?= python3.11
ZOO ?= ../shared/zoo
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.core
	$(BIN)/epsball demo

test: .venv/.dev .venv-mlserver/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py --zoo $(ZOO) $(SUITES)

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# These two peers pin old releases of packages that they hardly use.
.venv/.bench: .venv/.dev
	$(BIN)/pip install -q -e ".[bench]"
	$(BIN)/pip install -q --no-deps torchattacks adv-lib
	touch $@

# MLServer's pins clash with ours, and it needs Python 3.12 or older, so the server under test lives apart.
.venv-mlserver/.installed: tests/mlserver-requirements.txt
	$(MLSERVER_PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install -q -r $<
	touch $@
