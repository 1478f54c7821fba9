import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from own_data import class_folders, save_image
from projects import ROOT

from repdiff import InputError
from repdiff.pipeline.cache import code
from repdiff.pipeline.jobs import planner
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan

PETS = {"images": "pets"}
TRAINED = {"studies": ["initialisation"], "initialisation": {"models": ["pets"], "tasks": ["pets"]}}
NETS = "from parts import WIDTH\n\ndef build(classes):\n    return WIDTH  # a comment\n"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "pets", {"cat": 5, "dog": 5, "fish": 5})
    Path("nets.py").write_text(NETS)
    Path("parts.py").write_text("WIDTH = 4\n")
    for seed in range(3):
        np.save(f"f{seed}.npy", np.full(4, seed))


def plan(**given):
    return Plan(resolve({"seeds": 2} | given), ROOT / "scripts")


def trained(**given):
    return plan(**{"datasets": {"pets": PETS}} | TRAINED | given)


def settings(job):
    return json.loads(job.spec)["settings"]


def keys(planned, *rules):
    return {job.key for job in planned.book.of(*rules)}


def test_own_images_are_stored_once_for_all_their_groupings_and_never_official():
    grouped = {"source": "pets", "groups": [["fish"], ["cat", "dog"]]}
    book = trained(
        datasets={"pets": PETS | {"size": 8, "channels": 1}, "furry": grouped},
        initialisation={"models": ["furry"], "tasks": ["pets"]},
    ).book
    ((store,), model) = book.of("prepare_own", "prepare"), settings(book.of("train")[0])
    assert settings(store)["status"] == "unverifiable"
    assert model["relabel"] == [1, 1, 0]
    assert model["network"]["arguments"] == {"depth": 32, "channels": 1, "classes": 2}


@pytest.mark.parametrize("flip", [False, True])
def test_own_images_are_flipped_only_if_they_may_be(flip):
    book = trained(datasets={"pets": PETS | ({"flip": True} if flip else {})}).book
    assert settings(book.of("train")[0])["recipe"]["flip"] == flip


def test_a_new_image_retrains_and_a_moved_folder_does_not(tmp_path):
    before = trained()
    moved = shutil.copytree("pets", tmp_path / "elsewhere" / "pets")
    assert trained(datasets={"pets": {"images": str(moved)}}).book.jobs == before.book.jobs
    save_image(Path("pets/cat/new.png"), 7)
    assert keys(trained(), "train").isdisjoint(keys(before, "train"))


def test_labels_are_read_by_the_first_plan_alone(monkeypatch):
    before = trained().book.jobs
    monkeypatch.setattr(planner, "_survey", None)
    assert trained().book.jobs == before


def test_editing_the_users_architecture_retrains_and_editing_a_comment_does_not():
    def models():
        # As a new process would plan them, which has read no code yet.
        code.code_of.cache_clear()
        code._read.cache_clear()
        return keys(trained(network={"architecture": "nets:build"}), "train", "extract")

    before = models()
    Path("nets.py").write_text(NETS.replace("a comment", "another"))
    assert models() == before
    Path("parts.py").write_text("WIDTH = 5\n")
    assert models().isdisjoint(before)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"datasets": {"pets": {"images": "pest"}}}, "datasets.pets.images: pest does not exist"),
        ({"datasets": {"pets": {"images": "pets/cat"}}}, "datasets.pets: pets/cat does not say"),
        ({"datasets": {"pets": PETS | {"groups": [["cat"], ["dogs"]]}}}, "Did you mean 'dog'?"),
        ({"datasets": {"pets": PETS | {"groups": [["cat"], ["dog"]]}}}, "groups miss fish"),
        ({"datasets": {"pets": PETS | {"source": "svhn"}}}, "both `images` and a `source`"),
        ({"datasets": {"pets": PETS | {"test_labels": "f0.npy"}}}, "needs test_images"),
        ({"datasets": {"pets": PETS | {"size": 0}}}, "datasets.pets.size.0: 0 will not do"),
        ({"datasets": {"pets": {"source": "pest"}}}, "datasets.pets: there is no source 'pest'"),
        ({"datasets": {"pets": {"source": "svhn", "size": 8}}}, "size applies to `images`"),
        ({"datasets": {"cifar10": PETS}}, "cifar10 is a built-in data set"),
        ({"datasets": {"digits": PETS}}, "digits is a built-in data set"),
        ({"datasets": {"dsprites": PETS}}, "dsprites names both labelled images and factors"),
        (
            {"initialisation": {"models": ["pets"], "tasks": ["digits10"]}},
            "pets takes images of shape (3, 6, 6)",
        ),
        ({"network": {"architecture": "nest:build"}}, "needs nest.py"),
    ],
)
def test_a_mistake_is_named_before_any_job_starts(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        trained(**given)


def curves(models, **capacity):
    listed = {"datasets": ["sprites"], "rows": 100, "representations": ["raw", *models]}
    return plan(studies=["capacity"], models=models, capacity=listed | capacity)


def test_a_model_gets_the_rows_and_probes_of_the_built_in_representations():
    alone, joined = curves({}), curves({"a_b & 50%": {"function": "nets:build"}})
    assert keys(alone, "encode", "probe") < keys(joined, "encode", "probe")
    probes = Counter(
        json.dumps(settings(job) | {"features": ""}) for job in joined.book.of("probe")
    )
    assert set(probes.values()) == {2}


def test_each_seeds_file_meets_that_seeds_probes():
    book = curves({"mine": {"features": ["f0.npy", "f1.npy"]}}).book
    own = [job for job in book.of("probe") if "mine" in job.name]
    met = {(job.needs[-1].files[0].path.name, *settings(job)["seeds"]) for job in own}
    assert met == {("f0.npy", 0), ("f1.npy", 1)}


@pytest.mark.parametrize(
    ("models", "capacity", "message"),
    [
        ({"mine": {"features": ["f0.npy", "f1.npy", "f2.npy"]}}, {}, "Set capacity.seeds to 3"),
        ({"mine": {"features": "f0.npy"}}, {"datasets": ["sprites", "dsprites"]}, "one data set"),
        ({"vae": {"features": "f0.npy"}}, {}, "vae is both a built-in representation and"),
        ({"mine": {"features": "f0.npy"}}, {"representations": ["mien"]}, "Did you mean 'mine'?"),
        ({}, {"datasets": ["t"], "own_datasets": {"t": {"factors": "f0.npy"}}}, "raw needs images"),
        ({}, {"own_datasets": {"dsprites": {"factors": "f0.npy"}}}, "is a built-in data set"),
    ],
)
def test_a_curve_that_cannot_be_drawn_is_refused(models, capacity, message):
    with pytest.raises(InputError, match=re.escape(message)):
        curves(models, **capacity)
