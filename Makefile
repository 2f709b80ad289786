PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo results tables test test-slow

demo: .venv/installed
	$(BIN)/textattack-detect demo

# The tests' models are tiny, so processes gain more than threads.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Downloads real models, installs the package from a wheel, and needs chromium and chromedriver.
test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Takes many hours on two cores, and continues after a stop. docs/results.md describes DATA.
results: .venv/installed
	$(if $(DATA),,$(error Name the data folder, as in: make results DATA=FOLDER))
	for suite in design evasion follow-up; do \
		$(BIN)/textattack-detect benchmark benchmarks/$$suite.toml --data "$(DATA)" --out benchmarks \
			--work benchmarks/inputs/work || exit; \
	done
	$(BIN)/textattack-detect benchmark cpu --data "$(DATA)" --out benchmarks/results \
		--work benchmarks/inputs/work

tables: .venv/installed
	$(BIN)/python benchmarks/leaderboard.py
	$(BIN)/python benchmarks/tables.py

.venv/installed: pyproject.toml setup.cfg setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
