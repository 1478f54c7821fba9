from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from repdiff import InputError
from repdiff.samples.metadata import open_classes, open_metadata
from repdiff.samples.opening import choose_samples, holds_batches, open_dataset

TEXTS = pd.Series(["one", "two", "three", "four"], index=[*"wxyz"])


def test_a_subset_keeps_each_sample_with_its_id_input_label_group_and_slices():
    about = pd.DataFrame({"y": [3, 2, 1, 0], "g": [*"qqpp"], "site": [*"dcba"]}, index=[*"zyxw"])
    metadata = open_metadata(about["g"], about[["site"]], 4)
    data = replace(metadata, labels=open_classes(about["y"], "y", 4)).attach_to(open_dataset(TEXTS))
    part = data.subset(np.array([3, 0, 2])).subset(np.array([0, 1]))
    assert (part.rows.tolist(), part.ids.tolist()) == ([3, 0], ["z", "w"])
    assert (part.labels.tolist(), part.groups.tolist()) == ([3, 0], ["q", "p"])
    assert list(part.slices["site"]) == ["d", "a"]
    assert part.inputs([1]) == ["one"]
    batches = [(batch.inputs, batch.rows.tolist()) for batch in part.batches(1)]
    assert batches == [(["four"], [0]), (["one"], [1])]


def test_class_folders_are_not_the_users_labels_and_only_test_images_are_chosen(tmp_path):
    for name in ("train/ant/0.png", "train/bee/1.png", "test/ant/2.png", "test/bee/3.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("L", (1, 1)).save(tmp_path / name)
    data = choose_samples(open_dataset(tmp_path), None)
    assert data.ids.tolist() == ["test/ant/2.png", "test/bee/3.png"]
    assert (data.classes.tolist(), data.labels) == (["ant", "bee"], None)
    with pytest.raises(InputError, match="gives 1 sample"):
        choose_samples(replace(data, is_test=np.array([True, False])), None)


def test_texts_that_are_their_own_ids_go_by_their_rows():
    assert open_dataset(TEXTS.set_axis(TEXTS)).ids.tolist() == [0, 1, 2, 3]


def test_only_loaders_and_lists_of_batches_need_a_stream():
    assert all(map(holds_batches, ([np.eye(2)], [["a", "b", "c"]], iter(["a"]))))
    assert not any(map(holds_batches, ("a.txt", np.eye(2), ["a"], TEXTS, pd.DataFrame([1]))))
