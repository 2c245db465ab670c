PYTHON ?= python3
BIN := .venv/bin
NETWORKS ?= ../shared/data/networks

.PHONY: demo test lint test-long docs benchmarks

demo: .venv/installed
	$(BIN)/scmsim run confounded-physicians

test: .venv/installed-dev
	$(MAKE) -j2 docs lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-long: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m long

docs: .venv/installed-dev
	$(BIN)/sphinx-build -q -W --keep-going docs build/manual

benchmarks: .venv/installed-benchmarks
	$(BIN)/python benchmarks/bandits.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/cold_start.py
	$(BIN)/python benchmarks/models.py $(NETWORKS)
	$(BIN)/python benchmarks/queries.py $(NETWORKS)
	$(BIN)/python benchmarks/learning.py $(NETWORKS)
	$(BIN)/python benchmarks/stress.py
	$(BIN)/python benchmarks/limits.py
	$(BIN)/python benchmarks/studies.py
	$(BIN)/python benchmarks/open_loop.py
	$(BIN)/python benchmarks/adaptive_designs.py
	$(BIN)/python benchmarks/new_worlds.py
	$(BIN)/python benchmarks/decisions.py
	$(BIN)/python benchmarks/time_and_visits.py
	$(BIN)/python benchmarks/designs.py growth
	$(BIN)/python benchmarks/nets.py
	$(BIN)/python benchmarks/theorems.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
