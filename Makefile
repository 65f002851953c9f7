PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SPARK := .venv/.spark
MYSQL ?= 8.4 9.6
MYSQL_SERVERS := $(MYSQL:%=.venv/mysql/%/bin/mysqld)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate pyproject.toml

.PHONY: help install spark mysql demo test test-system test-spark test-mysql bench lint requirements

help:
	@echo "make demo          load a generated shop through the DAGs and print the results"
	@echo "make test          run the quick tests; pass pytest options as ARGS=..."
	@echo "make test-system   run the others: scheduler, browser, Spark, installs, large data and long runs"
	@echo "make test-spark    run all the tests that hold for every engine on Spark, which takes long"
	@echo "make test-mysql    run the tests that use MariaDB on Oracle's MySQL 8.4 and 9.6, or on MYSQL=8.4 alone"
	@echo "make bench         measure meshmart beside its peers; ARGS=--help names the parts"
	@echo "make lint          check style, types, the layers and the links of the manual"
	@echo "make install       install into .venv, as those above do when needed"
	@echo "make spark         also install PySpark, which needs Java 17"
	@echo "make mysql         also install those MySQL servers, which needs micromamba"
	@echo "make requirements  pin requirements.txt again after a change to pyproject.toml"

install: $(INSTALLED)

spark: $(SPARK)

mysql: $(MYSQL_SERVERS)

demo: $(INSTALLED)
	@$(BIN)/meshmart demo

test: $(INSTALLED)
	$(PYTEST) -m "not system" $(ARGS)

test-system: $(INSTALLED)
	$(PYTEST) -m system $(ARGS)

test-spark: $(SPARK)
	$(BIN)/pytest --spark $(ARGS)

test-mysql: $(MYSQL:%=test-mysql-%)

test-mysql-%: $(INSTALLED) .venv/mysql/%/bin/mysqld
	$(BIN)/pytest --mysql $* $(ARGS)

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

$(MYSQL_SERVERS): .venv/mysql/%/bin/mysqld: | $(BIN)/pip
	.ci/install-mysql $* $(CURDIR)/.venv/mysql/$*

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
