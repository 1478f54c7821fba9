import io
import re

import numpy as np
import pytest
import torch
import zarr
from projects import ROOT
from torch import nn
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    TensorDataset,
    WeightedRandomSampler,
    random_split,
)

import repdiff
from repdiff import InputError
from repdiff.models.model import number_batches, read_blocks
from repdiff.models.network import wrap_module
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.store import features, zarrs


@pytest.fixture
def extract(tmp_path):
    paths = (tmp_path / f"{number} é'.zarr" for number in range(100))
    return lambda *given, **options: repdiff.extract(*given, out=next(paths), **options)


@pytest.fixture
def x():
    return torch.randn(81, 3, 6, 6, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def net():
    torch.manual_seed(0)
    body = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout()]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(64, 2)).eval().requires_grad_(False)


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 4)

    def forward(self, input_ids, attention_mask=None):
        return {"states": self.embedding(input_ids), "mask": attention_mask}


def ids_of(array):
    return list(open_input(array, "stored", "features").ids)


def test_a_layer_keeps_its_negative_values_before_an_in_place_relu(extract, net, x):
    found = extract(net, x.split(32), ["1", "2"], pool=None)
    np.testing.assert_allclose(found["1"][:], net[:2](x), atol=1e-6)
    assert found["1"][:].min() < 0 == found["2"][:].min()


@pytest.mark.parametrize("size", [1, 40, 79, 500])
def test_any_batch_size_gives_the_same_values(extract, net, x, size):
    squeezing = extract(net, x.split(size), "output", forward=lambda m, b: m(b).squeeze())
    np.testing.assert_allclose(squeezing["output"][:], net(x), atol=1e-6)


def test_a_layer_that_squeezes_away_a_last_batch_of_one_keeps_its_row(extract):
    class Squeezing(nn.Module):
        def forward(self, x):
            return x.squeeze()

    x = torch.rand(5, 3, 1, 1)
    assert np.array_equal(extract(Squeezing(), x.split(2), "output")["output"][:], x[:, :, 0, 0])


def test_a_shuffling_loader_that_drops_samples_gives_every_row_in_order(extract, net, x):
    loader = DataLoader(TensorDataset(x, torch.zeros(81)), 16, shuffle=True, drop_last=True)
    found = extract(net, loader, ["output"])["output"]
    np.testing.assert_allclose(found[:], net(x), atol=1e-6)
    assert ids_of(found) == list(range(81))


@pytest.mark.parametrize("name", [int, "image {}".format])
def test_rows_in_another_order_are_aligned_by_their_ids(extract, net, x, name):
    samples = [{"image": image, "label": 0, "id": name(i)} for i, image in enumerate(x)]
    a, b = (extract(net, DataLoader(s, 16), ["0"])["0"] for s in (samples, samples[::-1]))
    assert not np.allclose(a[:], b[:])
    assert repdiff.compare(a, b) == pytest.approx({"cka": 1, "cca_r2": 1})


def test_a_batch_sampler_of_ones_own_keeps_its_batches_and_gives_their_ids(extract, net, x):
    found = extract(net, DataLoader(x, batch_sampler=[[5, 2], [7]]), "output")["output"]
    assert ids_of(found) == [5, 2, 7]
    np.testing.assert_allclose(found[:], net(x[[5, 2, 7]]), atol=1e-6)


def test_two_random_splits_do_not_pass_for_the_same_samples(extract, net, x):
    halves = random_split(TensorDataset(x[:80]), [40, 40])
    a, b = (extract(net, DataLoader(half, 16), "output")["output"] for half in halves)
    with pytest.raises(InputError, match="is missing from"):
        repdiff.compare(a, b)


def test_a_shuffle_that_cannot_be_seen_is_refused_unless_batches_have_ids(extract, net, x):
    class Own(DataLoader):
        def __iter__(self):
            yield from super().__iter__()

    data = TensorDataset(x, torch.arange(81))
    with pytest.raises(InputError, match="may shuffle"):
        extract(net, Own(data, 16, shuffle=True), "0")
    assert ids_of(extract(net, Own(data, 16), "0")["0"]) == list(range(81))
    found = extract(net, Own(data, 16, shuffle=True), "output", ids=1)["output"]
    np.testing.assert_allclose(found[:], net(x[ids_of(found)]), atol=1e-6)


def test_a_stream_that_starts_otherwise_each_time_is_refused(extract, net, x):
    class Stream(IterableDataset):
        def __init__(self, order):
            self.order = order

        def __iter__(self):
            return iter(x[self.order(81)])

    with pytest.raises(InputError, match="may shuffle"):
        extract(net, DataLoader(Stream(torch.randperm), 16), "0")
    found = extract(net, DataLoader(Stream(torch.arange), 16), "output")["output"]
    np.testing.assert_allclose(found[:], net(x), atol=1e-6)


