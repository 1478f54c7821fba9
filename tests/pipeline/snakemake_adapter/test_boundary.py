"""Only the adapter knows Snakemake's internals, and only in the version that the tests run."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from projects import ROOT

from repdiff import InputError
from repdiff.pipeline.snakemake_adapter.workflow import SUPPORTED_VERSION, require_supported_version

ADAPTER = ROOT / "src/repdiff/pipeline/snakemake_adapter"
RULES = [ROOT / "Snakefile", *ROOT.glob("rules/*.smk")]
CODE = [
    file
    for folder in ("src", "scripts", "tools", "benchmarks")
    for file in (ROOT / folder).rglob("*.py")
    if ADAPTER not in file.parents
]
# Snakemake's documented way to tell a type checker of the object that it gives to a script.
FOR_TYPES = "if TYPE_CHECKING:\n    from snakemake.iocontainers import snakemake\n"


def lines_with(pattern, files):
    texts = {file: file.read_text("utf-8").replace(FOR_TYPES, "") for file in files}
    return [
        f"{file.relative_to(ROOT)}: {line.strip()}"
        for file, text in texts.items()
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def test_nothing_else_imports_snakemake():
    pattern = r"""^\s*(from|import) snakemake|import_module\(["']snakemake"""
    assert lines_with(pattern, ADAPTER.glob("*.py"))
    assert not lines_with(pattern, [*RULES, *CODE])


def test_the_snakefile_gives_its_workflow_object_to_the_adapter_and_nothing_else_has_it():
    in_code = r'^[^#"]*(?<![.\w])workflow\b'
    assert lines_with(in_code, RULES) == ["Snakefile: adapter = SnakemakeWorkflow(workflow)"]
    assert not lines_with(r"(adapter|workflow)\._", [*RULES, *CODE])


def test_only_the_minor_version_that_the_tests_run_is_accepted():
    constraints = (ROOT / "constraints.txt").read_text("utf-8")
    major, minor = re.search(r"^snakemake==(\d+)\.(\d+)\.", constraints, re.MULTILINE).groups()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ranges = {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
    assert ranges["snakemake"] == SpecifierSet(f">={major}.{minor},<{major}.{int(minor) + 1}")
    assert SUPPORTED_VERSION.split(".") == [major, minor]


@pytest.mark.parametrize("version", ["9.2.7", f"{SUPPORTED_VERSION}0.1", "10.0.0"])
def test_a_run_refuses_any_other_version(monkeypatch, version):
    require_supported_version()
    monkeypatch.setattr("snakemake.__version__", version)
    with pytest.raises(InputError, match=f"this is {version}. Run `pip install"):
        require_supported_version()
