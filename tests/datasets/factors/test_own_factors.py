import re
from pathlib import Path

import factor_files
import numpy as np
import pandas as pd
import pytest
from own_data import save_image

from repdiff import InputError, ReliabilityWarning
from repdiff.datasets.factors.own import prepare
from repdiff.datasets.factors.store import SPLITS, STORE, load_split
from repdiff.models.spec import ModelSpec
from repdiff.pipeline.jobs.representations.own_features import encode
from repdiff.pipeline.jobs.representations.request import EncodeRequest
from repdiff.pipeline.studies.capacity.probing import load_problem
from repdiff.probes.compactness import compactness
from repdiff.probes.least_squares import regress

FIT = {"size": None, "resize": "crop", "channels": None}
SHARES = (0.5, 0.25, 0.25)
LEVELS = np.random.default_rng(0).permutation(40)
NAMES = [f"img{level}.png" for level in LEVELS]
TABLE = pd.DataFrame({"id": NAMES, "mass": LEVELS**2 / 7, "kind": np.where(LEVELS % 2, "b", "a")})


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(table=TABLE, categorical=(), **given):
    table.to_csv("factors.csv", index=False)
    if given:
        for level in LEVELS:
            save_image(Path("p", f"img{level}.png"), int(level))
    prepare({"factors": "factors.csv", **given}, Path(), {}, FIT, categorical, None, SHARES)
    return Path(STORE)


def problem(store, file, table=None):
    model = ModelSpec("mine", "features", source={"arrays": {"features": ""}}, file=Path(file))
    encode(
        EncodeRequest(store, {"model": model, "layer": "features"}, 0, None, "cpu", Path("out"), {})
    )
    return load_problem(Path("out"), store, accuracy=True, table=table)


def test_images_meet_their_factors_by_name_and_values_keep_their_spacing():
    store = stored(images="p")
    for name in SPLITS:
        split = load_split(store, name)
        levels = split.images[:, 0, 0, 0].astype(int)
        assert np.allclose(split.targets, np.stack([levels**2 / 39**2, levels % 2], axis=1))
    assert (split.names, split.categorical) == (("mass", "kind"), (False, True))


@pytest.mark.parametrize("given", [{}, {"images": "p"}])
def test_a_feature_file_meets_the_factors_by_id(given):
    features = pd.DataFrame({"id": NAMES, "f": LEVELS**2 / 39**2, "g": 0.5})
    features.sample(frac=1, random_state=1).to_csv("features.csv", index=False)
    found = problem(stored(**given), "features.csv")
    for split in (found.train, found.validation, found.test):
        assert np.allclose(split.features[:, 0], split.factors[:, 0])
    assert len(found.classes[1]) == 2


def test_stored_text_is_probed_in_no_order_and_numbered_classes_keep_theirs():
    table = TABLE.assign(kind=np.array(["low", "medium", "high"])[LEVELS % 3], level=LEVELS % 4)
    np.save("features.npy", np.eye(3)[LEVELS % 3])
    found = problem(stored(table, categorical=["kind", "level"]), "features.npy", "factors.csv")
    assert found.indicators == {1: 3}
    rows = compactness(found, [0], {"r2_kept": 0.99}).set_index("measure")["value"]
    assert regress(found, [0]).test[1] == pytest.approx(1)
    assert rows["components_r2"] == pytest.approx(regress(found, [0]).test.mean())


def test_features_without_ids_follow_the_factors_unless_images_have_another_order():
    np.save("features.npy", LEVELS**2 / 39**2)
    test = problem(stored(), "features.npy").test
    assert np.allclose(test.features[:, 0], test.factors[:, 0])
    Path(STORE).rename("earlier")
    with pytest.raises(InputError, match="does not name its rows"):
        problem(stored(images="p"), "features.npy")


def test_a_feature_file_meets_a_built_in_data_set_by_its_row_numbers():
    store = Path("sprites-key", STORE)
    factor_files.prepare("sprites", store.parent, store, 60, SHARES)
    ids = np.concatenate([load_split(store, name).sample_ids for name in SPLITS])[::-1]
    np.save("drawn.npy", ids % 32 / 31)
    with pytest.raises(InputError, match="has 60 rows and no ids, and sprites has 737,280"):
        problem(store, "drawn.npy")
    np.savez("named.npz", features=ids % 32 / 31, ids=ids)
    train = problem(store, "named.npz").train
    assert np.allclose(train.features[:, 0], train.factors[:, -1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"table": TABLE.assign(mass=1.5)}, "the factor 'mass' of factors.csv is constant"),
        ({"table": TABLE.assign(mean=LEVELS / 3)}, "none the name 'mean'"),
        ({"categorical": ["knd"]}, "Did you mean 'kind'?"),
        ({"categorical": ["mass"]}, "takes 40 values on 40 rows"),
        (
            {"table": TABLE[1:], "images": "p"},
            f"no row for 1 of the samples of p, such as '{NAMES[0]}'",
        ),
        ({"table": TABLE.drop(columns="id"), "images": "p"}, "does not name its rows"),
    ],
)
def test_a_fault_of_the_factors_is_named(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        stored(**given)


def test_a_factors_mark_for_no_label_gets_a_warning():
    with pytest.warns(ReliabilityWarning, match="'kind' of factors.csv has -1"):
        stored(TABLE.assign(kind=LEVELS % 4 - 1), ["kind"])
