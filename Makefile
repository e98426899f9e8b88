PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint docs bench gpu-check lower-bounds

demo: $(VENV)/.base
	$(BIN)/python -m medcap.train model=attn_lstm loss=weighted

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

QUICK := cli data features formats inference losses runs scoring search text
quick: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/pytest -q -n 2 --dist worksteal $(addprefix tests/,$(QUICK))

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.encoder "only=[pass,cold]"
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.phase_two
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.serve
	$(BIN)/python -m benchmarks.reports
	$(BIN)/python -m benchmarks.folds

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

gpu-check: $(VENV)/.dev
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu_check

lower-bounds:
	$(PYTHON) scripts/lower_bounds.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
