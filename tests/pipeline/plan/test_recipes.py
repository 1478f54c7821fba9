import json
import re

import pytest
from projects import ROOT

from repdiff import InputError
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan

STANDARD = {
    "epochs": 200,
    "batch_size": 128,
    "learning_rate": 0.1,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "lr_milestones": [0.5, 0.75],
    "lr_decay": 0.1,
    "flip": True,
    "crop_padding": 4,
    "noise": 0,
    "pgd_epsilon": 0,
    "precision": "float32",
}
TABLE_3 = {
    "plain": (None, {"flip": False, "crop_padding": 0}),
    "flip": ("plain", {"crop_padding": 0}),
    "crop": ("plain", {"flip": False}),
    "standard": ("plain", {}),
    "noise": ("plain", {"flip": False, "crop_padding": 0, "noise": 0.1}),
    "large_lr": ("standard", {"lr_milestones": []}),
    "small_lr": ("standard", {"lr_milestones": [], "learning_rate": 0.01}),
    "adversarial": ("standard", {"pgd_epsilon": 8 / 255, "pgd_steps": 7, "pgd_step_size": 2 / 255}),
}


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def planned(**given):
        return Plan(resolve({"studies": ["robustness"], "seeds": 2} | given), ROOT / "scripts").book

    return planned


def entries(book):
    return {job.entry for job in book.of("prepare", "train", "extract", "fit_head", "attack")}


@pytest.mark.parametrize("name", TABLE_3)
def test_each_built_in_recipe_is_that_of_table_3(name):
    config, (baseline, changes) = resolve({}), TABLE_3[name]
    assert config.robustness.recipes == list(TABLE_3)
    assert config.recipe_for("cifar5", name) == STANDARD | changes
    assert config.robustness.baselines(config)[name] == baseline


def test_a_recipe_follows_training_in_all_that_it_does_not_change():
    config = resolve({"training": {"epochs": 3}, "recipes": {"noise": {"noise": 0.2}}})
    changes = {"epochs": 3, "flip": False, "crop_padding": 0, "noise": 0.2}
    assert config.recipe_for("cifar5", "noise") == STANDARD | changes


@pytest.mark.parametrize("typed", ["8/255", "8 / 255", "8.0/255", 8 / 255])
def test_a_radius_may_be_written_as_a_fraction(typed):
    config = resolve({"recipes": {"mine": {"pgd_epsilon": typed}}})
    assert config.recipe_for("cifar5", "mine") == config.recipe_for("cifar5", "adversarial")


def chosen(**recipes):
    return {"recipes": recipes, "robustness": {"recipes": ["standard", *recipes]}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (chosen(mine={"nois": 0.1}), "recipes: mine: unknown key 'nois'. Did you mean 'noise'?"),
        (chosen(mine={"epochs": 0}), "recipes: mine.epochs: 0 will not do"),
        (chosen(mine={"pgd_epsilon": 8}), "mine.pgd_epsilon: 8 will not do"),
        (chosen(mine={"pgd_epsilon": "8/0"}), "Write one as 0.03 or as 8/255"),
        (chosen(mine={"pgd_epsilon": "1e999/1"}), "mine.pgd_epsilon"),
        (chosen(mine={"noise": 0.1, "baseline": "plane"}), "recipes.mine.baseline: there is no"),
        ({"recipes": {"unused": {"baseline": "plane"}}}, "Did you mean 'plain'?"),
        (chosen(mine={"noise": 0.1, "baseline": "mine"}), "that is the recipe itself"),
        (chosen(mine={}), "mine is the same training as its baseline standard"),
        (chosen(mine={"pgd_steps": 3}), "mine is the same training"),
        ({"recipes": {"a/b": {}}}, "becomes part of file names"),
        ({"recipes": {"mine": 3}}, "recipes.mine: 3 will not do"),
        ({"robustness": {"recipes": ["nose"]}}, "robustness.recipes: there is no recipe 'nose'"),
        ({"robustness": {"models": ["cifar5", "cifar2"]}}, "robustness.models"),
        ({"robustness": {"attack": {"epsilon": 0}}}, "robustness.attack.epsilon: 0 will not do"),
        ({"robustness": {"models": ["svhn"], "tasks": ["svhn"]}}, "flip is the same training"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve(given)


def test_a_heading_with_no_recipes_under_it_is_empty():
    assert resolve({"recipes": None}) == resolve({})


def test_a_new_recipe_leaves_all_other_jobs_as_they_were(book):
    before = entries(book())
    recipes = {"recipes": {"mine": {"noise": 0.05}}, "robustness": {"recipes": [*TABLE_3, "mine"]}}
    after = entries(book(**recipes))
    assert before < after
    assert all(entry.startswith("cifar5-mine-") for entry in after - before)


def test_the_standard_recipe_shares_the_initialisation_studys_models(book):
    standard = entries(book(robustness={"recipes": ["standard"]}))
    assert {entry for entry in standard if "-on-train-" not in entry} < entries(
        book(studies=["initialisation"])
    )


def test_an_adversarial_recipe_and_its_baseline_alone_are_attacked(book):
    attacks = [job for job in book().of("attack") if not job.name.endswith("-on-train")]
    names = {job.name.rpartition("-seed")[0] for job in attacks}
    assert names == {"cifar5", "cifar5-adversarial"}
    attack = json.loads(attacks[0].spec)["settings"]["attack"]
    assert attack == {"epsilon": 8 / 255, "steps": 20, "step_size": 2 / 255}


def test_a_resolved_configuration_resolves_to_itself():
    config = resolve(chosen(mine={"pgd_epsilon": "4/255", "baseline": None}))
    assert resolve(config.model_dump(mode="json")).portable() == config.portable()
