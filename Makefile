PYTHON ?= python3
BIN := .venv/bin

# The tests' folders are kept in memory where it has 4 GB free, which spares them the waits for a disk.
MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4e6 { print $$6 }')
TEST_ENV = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= PYTEST_DEBUG_TEMPROOT=$(MEMORY)
# More workers than the two cores that they are timed on, since many tests wait.
WORKERS = -n 4 --dist worksteal

.PHONY: demo test test-quick test-faults test-lowest lint benchmark programs

demo: .venv/.run
	$(BIN)/hemogate demo $(ARGS)

test: .venv/.dev programs
	$(TEST_ENV) $(BIN)/pytest $(WORKERS) $(ARGS)

# A blood count's way from the wire to its release, without folders, processes or property tests.
QUICK = tests/gateway/analyzers $(addprefix tests/pipelines/,cbc quality specimens)

test-quick: .venv/.dev
	$(TEST_ENV) $(BIN)/pytest -n 2 --dist worksteal -m "not uses_folder and not hypothesis" $(QUICK) $(ARGS)

test-faults: .venv/.dev programs
	$(BIN)/pytest tests/faults/long_*.py $(ARGS)

# Each library at the lowest version that pyproject.toml allows.
test-lowest: programs
	@echo "Installing hemogate, its oldest libraries and the test tools into .lowest"
	$(PYTHON) -m venv .lowest
	sed -n 's/[^"]*"\([a-z][a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .lowest/bounds.txt
	.lowest/bin/pip install --quiet -c .lowest/bounds.txt -e '.[dev,serial,dask]'
	$(TEST_ENV) .lowest/bin/pytest $(WORKERS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.dev programs
	$(BIN)/python -m tests.benchmarks $(ARGS)

programs:
	@sh tests/install-programs.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The constraints pin the versions that are tested on Python 3.11. Later Pythons take the newest.
PINS = $$($(BIN)/python -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 12)))")

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hemogate and its libraries into .venv"
	$(BIN)/pip install --quiet $(PINS) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hemogate, its libraries and the test tools into .venv"
	$(BIN)/pip install --quiet $(PINS) -e '.[dev,serial,dask]'
	@touch $@ .venv/.run
