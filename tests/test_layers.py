"""The front ends only translate: transactions belong to the operations layer and below."""

import ast

import pytest

from tests.support import REPOSITORY

FRONT_ENDS = [*(f"src/long_term_task/{name}" for name in ("cli", "api", "agents")), "blocks"]


def transactions_in(source):
    """The numbers of the lines that open one."""

    def opens_one(call):
        owner, method = ast.unparse(call.func.value), call.func.attr
        if method in ("reading", "writing"):
            return True
        if method not in ("read", "write") or call.args:  # A store's take no arguments.
            return False
        # Under another name, a store is told from a file by how the result is used.
        return method == "write" or "store" in owner.lower() or call in entered

    nodes = list(ast.walk(ast.parse(source)))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    entered = [node.context_expr for node in nodes if isinstance(node, ast.withitem)]
    return [
        call.lineno for call in calls if isinstance(call.func, ast.Attribute) and opens_one(call)
    ]


@pytest.mark.parametrize("folder", FRONT_ENDS)
def test_no_front_end_opens_a_transaction(folder):
    files = list((REPOSITORY / folder).rglob("*.py"))
    assert files
    found = [f"{file}:{line}" for file in files for line in transactions_in(file.read_text())]
    assert found == [], "Move this into a function in operations/."


@pytest.mark.parametrize(
    "line",
    [
        "with call.workspace.store.read() as tx: pass",
        "with self._store.write() as tx: pass",
        "with renamed.read() as tx: pass",
        "tx = stack.enter_context(store.read())",
        "tx = stack.enter_context(renamed.write())",
        "with self._workspace.reading(task) as (tx, row): pass",
        "with workspace.writing(task, deleted=True) as (tx, row): pass",
    ],
)
def test_the_check_finds_a_transaction(line):
    assert transactions_in(f"def command():\n    {line}") == [2]


def test_the_check_finds_those_of_the_operations_layer():
    assert transactions_in((REPOSITORY / "src/long_term_task/operations/working.py").read_text())


def test_the_check_passes_over_streams():
    assert transactions_in("call.stdout.write(call.stdin.read(1) + file.read())") == []