def test_a_model_can_take_the_whole_dictionary(extract):
    class Adding(nn.Module):
        def forward(self, batch):
            return batch["left"] + batch["right"]

    batch = {"left": torch.ones(2, 1), "right": torch.ones(2, 1)}
    assert extract(Adding(), [batch], "output")["output"][:].tolist() == [[2], [2]]


@pytest.mark.parametrize("key", ["pad_mask", "keep_mask"])
def test_a_mask_of_padding_that_is_not_used_is_refused_though_the_first_batch_has_none(
    extract, key
):
    real = torch.tensor([[1, 1, 0], [1, 1, 1]])
    batches = [{"x": torch.rand(2, 3, 4) * x[..., None], key: x} for x in (real * 0 + 1, real)]
    with pytest.raises(InputError, match=f"pass mask='{key}'"):
        extract(nn.Identity(), batches, "output")
    found = extract(nn.Identity(), batches, "output", mask=key)["output"]
    np.testing.assert_allclose(found[2], batches[1]["x"][0, :2].mean(0), atol=1e-6)


def test_tokens_that_were_stored_with_padding_are_not_pooled_without_their_mask(extract):
    x, real = torch.rand(20, 3, 4), torch.arange(3) < torch.arange(20)[:, None] % 3 + 1
    batches = [{"x": x, "attention_mask": real}]
    stored = extract(nn.Identity(), batches, "output", pool=None)["output"]
    with pytest.raises(InputError, match="zeros for its padding"):
        repdiff.compare(stored, x, "cka_debiased")
    assert repdiff.compare(stored, x, "cka_debiased", mask=real)["cka_debiased"] == pytest.approx(1)


def test_a_sampler_that_draws_with_replacement_gives_each_sample_once(extract, net, x):
    found = extract(net, DataLoader(x, 50, sampler=WeightedRandomSampler([1] * 81, 99)), "0")
    assert ids_of(found["0"]) == list(range(81))
    with pytest.raises(InputError, match="more than once"):
        extract(net, DataLoader(x, 50, sampler=[0, 1, 1]), "0")


def test_a_misspelt_layer_gets_the_nearest_names(extract):
    with pytest.raises(InputError, match="nearest names are 'embedding'"):
        extract(Tokens(), [torch.ones(2, 3).long()], ["embeding"])


@pytest.mark.parametrize("fails", [None, "in the model", "in the store"])
def test_a_model_in_training_mode_is_evaluated_and_left_as_it_was(extract, net, x, fails):
    expected = net(x)
    net.train()[3].eval()
    modes = [module.training for module in net.modules()]
    if fails:
        second = x[:, :2] if fails == "in the model" else x * torch.nan
        with pytest.raises((RuntimeError, InputError), match=r"channels|NaN") as caught:
            extract(net, [x, second], ["1", "penultimate"])
        # A traceback that someone holds keeps the frames of an unfinished stream alive.
        assert caught.tb is not None
    else:
        np.testing.assert_allclose(extract(net, [x], "output")["output"][:], expected, atol=1e-6)
    assert [module.training for module in net.modules()] == modes
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in net.modules())
    assert net[1].num_batches_tracked == 0


def test_half_precision_and_autocast_still_give_true_float32(extract, net, x):
    expected = net.bfloat16().float()(x)
    with torch.autocast("cpu"):
        found = extract(net.bfloat16(), x.double().split(50), "output")["output"]
    np.testing.assert_allclose(found[:], expected, atol=1e-6)
    assert (found.dtype, net[0].weight.dtype) == (np.float32, torch.bfloat16)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_gives_the_values_of_the_cpu(extract, net, x):
    found = extract(net, [x], "output", device="cuda")["output"]
    np.testing.assert_allclose(found[:], net(x), atol=1e-5)


def test_of_a_tuple_the_first_tensor_is_taken_unless_another_is_named(extract):
    model, x = nn.GRU(3, 4).requires_grad_(False), torch.rand(6, 5, 3)
    states, last = model(x.transpose(0, 1))
    options = {"forward": lambda model, batch: model(batch.transpose(0, 1))}
    found = extract(model, [x], ["output:tnd", "output[1]:tnd"], **options)
    np.testing.assert_allclose(found["output:tnd"][:], states.mean(0), atol=1e-6)
    np.testing.assert_allclose(found["output[1]:tnd"][:], last[0], atol=1e-6)
    unflagged = extract(model, [x], "output", **options)["output"]
    np.testing.assert_allclose(unflagged[:], states.mean(0), atol=1e-6)


