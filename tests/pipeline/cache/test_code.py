import ast
import subprocess
import sys

import pytest
from projects import ROOT

import repdiff
from repdiff.pipeline.cache.code import source_digest

SAMPLE = '''
"""A docstring."""
import math
from . import sibling as other

@decorated
class Thing(Base, flag=True):
    size: int = 1_000

    async def method(self, a, /, b=-1.5, *rest, c: str = "é", d, **more) -> None:
        with open(a) as f, g():
            x = [i async for i in f if i not in {1, 2}][::2]
        print(f"{a!r:>{b}} and {c:.3f} {d=}", b"bytes", ..., {**more, 1: None})
        match x:
            case [1, *tail] | {"key": None}:
                return lambda y=0: (z := y)
'''


def test_the_digest_of_a_module_is_the_same_in_every_python():
    assert source_digest(SAMPLE) == "75c048137e94f72f"


@pytest.mark.parametrize(
    "same",
    ["x = f(1, 'a')  # why", 'x = f(\n    1,\n    "a",\n)', '"""Doc."""\n\n\nx = (f(0x1, "a"))'],
)
def test_comments_docstrings_and_layout_do_not_count(same):
    assert source_digest(same) == source_digest("x = f(1, 'a')")


def test_values_names_and_order_count():
    variants = [
        "f(1)",
        "f(1.0)",
        "f(True)",
        "f('1')",
        "f(b'1')",
        "g(1)",
        "f(x=1)",
        "f(None)",
        "f()",
    ]
    variants += ["f(1, 2)", "f(2, 1)", "x[1:]", "x[:1]", "f('')", "f(0)", "f(False)"]
    variants += ["def f(*, a=1, b): pass", "def f(*, a, b=1): pass"]
    assert len({source_digest(source) for source in variants}) == len(variants)


def test_no_job_reaches_code_through_the_lazy_names_which_keys_cannot_follow():
    for file in [*(ROOT / "src").rglob("*.py"), *(ROOT / "scripts").glob("*.py")]:
        if file == ROOT / "src" / "repdiff" / "__init__.py":
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module == "repdiff":
                assert not {alias.name for alias in node.names} & set(repdiff.__all__), file
            elif isinstance(node, ast.Import):
                assert "repdiff" not in [alias.name for alias in node.names], file


@pytest.mark.parametrize("module", ["repdiff", "repdiff.pipeline.plan.experiment"])
def test_planning_and_importing_repdiff_load_no_heavy_library(module):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded
    assert not {"torch", "matplotlib", "pandas", "scipy", "sklearn", "zarr"} & set(loaded)
