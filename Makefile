PYTHON ?= python3
VENV ?= .venv
# More workers than a small machine has cores, since many tests wait for a process or a timer.
PYTEST_FLAGS ?= -n 3

BIN := $(VENV)/bin
STAMP := $(VENV)/.ltt-installed
FOLDERS := blocks deployments flows ledger templates
TREE := build/tree
HEAVY := postgres or browser or model or slow
REAL_CLIENTS := clients or openclaw
PYTEST := "$(BIN)/pytest" $(PYTEST_FLAGS) --dist loadgroup --ignore tests/test_chaos.py

# The tests of what ltt needs from Prefect, and the environment that has its newest release.
CONTRACT := tests/flows/test_internals.py tests/flows/test_in_prefect.py tests/blocks \
	tests/deployments/test_registry.py tests/deployments/test_recovery.py \
	tests/notifications/test_chats.py::test_a_blocks_refusal_is_final_like_any_other
NEWEST := build/newest-prefect
SITE_PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))

CLAUDE_CODE := 2.1.358
CODEX := 0.177.3
OPENCLAW := 2026.9.6
OPENCLAW_NODE := 24.24.0
CLIENTS_STAMP := build/clients/.claude-code-$(CLAUDE_CODE)-codex-$(CODEX)
OPENCLAW_STAMP := build/openclaw/.openclaw-$(OPENCLAW)
NTFY := 2.21.0
NTFY_STAMP := build/ntfy/.ntfy-$(NTFY)
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund --save-exact

.PHONY: help setup nli clients openclaw ntfy newest-prefect demo test test-all test-heavy \
	test-chaos test-clients test-openclaw test-newest-prefect streams lint tree docs bench chaos

help:
	@echo 'make demo      watch ltt catch a scripted agent, and see the inbox'
	@echo 'make test      run the tests that need only Python and git'
	@echo 'make test-all  also those that need PostgreSQL, a browser, Claude Code or Codex'
	@echo 'make lint      run ruff, mypy and import-linter'
	@echo 'make docs      write the generated reference pages'
	@echo 'make bench     measure speed, in about 45 minutes (BENCH=cold for one section)'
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

nli: $(STAMP)-nli

# The entailment judge needs PyTorch, which only the tests of that judge should have to wait for.
# They import little of it, so compiling it all would cost more than it saves.
$(STAMP)-nli: $(STAMP)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --no-compile \
		--constraint constraints.txt --editable '.[nli]'
	touch "$@"

newest-prefect: $(NEWEST)/.installed

# It borrows the other packages, so pip adds only Prefect and what that release needs newer.
$(NEWEST)/.installed: $(STAMP)
	"$(BIN)/python" -m venv --clear --without-pip "$(@D)"
	"$(BIN)/python" -c '$(SITE_PACKAGES)' >"$$("$(@D)/bin/python" -c '$(SITE_PACKAGES)')/borrowed.pth"
	"$(@D)/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade prefect --editable .
	touch "$@"

clients: $(CLIENTS_STAMP)
openclaw: $(OPENCLAW_STAMP)

$(CLIENTS_STAMP):
	rm -rf "$(@D)"
	$(NPM_INSTALL) --prefix "$(@D)" @anthropic-ai/claude-code@$(CLAUDE_CODE) @openai/codex@$(CODEX)
	touch "$@"

# OpenClaw needs a newer Node than Debian has, even to be installed.
$(OPENCLAW_STAMP):
	rm -rf "$(@D)"
	$(NPM_INSTALL) --prefix "$(@D)" node@$(OPENCLAW_NODE)
	PATH="$(CURDIR)/$(@D)/node_modules/.bin:$$PATH" $(NPM_INSTALL) --prefix "$(@D)" openclaw@$(OPENCLAW)
	touch "$@"

ntfy: $(NTFY_STAMP)

$(NTFY_STAMP):
	@command -v micromamba >/dev/null || \
		{ echo 'The tests of chats get an ntfy server with micromamba. Install that first.'; exit 1; }
	rm -rf "$(@D)"
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels \
		--channel conda-forge ntfy=$(NTFY)
	touch "$@"

demo: $(STAMP)
	@rm -rf build/demo
	@"$(BIN)/python" examples/overnight/demo.py build/demo

test: $(STAMP)
	$(PYTEST) -m 'not ($(HEAVY) or $(REAL_CLIENTS))'

test-all: $(STAMP)-nli $(NTFY_STAMP) test-chaos test-clients
	scripts/with-postgres $(PYTEST) -m 'not ($(REAL_CLIENTS))'

test-heavy: $(STAMP)-nli $(NTFY_STAMP)
	scripts/with-postgres $(PYTEST) -m '($(HEAVY)) and not extended'

# Apart from the other tests, whose servers it would starve of CPU.
test-chaos: $(STAMP)
	"$(BIN)/pytest" tests/test_chaos.py

test-newest-prefect: newest-prefect
	"$(NEWEST)/bin/python" -m pip list --disable-pip-version-check | grep '^prefect '
	"$(NEWEST)/bin/python" -m pytest $(CONTRACT) -m 'not ($(HEAVY))'

# In one process, so that they share one Prefect server.
test-clients: $(STAMP) $(CLIENTS_STAMP)
	scripts/with-clients build/clients "$(BIN)/pytest" tests/clients -m clients

test-openclaw: $(STAMP) $(OPENCLAW_STAMP)
	scripts/with-clients build/openclaw "$(BIN)/pytest" tests/clients -m openclaw

streams: $(STAMP) $(CLIENTS_STAMP)
	scripts/with-clients build/clients "$(BIN)/python" -m tests.clients.record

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
		--constraint constraints.txt dbos urlwatch
	"$(BIN)/python" benchmarks/speed.py $(BENCH)
	test -n "$(BENCH)" || "$(BIN)/python" benchmarks/judges.py
	test -n "$(BENCH)" || "$(BIN)/python" benchmarks/logs.py

chaos: $(STAMP)
	"$(BIN)/python" -m benchmarks.chaos $(CHAOS_FLAGS)
