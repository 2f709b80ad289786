"""Imports go one way."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "textattack_detect"
# A module imports only from its own layer and those before it.
LAYERS = [
    *("_defaults", "_console", "_errors", "_cache", "_processes", "_text", "_settings", "_heads"),
    *("_io", "_models", "_language", "detectors", "_monitor", "_evaluation", "_reports"),
    *("_evaluate", "recipes", "_plugin", "_public_monitor"),
    *("_benchmark", "_audit", "_service", "_cli", "", "__main__"),
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
    .removesuffix("__init__")
    .rstrip("."): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def imports(tree):
    """Each imported module or name, and whether it is imported on loading."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((start + alias.name, node in tree.body) for alias in node.names)


def own_imports(tree):
    """Those inside functions and for type checking too."""
    for name, _ in imports(tree):
        package, _, inner = name.partition(".")
        if package == PACKAGE.name:
            yield inner if inner in MODULES else inner.rpartition(".")[0]


GRAPH = {module: set(own_imports(tree)) for module, tree in MODULES.items()}


def test_no_module_imports_a_later_layer():
    assert "_plugin.attachment" in GRAPH["_public_monitor"]
    upward = [(a, b) for a, others in GRAPH.items() for b in others if layer(b) > layer(a)]
    assert upward == []


def test_no_imports_form_a_circle():
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) == set(MODULES)


def test_no_detector_is_known_by_its_class():
    """What a built-in detector can do, an outsider's can."""
    for module, others in GRAPH.items():
        if not module.startswith("detectors"):
            private = {other for other in others if other.startswith("detectors._")}
            assert private <= {"detectors._base", "detectors._geometry"}, module


def test_only_two_layers_load_the_host():
    found = {
        module.partition(".")[0]
        for module, tree in MODULES.items()
        for name, on_loading in imports(tree)
        if name.partition(".")[0] == "textattack" and on_loading
    }
    assert found == {"recipes", "_plugin"}
