# Needs only python3 (3.11 or later) and make. Everything is installed into .venv.

PYTHON ?= python3
CONFIG ?= configs/sac/swingup-fast.yaml
BIN := .venv/bin
INSTALLED := .venv/installed
GIF := --model.render gif --model.eval_episodes 1

.PHONY: train test test-fast test-slow lint install

# ARGS adds options: make train ARGS="--model.total_steps 50000"
train: $(INSTALLED)
	$(BIN)/python cli.py fit --config "$(CONFIG)" $(ARGS)
	$(BIN)/python cli.py validate --config "$(CONFIG)" $(ARGS) --ckpt_path best $(GIF)

# The linters use one core, so the tests run beside them.
test: $(INSTALLED)
	$(MAKE) -j 2 lint test-fast

test-fast: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not slow"

test-slow: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check -c constraints.txt -e '.[all,dev]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
		"lit_rl needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
