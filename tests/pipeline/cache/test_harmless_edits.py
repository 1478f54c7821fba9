"""Which edits of repdiff's own code change the key of a training."""

import ast
import json
import os
import re
import subprocess
import sys

import pytest
from projects import DIGITS, ROOT, Project

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import SOURCES
from repdiff.models.architectures.registry import ADAPTER, ARCHITECTURES
from repdiff.names import frozen, resolve
from repdiff.pipeline.cache import code, syntax
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS

COSTLY = {
    *(("prepare", source.entry) for source in SOURCES.values()),
    *(("prepare_factors", known.entry) for known in FACTOR_SETS.values()),
    *(("train", entry) for entry in (*ARCHITECTURES.values(), ADAPTER)),
    *(("train_encoder", known.train) for known in REPRESENTATIONS.values() if known.train),
}
KEYS = """
from repdiff.cli.settings import plan_of, read_settings
print(*(job.key for job in plan_of(read_settings(["test.yaml"], None)).book.of("train")))
"""


def code_of(rule, entry):
    return code.code_of(ROOT / "scripts" / f"{rule}.py", (entry,))


def stripped(source):
    return syntax.plain(syntax.strip(ast.parse(source)))


@pytest.mark.parametrize(
    "source",
    [
        'raise InputError(f"TEXT {x}." + "TEXT")',
        'raise pickle.UnpicklingError("TEXT")',
        'doubt(f"TEXT {x:.2f}" if x else "TEXT")',
        'log.info("TEXT %d", x)',
        'check(x, cause="TEXT")',
        '_REMEDY = "TEXT"\nraise InputError(f"No. {_REMEDY}")',
        'def f(x):\n    why = "TEXT" if x else g() or "TEXT"\n    doubt(why)',
        'def f(x) -> Wording | None:\n    return "TEXT".join(x) if x else None',
        "from repdiff.TEXT import x\nx()",
    ],
)
def test_messages_and_places_do_not_count(source):
    assert stripped(source) == stripped(source.replace("TEXT", "other"))


@pytest.mark.parametrize(
    "source",
    [
        'x["TEXT"]',
        'if x == "TEXT":\n    raise InputError("No.")',
        "raise TEXTError()",
        'doubt(f"It drew {TEXT()}.")',
        'log.info("It drew %d.", TEXT())',
        '_MODE = "TEXT"\npad(x, _MODE)\nraise InputError(_MODE)',
        'MODE = "TEXT"',
        'def f():\n    unused = TEXT()\n    return "a"',
        'def f() -> str:\n    return "TEXT"',
        "from numpy.TEXT import x\nx()",
    ],
)
def test_what_could_change_a_number_counts(source):
    assert stripped(source) != stripped(source.replace("TEXT", "other"))


@pytest.mark.parametrize(("rule", "entry"), sorted(COSTLY))
def test_costly_code_has_a_frozen_name_and_a_line_in_the_ledger(rule, entry):
    assert resolve(frozen(entry)) is resolve(entry)
    line = json.loads(code.LEDGER.read_bytes()).get(code_of(rule, entry).own, {})
    assert line.get("keyed_as") or line.get("changed"), (
        "This edit would train users' models again. Run `make same-numbers`."
    )


def test_no_wording_is_left_in_the_keys_of_data_sets_and_trainings():
    modules = {module for costly in COSTLY for module in code_of(*costly).modules} - {"script"}
    files = [ROOT / "src" / f"{module.replace('.', '/')}.py" for module in modules]
    trees = [syntax.strip(ast.parse(file.read_bytes())) for file in files if file.exists()]
    texts = re.findall(r'"Constant", "\'(.*?)\'"', json.dumps(syntax.plain(trees)))
    # The kind of a store is part of its format.
    assert {text for text in texts if re.search(r"\w \w", text)} == {"labelled images"}


@pytest.mark.long
def test_moving_files_and_rewording_keep_the_keys_and_a_statement_does_not(tmp_path):
    project = Project.create(tmp_path, **DIGITS)

    def keys():
        options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "src")}}
        return subprocess.check_output([sys.executable, "-c", KEYS], **options).split()

    def replace(old, new):
        files = [*tmp_path.glob("src/**/*.py"), *tmp_path.glob("scripts/*.py")]
        files = [file for file in files if old in file.read_text()]
        assert files
        for file in files:
            file.write_text(file.read_text().replace(old, new))

    before, package = keys(), tmp_path / "src/repdiff"
    (package / "training/parts").mkdir()
    (package / "training/parts/__init__.py").touch()
    for old in ("training.sgd", "networks.cifar_resnet", "datasets.digits", "store.zarrs"):
        name = f"{old.partition('.')[2]}_2"
        (package / f"{old.replace('.', '/')}.py").rename(package / f"training/parts/{name}.py")
        replace(f"repdiff.{old}", f"repdiff.training.parts.{name}")
    replace("Training diverged", "It blew up")
    replace("as zeros", "as nothing")
    replace("scikit-learn's digits", "Digits")
    assert len(before) == 2
    assert keys() == before

    project.edit("src/repdiff/training/classifier.py", "[seed, epoch]", "[epoch, seed]")
    assert set(keys()).isdisjoint(before)


@pytest.mark.long
def test_bytecode_from_before_an_edit_of_the_same_size_and_time_is_not_run(tmp_path):
    project = Project.create(tmp_path, **DIGITS)
    file, options = tmp_path / "src/repdiff/training/recipe.py", {"cwd": tmp_path}
    options["env"] = {"PYTHONPATH": str(tmp_path / "src")}
    file.write_text(f"{file.read_text()}MARK = 1\n")
    show = [sys.executable, "-c", f"{KEYS}from repdiff.training.recipe import MARK; print(MARK)"]
    assert subprocess.check_output(show, **options).endswith(b"\n1\n")
    before = file.stat()
    project.edit(file, "MARK = 1", "MARK = 2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert subprocess.check_output(show, **options).endswith(b"\n2\n")
