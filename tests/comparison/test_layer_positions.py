"""Layers are compared position by position: the draw, the sketches, and the layer that is named."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import repdiff
from repdiff.comparison.positions import PositionReducer, digest
from repdiff.rows import as_rows

pytestmark = pytest.mark.filterwarnings("ignore:An interval from")
IDS = torch.randint(1, 30, (24, 40), generator=torch.Generator().manual_seed(0))
LENGTHS = 5 + torch.arange(24) * 11 % 36


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, width)

    def forward(self, states):
        return states + self.linear(self.norm(states)).tanh()


class Text(nn.Module):
    def __init__(self, width=16, depth=4):
        super().__init__()
        self.words = nn.Embedding(32, width)
        self.blocks = nn.Sequential(*(Residual(width) for _ in range(depth)))

    def forward(self, input_ids, attention_mask=None):
        return self.blocks(self.words(input_ids))


def damaged(model, worst=2):
    other = copy.deepcopy(model)
    for at, block in enumerate(other.blocks):
        block.linear.weight += (0.05 if at == worst else 0.003) * torch.randn_like(
            block.linear.weight
        )
    return other


def embeddings(old, new, data=None, **options):
    return repdiff.diff(old, new, data, kind="embedding", **options)


def changes(found):
    table = found.layers[found.layers["measure"] == "relative_change"]
    return table.set_index("layer_old")["value"]


def mean_ratio(old, new, axis=-1):
    return float(((new - old).norm(dim=axis) / old.norm(dim=axis)).mean())


def padded(side, size):
    """Padding is a token of its own, so that counting it would show."""
    real = torch.arange(40) < LENGTHS[:, None]
    ids = IDS.where(real, 31)
    if side == "left":
        ids = torch.stack([row.roll(40 - int(n)) for row, n in zip(ids, LENGTHS, strict=True)])
    parts = zip(ids.split(size), (ids != 31).split(size), strict=True)
    return [{"input_ids": x, "attention_mask": mask} for x, mask in parts]


def test_a_massive_token_hides_neither_the_harmful_layer_nor_its_error(tmp_path):
    old, ids = Text(), IDS.clone()
    old.words.weight[0] *= 1e4
    ids[:, 0], new = 0, damaged(old)
    found = embeddings(old, new, ids)
    before, after = (
        mean_ratio(*(model.blocks[:depth](model.words(ids)) for model in (old, new)))
        for depth in (2, 3)
    )
    assert changes(found)[["blocks.1", "blocks.2"]].tolist() == pytest.approx([before, after], 1e-4)
    assert (found.first_drift, found.worst_layer.layer) == ("blocks.0", "blocks.2")
    assert f"added by blocks.2, where the relative change rises from {100 * before:.1f} %" in (
        " ".join(str(found).split())
    )
    found.save(tmp_path)
    assert "blocks.2 adds most error" in (tmp_path / "diff.html").read_text()


def test_the_draw_is_of_real_tokens_however_they_are_batched_and_padded():
    old = Text(width=2048, depth=0)
    new = copy.deepcopy(old)
    new.words.weight *= 1 + torch.rand(32, 1) / 5
    new.words.weight[31] *= 100
    real = IDS[torch.arange(40) < LENGTHS[:, None]]
    assert len(real) > 2**20 // 2048
    values = [
        changes(embeddings(old, new, padded(*way), layers="words"))["words"]
        for way in (("right", 24), ("left", 5))
    ]
    assert values[0] == values[1]
    assert values[0] == pytest.approx(mean_ratio(old.words(real), new.words(real)), rel=0.03)


def reduce(values, real, batches):
    reducer, sketches = PositionReducer(values.shape[2]), {}
    for rows in batches:
        part = values[rows]
        found = reducer.reduce(
            rows,
            real[rows],
            part @ reducer.directions,
            np.linalg.norm(part, axis=2),
            lambda i, j, part=part: part[i, j],
        )
        sketches |= zip(rows.tolist(), found, strict=True)
    return reducer.finish(as_rows(np.array([sketches[row] for row in sorted(sketches)])))


def test_each_side_is_made_alone_and_in_any_order():
    rng = np.random.default_rng(0)
    values, real = rng.normal(size=(300, 99, 2)), np.arange(99) < rng.integers(50, 99, (300, 1))
    right = reduce(values, real, [np.arange(300)])
    moved = np.full_like(values, np.nan)
    moved[real[:, ::-1]] = values[real]
    left = reduce(moved, real[:, ::-1], np.array_split(rng.permutation(300), 7))
    assert left.grid == right.grid
    assert len(left.drawn) == 2**14 < real.sum()
    np.testing.assert_array_equal(left.drawn, right.drawn)
    np.testing.assert_allclose(left.sketches.read(0, 300), right.sketches.read(0, 300))


def test_a_digest_of_tokens_ignores_padding_and_not_their_order():
    rows, tokens = np.arange(2), np.array([[4, 5, 0], [6, 7, 8]])
    whole = digest(rows, tokens, tokens > 0)
    assert whole == digest(rows[:1], tokens[:1, :2]) + digest(rows[1:], tokens[1:])
    assert whole != digest(rows, tokens[:, [1, 0, 2]], tokens > 0)
    assert whole != digest(rows[::-1], tokens, tokens > 0)


def test_a_change_before_an_instance_norm_is_drift_there_and_rounding_is_not():
    block = nn.Sequential(nn.Conv2d(4, 4, 3), nn.InstanceNorm2d(4))
    old = nn.Sequential(nn.Conv2d(3, 4, 1), block, nn.Flatten(), nn.Linear(64, 3))
    new, images = copy.deepcopy(old), torch.randn(20, 3, 6, 6)
    new[1][0].weight *= 1 + 1e-7 * torch.randn(4, 4, 3, 3)
    assert repdiff.diff(old, new, images, kind="classifier").first_drift is None
    new[1][0].weight.normal_()
    found = repdiff.diff(old, new, images, kind="classifier")
    assert found.first_drift == "1"
    assert changes(found)["1"] == pytest.approx(mean_ratio(old[:2](images), new[:2](images), 1))


MAPS = np.random.default_rng(0).normal(size=(30, 4, 32, 32))


@pytest.mark.parametrize("shape", [(4, 32, 32), (1024, 4)])
def test_two_positions_that_trade_a_little_are_drift_even_beside_a_massive_one(shape):
    old = MAPS.reshape(30, *shape).copy()
    new = old * (1 + 3e-7 * np.random.default_rng(1).normal(size=old.shape))
    views = [x if len(shape) == 2 else x.reshape(30, 4, -1).transpose(0, 2, 1) for x in (old, new)]
    for view in views:
        view[:, 0] *= 1e5
    assert embeddings(old, new).first_drift is None
    views[1][7, [32, 64]] += np.array([[0.01], [-0.01]])
    assert embeddings(old, new).first_drift == "output"


def test_saved_maps_that_are_mirrored_have_changed():
    found = embeddings(MAPS, MAPS[..., ::-1])
    maps = torch.tensor(MAPS)
    assert changes(found)["output"] == pytest.approx(mean_ratio(maps, maps.flip(3), 1), rel=0.02)
    assert "The outputs differ by more than rounding." in str(found)


def test_a_saved_layer_meets_the_model_that_gave_it():
    model = Text()
    assert embeddings(model(IDS).numpy(), model, IDS, layers="output").first_drift is None
    found = embeddings(model(IDS).flip(1).numpy(), model, IDS, layers="output")
    assert changes(found)["output"] == pytest.approx(mean_ratio(model(IDS).flip(1), model(IDS)))


def test_a_position_that_was_zero_is_measured_against_a_typical_one():
    old = np.random.default_rng(0).normal(size=(20, 4, 3))
    old /= np.linalg.norm(old, axis=2, keepdims=True)
    old[:, :2] = 0
    new = old.copy()
    new[:, 0, 0] = 0.2
    assert changes(embeddings(old, new))["output"] == pytest.approx(0.2 / 4)


def test_layers_on_different_grids_are_averaged_and_the_verdict_says_so():
    new = MAPS[:, :, :16] + 0.01
    found = embeddings(MAPS, new)
    a, b = MAPS.mean(axis=(2, 3)), new.mean(axis=(2, 3))
    assert changes(found)["output"] == pytest.approx(np.linalg.norm(b - a) / np.linalg.norm(a))
    assert "tokenizers or grids differ, so positions are averaged" in str(found)
    assert embeddings(MAPS, MAPS.reshape(30, 4, 16, 64)).layers_averaged == ["output"]


def test_an_output_with_its_channels_last_is_read_so_once_that_is_said():
    class Scaled(nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def forward(self, x):
            return x * self.factor

    old, new, x = Scaled(1), Scaled(torch.tensor([1, 1, 2])), torch.randn(20, 4, 4, 3)
    with pytest.raises(repdiff.InputError, match="'output:nhwc'"):
        embeddings(old, new, x)
    found = embeddings(old, new, x, layers="output:nhwc")
    assert changes(found)["output:nhwc"] == pytest.approx(mean_ratio(old(x), new(x)))
    assert found.stored_vectors.widths == (3, 3)


@pytest.mark.long
def test_layers_of_models_that_read_other_tokens_are_averaged(tmp_path):
    hf = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    model = hf.BertModel(hf.BertConfig(vocab_size=12, num_hidden_layers=1, **sizes))
    for name, letters in (("old", "abcdefg"), ("new", "bacdefg")):
        words = ["[PAD]", "[UNK]", "[CLS]", "[MASK]", "[SEP]", *letters]
        model.save_pretrained(tmp_path / name)
        hf.BertTokenizer(vocab={x: at for at, x in enumerate(words)}).save_pretrained(
            tmp_path / name
        )
    texts = [
        " ".join("abcdefg"[n % 7] for n in row[:size])
        for row, size in zip(IDS, LENGTHS, strict=True)
    ]
    found = repdiff.diff(tmp_path / "old", tmp_path / "new", texts)
    assert found.layers_averaged == ["embeddings", "encoder.layer.0", "output"]
    assert found.first_drift == "embeddings"


@pytest.mark.long
def test_a_real_language_models_block_in_3_bits_is_named():
    hf = pytest.importorskip("transformers")
    name = "HuggingFaceTB/SmolLM2-135M"
    old = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    new = copy.deepcopy(old)
    for path, module in new.model.layers.named_modules():
        if isinstance(module, nn.Linear):
            levels = 3 if path.startswith("17.") else 127
            step = module.weight.abs().amax(1, keepdim=True) / levels
            module.weight.copy_((module.weight / step).round() * step)
    text = " ".join(" ".join(x.__doc__.split()) for x in (nn.Module, nn.LSTM, nn.Conv2d))
    ids = hf.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    ids = ids[0, : 20 * 24].reshape(20, 24)
    found = repdiff.diff(old, new, ids)
    assert (found.first_drift, found.worst_layer.layer) == ("model.layers.0", "model.layers.17")
    states = (m.model(ids, output_hidden_states=True).hidden_states[18] for m in (old, new))
    assert found.worst_layer.after == pytest.approx(mean_ratio(*states), rel=1e-3)
