"""Imports go one way, helper models stay behind their seam, and edits stay apart."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "textattack_detect"
# A module imports only from its own layer and those before it.
LAYERS = [
    *("_defaults", "_console", "_errors", "_cache", "_processes", "_text", "_settings", "_heads"),
    *("_io", "_models", "_language", "_likeness", "detectors", "_monitor", "_memory"),
    *("_evaluation", "_reports", "_evaluate", "recipes", "_plugin", "_public_monitor"),
    "_hardening",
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


# Among the detectors and the language tools, only these know torch. The rest use _models.frozen.
TRAINING = {"detectors._combined.heads", "detectors._disp.discriminator"}
OWN_INTERFACES = {
    "_language.engines",
    "_language.writers",
    *(m for m in MODULES if m.startswith("_language.lm")),
}
SEAM_USERS = {
    module for module in MODULES if module.partition(".")[0] in ("_language", "detectors")
} - (TRAINING | OWN_INTERFACES)
# What a torch module has, and the names that our classes keep one under.
INSIDES = {"model", "base_model", "network", "config", "modules", "parameters"}


def attributes(tree):
    """The names after a dot, but for an object's own."""
    return {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }


def test_the_users_of_helper_models_know_no_engine():
    assert {"_language.meaning", "detectors._combined.reader", "detectors._lm"} <= SEAM_USERS
    for module in SEAM_USERS:
        libraries = {name.partition(".")[0] for name, _ in imports(MODULES[module])}
        assert not libraries & {"torch", "transformers", "ctranslate2"}, module
        assert "_models.acceleration" not in GRAPH[module], module
        assert not attributes(MODULES[module]) & INSIDES, module


def test_only_the_victim_and_what_trains_get_a_torch_encoder():
    holders = {module for module, others in GRAPH.items() if "_models.encoder" in others}
    for_the_victim = ("_models.", "_monitor.", "_benchmark.")
    others = {module for module in holders if not module.startswith(for_the_victim)}
    # DISP loads the body that its discriminator fine-tunes.
    assert others == {"detectors._disp", "detectors._disp.discriminator"}


def test_only_the_models_layer_hooks_a_forward_pass():
    hooking = {m for m, tree in MODULES.items() if "register_forward_hook" in attributes(tree)}
    assert hooking == {"_models.acceleration"}


def test_nothing_reaches_past_the_language_models_interface():
    for module, others in GRAPH.items():
        if not module.startswith("_language.lm"):
            assert not [other for other in others if other.startswith("_language.lm.")], module


def test_the_seam_s_public_methods_name_no_torch_type():
    methods = [
        method
        for kind in MODULES["_models.frozen"].body
        if isinstance(kind, ast.ClassDef)
        for method in kind.body
        if isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
    ]
    assert methods
    for method in methods:
        assert "torch" not in ast.unparse(method.args) + ast.unparse(method.returns), method.name


def reached_from(module):
    """The modules that it imports, directly or through others."""
    found, waiting = set(), [module]
    while waiting:
        new = GRAPH[waiting.pop()] - found
        found |= new
        waiting += new
    return found


TRAINING_EDITS = "_language.corruption"
TEST_EDITS = ["_text.typos", "_text.disguises", "_text.hiding", "_benchmark.controls"]
SPELLER = [module for module in MODULES if module.startswith("_language.spelling")]


@pytest.mark.parametrize("source", [TRAINING_EDITS, *TEST_EDITS, "_language.spelling"])
def test_the_generators_of_edits_and_the_speller_share_nothing(source):
    """A detector that learned an attack's own edits or tables would be tested on its training."""
    everything = {TRAINING_EDITS, *TEST_EDITS, *SPELLER}
    assert everything <= MODULES.keys()
    others = {module for module in everything if not module.startswith(source)}
    # The controls import the benchmark's corpus, which leads on to the whole monitor.
    reached = GRAPH[source] if source == "_benchmark.controls" else reached_from(source)
    assert not reached & others


def test_no_detector_or_monitor_can_reach_the_edits_that_it_is_tested_on():
    for module in MODULES:
        if module.partition(".")[0] in ("detectors", "_monitor"):
            assert not reached_from(module) & set(TEST_EDITS), module
