from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.datasets.labelled import ImageSubset, LabelledSplit, write_labelled
from repdiff.models.spec import ModelSpec
from repdiff.pipeline.jobs.samples import open_samples, split_samples
from repdiff.pipeline.jobs.tasks import make_task, write_tasks
from repdiff.pipeline.studies.compare.layer_heads import fit_heads, warn_if_classes_unused
from repdiff.pipeline.studies.compare.layers import SCORES, open_split, with_arrays, write_layers
from repdiff.readers.opening import open_unchecked
from repdiff.readers.pooling import pooled_rows
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import SampleIndex
from repdiff.store.blocks import Block
from repdiff.store.features import write_blocks

FILES = type("Files", (dict,), {"__missing__": lambda _, name: Path(name)})()


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples_of(kind, path, train=None, test=None, first=False, **more):
    """Images and labels are split by their own classes. Other files have no task."""
    given = {"file": path, "member": ""}
    settings = {"kind": kind, "key": f"compare.{kind}", "store": path, "given": given}
    settings |= {"first": first, "rows": {"test": test}} | more
    if kind == "labels":
        np.save("first.npy", np.zeros((open_unchecked(path, path, "labels", None).count, 1)))
        settings.setdefault("features", {"file": "first.npy", "member": ""})
    if kind in ("dataset", "images", "labels"):
        settings["rows"]["train"] = train
        task = {"labels": given if kind == "labels" else None, "groups": None}
        settings["hold_out"] = {"share": 0.5, "task": task}
    whole = open_samples(settings, Path(), FILES)
    splits = split_samples(whole, settings, FILES)
    return SimpleNamespace(whole=whole, splits=splits, rows={k: x.rows for k, x in splits.items()})


def task_of(samples, labels=None, groups=None):
    given = {"name": "t", "labels": labels and {"file": labels, "member": ""}, "groups": groups}
    return make_task(given, samples.whole, samples.splits, None, FILES)


def inputs(samples, split):
    return [each for batch in samples.splits[split].batches(3) for each in batch.inputs]


def stored(samples, file, **arrays):
    arrays = arrays or {"features": None}
    spec = ModelSpec("m", "features", source={"arrays": arrays}, file=Path(file))
    write_layers(Path("out"), spec, list(arrays), samples.splits, "cpu", {})
    return open_split(Path("out"), "test", "m")


@pytest.fixture
def photos():
    """Twelve images of three classes. Each is as bright and as wide as its number."""
    for number in range(12):
        (folder := Path("photos", ["ant", "bee", "fly"][number // 4])).mkdir(
            exist_ok=True, parents=True
        )
        Image.new("L", (number + 1, 2), number).save(folder / f"im{number:02}.png")
    return samples_of("images", "photos")


def test_a_folder_is_split_within_each_class_and_keeps_its_sizes(photos):
    assert task_of(photos).labels["test"].tolist() == [0, 0, 1, 1, 2, 2]
    assert sorted([*photos.rows["train"], *photos.rows["test"]]) == list(range(12))
    assert [image.width - 1 for image in inputs(photos, "test")] == photos.rows["test"].tolist()


def test_labels_and_features_find_their_images_by_name(photos):
    table = pd.DataFrame({"id": [f"im{n:02}.png" for n in range(12)], "x": np.arange(12) / 4})[::-1]
    table.to_csv("f.csv", index=False)
    table.assign(x=[*"uv"] * 6).to_csv("y.csv", index=False)
    rows = photos.rows["test"]
    assert task_of(photos, "y.csv").labels["test"].tolist() == ((rows + 1) % 2).tolist()
    assert stored(photos, "f.csv")["features"].values[...].ravel().tolist() == (rows / 4).tolist()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([["ant"], ["bee"]], "groups miss 'fly'"),
        ([["ant", "fly"], ["bee", "fly"]], "groups repeat 'fly'"),
        ([["ant", "flie"], ["bee"]], "no sample has the label 'flie'"),
    ],
)
def test_groups_must_hold_each_label_once(photos, groups, message):
    with pytest.raises(InputError, match=f"compare.tasks.t: {message}"):
        task_of(photos, groups=groups)


@pytest.mark.parametrize(
    ("labels", "message"), [([1] * 12, "fewer than two"), ([0, 1] * 5, "has 10 rows and no ids")]
)
def test_labels_that_cannot_make_a_task_are_refused(photos, labels, message):
    np.save("y.npy", labels)
    with pytest.raises(InputError, match=message):
        task_of(photos, "y.npy")


