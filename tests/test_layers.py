"""The layers of docs/architecture.md: who may import whom, and that each name has one meaning."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from projects import ROOT

PACKAGE = ROOT / "src" / "repdiff"
LIBRARY = [
    "errors progress atomic user_modules",
    "gpus checksums overwriting",
    "migration",
    "store settings rows devices spreadsheets",
    "readers",
    "samples",
    "measures datasets extraction",
    "models",
    "training outputs",
    "comparison",
    "probes report",
    "api plot",
]
PIPELINE = [
    "pipeline.locations",
    "pipeline.cache pipeline.snakemake_adapter",
    "pipeline.jobs pipeline.migration",
    "pipeline.studies",
    "pipeline.plan",
    "pipeline.run_progress",
    "pipeline.doctor pipeline.runner",
]
LAYERS = [*LIBRARY, *PIPELINE, "cli", "__init__ __main__"]
LAYER = {name: layer for layer, names in enumerate(LAYERS) for name in names.split()}
MODULES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): ast.parse(file.read_bytes())
    for file in PACKAGE.rglob("*.py")
    if file != PACKAGE / "pipeline" / "__init__.py"
}


def package_of(module):
    return ".".join(module.split(".")[: 2 if module.startswith("pipeline.") else 1])


def imports(module):
    """The modules of repdiff that it imports anywhere, in functions and for types too."""
    for node in ast.walk(MODULES[module]):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        for name in names:
            inner = name.removeprefix("repdiff.")
            if inner != name and inner in MODULES:
                yield inner


def allowed(module, imported):
    package, other = package_of(module), package_of(imported)
    if package == other == "pipeline.studies":
        return module.split(".")[2] in ("registry", imported.split(".")[2])
    return package == other or LAYER[other] < LAYER[package]


def test_every_package_has_a_layer():
    assert set(map(package_of, MODULES)) == set(LAYER)


def test_imports_lead_to_lower_layers_and_no_study_imports_another():
    upward = {f"{m} -> {other}" for m in MODULES for other in imports(m) if not allowed(m, other)}
    assert not upward, "\n".join(sorted(upward))


def test_the_library_neither_imports_the_pipeline_nor_names_its_code_in_a_string():
    for module, tree in MODULES.items():
        if not module.startswith(("pipeline.", "cli.")):
            assert "repdiff.pipeline" not in ast.unparse(tree), module
            assert "import pipeline" not in ast.unparse(tree), module


def test_no_modules_import_in_a_cycle():
    TopologicalSorter({module: set(imports(module)) for module in MODULES}).prepare()


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert not {name: modules for name, modules in homes.items() if modules[1:]}


def test_every_folder_of_tests_is_a_folder_of_the_source():
    """The wheel has the Snakefile, its rules and its scripts under `workflow`. It has no tools.

    The contract of diff spans all packages.
    """
    tests = ROOT / "tests"
    folders = {file.parent.relative_to(tests) for file in tests.rglob("test_*.py")}
    assert {str(each) for each in folders if not (PACKAGE / each).is_dir()} <= {
        "tools",
        "workflow",
        "contract",
    }
