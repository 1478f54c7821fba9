import json
import re

import pytest
import yaml
from projects import ROOT

from repdiff import InputError
from repdiff.datasets.registry import SOURCES
from repdiff.measures.registry import MEASURES
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.settings import refuse_repeated_keys

VEHICLES = ["airplane", "automobile", "ship", "truck"]
ANIMALS = ["bird", "cat", "deer", "dog", "frog", "horse"]


def grouped(*groups):
    return {"datasets": {"mine": {"source": "cifar10", "groups": list(groups)}}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trainig": {}}, "unknown key 'trainig'. Did you mean 'training'?"),
        ({"training": {"epoch": 1}}, "training: unknown key 'epoch'. Did you mean 'epochs'?"),
        ({"training": {"epochs": 0}}, "training.epochs: 0 will not do"),
        ({"training": {"epochs": 1.5}}, "training.epochs: 1.5 will not do"),
        ({"training": {"epochs": True}}, "training.epochs: a number is needed"),
        ({"training": {"learning_rate": "0,1"}}, "training.learning_rate: '0,1' will not do"),
        ({"training": {"learning_rate": float("nan")}}, "finite"),
        ({"training": {"lr_milestones": [100, 150]}}, "less than 1"),
        ({"training": 5}, "training: 5 will not do"),
        ({"network": {"depth": 18}}, "depth 18 is not 6n + 2"),
        ({"network": {"architecture": "vgg"}}, "Choose from: resnet"),
        ({"seeds": 1}, "seeds: 1 will not do"),
        ({"seeds": 10**9}, "less than or equal to 100"),
        ({"name": "Published"}, "reserved"),
        ({"name": "cache"}, "reserved"),
        ({"name": "../up"}, "becomes part of file names"),
        ({"cache_dir": "a{b}"}, "braces"),
        ({"studies": ["initialization"]}, "Did you mean 'initialisation'?"),
        ({"style": {"show": {"sanit": {}}}}, "style.show.sanit: 'sanit' will not do. Input should"),
        ({"studies": []}, "at least 1 item"),
        ({"studies": "sanity"}, "should be a valid list"),
        ({"head": {"C": -1}}, "head.C: -1 will not do"),
        ({"sanity": {"models": ["cifar10"]}}, "two or more"),
        ({"sanity": {"models": ["svhn", "svhn"]}}, "listed twice"),
        ({"sanity": {"models": ["svhn", "cifar1"]}}, "sanity.models: there is no data set"),
        ({"sanity": {"models": ["svhn", "digits2"]}}, "digits2 takes images of shape (1, 8, 8)"),
        ({"sanity": {"tasks": ["svhn", "cifar2"]}}, "must label the same images"),
        ({"sanity": {"measures": ["ckaa"]}}, "Did you mean 'cka'?"),
        ({"sanity": {"measures": ["rsa"]}}, "rsa takes at most 5,000 rows, and there are 10,000"),
        ({"measure_options": {"gulp": {"lamda": 1}}}, "lambda"),
        (grouped(VEHICLES, ANIMALS[1:]), "datasets.mine: groups miss bird"),
        (grouped([*VEHICLES, "cat"], ANIMALS), "groups repeat cat"),
        (grouped([*VEHICLES, "cats"], ANIMALS), "Did you mean 'cat'?"),
        (grouped(VEHICLES + ANIMALS), "two or more"),
        ({"datasets": {"mine": {}}}, "datasets.mine: give `images` of your own, or the `source`"),
        (
            {"capacity": {"probes": {"step": 5}}},
            "capacity.probes: unknown key 'step'. Did you mean",
        ),
        ({"capacity": {"probes": {"steps": 0}}}, "capacity.probes.steps: 0 will not do"),
        ({"capacity": {"datasets": ["mpi3d"]}}, "no data set of factors 'mpi3d'"),
        ({"capacity": {"representations": ["bvae"]}}, "no representation 'bvae'. Did you mean"),
        ({"capacity": {"families": ["svm"]}}, "no probe family 'svm'"),
        ({"capacity": {"split": [0.8, 0.2, 0.2]}}, "sum to 1.2"),
        ({"capacity": {"settings": {"vae": {"bta": 2}}}}, "Did you mean 'beta'?"),
        ({"capacity": {"settings": {"vae": {"beta": -2}}}}, "vae.beta: -2 will not do"),
        ({"capacity": {"settings": {"mine": {"beta": 2}}}}, "mine needs a valid `like`"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_remedy(given, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        resolve(given)
    assert len(str(raised.value).splitlines()) <= 2


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_can_be_planned_in_a_study(measure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"studies": ["sanity"], "seeds": 2, "test_rows": 500, "sanity": {"measures": [measure]}}
    (job,) = Plan(resolve(given), ROOT / "scripts").book.of("measure")
    assert list(json.loads(job.spec)["settings"]["arguments"]["options"]) == [measure]


def test_numbers_written_as_text_give_the_same_configuration():
    typed = {"training": {"weight_decay": "1e-3", "flip": "false"}, "head": {"C": "2"}}
    meant = {"training": {"weight_decay": 0.001, "flip": False}, "head": {"C": 2.0}}
    typed, meant = typed | {"studies": ["sanity"]}, meant | {"studies": ["sanity"]}
    assert resolve(typed | {"train_rows": "null"}).portable() == resolve(meant).portable()


def test_any_grouping_can_be_added_or_put_in_place_of_a_built_in_one():
    mine = resolve(grouped(ANIMALS, VEHICLES)).datasets["mine"]
    assert mine.relabel(SOURCES["cifar10"].classes) == [1, 1, *[0] * 6, 1, 1]
    odd_even = {"datasets": {"digits2": {"groups": [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]}}}
    assert resolve(odd_even).datasets["digits2"].relabel(list("0123456789")) == [0, 1] * 5


def test_the_faults_of_two_studies_are_named_together():
    with pytest.raises(InputError, match=r"sanity.tasks: .*\n  and spectrum.models: "):
        resolve({"sanity": {"tasks": ["x"]}, "spectrum": {"models": ["y"]}})


def test_a_key_set_twice_is_refused(tmp_path):
    file = tmp_path / "twice.yaml"
    file.write_text("training:\n  epochs: 1\nseeds: 3\ntraining:\n  flip: false\n")
    with pytest.raises(InputError, match="'training' is set on line 1 and again on line 4"):
        refuse_repeated_keys(file)


def preset(name):
    return resolve(yaml.safe_load((ROOT / "presets" / f"{name}.yaml").read_text()))


def test_the_paper_preset_trains_and_measures_as_the_paper_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = preset("paper")
    others = [study for study in config.studies if study != "robustness"]
    book = Plan(config.model_copy(update={"studies": others}), ROOT / "scripts").book
    models = {job.name: json.loads(job.spec)["settings"] for job in book.of("train")}
    relabel = {
        "cifar10": list(range(10)),
        "cifar5": [0, 1, 2, 3, 4, 3, 2, 4, 0, 1],
        "cifar2": [0, 0, 1, 1, 1, 1, 1, 1, 0, 0],
        "svhn": list(range(10)),
    }
    assert set(models) == {f"{name}-seed{seed}" for name in relabel for seed in range(10)}
    for model in models.values():
        assert model["relabel"] == relabel[model["dataset"]]
        assert model["network"]["arguments"]["depth"] == 32
        assert model["train_rows"] is None
        assert model["recipe"] == {
            "epochs": 200,
            "batch_size": 128,
            "learning_rate": 0.1,
            "momentum": 0.9,
            "weight_decay": 5e-4,
            "lr_milestones": [0.5, 0.75],
            "lr_decay": 0.1,
            "flip": model["dataset"] != "svhn",
            "crop_padding": 4,
            "noise": 0,
            "pgd_epsilon": 0,
            "precision": "float32",
        }
    assert (config.head.C, config.head.scaling, config.test_rows) == (1, "scalar", None)
    assert (set(config.sanity.models), config.sanity.tasks) == (set(relabel), ["cifar10"])
    assert config.initialisation.models == ["cifar5", "cifar2"]
    assert config.initialisation.tasks == ["cifar10", "cifar5", "cifar2"]
    assert config.spectrum.models == ["cifar10"]
    assert config.verify_checksums


def test_the_paper_preset_probes_as_the_journal_does():
    capacity = preset("paper").capacity
    assert (capacity.datasets, capacity.rows) == (["dsprites", "mpi3d_real"], None)
    assert (capacity.split, len(capacity.representations)) == ((0.8, 0.1, 0.1), 11)
    probes = capacity.probes
    assert probes.width_multipliers == (2, 4, 8, 12, 16, 32, 64, 128, 256, 512)
    assert (probes.learning_rates, probes.batch_size, probes.scaling) == ((1e-3,), 128, "scalar")
    assert probes.steps * probes.batch_size == 15 * 0.8 * 737_280
    settings = {name: capacity.representation(name)[1] for name in capacity.representations}
    assert (settings["noisy_labels"]["noise"], settings["uniform_mix"]["noise"]) == (0.2, 0.003)
    assert (settings["beta_vae"]["beta"], settings["vae"]["latents"]) == (4, 10)
    assert settings["resnet18_imagenet"]["image_size"] == 64


def test_the_defaults_are_the_papers():
    assert resolve({"name": "paper", "studies": preset("paper").studies}) == preset("paper")
