"""`repdiff.diff` on torch modules: their blocks, their data, and language models' tokens."""

import copy
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.models.architectures.cifar_resnet import CifarResNet

X = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
Y = X[:, :3].argmax(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def mlp(depth=3, classes=3):
    blocks = (nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.Tanh()) for _ in range(depth))
    return nn.Sequential(*blocks, nn.Linear(6, classes, bias=False))


def perturbed(model, name, size=0.3):
    other = copy.deepcopy(model)
    for weight in other.get_submodule(name).parameters():
        weight += size * torch.randn_like(weight)
    return other


class Language(nn.Module):
    def __init__(self, words=11):
        super().__init__()
        self.words, self.head = nn.Embedding(words, 8), nn.Linear(8, words)
        self.blocks = nn.ModuleList(nn.GRU(8, 8, batch_first=True) for _ in range(2))

    def forward(self, input_ids):
        states = self.words(input_ids)
        for block in self.blocks:
            states = states + block(states)[0]
        return self.head(states)


def classifiers(old, new, data=X, **options):
    return repdiff.diff(old, new, data, kind="classifier", **options)


@pytest.mark.parametrize(
    ("build", "data", "kind", "blocks"),
    [
        (mlp, X, "classifier", ["0", "1", "2", "3"]),
        (
            lambda: CifarResNet(14, 3, 4),
            torch.rand(12, 3, 8, 8),
            "classifier",
            ["conv1", "bn1", *(f"layer{i}.{j}" for i in "123" for j in "01"), "linear"],
        ),
        (
            lambda: nn.Sequential(
                nn.Linear(6, 4),
                nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2),
            ),
            torch.randn(100, 3, 6),
            "embedding",
            ["0", "1.layers.0", "1.layers.1"],
        ),
        (
            Language,
            torch.randint(11, (20, 7)),
            "language",
            ["words", "blocks.0", "blocks.1"],
        ),
    ],
)
def test_first_drift_names_the_block_that_was_perturbed(build, data, kind, blocks):
    model = build()
    same = repdiff.diff(model, model, data, kind=kind)
    assert same.layers["layer_old"].unique().tolist() == [*blocks, "output"]
    assert same.first_drift is None
    assert not same.samples["change"].any()
    assert all(module.training for module in model.modules())
    for name in blocks[-3:]:
        assert (
            repdiff.diff(model, perturbed(model, name, 1e-3), data, kind=kind).first_drift == name
        )


def test_a_change_that_only_one_sample_meets_is_drift():
    model, ids = (
        nn.Sequential(nn.Embedding(3, 4), nn.Flatten(), nn.Linear(4, 2)),
        torch.zeros(5000, 1, dtype=int),
    )
    ids[::2], ids[77] = 1, 2
    other = copy.deepcopy(model)
    other[0].weight[2] *= 1.0002
    assert classifiers(model, other, ids).first_drift == "0"


def test_the_layers_values_are_those_of_their_outputs():
    new = perturbed(old := mlp().eval(), "1")
    table = classifiers(old, new, layers=["2", "0"]).layers.set_index(["layer_old", "measure"])
    a, b = old[:3](X), new[:3](X)
    assert table["layer_new"].tolist() == ["0", "0", "2", "2"]
    right = [
        1,
        0,
        repdiff.compare(a, b, "cka_debiased")["cka_debiased"],
        float((b - a).norm() / a.norm()),
    ]
    assert table["value"].tolist() == pytest.approx(right, rel=1e-5)


def test_models_of_different_depth_meet_in_all_pairs():
    found = classifiers(mlp(2), mlp(3))
    assert found.first_drift is None
    assert len(found.layers) == len(found.layers.groupby(["layer_old", "layer_new"])) == 4 * 5


def test_a_block_with_an_adapter_inside_is_still_that_block():
    old = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 3))
    new = copy.deepcopy(old)
    new[2] = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6), new[2])
    assert classifiers(old, new).first_drift == "2"


