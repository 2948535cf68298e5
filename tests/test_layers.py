"""import-linter holds the layers apart. Within one, no modules may import in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("src/long_term_task", "ledger", "flows", "blocks", "deployments", "templates")


def imported(node):
    """Also inside functions, but not for annotations alone."""
    if isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{each.name}", node.module) for each in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_modules_import_each_other_in_a_circle():
    files = {}
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        files[name[4:] if name.startswith("src.") else f"long_term_task.{name}"] = path
    graph = {
        name: {
            whole if whole in files else module
            for whole, module in imported(ast.parse(path.read_bytes()))
        }
        for name, path in files.items()
    }
    assert "long_term_task.ledger.db.store" in graph["long_term_task.ledger.task_store"]
    TopologicalSorter(graph).prepare()
