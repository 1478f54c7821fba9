"""A pytest plugin for an environment without torch: whatever turns out to need it is skipped.

So no list of such tests has to be kept. The run fails if too few are left.
"""

import builtins
import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

ABSENT = "torch|torchvision|timm|transformers|tokenizers"
MISSING = re.compile(
    rf"No (module named '({ABSENT})['.]|package metadata was found for ({ABSENT}))"
)
# The fewest tests that must pass in each folder, which is about half of those that do.
FEWEST = {"cli": 60, "comparison": 60, "measures": 700, "pipeline": 190, "readers": 180}
TESTS = Path(__file__).parent
_import = builtins.__import__


class StandIn:
    """What `import torch` gives a file of tests, so that those which do not use it still run."""

    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments, **keywords):
        raise ModuleNotFoundError("No module named 'torch'")

    __mro_entries__ = __call__


def import_or_stand_in(name, globals=None, locals=None, fromlist=(), level=0):
    at_top_of_tests = (
        globals is locals and TESTS in Path((globals or {}).get("__file__") or "").parents
    )
    if at_top_of_tests and re.match(rf"({ABSENT}|safetensors\.torch)\b", name):
        return StandIn()
    return _import(name, globals, locals, fromlist, level)


def pytest_configure():
    if find_spec("torch"):
        raise pytest.UsageError("without_torch is for an environment in which torch is absent.")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "__import__", import_or_stand_in)
        return skipped_if_torch_is_missed((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_if_torch_is_missed((yield), item)


def skipped_if_torch_is_missed(report, node):
    # The error may have come from another process, or have been reworded for a user.
    said = [report.longreprtext, *(text for _, text in report.sections)] if report.failed else []
    if any(MISSING.search(text) or StandIn.__name__ in text for text in said):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, "needs torch")
    return report


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput") or config.args_source != config.ArgsSource.TESTPATHS:
        return
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    passed = Counter(Path(each.fspath).parts[1] for each in terminal.stats.get("passed", ()))
    terminal.write_line(f"\nPassed without torch: {dict(sorted(passed.items()))}")
    for folder in (folder for folder, fewest in FEWEST.items() if passed[folder] < fewest):
        terminal.write_line(
            f"Too few of tests/{folder}: has its code come to import torch?", red=True
        )
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
