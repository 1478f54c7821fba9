import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from projects import ROOT

from repdiff import InputError
from repdiff.pipeline.jobs import models
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan

CIFAR = {"cifar_resnet": 8, "mean": 0.5, "std": 0.2}
TWO = {"one": CIFAR | {"checkpoints": ["a.pt", "b.pt"]}, "two": {"timm": "resnet18.a1_in1k"}}
CHECKPOINTS = ("20-12fca82f", "32-d509ac18")


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.pt", "b.pt", "lines.txt"):
        Path(name).write_text(name)
    np.save("f.npy", np.eye(3))


def plan(models=TWO, compare=None, **more):
    compare = {"dataset": "digits10"} if compare is None else compare
    config = resolve({"studies": ["compare"], "models": models, "compare": compare} | more)
    return Plan(config, ROOT / "scripts").book


def redone(before, after):
    new = [job for key, job in after.jobs.items() if key not in before.jobs]
    return [(j.rule, j.name) for j in new if j.rule in ("read_layers", "fit_layer_heads")]


def pairs(book):
    return json.loads(book.of("measure")[-1].spec)["settings"]["arguments"]["pairs"]


def test_a_replaced_checkpoint_gives_new_keys_to_its_own_steps_only():
    before = plan()
    Path("b.pt").write_text("retrained")
    assert redone(before, plan()) == [
        ("read_layers", "one-seed1"),
        ("fit_layer_heads", "one-seed1"),
    ]


def test_another_task_or_head_reads_no_model_again_and_another_measure_fits_no_head():
    before, digits = plan(), {"dataset": "digits10"}
    for after in (plan(compare=digits | {"tasks": ["digits2"]}), plan(head={"C": 3})):
        assert Counter(rule for rule, _ in redone(before, after)) == {"fit_layer_heads": 3}
    assert not redone(before, plan(compare=digits | {"measures": ["gulp"]}))


def test_a_drawn_split_reads_models_again_only_for_what_decides_it():
    def read_again(**changes):
        after = plan(compare=own | changes)
        return "read_layers" in {rule for rule, _ in redone(before, after)}

    for name in ("y.csv", "z.csv", "g.csv"):
        Path(name).write_text(name)
    own = {"arrays": "f.npy", "tasks": {"first": "y.csv"}}
    before = plan(compare=own)
    assert not read_again(tasks={"first": "y.csv", "another": "z.csv"})
    assert not read_again(tasks={"renamed": "y.csv"})
    assert read_again(tasks={"z": "z.csv", "first": "y.csv"})
    assert read_again(tasks={"first": {"labels": "y.csv", "groups": [["a", "b"], ["c"]]}})
    assert read_again(test_share=0.3)
    assert read_again(groups="g.csv")
    Path("y.csv").write_text("corrected")
    assert read_again()


def test_images_with_a_split_of_their_own_are_read_once_whatever_the_labels():
    for name in ("photos/train/a/1.png", "photos/train/b/2.png", "photos/test/a/3.png", "y.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    other = {"images": "photos", "tasks": {"t": "y.csv"}, "groups": "y.csv", "test_share": 0.3}
    changed = redone(plan(compare={"images": "photos"}), plan(compare=other))
    assert {rule for rule, _ in changed} == {"fit_layer_heads"}


def test_another_revision_is_fetched_and_read_again():
    after = plan(TWO | {"two": TWO["two"] | {"revision": "v2"}})
    assert after.of("fetch_model") != plan().of("fetch_model")
    assert {name for _, name in redone(plan(), after)} == {"two-seed0"}


def test_a_precision_or_pooling_is_in_a_key_only_if_it_is_not_the_default():
    def with_two(**settings):
        return plan(TWO | {"two": TWO["two"] | settings})

    usual = with_two(dtype="float32", pool="mean")
    assert not any("dtype" in job.spec or "pool" in job.spec for job in usual.of("read_layers"))
    for after in (with_two(dtype="own"), with_two(pool="last")):
        assert {name for _, name in redone(usual, after)} == {"two-seed0"}


def test_every_seed_meets_every_other_but_trained_ones_never_meet_their_own_start():
    assert pairs(plan()) == [["one", "two", 0, 0], ["one", "two", 1, 0], ["one", "one", 0, 1]]
    assert pairs(plan({"two": TWO["two"]})) == [["two", "two", 0, 0]]
    trained = plan({"x": {"trained": "digits10"}, "y": {"trained": "digits2"}}, seeds=2)
    assert pairs(trained)[:3] == [["x", "y", 0, 1], ["x", "y", 1, 0], ["x", "x", 0, 1]]


def test_a_trained_model_is_the_one_that_the_other_studies_use():
    both = {"studies": ["spectrum", "compare"], "spectrum": {"models": ["digits10"]}, "seeds": 2}
    assert len(plan({"x": {"trained": "digits10", "seeds": 1}}, **both).of("read_layers")) == 1
    assert len(plan({"x": {"trained": "digits10"}}, **both).of("train")) == 2


def test_any_names_get_distinct_safe_paths():
    names = ["a_b & 50%", "a_b & 50!", "<b>x</b>", "x", "X", "../x", "{x}", "模型", "n" * 300]
    slugs = [models.slug(name) for name in names]
    assert len({slug.lower() for slug in slugs}) == len(names)
    assert all(slug.replace(".", "").isidentifier() and len(slug) < 50 for slug in slugs)


def test_without_transformers_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"models.x: .* pip install transformers"):
        plan({"x": {"huggingface": "some/model"}})


