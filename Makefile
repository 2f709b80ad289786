PYTHON ?= python3
BIN := .venv/bin
NEEDS_DATA = $(if $(DATA),,$(error Name the data folder, as in: make $@ DATA=FOLDER))
BENCHMARK = $(BIN)/textattack-detect benchmark --data "$(DATA)" --work benchmarks/inputs/work
SENTENCES = "$(DATA)/corpora/sst2/test.jsonl.gz"
GUARD := benchmarks/inputs/guard
measure = $(BIN)/python benchmarks/$(2).py --save benchmarks/speed/$(1).json

.PHONY: demo results speed tables test test-slow verify reference-outputs

demo: .venv/installed
	$(BIN)/textattack-detect demo

# The tests' models are tiny, so processes gain more than threads.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Downloads real models, installs the package from a wheel, and needs chromium, chromedriver and
# redis-server or valkey-server.
test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Fits and attacks on real models, in about ten minutes. With DATA it also replays stored
# attacks, and scores a sample of the published texts again.
verify: .venv/installed
	$(BIN)/python benchmarks/verify.py $(if $(DATA),--data "$(DATA)")

# After a version in textattack_detect/_defaults.py was raised.
reference-outputs: .venv/installed
	RECORD=1 OMP_NUM_THREADS=1 $(BIN)/pytest tests/project/test_reference_outputs.py
	$(BIN)/python benchmarks/verify.py --record

# Takes many hours on two cores, and continues after a stop. docs/results.md describes DATA.
results: .venv/installed
	$(NEEDS_DATA)
	$(BENCHMARK) benchmarks/design.toml --out benchmarks --attacks-only
	$(BENCHMARK) benchmarks/evasion.toml --out benchmarks --renew
	$(BENCHMARK) benchmarks/follow-up.toml --out benchmarks --renew
	$(BENCHMARK) cpu --out benchmarks/results --renew
	$(BENCHMARK) cpu --out benchmarks/results --task sst2 --detector examples/wdr.py:WDR,examples/gps.py:GPS
	$(BIN)/python benchmarks/memory_attacks.py "$(DATA)"
	$(BIN)/python benchmarks/hardening.py "$(DATA)" spam-tfidf
	$(BIN)/python benchmarks/hardening.py "$(DATA)" spam-bert
	$(MAKE) speed

# Nothing else should run meanwhile.
speed: .venv/installed
	$(NEEDS_DATA)
	$(call measure,attack,attack_speed) $(SENTENCES)
	$(call measure,masked-lm,masked_lm_speed) $(SENTENCES)
	$(call measure,genetic,genetic_search) $(SENTENCES) "$(DATA)/lexical/counterfitted_neighbors.json"
	$(call measure,scoring,scoring_speed) "$(DATA)"
	$(call measure,rde,rde_speed) "$(DATA)"
	$(call measure,fit,fit_speed) "$(DATA)" $(GUARD)
	$(call measure,parallel,parallel_speed) $(SENTENCES) $(GUARD)
	$(call measure,service,service_load) $(GUARD) $(SENTENCES) --requests 0
	$(call measure,drift,drift) $(GUARD) $(SENTENCES) "$(DATA)/corpora/ag_news/test.jsonl.gz"
	OMP_NUM_THREADS=1 $(call measure,memory,service_load) $(GUARD) $(SENTENCES) --texts 0

tables: .venv/installed
	$(BIN)/python benchmarks/figures.py
	$(BIN)/python benchmarks/leaderboard.py
	$(BIN)/python benchmarks/tables.py

.venv/installed: pyproject.toml setup.cfg setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
