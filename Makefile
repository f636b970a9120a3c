# Every target sets up what it needs in .venv. Only Python 3.11 to 3.14 has to be there.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
LOWEST := .cache/lowest
# Between them, these use every dependency and extra.
SMOKE := tests/cli/test_demo.py tests/cli/test_evaluate.py tests/readers/test_formats.py \
	tests/stream/test_contexts.py tests/stream/test_oauth.py tests/stream/test_sftp.py \
	tests/stream/test_transport.py \
	tests/stream/test_secure.py::test_workers_share_snapshots_on_s3_and_outlast_its_absence \
	tests/stream/test_shared.py::test_a_bad_request_is_told_why

.PHONY: demo test test-slow test-lowest lint

demo: .venv/.product
	$(BIN)/streamboost demo

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

# On Python 3.11, for which the oldest releases have wheels.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable ".[dev]"
	$(LOWEST)/bin/pytest -n 2 --dist loadfile $(SMOKE)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
