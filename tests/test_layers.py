"""Imports go one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "textattack_detect"
# A module imports only from its own layer and those before it.
LAYERS = [
    *("_defaults", "_cache", "_console", "_errors", "_text", "_settings", "_io"),
    *("_models", "_language", "detectors", "_monitor", "_verdicts"),
    *("_evaluation", "_report", "recipes", "_plugin", "install", "_benchmark", "_leaderboard"),
    *("_cli", "__init__", "__main__"),
]
# Two public methods hand over to a later layer, which they import only when called.
HANDOVERS = {
    ("_monitor.monitor", "_plugin.attachment"),
    ("_evaluate", "_report.page"),
}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}


def layer(module):
    return LAYERS.index(module if module in LAYERS else module.partition(".")[0])


def imports(tree):
    """Each imported module, and whether it is imported on loading."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            whole = node.module == PACKAGE.name
            for name in [f"{node.module}.{a.name}" for a in node.names] if whole else [node.module]:
                yield name, node in tree.body


def test_no_module_imports_a_later_layer():
    upward = {
        (module, other, on_loading)
        for module, tree in MODULES.items()
        for name, on_loading in imports(tree)
        if (other := name.removeprefix(f"{PACKAGE.name}.")) != name and layer(other) > layer(module)
    }
    assert upward == {(*pair, False) for pair in HANDOVERS}


def test_only_two_layers_load_the_host():
    found = {
        module.partition(".")[0]
        for module, tree in MODULES.items()
        for name, on_loading in imports(tree)
        if name.partition(".")[0] == "textattack" and on_loading
    }
    assert found == {"recipes", "_plugin"}