@pytest.mark.parametrize(
    "data",
    [
        lambda: DataLoader(TensorDataset(X, Y), 32, shuffle=True, drop_last=True),
        lambda: list(zip(X.split(50), Y.split(50), strict=True)),
        lambda: ({"x": x, "label": y} for x, y in zip(X.split(7), Y.split(7), strict=True)),
    ],
)
def test_a_loader_gives_its_samples_and_their_labels(data):
    new = perturbed(old := mlp().eval(), "2")
    right = repdiff.diff(old(X), new(X), labels=Y, kind="classifier")
    for sides in ((old, new), (old(X), new)):
        found = classifiers(*sides, data())
        pd.testing.assert_frame_equal(found.summary, right.summary, rtol=1e-4)
        assert found.samples["id"].equals(right.samples["id"])


def test_what_a_model_takes_as_its_second_input_is_no_label():
    class Chooser(nn.Module):
        def forward(self, x, column):
            return x[:, :3] + nn.functional.one_hot(column, 3)

    assert "label" not in classifiers(Chooser(), Chooser(), [(X, Y)]).samples


def test_a_frame_is_an_array_with_ids():
    frame = pd.DataFrame(X, pd.Index([f"row {n}" for n in range(200)], name="id"))
    new = perturbed(old := mlp(), "2")
    numbers = classifiers(old, new).samples["id"]
    assert classifiers(old, new, frame).samples["id"].tolist() == frame.index[numbers].tolist()


def test_batches_are_let_go_once_both_models_have_read_them():
    alive, most = [], []

    def batches():
        for part in X.split(4):
            most.append(sum(each() is not None for each in alive))
            alive.append(weakref.ref(batch := part.clone()))
            yield batch

    classifiers(mlp(), mlp(), batches())
    assert max(most) < 5


def test_a_loaders_ids_match_the_rows_of_a_table():
    new = perturbed(old := mlp().eval(), "2")
    loader = DataLoader(Subset(TensorDataset(X), rows := list(range(199, 50, -2))), 16)
    found = classifiers(old, new, loader, labels=pd.Series(Y, pd.Index(range(200), name="id")))
    assert found.samples["label"].tolist() == Y[found.samples["id"]].tolist()
    assert sorted(found.samples["id"]) == sorted(rows)


def test_a_model_that_changes_its_input_spoils_neither_the_other_nor_the_data():
    model, data = nn.Sequential(nn.LeakyReLU(inplace=True), nn.Linear(6, 3)), X.clone()
    assert classifiers(model, copy.deepcopy(model), [data]).first_drift is None
    assert torch.equal(data, X)


def test_a_model_runs_in_its_own_precision():
    old = mlp().eval()
    new = copy.deepcopy(old).bfloat16()
    found = classifiers(old, new, [X])
    right = repdiff.diff(old(X), new(X.bfloat16()).float(), kind="classifier").summary
    pd.testing.assert_frame_equal(found.summary, right, rtol=1e-3)
    assert found.first_drift == "0"


@pytest.fixture
def photos(tmp_path):
    """Each class is a colour, which the model reads off."""
    for at, name in enumerate(["amber", "beech", "cobalt"]):
        for split, count in (("train", 1), ("test", 4)):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for n in range(count):
                colour = tuple(200 * np.eye(3, dtype=int)[at] + n)
                Image.new("RGB", (9 + n, 9), colour).save(folder / f"{n}.png")
    return tmp_path / "photos"


def test_class_folders_are_labels_in_sorted_order_and_otherwise_slices(photos):
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    found = classifiers(model, model, photos, image_size=4, mean=[0.5] * 3, std=[0.1] * 3)
    assert found.summary.loc["accuracy_new", "value"] == 1
    assert found.samples["id"].tolist()[:2] == ["test/amber/0.png", "test/amber/1.png"]
    assert found.samples["new"].value_counts().to_dict() == {"amber": 4, "beech": 4, "cobalt": 4}
    wider = nn.Sequential(model, nn.Linear(3, 5))
    with pytest.warns(ReliabilityWarning, match="serve as slices"):
        found = classifiers(wider, wider, photos, image_size=4)
    assert "accuracy_new" not in found.summary.index
    assert found.slices["value"].tolist()[-3:] == ["amber", "beech", "cobalt"]
    with pytest.raises(InputError, match="differ in size"):
        classifiers(model, model, photos)