def test_lines_of_text_are_read_as_people_save_them():
    texts = [f"é {number}\u2028, 'x'" for number in range(8)]
    Path("t.txt").write_bytes("\r\n\r\n".join(texts).encode("utf-8-sig"))
    samples = samples_of("text", "t.txt")
    assert inputs(samples, "test") == texts
    Path("t.txt").write_bytes("é\n".encode("latin1") * 8)
    with pytest.raises(InputError, match=r"compare\.text: t\.txt is not a file of UTF-8"):
        samples_of("text", "t.txt")


def test_bytes_are_images_with_their_channels_first_and_other_arrays_stay_as_they_are():
    values = np.random.default_rng(0).integers(256, size=(10, 5, 4, 3), dtype=np.uint8)
    for given, expected in ((values, values.transpose(0, 3, 1, 2)), (values / 2, values / 2)):
        np.save("x.npy", given)
        samples = samples_of("arrays", "x.npy")
        assert np.array_equal(inputs(samples, "test"), expected)


def test_a_data_set_gives_the_rows_of_the_other_studies_or_else_its_first():
    images = np.arange(60, dtype=np.uint8).reshape(60, 1, 1, 1)
    splits = [LabelledSplit(part, part.ravel() % 2) for part in (images[:40], images[40:])]
    write_labelled(Path("store"), splits, {})
    samples = samples_of("dataset", "store", 10, 12)
    for split, rows in (("train", 10), ("test", 12)):
        assert np.array_equal(
            inputs(samples, split), ImageSubset(Path("store"), split, rows).images()
        )
    assert samples_of("dataset", "store", 10, 5, True).rows["test"].tolist() == [40, 41, 42, 43, 44]


def test_the_arrays_of_one_file_are_its_layers():
    early, late = np.random.default_rng(0).normal(size=(2, 600, 3, 2))
    np.savez("f.npz", late=late[:, 0], early=early)
    np.save("x.npy", early)
    samples = samples_of("features", "x.npy")
    layers, rows = stored(samples, "f.npz", early="early", late="late"), samples.rows["test"]
    assert list(layers) == ["early", "late"]
    np.testing.assert_allclose(layers["early"].values[...], early[rows].mean(axis=1))
    np.testing.assert_allclose(layers["late"].values[...], late[rows, 0])


def test_the_rounding_of_a_printed_file_is_not_taken_for_rank():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 2))
    np.savetxt("f.csv", x @ random.normal(size=(2, 6)), fmt="%.5f", delimiter=",")
    samples = samples_of("features", "f.csv")
    features = stored(samples, "f.csv")["features"]
    assert repdiff.spectrum(features, x[samples.rows["test"]]).rank_a == 2


@pytest.mark.parametrize(
    ("classes", "accuracy"),
    [
        ([["fly"], ["bee"], ["ant"]], 4 / 6),
        ([["bee"], ["fly"], ["ant"]], 2 / 6),
        ([["ant", "bee"], ["fly"]], None),
        ([["0"], ["1"], ["2"]], None),
    ],
)
def test_own_outputs_count_where_their_classes_divide_the_tasks(photos, classes, accuracy):
    np.save("f.npy", np.random.default_rng(0).normal(size=(12, 2)))
    stored(photos, "f.npy")
    outputs = Block(photos.rows["test"], {"features": np.eye(len(classes))[[0] * 6]})
    write_blocks(Path("out", SCORES), [outputs], {}, named=False)
    write_tasks(
        Path("tasks"), photos.splits, [task_of(photos, groups=[["ant", "fly"], ["bee"]])], {}
    )
    scores = fit_heads(Path("heads"), "m", Path("out"), Path("tasks"), {}, classes, {})
    assert scores["t"]["own_accuracy"] == pytest.approx(accuracy)
    if accuracy is None:
        with pytest.warns(ReliabilityWarning, match="not those of any task"):
            warn_if_classes_unused("m", scores)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("all.npz", ["1", "0"]),
        ("one.npz", ["features"]),
        ("f.npy", ["features"]),
        ("f.csv", ["features"]),
        ("other.npz", ["1", "0"]),
    ],
)
def test_shared_layers_name_the_arrays_of_a_file_that_has_them_or_needs_a_name(file, expected):
    x = np.random.default_rng(0).normal(size=(6, 2))
    np.savez("all.npz", **dict.fromkeys("012", x))
    np.savez("one.npz", **{"1": x})
    np.savez("other.npz", a=x, b=x)
    np.save("f.npy", x)
    pd.DataFrame(x).to_csv("f.csv", index_label="id")
    spec = ModelSpec("m", "features", source={"arrays": {"features": ""}}, file=Path(file))
    spec, layers = with_arrays(spec, ["features"], ["1", "0"])
    assert list(layers) == list(spec.source["arrays"]) == expected


