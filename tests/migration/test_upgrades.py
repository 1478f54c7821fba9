import json

import pytest
import torch
from safetensors.torch import save_file

from repdiff import InputError
from repdiff.migration import upgrades
from repdiff.models.architectures.classifier import Classifier
from repdiff.models.trained import load_classifier


def save_resnet(folder, version):
    """As both releases named it."""
    about = {"arguments": {"depth": 8, "channels": 1, "classes": 2}, "mean": [0.0], "std": [1.0]}
    saved = Classifier(about | {"entry": "resnet"}).eval()
    about["entry"] = "repdiff." + "models.cifar_resnet:CifarResNet"
    header = json.dumps({"format_version": version, "about": about})
    save_file(saved.network.state_dict(), folder / "weights.safetensors", {"repdiff": header})
    return saved


def test_weights_that_name_their_network_by_its_former_module_load(tmp_path):
    saved, images = save_resnet(tmp_path, version=1), torch.rand(2, 1, 8, 8)
    assert torch.equal(load_classifier(tmp_path).eval()(images), saved(images))


def test_weights_of_a_newer_version_are_refused(tmp_path):
    save_resnet(tmp_path, version=3)
    with pytest.raises(InputError, match=r"weights.safetensors has format version 3.*Upgrade"):
        load_classifier(tmp_path)


@pytest.mark.parametrize(
    ("upgrade", "known"),
    [
        (upgrades.upgrade_record, upgrades.RECORD_VERSION),
        (upgrades.upgrade_experiment, upgrades.EXPERIMENT_VERSION),
        (upgrades.upgrade_run, upgrades.RUN_VERSION),
        (lambda own, file: upgrades.upgrade_stamp(json.dumps(own), file), upgrades.STAMP_VERSION),
    ],
)
def test_a_present_file_stays_as_it_is_and_a_newer_one_is_refused(tmp_path, upgrade, known):
    assert upgrade({"format_version": known}, tmp_path) == {"format_version": known}
    with pytest.raises(InputError, match=f"format version {known + 1}.*Upgrade repdiff"):
        upgrade({"format_version": known + 1}, tmp_path)


def test_a_stamp_of_bare_names_lists_its_files_and_is_not_current(tmp_path):
    stamp = upgrades.upgrade_stamp("tables/a.csv\ntables/b.csv\n", tmp_path)
    assert (list(stamp["files"]), stamp["finished"]) == (["tables/a.csv", "tables/b.csv"], 0)