@pytest.mark.parametrize("side", ["right", "left", None])
def test_language_models_are_compared_on_every_real_token_that_has_a_next(side):
    new = perturbed(old := Language(), "blocks.1")
    lengths = torch.randint(1, 10, (40,)) if side else torch.full((40,), 9)
    ids, real = torch.randint(11, (40, 9)), torch.arange(9) < lengths[:, None]
    real = real.flip(1) if side == "left" else real
    texts = [row[mask] for row, mask in zip(ids, real, strict=True)]
    p, q = (torch.cat([model(text[None])[0, :-1] for text in texts]) for model in (old, new))
    y, groups = torch.cat([text[1:] for text in texts]), np.repeat(np.arange(40), lengths - 1)
    data = [
        {"input_ids": x, "attention_mask": m}
        for x, m in zip(ids.split(16), real.split(16), strict=True)
    ]
    found = repdiff.diff(old, new, data if side else ids, kind="language")
    right = repdiff.diff(p, q, labels=y, groups=groups, kind="classifier").summary
    pd.testing.assert_frame_equal(found.summary[: len(right)], right, rtol=1e-4)
    perplexities = [nn.functional.cross_entropy(x, y).exp().item() for x in (p, q)]
    assert found.summary["value"].tolist()[-2:] == pytest.approx(perplexities, rel=1e-5)
    assert len(found.samples) == 40


def test_no_batchs_logits_outlive_the_next():
    model, alive, most = Language(), [], []

    def note(module, args, logits):
        most.append(sum(each() is not None for each in alive))
        alive.append(weakref.ref(logits.untyped_storage()))

    model.head.register_forward_hook(note)
    repdiff.diff(model, model, torch.randint(11, (60, 5)).split(3), kind="language")
    assert max(most[-30:]) == 1


def test_language_models_of_different_vocabularies_are_compared_as_embeddings():
    found = repdiff.diff(Language(11), Language(13), torch.randint(11, (100, 6)), kind="language")
    assert (found.kind, *found.summary.index) == (
        "embedding",
        "mutual_knn",
        "cka_debiased",
        "cosine",
    )
    assert "The vocabularies differ" in repr(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"new": mlp(classes=4)}, r"old model \(Sequential\) has 3 classes"),
        ({"new": nn.Linear(5, 3)}, r"new model \(Linear\) failed on the data"),
        ({"new": len}, "not a torch.nn.Module"),
        ({"data": None}, "needs data="),
        ({"data": ["a text", None]}, "Row 1 of data is no text"),
        ({"data": [X], "rows": 5}, "cannot draw from a loader"),
        ({"data": DataLoader(X, 8), "labels": Y[1:]}, "has 199"),
        ({"labels": Y + 1}, "has the label 3"),
        ({"kind": None}, "do not say what they are"),
        ({"kind": "language", "labels": Y}, "each next token"),
        ({"layers": ["7"]}, "neither model has a layer '7'"),
        ({"new": mlp(1), "layers": "2"}, "has none of them"),
        ({"mean": 0.5}, "mean= and std= together"),
        ({"image_size": 0.5}, "image_size= must be"),
        ({"device": "abacus"}, "cannot use device"),
    ],
)
def test_a_mistake_is_refused_before_the_long_work(changes, message):
    model, seen = mlp(), []
    model.register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    with pytest.raises(InputError, match=message):
        repdiff.diff(**{"old": model, "new": mlp(), "data": X, "kind": "classifier"} | changes)
    assert sum(seen) < 20


def test_a_layer_that_overflows_is_named_with_its_model():
    torch.manual_seed(0)
    old, new = (nn.Sequential(nn.Linear(3, 3)) for _ in range(2))
    new[0].bias.data[0] = torch.inf
    with pytest.raises(InputError, match=r"the new model .*gives NaN or infinity"):
        repdiff.diff(old, new, torch.randn(20, 3), kind="classifier")
