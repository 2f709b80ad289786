PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow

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
	$(BIN)/pytest -m slow

.venv/installed: pyproject.toml setup.cfg setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
