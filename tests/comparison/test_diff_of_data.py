"""What `diff` makes of data, and of the labels, groups and slices that go with them."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from torch.utils import data as loaders

import repdiff
from repdiff.errors import InputError, ReliabilityWarning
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


ORDER = RNG.permutation(120)
X = torch.tensor(OLD)
SHUFFLED = pd.DataFrame({"y": Y, "text": [f"text {i}" for i in range(120)]}).iloc[ORDER]


@pytest.mark.parametrize("data", [None, SHUFFLED["text"].tolist(), SHUFFLED["text"], X[ORDER]])
def test_lists_that_were_taken_from_a_shuffled_frame_follow_its_order(data):
    found = diff(OLD[ORDER], NEW[ORDER], data, SHUFFLED["y"], slices=SHUFFLED[["y"]])
    assert accuracy(found) == pytest.approx(ACCURACY)
    by_slice = found.slices.set_index("slice")["disagreement"]
    assert by_slice["y"].tolist() == by_slice["class"].tolist()


@pytest.mark.parametrize("data", [None, pd.Series(SHUFFLED["text"].tolist())])
def test_a_default_index_beside_a_shuffled_one_is_refused(data):
    old = OLD if data is not None else pd.DataFrame(OLD)
    with pytest.raises(InputError, match="sort_index"):
        diff(old, NEW, data, SHUFFLED["y"])


@pytest.mark.parametrize("data", [None, X])
def test_a_file_of_shuffled_row_numbers_needs_a_word_beside_arrays(tmp_path, data):
    SHUFFLED["y"].to_csv(path := tmp_path / "y.csv")
    with pytest.raises(InputError, match="by number or by position"):
        diff(OLD[ORDER], NEW[ORDER], data, path)
    found = diff(OLD[ORDER], NEW[ORDER], data, f"{path}:id=none")
    assert accuracy(found) == pytest.approx(ACCURACY)


def test_no_route_pairs_rows_without_ids_with_either_of_two_orders():
    names = [f"img_{i}" for i in range(120)]
    old, new = pd.DataFrame(softmax(OLD, 1), names), pd.DataFrame(softmax(NEW, 1), names)
    y, moved = pd.Series(Y, names), new.iloc[ORDER]
    for call in (
        lambda: diff(old, moved, labels=Y),
        lambda: diff(old, moved, data=names),
        lambda: diff(old, NEW, labels=y.iloc[ORDER]),
        lambda: diff(old, new, labels=y.iloc[ORDER], groups=np.arange(120) // 3),
        lambda: repdiff.compare_predictions(old, moved, Y),
        lambda: repdiff.transfer(train=(old, moved, Y), test=(old, new, Y)),
    ):
        with pytest.raises(InputError, match="does not name its rows"):
            call()
    with pytest.warns(ReliabilityWarning, match="c does not name its rows"):
        table = repdiff.compare_all({"a": old, "b": moved, "c": NEW}, "cka")
    assert table["error"].notna().tolist() == [False, True, True]
    assert accuracy(diff(old, moved, labels=y)) == accuracy(diff(old, new, labels=Y))


def test_saved_outputs_could_follow_a_folder_or_its_table_of_labels(tmp_path):
    names = [f"{i:03}.png" for i in range(120)]
    for shade, name in enumerate(names):
        Image.new("L", (1, 1), shade).save(tmp_path / name)
    y = pd.Series(Y, names)
    assert accuracy(diff(OLD, NEW, tmp_path, y)) == pytest.approx(ACCURACY)
    with pytest.raises(InputError, match="old does not name its rows"):
        diff(OLD[ORDER], NEW[ORDER], tmp_path, y.iloc[ORDER])


class Buckets:
    """A batch sampler that shuffles."""

    def __iter__(self):
        return iter(torch.randperm(120).split(32))


class Stream(loaders.IterableDataset):
    def __iter__(self):
        return iter(X)


@pytest.mark.parametrize(
    "loader",
    [
        lambda: loaders.DataLoader(X, 32, sampler=loaders.WeightedRandomSampler(Y + 1.0, 50)),
        lambda: loaders.DataLoader(X, 32, sampler=loaders.RandomSampler(X, True, 200)),
        lambda: loaders.DataLoader(X, 32, sampler=loaders.DistributedSampler(X, 7, 1)),
        lambda: loaders.DataLoader(X, batch_sampler=Buckets()),
        lambda: loaders.DataLoader(Stream(), 32, drop_last=True),
    ],
)
def test_a_loader_that_draws_or_drops_gives_each_sample_its_own_label(loader):
    found = diff(Echo(), NEW, loader(), Y)
    assert found.samples[["id", "old", "label"]].equals(
        diff(OLD, NEW, labels=Y).samples[["id", "old", "label"]]
    )


@pytest.mark.parametrize("form", [list, np.array, torch.tensor, iter])
def test_a_fixed_sampler_is_read_in_its_own_order(form):
    rows = ORDER[:50].tolist()
    found = diff(Echo(), Echo(), loaders.DataLoader(X, 32, sampler=form(rows)), Y[rows])
    samples = found.samples.set_index("id").loc[rows]
    assert samples["label"].tolist() == Y[rows].tolist()
    assert samples["old"].tolist() == OLD[rows].argmax(1).tolist()


@pytest.mark.parametrize("sampler", [ORDER.tolist(), loaders.SubsetRandomSampler(ORDER[:50])])
def test_labels_that_may_follow_the_sampler_or_the_data_set_need_ids(sampler):
    loader, rows = loaders.DataLoader(X, 32, sampler=sampler), list(sampler)
    with pytest.raises(InputError, match="its sampler"):
        diff(Echo(), Echo(), loader, Y[rows])
    found = diff(Echo(), Echo(), loader, pd.Series(Y[rows], rows))
    assert accuracy(found) == pytest.approx((OLD.argmax(1) == Y)[rows].mean())


def test_a_loader_that_cannot_be_kept_from_dropping_is_refused():
    batches = loaders.BatchSampler(loaders.SequentialSampler(X), 32, drop_last=True)
    with pytest.raises(InputError, match="drop_last=False"):
        diff(Echo(), Echo(), loaders.DataLoader(X, None, sampler=batches))
