"""Which edits of repdiff's own code change the keys of data sets and trainings."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from experiments import configure, finish, pin_in_memory
from projects import DIGITS, ROOT, Project

from repdiff.pipeline.cache import pins
from repdiff.pipeline.cache.pins import PINS, code_key
from repdiff.pipeline.jobs.pinned import REGISTRIES, rule_digest
from repdiff.pipeline.plan.states import job_states
from repdiff.training.config import Training

PRESETS = ["config.yaml", *(f"presets/{file.name}" for file in ROOT.glob("presets/*.yaml"))]
KEYS = """
import json, sys
from pathlib import Path
from repdiff.pipeline.cache.pins import PINS
from repdiff.pipeline.plan.config_files import plan_of, read_settings
books = [plan_of(read_settings([Path(file)], None)).book for file in sys.argv[1:]]
print(json.dumps([[job.rule, job.key] for book in books for job in book.of(*PINS)]))
"""


def keys(plan, rule):
    return {job.key for job in plan.book.of(rule)}


def test_every_costly_rule_is_pinned():
    assert PINS.keys() == REGISTRIES.keys()
    edited = [rule for rule in PINS if rule_digest(rule, ROOT / "scripts") != PINS[rule].reviewed]
    assert not edited, (
        f"The code of {edited} has changed, so users' data sets or models would be made again. Run "
        "`make pins`. If the edit changes numbers, commit it and add RAISE=<rule>."
    )


def test_a_key_holds_the_version_alone_only_for_reviewed_code(monkeypatch):
    monkeypatch.setitem(PINS, "train", pins.Pin(version=3, reviewed="abc", commit="0"))
    assert (code_key("train", "abc"), code_key("train", "abd")) == (3, (3, "abd"))


def test_a_rules_digest_covers_which_function_each_name_stands_for(monkeypatch):
    before, readers = rule_digest("prepare", ROOT / "scripts"), REGISTRIES["prepare"]
    swapped = {"digits": readers["shapes"], "shapes": readers["digits"]}
    monkeypatch.setitem(REGISTRIES, "prepare", readers | swapped)
    assert rule_digest("prepare", ROOT / "scripts") != before


def test_a_raised_version_retrains_and_is_named_as_the_reason(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pin_in_memory(monkeypatch)
    finish(before := configure())
    version = PINS["train"].version
    monkeypatch.setitem(PINS, "train", replace(PINS["train"], version=version + 1))
    after = configure()
    assert keys(after, "prepare") == keys(before, "prepare")
    reasons = [state.why for state in job_states(after) if state.job.rule == "train"]
    assert reasons == [f"code: version {version} → {version + 1} of train"] * 2


@pytest.mark.parametrize(("optimizer", "same"), [("sgd", True), ("adamw", False)])
def test_an_added_setting_is_in_no_key_while_it_has_its_old_value(
    tmp_path, monkeypatch, optimizer, same
):
    monkeypatch.chdir(tmp_path)
    before, recipe = configure().book.of("train")[0], Training.recipe
    monkeypatch.setattr(Training, "recipe", lambda *a: recipe(*a) | {"optimizer": optimizer})
    assert configure().book.of("train")[0].key != before.key
    monkeypatch.setitem(pins.ADDED_SETTINGS, "train", {"recipe.optimizer": "sgd"})
    after = configure().book.of("train")[0]
    assert json.loads(after.spec)["settings"]["recipe"]["optimizer"] == optimizer
    assert [after.key == before.key, after.lineage == before.lineage] == [same] * 2
    assert (after.former_lineage == before.former_lineage) == same


def python(folder, *words):
    variables = {"PYTHONPATH": str(folder / "src")}
    return subprocess.check_output([sys.executable, *words], cwd=folder, env=variables)


@pytest.mark.long
def test_an_edit_reruns_every_preset_until_it_is_pinned_and_a_title_never_does(tmp_path):
    def planned():
        return set(map(tuple, json.loads(python(tmp_path, "-c", KEYS, *PRESETS))))

    project = Project.create(tmp_path, **DIGITS)
    project.pin()
    before = planned()
    assert {rule for rule, _ in before} == PINS.keys() - {"prepare_own"}
    project.edit("src/repdiff/datasets/registry.py", "scikit-learn's digits", "Digits")
    project.edit("src/repdiff/datasets/factors/registry.py", '"rendered sprites"', '"Sprites"')
    assert planned() == before

    with (tmp_path / "src/repdiff/training/checkpoints.py").open("a") as file:
        file.write("UNUSED = 1\n")
    entry = '{"other": "repdiff.models.architectures.cifar_resnet:ResidualBlock", "resnet"'
    project.edit("src/repdiff/models/architectures/registry.py", '{"resnet"', entry)
    assert before - planned() == {(rule, key) for rule, key in before if "train" in rule}
    project.pin()
    assert planned() == before


@pytest.mark.long
def test_bytecode_from_before_an_edit_of_the_same_size_and_time_is_not_run(tmp_path):
    project = Project.create(tmp_path, **DIGITS)
    file = tmp_path / "src/repdiff/training/recipe.py"
    file.write_text(f"{file.read_text()}MARK = 1\n")
    show = ["-c", f"{KEYS}from repdiff.training.recipe import MARK; print(MARK)", "test.yaml"]
    assert python(tmp_path, *show).endswith(b"\n1\n")
    before = file.stat()
    project.edit(file, "MARK = 1", "MARK = 2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert python(tmp_path, *show).endswith(b"\n2\n")