def test_a_layer_that_runs_twice_must_be_told_apart(extract):
    twice, x = nn.Linear(3, 3).requires_grad_(False), torch.rand(4, 3)
    model = nn.Sequential(twice, twice)
    with pytest.raises(InputError, match="'0@1' to '0@2'"):
        extract(model, [x], "0")
    assert list(repdiff.list_layers(model, [x])["layer"]) == ["0@1", "0@2", "output"]
    found = extract(model, [x], ["0@1", "0@2"])
    np.testing.assert_allclose([found["0@1"][:], found["0@2"][:]], [twice(x), model(x)])


def test_penultimate_is_the_input_of_the_linear_layer_that_runs_last(extract):
    class HeadFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body, self.unused = nn.Linear(5, 2), nn.Linear(3, 5), nn.Linear(1, 1)

        def forward(self, x):
            return self.head(self.body(x))

    found = extract(HeadFirst(), [torch.rand(4, 3)], ["body", "penultimate", "head:input"])
    assert np.array_equal(found["body"][:], found["penultimate"][:])
    assert np.array_equal(found["body"][:], found["head:input"][:])
    with pytest.raises(InputError, match="unused did not run"):
        extract(HeadFirst(), [torch.rand(4, 3)], "unused")


def test_looking_for_the_last_layer_does_not_feed_a_model_its_own_edit_of_the_input(extract):
    class Doubling(nn.Sequential):
        def forward(self, x):
            return super().forward(x.mul_(2))

    found = extract(Doubling(nn.Linear(1, 1)), [torch.ones(1, 1), torch.ones(1, 1)], "penultimate")
    assert found["penultimate"][:].tolist() == [[2], [2]]


def test_two_models_can_take_turns_and_leave_torch_as_it_was(net, x):
    batches = list(number_batches(x.split(50), np.arange(81)))
    models = net, nn.Sequential(nn.Flatten(), nn.Dropout())
    streams = [read_blocks(wrap_module(model), batches, ["output"]) for model in models]
    for (inputs, rows), a, b in zip(batches, *streams, strict=True):
        assert torch.is_grad_enabled()
        np.testing.assert_equal((a.ids, b.ids), (rows, rows))
        np.testing.assert_allclose(a.layers["output"], net(inputs), atol=1e-6)
        np.testing.assert_array_equal(b.layers["output"], inputs.flatten(1))
    assert models[1].training


def test_a_star_means_the_blocks_and_not_their_parts(extract, net, x):
    assert list(extract(nn.Sequential(net[:3], net[3:]), [x], "*")) == ["0", "1"]


def test_layers_are_listed_with_their_shapes(net, x):
    assert list(repdiff.list_layers(net)["layer"]) == [*"012345", "output"]
    assert repdiff.list_layers(net, [(x, 0)])["shape"].tolist()[3:6] == [(4, 4, 4), (64,), (2,)]


@pytest.mark.filterwarnings("ignore:.*class token:repdiff.ReliabilityWarning")
@pytest.mark.parametrize("pool", ["mean", "cls", "last", "flatten", "positions"])
def test_pooling_ignores_padding_as_compare_does(extract, pool):
    model, tokens = Tokens().requires_grad_(False), torch.randint(9, (4, 3))
    mask = torch.tensor([[1, 1, 1], [1, 0, 0], [0, 1, 1], [1, 1, 0]])
    tokens[range(4), mask.argmax(1)] = 0
    rows = pooled_rows("x", model.embedding(tokens).numpy(), 0, pool=pool, mask=mask.numpy())
    batches = {
        None: [{"input_ids": tokens, "attention_mask": mask, "labels": 0}],
        1: [(tokens[:3], mask[:3], 0), (tokens[3:], mask[3:], 0)],
    }
    for place, loader in batches.items():
        found = extract(model, loader, "output", pool=pool, mask=place)["output"]
        np.testing.assert_allclose(found[:], rows.read(0, rows.count), atol=1e-6)


@pytest.mark.parametrize("pool", ["mean", "flatten", "positions"])
def test_maps_are_pooled_as_compare_does(extract, net, x, pool):
    rows = pooled_rows("x", net[0](x).numpy(), 0, pool=pool)
    found = extract(net, x.split(50), "0", pool=pool)["0"]
    np.testing.assert_allclose(found[:], rows.read(0, rows.count), atol=1e-6)


