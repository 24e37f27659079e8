# Each target sets up what it needs. Only Python 3.11 or later and make have to be there.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
INSTALLED := $(VENV)/installed
# The tests mostly wait, so more workers than cores pay off.
PYTEST := $(BIN)/pytest --dist loadgroup
OWN_TIERS := --ignore=tests/live --ignore=tests/node --ignore=tests/failures --ignore=tests/pipeline \
	--ignore=tests/advice --ignore=tests/browser

# Without cached bytecode, each of the many Airflow processes would compile Airflow anew.
unexport PYTHONDONTWRITEBYTECODE

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: demo demo-node lint test test-fast test-slow test-backends test-live test-load test-outage test-node test-failures test-pipeline test-advice test-browser listener test-cluster test-install test-matrix test-spark simulate captures bench

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON.")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--editable '.[sandbox]' --group test --group lint
	touch $@

demo: $(INSTALLED)
	@PATH="$(BIN):$$PATH" bash scripts/demo.sh

demo-node: $(INSTALLED)
	@$(BIN)/python -m tests.node.demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(INSTALLED)
	$(PYTEST) -n 6 $(OWN_TIERS) -m 'not slow' --backends kubeflow,native $(ARGS)

test-fast: $(INSTALLED)
	$(PYTEST) -n 2 $(OWN_TIERS) --no-server -m 'not (slow or batch)' $(ARGS)

test-slow: $(INSTALLED)
	$(PYTEST) -n 4 $(OWN_TIERS) -m slow $(ARGS)

test-backends: $(INSTALLED)
	$(PYTEST) -n 6 tests/scenarios -m 'not slow' --backends apache,stackable $(ARGS)

test-live: $(INSTALLED)
	$(PYTEST) tests/live $(ARGS)

test-load: $(INSTALLED)
	$(BIN)/python -m tests.live.load $(ARGS)

test-outage: $(INSTALLED)
	$(BIN)/python -m tests.live.outage

test-node: $(INSTALLED)
	$(PYTEST) -n 4 --tier node tests/scenarios -m 'not (alone or slow)' $(ARGS)
	$(PYTEST) --tier node tests/node tests/scenarios -m 'alone or slow' $(ARGS)

test-failures: $(INSTALLED)
	$(PYTEST) --tier node tests/failures $(ARGS)

test-pipeline: $(INSTALLED)
	$(PYTEST) --tier node tests/pipeline $(ARGS)

test-advice: $(INSTALLED)
	$(PYTEST) --tier node tests/advice $(ARGS)

test-browser: $(INSTALLED)
	$(PYTEST) tests/browser $(ARGS)

listener: $(INSTALLED)
	$(BIN)/python -m tests.listener.build $(ARGS)

test-cluster: $(INSTALLED)
	$(PYTEST) --tier cluster --namespace '$(NAMESPACE)' tests/scenarios $(ARGS)

test-install: $(INSTALLED)
	bash scripts/test-install.sh

test-matrix: $(INSTALLED)
	$(BIN)/python -m tests.matrix $(VERSIONS) $(ARGS)

# Each PySpark gets a folder of its own, which comes before the installed one on the path.
SPARK_VERSIONS ?= 3.5.10 4.0.5 4.3.0
SPARK_TESTS ?= tests/native/test_against_spark_submit.py tests/native/test_real_driver.py \
	tests/manifests/test_secrets.py tests/listener/test_lines.py tests/listener/test_shipped_job.py

test-spark: $(INSTALLED)
	for version in $(SPARK_VERSIONS); do \
		folder=$(CURDIR)/$(VENV)/spark/$$version; \
		$(BIN)/uv pip install --quiet --python $(BIN)/python --target $$folder pyspark==$$version; \
		PYTHONPATH=$$folder $(PYTEST) $(SPARK_TESTS) $(ARGS); \
	done

simulate: $(INSTALLED)
	$(BIN)/python -m tests.simulation --histories 100000 $(ARGS)

captures: $(INSTALLED)
	$(BIN)/python -m tests.diagnosis.capture $(ARGS)

bench: $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt --group bench
	$(BIN)/python -m benchmarks $(ARGS)