@pytest.mark.parametrize(
    ("model", "compare", "message"),
    [
        ({}, None, "models.x: this entry does not say what the model is"),
        ({"timm": "a", "features": "f.npy"}, None, "has timm and features"),
        ({"features": "f.npy", "checkpoints": "a.pt"}, None, "checkpoints does not apply"),
        ({"cifar_resnet": 20, "checkpoints": "a.pt"}, None, "the mean and std"),
        (CIFAR | {"checkpoints": "aa.pt"}, None, "models.x.checkpoints: .* Did you mean a.pt"),
        ({"features": "f.npy", "dtype": "own"}, None, "dtype does not apply"),
        ({"function": "nets.py"}, None, "is not module:function"),
        ({"timm": "a", "mean": [0.5] * 3}, None, "mean and std together"),
        ({"timm": "a", "classes": "cifar11"}, None, "no data set 'cifar11'"),
        ({"timm": "a", "layers": [1.10]}, None, "Put it in quotes"),
        ({"timm": "a"}, {}, "x needs samples"),
        ({"timm": "a"}, {"text": "lines.txt"}, "x takes images"),
        ({"timm": "a"}, {"dataset": "svhn", "images": "."}, "Keep one"),
        ({"timm": "a"}, {"dataset": "svhn", "models": ["y"]}, "compare.models: there is no"),
        ({"timm": "a"}, {"dataset": "svhn", "tasks": ["cifar5"]}, "labels cifar10, not svhn"),
        ({"timm": "a"}, {"dataset": "svhn", "measures": ["rsa"]}, "at most 5,000 rows"),
        ({"features": "f.npy"}, {"measures": ["td_cls"]}, "there is no task"),
        ({"features": "f.npy"}, {"tasks": {"t": "y.csv"}}, "compare.tasks.t: y.csv does not exist"),
    ],
)
def test_a_mistake_is_named_before_any_job(model, compare, message):
    with pytest.raises(InputError, match=message):
        plan({"x": model}, compare)


@pytest.mark.parametrize("name", ["pretrained-images", "teacher-student", "cifar-checkpoints"])
def test_each_example_plans(name, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda _: True)
    shutil.copytree(ROOT / "examples" / name, tmp_path, dirs_exist_ok=True)
    files = ["photos/a/1.png", "photos/b/1.png"]
    for file in map(Path, [*files, *(f"checkpoints/resnet{n}.th" for n in CHECKPOINTS)]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(file))
    book = plan(**yaml.safe_load(Path("config.yaml").read_text()))
    assert len(book.of("read_layers")) == len(book.of("fit_layer_heads")) == 2


def test_matched_checkpoints_meet_only_their_own_copies_and_no_model_is_read_again():
    models = {name: CIFAR | {"checkpoints": ["a.pt", "b.pt"]} for name in ("full", "small")}
    matched = {"dataset": "digits10", "pairing": "matched"}
    between = [pair for pair in pairs(plan(models, matched)) if pair[0] != pair[1]]
    assert between == [["full", "small", 0, 0], ["full", "small", 1, 1]]
    assert redone(plan(models), plan(models, matched)) == []
    with pytest.raises(InputError, match=r"one has 2 checkpoint.* cannot be matched"):
        plan(TWO, matched)


@pytest.mark.parametrize("plain", ["features", "labels", "groups"])
def test_a_file_without_ids_is_refused_if_another_is_not_in_the_folders_order(plain):
    names = [f"{number}.png" for number in range(8)]
    Path("photos").mkdir()
    for name in names:
        Path("photos", name).write_text(name)

    def planned(order):
        values = {"features": np.arange(8) / 7, "labels": ["a", "b"] * 4, "groups": [*"pqrs"] * 2}
        for role, column in values.items():
            table = pd.DataFrame({"value": column}, order)
            table.to_csv(f"{role}.csv", index=role != plain, index_label="id")
        study = {"images": "photos", "tasks": {"t": "labels.csv"}, "groups": "groups.csv"}
        return plan({"saved": {"features": "features.csv"}}, study)

    assert planned(names).of("measure")
    with pytest.raises(InputError, match=rf"{plain}\.csv.* does not name its rows"):
        planned(names[::-1])