def test_the_record_says_what_was_taken_from_a_file_of_tokens():
    np.savez("f.npz", late=(tokens := np.random.default_rng(0).normal(size=(6, 3, 2)).astype("f2")))
    spec = ModelSpec(
        "m", "features", source={"arrays": {"late": "late"}}, file=Path("f.npz"), pool="last"
    )
    samples = {"test": Dataset.of(SampleIndex("f", 6))}
    facts = write_layers(Path("out"), spec, ["late"], samples, "cpu", {})
    np.testing.assert_array_equal(
        open_split(Path("out"), "test", "m")["late"].values, tokens[:, -1]
    )
    said = facts["taken"]["late"]
    assert (said["shape"], said["pooling"], said["precision"]) == ("3 × 2", "last", "float16")


def test_a_token_that_is_asked_of_a_layer_without_tokens_is_refused():
    np.save("x.npy", np.random.default_rng(0).normal(size=(10, 3)))
    spec = ModelSpec("m", "function", "torch.nn:Tanh", pool="cls")
    with pytest.raises(InputError, match=r"models\.m: pool: cls changes nothing"):
        write_layers(Path("out"), spec, ["output"], samples_of("arrays", "x.npy").splits, "cpu", {})


def test_the_last_token_is_the_last_real_one_wherever_the_padding_is():
    tokens, mask = np.arange(9.0).reshape(3, 3, 1), np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]])
    assert pooled_rows("x", tokens, 0, None, "last", mask).read(0, 3).ravel().tolist() == [1, 5, 6]
    with pytest.raises(InputError, match="no last token"):
        pooled_rows("x", tokens[..., None], 0, None, "last")


@pytest.mark.parametrize("mark", [-1, np.nan])
def test_the_studys_heads_leave_out_samples_without_a_label(mark):
    x = np.random.default_rng(0).normal(size=(200, 4))
    y, known = x[:, :3].argmax(axis=1), x[:, 3] < 0.5
    np.save("f.npy", x)
    np.save("y.npy", np.where(known, y, mark))
    samples = samples_of("labels", "y.npy")
    stored(samples, "f.npy")
    with pytest.warns(ReliabilityWarning, match=f"no label in {np.sum(~known)} of"):
        task = task_of(samples, "y.npy")
    assert task.groups == [["0"], ["1"], ["2"]]
    write_tasks(Path("tasks"), samples.splits, [task], {})
    scores = fit_heads(Path("heads"), "m", Path("out"), Path("tasks"), {}, None, {})
    kept = (rows[known[rows]] for rows in (samples.rows["train"], samples.rows["test"]))
    expected = repdiff.transfer(*((x[rows], x[rows], y[rows]) for rows in kept))
    assert scores["t"]["layers"]["features"]["accuracy"] == expected.accuracy_a


def test_a_folder_of_unlabelled_images_is_not_silently_a_class(photos):
    Path("photos/fly").rename("photos/unknown")
    with pytest.warns(ReliabilityWarning, match="'unknown' in 4 row"):
        task_of(samples_of("images", "photos"))


def test_the_study_keeps_each_group_on_one_side_and_in_one_half():
    x, ids = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) % 40
    np.save("f.npy", x)
    np.save("y.npy", y := x[:, :3].argmax(axis=1))
    pd.DataFrame({"id": range(200), "patient": ids})[::-1].to_csv("g.csv", index=False)
    samples = samples_of("labels", "y.npy", groups={"file": "g.csv", "member": ""})
    train, test = samples.rows["train"], samples.rows["test"]
    assert (len(test), set(ids[train]) & set(ids[test])) == (100, set())
    stored(samples, "f.npy")
    write_tasks(Path("tasks"), samples.splits, [task_of(samples, "y.npy")], {})
    scores = fit_heads(Path("heads"), "m", Path("out"), Path("tasks"), {}, None, {})
    parts = ((x[rows], x[rows], y[rows]) for rows in (train, test))
    expected = repdiff.transfer(*parts, floor=True, groups=(ids[train], ids[test]))
    assert scores["t"]["layers"]["features"]["floor"] == expected.floor_a["td_cls"]
