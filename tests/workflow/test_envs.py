"""The conda environments of the jobs ask for what pyproject.toml asks for."""

import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from projects import ROOT

# These serve the process that starts a run, and no job.
LAUNCHER = {"repdiff", "snakemake", "typer"}
ON_PYPI = {
    "huggingface_hub": "huggingface-hub",
    "matplotlib-base": "matplotlib",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
}


def ranges(lines):
    return {ON_PYPI.get(r.name, r.name): r.specifier for r in map(Requirement, lines)}


@pytest.mark.parametrize("file", ["cpu.yaml", "cuda.yaml"])
def test_an_environment_has_the_dependencies_in_their_ranges(file):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["transformers"], *extras["sentence-transformers"]]
    wanted = ranges([*wanted, "pip", f"python{project['requires-python']}"])
    *conda, pip = yaml.safe_load((ROOT / "envs" / file).read_bytes())["dependencies"]
    assert ranges(conda + pip["pip"]) == {k: v for k, v in wanted.items() if k not in LAUNCHER}
