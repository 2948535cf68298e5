PYTHON ?= python3
VENV ?= .venv
PYTEST_FLAGS ?= -n auto --maxprocesses 4

BIN := $(VENV)/bin
STAMP := $(VENV)/.ltt-installed
FOLDERS := blocks deployments flows ledger templates
TREE := build/tree
HEAVY := postgres or browser or model or slow

.PHONY: help setup demo test test-all test-heavy lint tree docs bench chaos

help:
	@echo 'make demo      watch two revisions of this checkout, and print what changed'
	@echo 'make test      run the tests that need only Python and git'
	@echo 'make test-all  run every test, with a throw-away PostgreSQL'
	@echo 'make lint      run ruff, mypy and import-linter'
	@echo 'make docs      write the generated reference pages'
	@echo 'make bench     measure speed, in about half an hour (BENCH=cold for one section)'
	@echo 'make chaos     run tasks through kills, sleeps and clock steps'

setup: $(STAMP)

# Bytecode is compiled here so that the first command is as quick as later ones.
$(STAMP): pyproject.toml constraints.txt
	@test -x "$(BIN)/pip" || "$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) or \
	sys.exit("ltt needs Python 3.11 or later. Name one: make PYTHON=python3.13 ...")'
	test -x "$(BIN)/pip" || "$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --compile \
		--constraint constraints.txt --editable '.[dev,mcp,postgres]'
	"$(BIN)/python" -m compileall -q src $(FOLDERS)
	touch "$@"

# The entailment judge needs PyTorch, which only the tests of that judge should have to wait for.
$(STAMP)-nli: $(STAMP)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable '.[nli]'
	touch "$@"

demo: $(STAMP)
	@rm -rf build/demo
	@examples/repo-watch/demo.sh "$(BIN)/ltt" . build/demo

test: $(STAMP)
	"$(BIN)/pytest" $(PYTEST_FLAGS) --dist loadgroup -m 'not ($(HEAVY))'

test-all: $(STAMP)-nli
	scripts/with-postgres "$(BIN)/pytest" $(PYTEST_FLAGS)

# What test-all adds to test, so that CI runs nothing twice.
test-heavy: $(STAMP)-nli
	scripts/with-postgres "$(BIN)/pytest" $(PYTEST_FLAGS) -m '$(HEAVY)'

lint: $(STAMP) tree
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	MYPYPATH=$(TREE) "$(BIN)/mypy" -p long_term_task
	MYPYPATH=$(TREE) "$(BIN)/mypy" examples
	PYTHONPATH=$(TREE) "$(BIN)/lint-imports"

# mypy, import-linter and editors can't see setuptools' package-dir mapping, so links spell it out.
tree:
	@rm -rf $(TREE)
	@find src/long_term_task $(FOLDERS) -name '*.py' -o -name py.typed | while read -r file; do \
		link="$(TREE)/long_term_task/$${file#src/long_term_task/}"; \
		mkdir -p "$${link%/*}" && ln -s "$(CURDIR)/$$file" "$$link" || exit; \
	done

docs: $(STAMP)
	PREFECT_HOME=build/prefect "$(BIN)/python" scripts/generate_docs.py

bench: $(STAMP)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt dbos
	"$(BIN)/python" benchmarks/speed.py $(BENCH)
	test -n "$(BENCH)" || "$(BIN)/python" benchmarks/judges.py
	test -n "$(BENCH)" || "$(BIN)/python" benchmarks/logs.py

chaos: $(STAMP)
	"$(BIN)/python" -m benchmarks.chaos $(CHAOS_FLAGS)
