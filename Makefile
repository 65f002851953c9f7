PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SPARK := .venv/.spark
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate pyproject.toml

.PHONY: help install spark demo test test-system test-spark bench lint requirements

help:
	@echo "make demo          load a generated shop through the DAGs and print the results"
	@echo "make test          run the quick tests; pass pytest options as ARGS=..."
	@echo "make test-system   run the others: scheduler, browser, Spark, installs, large data and long runs"
	@echo "make test-spark    run all the tests that hold for every engine on Spark, which takes long"
	@echo "make bench         measure meshmart beside its peers; ARGS=--help names the parts"
	@echo "make lint          check style, types, the layers and the links of the manual"
	@echo "make install       install into .venv, as those above do when needed"
	@echo "make spark         also install PySpark, which needs Java 17"
	@echo "make requirements  pin requirements.txt again after a change to pyproject.toml"

install: $(INSTALLED)

spark: $(SPARK)

demo: $(INSTALLED)
	@$(BIN)/meshmart demo

test: $(INSTALLED)
	$(PYTEST) -m "not system" $(ARGS)

test-system: $(INSTALLED)
	$(PYTEST) -m system $(ARGS)

test-spark: $(SPARK)
	$(BIN)/pytest --spark $(ARGS)

bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/mkdocs build --strict --quiet

# First together with Airflow's providers, so that no pin shuts one of them out.
requirements:
	cp requirements.txt .venv/with-providers.txt
	$(PIN) --group providers --output-file .venv/with-providers.txt
	$(PIN) --constraints .venv/with-providers.txt --custom-compile-command "make requirements" --output-file requirements.txt

$(SPARK): $(INSTALLED)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt --editable '.[spark]'
	@touch $@

# pip's own script is the target, because a failed `venv` leaves a python behind that has no pip.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else \
		"meshmart needs Python 3.11 to 3.14. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Without compiled bytecode each of Airflow's processes takes several times as long to start.
$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time, this takes a few minutes." >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --compile -r requirements.txt --editable .
	@$(BIN)/python -m compileall -q plugins
	@touch $@
