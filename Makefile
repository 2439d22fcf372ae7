PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet -c envs/constraints.txt
PARALLEL := --numprocesses 2 --dist loadgroup
# Some slow tests mostly wait for Slurm. A third process keeps two cores busy meanwhile.
PARALLEL_SLOW := --numprocesses 3 --dist loadgroup
# A study starts Python many times. Without bytecode, each start compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-pinned test-slow test-oldest lint calibrate bench install

demo: install
	@$(BIN)/snakemake --profile profiles/local --quiet rules host reason --configfile workflow/studies/demo.yaml
	@echo "Open results/demo/report.html. The tables and figures are beside it."

test: .venv/dev-installed
	$(BIN)/pytest $(PARALLEL) -m 'not slow'

test-all: .venv/dev-installed .venv-oldest/installed
	$(MAKE) --jobs 2 --keep-going --output-sync test-pinned test-oldest

# The quick and the slow tests are one run, so that they share the smoke study. One of them needs .venv-oldest.
test-pinned: .venv/dev-installed
	$(BIN)/pytest $(PARALLEL_SLOW) --durations 40

test-slow: .venv/dev-installed .venv-oldest/installed
	$(BIN)/pytest $(PARALLEL_SLOW) -m slow
	$(MAKE) test-oldest

# With the oldest libraries, every family runs these, which reach what transformers does differently for it.
# In all other tests, Llama stands for the families.
BY_FAMILY := tests/models $(addprefix tests/engine/test_,scoring.py generation.py heads.py training.py)
# These check arithmetic at length. With the oldest libraries, test_elsewhere.py checks it on the smoke study's jobs.
ARITHMETIC := tests/experiments/test_planted.py $(addprefix tests/methods/test_,das.py controls.py bases.py)
# These need Snakemake or openai, which that environment lacks on purpose.
NOT_IN_JOBS := tests/workflow tests/study/test_rule_files.py tests/study/test_slurm_states.py \
	tests/study/test_starting.py tests/study/test_scheduler.py tests/study/test_concurrency.py \
	tests/cli/test_audit_command.py tests/experiments/construction/test_endpoint.py
# Beside test-pinned, `nice` gives these tests the time that it leaves, so that neither ends alone on one core.
OLDEST := PYTHONPATH=$(CURDIR)/.venv-oldest/pyvene nice .venv-oldest/bin/pytest $(PARALLEL) -p no:cacheprovider
test-oldest: .venv-oldest/installed
	$(OLDEST) --durations 10 $(addprefix --in-full=,$(BY_FAMILY)) $(addprefix --ignore=,$(NOT_IN_JOBS) $(ARITHMETIC))

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	@# All of Snakemake's lints but one: an experiment's input functions stay beside its rules.
	! HF_HUB_OFFLINE=1 $(BIN)/snakemake --lint 2>&1 | grep -E '^ +\* |Error' | grep -v 'Mixed rules and functions'

calibrate: install
	OMP_NUM_THREADS=1 $(BIN)/python -m calibration.run

bench: .venv-bench/installed
	.venv-bench/bin/python -m bench.run $(BENCH)

install: .venv/installed

.venv-bench/installed: pyproject.toml envs/constraints.txt bench/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet -c envs/constraints.txt -r bench/requirements.txt -e .
	@touch $@

# pyvene lies apart, for the tests that hold the engine to it.
.venv-oldest/installed: envs/oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet -r envs/oldest.txt hypothesis pytest pytest-xdist
	.venv-oldest/bin/pip install --quiet --no-deps -e .
	.venv-oldest/bin/pip install --quiet --no-deps --upgrade --target .venv-oldest/pyvene -c envs/constraints.txt pyvene
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('pronounlab needs Python 3.11 or later. Name one: make PYTHON=python3.11 ...')"
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml envs/constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(INSTALL) -e .
	@touch $@

.venv/dev-installed: pyproject.toml envs/constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