def test_torchs_own_transformer_gives_the_same_rows_however_they_are_padded(extract):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 1), torch.rand(2, 5, 4)
    mask = (torch.arange(5) < 3).expand(2, 5)
    options = {"mask": 1, "forward": lambda m, b: m(b[0], src_key_padding_mask=~b[1])}
    padded = extract(model, [(x, mask)], "layers.0", **options)["layers.0"]
    bare = extract(model, [x[:, :3]], "layers.0")["layers.0"]
    np.testing.assert_allclose(padded[:], bare[:], atol=1e-6)


def test_maps_that_seem_to_have_their_channels_last_need_a_flag(extract):
    x = torch.rand(2, 3, 3, 5)
    with pytest.raises(InputError, match="'output:nhwc'"):
        extract(nn.Identity(), [x], "output")
    found = extract(nn.Identity(), [x], "output:nhwc")["output:nhwc"]
    np.testing.assert_allclose(found[:], x.mean((1, 2)), atol=1e-6)


def test_a_stream_of_unknown_length_is_written_chunk_by_chunk(extract, tmp_path, monkeypatch):
    for module in (zarrs, features):
        monkeypatch.setattr(module, "CHUNK_BYTES", 7 * 3 * 4)
    x, on_disk = torch.rand(52, 3), []

    def batches():
        for batch in x.split(5):
            on_disk.append(len(list(tmp_path.glob("*/output/c/*"))))
            yield batch

    assert np.array_equal(extract(nn.Identity(), batches(), "output")["output"][:], x)
    assert on_disk == [rows // 7 for rows in range(0, 52, 5)]


def test_a_store_that_has_lost_a_chunk_is_refused(net, x, tmp_path):
    found = repdiff.extract(net, [x], ["0", "5"], tmp_path / "f.zarr")
    assert zarr.open_group(tmp_path / "f.zarr").attrs["format_version"] == 1
    (tmp_path / "f.zarr/5/c/0/0").unlink()
    with pytest.raises(InputError, match="lacks 1 of its 1 chunks"):
        repdiff.compare(*found.values())


def test_nothing_is_overwritten_unasked_or_by_a_failure(net, x, tmp_path):
    out = tmp_path / "f.zarr"
    first = repdiff.extract(net, [x], "0", out)["0"]
    with pytest.raises(InputError, match="overwrite=True"):
        repdiff.extract(net, [x], "0", out)
    with pytest.raises(InputError, match="NaN or infinity for sample 81"):
        repdiff.extract(net, [x, x * torch.nan], "0", out, overwrite=True)
    assert (first[:].any(), list(tmp_path.iterdir())) == (True, [out])
    assert list(repdiff.extract(net, [x], "5", out, overwrite=True)) == ["5"]
    with pytest.raises(InputError, match="not a store of repdiff's"):
        repdiff.extract(net, [x], "0", tmp_path, overwrite=True)


def test_overwrite_spares_a_link_and_a_store_that_holds_a_users_file(net, x, tmp_path):
    repdiff.extract(net, [x], "0", out := tmp_path / "f.zarr")
    (link := tmp_path / "link.zarr").symlink_to(out)
    with pytest.raises(InputError, match="is a link"):
        repdiff.extract(net, [x], "5", link, overwrite=True)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="changed since"):
        repdiff.extract(net, [x], "5", out, overwrite=True)
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(extract, net, x, monkeypatch, terminal):
    class Screen(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr("sys.stderr", screen := Screen())
    extract(net, DataLoader(x, 50), "0")
    assert ("81/81" in screen.getvalue()) == terminal


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {}}, "not a torch.nn.Module"),
        ({"loader": torch.rand(4, 3)}, "must give batches"),
        ({"loader": []}, "gave no batch"),
        ({"loader": [{"left": torch.rand(4, 3), "right": torch.rand(4, 3)}]}, "forward=lambda"),
        ({"loader": [torch.rand(4, 2, 3), torch.rand(4, 5, 3)], "pool": None}, "in one batch"),
        ({"loader": [(torch.rand(4, 2, 3), torch.ones(4, 5))], "mask": 1}, "padding is unknown"),
        ({"loader": [(torch.rand(4, 2, 3), torch.zeros(4, 2))], "mask": 1}, "all padding"),
        ({"layers": []}, "No layer was named"),
        ({"pool": "meen"}, "Did you mean 'mean'"),
        ({"ids": "name"}, "names no part of a batch"),
        ({"device": "cuda:99"}, "cannot use device"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(tmp_path, change, message):
    given = {"model": nn.Identity(), "loader": [torch.rand(4, 3)], "layers": "output"} | change
    with pytest.raises(InputError, match=message):
        repdiff.extract(**given, out=tmp_path / "f.zarr")
    assert not list(tmp_path.iterdir())


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/extracting.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert capsys.readouterr().out.count("cka") == 2
