"""The golden cases of `make pins` try all that the costly rules can be asked to do."""

import json
from collections import defaultdict
from functools import cache

import pytest
from pins.cases import CASES
from pins.contents import digest_entry
from safetensors.numpy import save_file

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import SOURCES
from repdiff.models.architectures.config import Network
from repdiff.models.architectures.registry import ARCHITECTURES, LIBRARIES
from repdiff.pipeline.cache.pins import PINS
from repdiff.pipeline.jobs.pinned import REGISTRIES
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS
from repdiff.pipeline.plan.config import resolve
from repdiff.readers.opening import FORMATS
from repdiff.training.config import RECIPES, Training

TRAINED = {name: known for name, known in REPRESENTATIONS.items() if known.train}


@cache
def configs(rule):
    return [resolve(case.config) for case in CASES.values() if case.rule == rule]


def studies(rule, study):
    return [(config, getattr(config, study)) for config in configs(rule) if study in config.studies]


def constant(settings):
    """The keys that have one value in all these dictionaries."""
    values = defaultdict(set)
    for each in settings:
        for key, value in each.items():
            values[key].add(repr(value))
    return {key for key, found in values.items() if len(found) == 1}


def own_datasets():
    labelled = [
        d for config in configs("prepare_own") for d in config.datasets.values() if d.images
    ]
    sections = [study for _, study in studies("prepare_own", "capacity")]
    return labelled, [dataset for study in sections for dataset in study.own_datasets.values()]


def test_every_pinned_rule_has_cases_and_every_training_rule_is_seeded_and_killed():
    assert {case.rule for case in CASES.values()} == set(PINS)
    for rule in ("train", "train_encoder"):
        cases = [case for case in CASES.values() if case.rule == rule]
        assert any(len(case.seeds) >= 3 for case in cases)
        assert {bool(case.kills) for case in cases} == {True, False}


def test_every_built_in_data_set_is_prepared_and_some_are_altered():
    plain = studies("prepare", "spectrum")
    assert {c.datasets[name].source for c, study in plain for name in study.models} == set(SOURCES)
    factors = studies("prepare_factors", "capacity")
    assert {name for _, study in factors for name in study.datasets} == set(FACTOR_SETS)
    altered = studies("prepare", "benchmark")
    assert {test for _, study in altered for test in study.tests} >= {"labels", "shortcut"}
    assert any(config.image_size for config, _ in altered)


def test_every_kind_of_own_data_is_prepared_and_every_setting_varies():
    assert set(REGISTRIES["prepare_own"]) == {"labelled", "factors"}
    labelled, factors = own_datasets()
    # Groups and flips are settings of a training.
    assert constant(map(dict, labelled)) == {"groups", "flip"}
    assert not constant(map(dict, factors))


def test_every_format_that_can_hold_own_data_is_read():
    labelled, factors = own_datasets()
    files = [file for dataset in labelled + factors for file in dataset.files.values()]
    suffixes = {f".{file.partition(':')[0].partition('.')[2]}" for file in files}
    assert ".zarr" in suffixes
    assert set(FORMATS.values()) - set(map(FORMATS.get, suffixes)) == {"word2vec"}


def test_every_kind_of_network_is_trained():
    networks = [config.network for config in configs("train")]
    kinds = {"own" if net.own else net.architecture.partition(":")[0] for net in networks}
    assert kinds == {*ARCHITECTURES, *LIBRARIES, "own"}
    assert Network() in networks
    assert not constant(map(dict, networks))


def test_every_recipe_is_trained_and_every_setting_of_a_training_varies():
    assert {r for _, study in studies("train", "robustness") for r in study.recipes} == set(RECIPES)
    assert Training() in [config.training for config in configs("train")]
    trainings = [
        config.recipe_for(model)
        for config, study in studies("train", "spectrum")
        for model in study.models
    ] + [
        config.recipe_for(*study.models, recipe)
        for config, study in studies("train", "robustness")
        for recipe in study.recipes
    ]
    assert set().union(*trainings) == set(Training.model_fields)
    assert not constant(trainings)


def test_every_encoder_is_trained_and_every_setting_varies_and_has_its_default_once():
    found = [
        study.settings[name]
        for _, study in studies("train_encoder", "capacity")
        for name in study.representations
    ]
    assert {settings["like"] for settings in found} == set(TRAINED)
    assert not constant(found)
    for key in {key for known in TRAINED.values() for key in known.settings} - {"steps"}:
        assert any(s[key] == TRAINED[s["like"]].settings[key] for s in found if key in s), key


@pytest.mark.parametrize(
    ("change", "differing"),
    [
        ({"key": "b", "title": "B", "provenance": {"key": "b"}, "entry": "b"}, set()),
        ({"rows": 2}, {"record.json (the fact rows)"}),
        ({"names": ["b"]}, {"a.zarr/zarr.json"}),
        ({"weight": 2}, {"weights.safetensors"}),
        ({"mean": 2}, {"weights.safetensors (its description)"}),
        ({"log": "2"}, {"log.csv"}),
    ],
)
def test_only_what_holds_no_number_is_ignored(tmp_path, rng, change, differing):
    weights = rng.random(3)

    def digest(key, title, provenance, entry, rows, names, weight, mean, log):
        (tmp_path / "a.zarr").mkdir(exist_ok=True)
        files = {
            "record.json": {"key": key, "facts": {"title": title, "rows": rows}},
            "checksums.json": {"record.json": key},
            "a.zarr/zarr.json": {"attributes": {"provenance": provenance, "names": names}},
            "log.csv": log,
        }
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        header = {"repdiff": json.dumps({"about": {"entry": entry, "mean": mean}})}
        save_file({"w": weight * weights}, tmp_path / "weights.safetensors", header)
        return digest_entry(tmp_path)

    first = dict.fromkeys(["key", "title", "provenance", "entry", "names", "log"], "a")
    first |= {"rows": 1, "weight": 1, "mean": 1}
    before, after = digest(**first), digest(**first | change)
    assert {name for name in before | after if before.get(name) != after.get(name)} == differing
