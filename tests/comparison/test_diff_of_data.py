"""What `diff` makes of data, and of the labels, groups and slices that go with them."""

import numpy as np
import pandas as pd
import pytest
import torch

import repdiff
from repdiff.errors import InputError
from repdiff.readers.labels import open_label_values

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 120)
OLD = RNG.normal(size=(120, 3)) + 2 * np.eye(3)[Y]
NEW = OLD + RNG.normal(size=OLD.shape)
ACCURACY = (OLD.argmax(1) == Y).mean()


class Echo(torch.nn.Module):
    """Its scores are its input. It notes the sizes of its batches."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def forward(self, x):
        self.sizes.append(len(x))
        return x + 0


def diff(*given, **more):
    return repdiff.diff(*given, kind="classifier", **more)


def accuracy(found):
    return found.summary.loc["accuracy_old", "value"]


def test_no_batch_is_larger_than_batch_size():
    model = Echo()
    assert accuracy(diff(model, Echo(), OLD, Y, batch_size=7)) == pytest.approx(ACCURACY)
    assert max(model.sizes) == 7


@pytest.mark.parametrize(
    ("given", "size", "cause"),
    [
        ((Echo(), Echo(), OLD), 0, "batch_size must be"),
        ((Echo(), Echo(), [torch.tensor(OLD)]), 8, "loader's own"),
        ((OLD, NEW), 8, "not to saved outputs"),
    ],
)
def test_a_batch_size_that_cannot_apply_is_refused(given, size, cause):
    with pytest.raises(InputError, match=cause):
        diff(*given, batch_size=size)


def test_one_dictionary_of_tensors_holds_samples_with_their_labels():
    batch = {"x": torch.tensor(OLD), "labels": Y.tolist()}
    assert accuracy(diff(Echo(), Echo(), batch)) == pytest.approx(ACCURACY)
    assert len(diff(Echo(), Echo(), batch, rows=30).samples) == 30
    with pytest.raises(InputError, match="padding=True"):
        diff(Echo(), Echo(), {"input_ids": [[1, 2], [3]]})


def test_labels_that_are_no_classes_keep_their_values(tmp_path):
    frame = pd.DataFrame({"width": [-1, 0.5, np.nan], "height": [-100, 2, 3]})
    frame.to_csv(tmp_path / "y.csv", index=False)
    for given in (frame, tmp_path / "y.csv"):
        found = open_label_values(given, "labels", 3)
        assert found.columns == ("width", "height")
        np.testing.assert_array_equal(found.values, frame)
    tags = [["O", "B-PER"], ["O"], []]
    pd.DataFrame({"tags": tags}).to_json(tmp_path / "y.jsonl", orient="records", lines=True)
    for given in (tags, f"{tmp_path / 'y.jsonl'}:tags"):
        assert list(map(list, open_label_values(given, "labels", 3).values)) == tags
