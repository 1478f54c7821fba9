"""Which tensor is taken, along which axes, and without which padding. Values are the model's."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import DataLoader

import repdiff
from repdiff import InputError, ReliabilityWarning

LENGTHS = torch.tensor([3, 5, 2, 4])
REAL = torch.arange(6) < LENGTHS[:, None]


class Net(nn.Module):
    """A function of some modules and the inputs, with the signature of that function."""

    def __init__(self, function, **modules):
        super().__init__()
        for name, module in modules.items():
            setattr(self, name, module)
        self.forward = function.__get__(self)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def take(tmp_path):
    def array(model, loader, layer="output", **options):
        out = tmp_path / "f.zarr"
        return repdiff.extract(model, loader, layer, out, overwrite=True, **options)[layer]

    return array


def same(array, right, atol=1e-5):
    assert array.shape == right.shape
    np.testing.assert_allclose(array[:], right.float(), atol=atol)


def each_alone(function, x, lengths=LENGTHS):
    return torch.cat([function(row[None, :n]) for row, n in zip(x, lengths, strict=True)])


def encoder(batch_first=True):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first)
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(4), enable_nested_tensor=False).eval()


def classifier():
    return nn.Sequential(nn.Linear(4, 9), nn.ReLU(), nn.Linear(9, 3))


# The tensor


def test_penultimate_of_a_backbone_is_its_output_and_of_a_classifier_what_the_head_gets(take):
    body, x = encoder(), torch.randn(5, 6, 4)
    same(found := take(body, [x], "penultimate"), body(x).mean(1))
    assert found.attrs["taken"]["tensor"] == "output of the model"
    model = Net(lambda m, x: m.head(m.body(x)[:, 0]).argmax(1), body=body, head=nn.Linear(4, 2))
    same(take(model, [x], "penultimate"), body(x)[:, 0])


def test_a_head_with_a_low_rank_branch_is_one_head(take):
    parts = {"base": nn.Linear(9, 3), "down": nn.Linear(9, 1), "up": nn.Linear(1, 3)}
    model, x = classifier(), torch.randn(5, 4)
    model[2] = Net(lambda m, x: m.base(x) + 2 * m.up(m.down(x)), **parts)
    same(take(model, [x], "penultimate"), model[:2](x))


def test_a_recurrent_backbone_has_no_head_though_it_has_a_linear_layer(take):
    model = Net(
        lambda m, x: m.rnn(m.first(x).tanh())[0],
        first=nn.Linear(3, 5),
        rnn=nn.GRU(5, 4, batch_first=True),
    )
    x = torch.randn(5, 6, 3)
    same(take(model, [x], "penultimate"), model(x).mean(1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: m.conv(m.mix(x)), "does not end in a linear layer"),
        (lambda m, x: m.mix(x) @ m.mix.weight, "no module of its own"),
    ],
)
def test_a_head_that_cannot_be_told_or_reached_is_refused(take, function, message):
    model = Net(function, mix=nn.Linear(3, 3), conv=nn.Conv1d(2, 2, 1))
    with pytest.raises(InputError, match=message):
        take(model, [torch.randn(4, 2, 3)], "penultimate")


def test_ids_masks_and_classes_are_no_features(take):
    def echoing(m, ids):
        return {"ids": ids, "mask": ids > 0, "states": m.table(ids)}

    model, ids = Net(echoing, table=nn.Embedding(30, 4)), torch.randint(30, (5, 6))
    same(found := take(model, [ids]), model.table(ids).mean(1))
    assert found.attrs["taken"]["tensor"] == "output[states] of the model"
    for layer in ("output[ids]", "table:input"):
        with pytest.raises(InputError, match="only integers"):
            take(model, [ids], layer)


def test_similarities_within_the_batch_are_refused_and_the_embeddings_named(take):
    def paired(m, x):
        return {"scores": m.left(x) @ m.right(x).T, "left": m.left(x), "scale": x.new_ones(7)}

    model = Net(paired, left=nn.Linear(4, 3), right=nn.Linear(4, 3))
    with pytest.raises(InputError, match=r"similarities.*Choose 'output\[left\]'\.$"):
        take(model, [torch.randn(5, 4)])
    with pytest.raises(InputError, match="no axis of samples"):
        take(model, [torch.randn(7, 4)], "output[scale]")


def with_tokens(**tokens):
    def joined(m, x):
        learnt = [getattr(m, name).expand(len(x), -1, -1) for name in tokens]
        return m.body(torch.cat([*learnt, x], dim=1))

    weights = {name: nn.Parameter(torch.randn(1, n, 4)) for name, n in tokens.items()}
    return Net(joined, body=encoder(), **weights)


def test_registers_stay_out_of_the_mean_and_other_learnt_tokens_are_named(take):
    model, x = with_tokens(summary=1, registers=2), torch.randn(5, 3, 4)
    same(found := take(model, [x]), model(x)[:, [0, 3, 4, 5]].mean(1))
    assert found.attrs["taken"]["pooling"] == "mean, without 2 registers"
    same(take(model, [x], pool="cls"), model(x)[:, 0])
    with pytest.warns(ReliabilityWarning, match="2 learnt tokens of 'prompts'"):
        take(with_tokens(prompts=2), [x])


@pytest.mark.parametrize("tokens", [{}, {"registers": 1}])
def test_a_first_token_that_is_no_class_token_gets_a_warning(take, tokens):
    with pytest.warns(ReliabilityWarning, match="no class token"):
        take(with_tokens(**tokens), [torch.randn(5, 3, 4)], pool="cls")


def test_a_first_word_or_patch_is_refused_as_a_class_token(take):
    patches = Net(lambda m, x: m.cut(x).flatten(2).transpose(1, 2), cut=nn.Conv2d(3, 4, 2, 2))
    ids = torch.arange(20).reshape(5, 4)
    for model, x in ((patches, torch.randn(5, 3, 4, 4)), (nn.Embedding(20, 4), ids)):
        with pytest.raises(InputError, match="first word or patch"):
            take(model, [x], pool="cls")


def test_the_start_token_of_a_decoder_is_no_class_token(take):
    model = Net(lambda m, ids: m.table(ids).cumsum(1), table=nn.Embedding(30, 4))
    ids = functional.pad(torch.randint(1, 30, (5, 4)), (1, 0))
    with pytest.warns(ReliabilityWarning, match="same for every sample"):
        take(model, [ids], pool="cls")
    same(take(model, [ids], pool="last"), model(ids)[:, -1])


# The axes. All sizes are equal, so that no shape gives them away.


@pytest.mark.parametrize(
    ("after", "positions", "layout"),
    [
        (lambda maps: functional.max_pool1d(maps.relu(), 3, 1, 1), 2, "channels × steps"),
        (lambda maps: maps.mT.contiguous().tanh(), 1, "tokens × features"),
        (lambda maps: maps.permute(2, 0, 1), 0, "tokens × features"),
        (lambda maps: maps.mT.reshape(-1, 4), None, "tokens × features"),
        (
            lambda maps: maps.unflatten(2, (2, 2)).movedim(1, 3) * 2,
            (1, 2),
            "height × width × channels",
        ),
    ],
)
def test_the_channels_of_a_convolution_are_followed(take, after, positions, layout):
    model = Net(lambda m, x: after(m.conv(x)), conv=nn.Conv1d(4, 4, 3, padding=1))
    x = torch.randn(8, 4, 4)
    right = model.conv(x).mean(2) if positions is None else model(x).mean(positions)
    same(found := take(model, x.split(4)), right)
    assert found.attrs["taken"]["layout"] == layout
    same(take(model, x.split(4), "conv:input"), x.mean(2))
    unpooled = take(model, x.split(4), pool=None)
    assert repdiff.compare(unpooled, right, "cka_debiased")["cka_debiased"] == pytest.approx(1)


def test_a_flag_overrides_the_layout_that_was_found(take):
    model, x = nn.Conv1d(4, 4, 1), torch.randn(4, 4, 4)
    same(take(model, [x], "output:ntd"), model(x).mean(1))
    same(take(nn.Identity(), [x], "output:ncl"), x.mean(2))
    with pytest.raises(InputError, match="Leave out ':nchw'"):
        take(model, [x], "output:nchw")


def test_packed_sequences_give_the_real_steps_of_each_sample(take):
    def packing(m, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return m.after(pad_packed_sequence(m.rnn(packed)[0])[0])

    model = Net(packing, rnn=nn.LSTM(3, 2, bidirectional=True, batch_first=True), after=nn.Tanh())
    x = torch.randn(4, 6, 3)
    loader = [(x[:3], LENGTHS[:3]), (x[3:], LENGTHS[3:])]
    same(take(model, loader, "rnn"), each_alone(lambda x: model.rnn(x)[0].mean(1), x))
    same(take(model, loader, "after"), each_alone(lambda x: model.rnn(x)[0].tanh().mean(1), x))
    same(take(model, loader, "rnn", pool="last"), each_alone(lambda x: model.rnn(x)[0][:, -1], x))


def graphs():
    return [(torch.randn(n, 3), torch.randint(n, (2, 5)), torch.rand(5, 1)) for n in LENGTHS]


def test_nodes_that_share_a_tensor_give_a_row_for_each_graph(take):
    def passing(m, x, edge_index, edge_weight, batch):
        nodes = m.mix(x.index_add(0, edge_index[1], edge_weight * x[edge_index[0]]))
        return nodes.new_zeros(int(batch[-1]) + 1, 2).index_add(0, batch, nodes)

    def joined(some):
        x, edges, weights = zip(*some, strict=True)
        sizes = torch.tensor([len(each) for each in x])
        edges = [own + start for own, start in zip(edges, sizes.cumsum(0) - sizes, strict=True)]
        return torch.cat(x), torch.cat(edges, 1), torch.cat(weights), torch.repeat_interleave(sizes)

    model, data = Net(passing, mix=nn.Linear(3, 2)), graphs()
    sums = torch.cat([model(*joined([graph])) for graph in data])
    loader = DataLoader(data, 3, collate_fn=joined)
    same(take(model, loader), sums)
    same(take(model, loader, "mix"), sums / LENGTHS[:, None])
    assert len(take(model, loader, "mix", pool="positions")[:]) == LENGTHS.sum()


@pytest.mark.long
@pytest.mark.parametrize(
    "function",
    [
        lambda m, data: m.conv(data.x, data.edge_index),
        lambda m, x, edge_index: m.conv(x, edge_index),
    ],
)
def test_batches_of_torch_geometric(take, function):
    geometric = pytest.importorskip("torch_geometric")
    model = Net(function, conv=geometric.nn.GCNConv(3, 2))
    data = [geometric.data.Data(x, edges) for x, edges, _ in graphs()]
    right = torch.stack([model.conv(graph.x, graph.edge_index).mean(0) for graph in data])
    same(take(model, geometric.loader.DataLoader(data, 3, shuffle=True)), right)


# The padding


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "form", ["by its name", "named", "added", "by position", "unnamed, true where real", "unnamed"]
)
def test_a_mask_of_either_sense_is_understood(take, form, side):
    model, x = encoder(), torch.randn(4, 6, 4)
    right = each_alone(lambda x: model(x).mean(1), x)
    x, real = (x.flip(1), REAL.flip(1)) if side == "left" else (x, REAL)
    batch, options = {"src": x, "src_key_padding_mask": ~real}, {}
    if form == "named":
        options = {"mask": "src_key_padding_mask"}
    elif form == "added":
        batch["src_key_padding_mask"] = real.log()
    elif form == "by position":
        batch = (x, ~real)
        options = {"mask": 1, "forward": lambda m, b: m(b[0], src_key_padding_mask=b[1])}
    elif form == "unnamed":
        model = Net(lambda m, x, mask: m.body(x, src_key_padding_mask=mask), body=model)
        batch = (x, ~real)
    elif form != "by its name":
        model = Net(lambda m, x, valid: m.body(x, src_key_padding_mask=~valid), body=model)
        batch = {"x": x, "valid": real}
    same(found := take(model, [batch], **options), right)
    assert ("true at padding" in found.attrs["taken"]["mask"]) != form.endswith("real")


def test_padding_that_first_comes_in_a_later_batch_is_tried_there(take):
    model, x = encoder(), torch.randn(4, 6, 4)
    whole = {"src": x, "src_key_padding_mask": torch.zeros(4, 6, dtype=torch.bool)}
    right = torch.cat([model(x).mean(1), each_alone(lambda x: model(x).mean(1), x)])
    same(take(model, [whole, {"src": x, "src_key_padding_mask": ~REAL}]), right)


def text_model():
    def placed(m, input_ids, attention_mask=None):
        hidden = None if attention_mask is None else attention_mask == 0
        states = m.table(input_ids) + m.places.weight[: input_ids.shape[1]]
        return m.body(states, src_key_padding_mask=hidden)

    return Net(placed, table=nn.Embedding(30, 4), places=nn.Embedding(6, 4), body=encoder())


def test_a_tokenizers_mask_in_a_tuple_is_passed_on_and_types_of_tokens_are_not(take):
    model, ids = text_model(), torch.randint(1, 30, (4, 6)) * REAL
    types = (torch.arange(6) > 0) * REAL.long()
    right = each_alone(lambda ids: model(ids).mean(1), ids)
    same(take(model, [(ids, types, REAL.long(), LENGTHS)]), right)


def test_padding_without_a_mask_is_refused_only_where_it_counts(take):
    model, ids = text_model(), torch.randint(1, 30, (4, 6)) * REAL
    with pytest.raises(InputError, match="looks padded and has no mask"):
        take(model, [ids])
    same(take(model, [{"input_ids": ids, "attention_mask": ids * 0 + 1}]), model(ids).mean(1))
    with pytest.warns(ReliabilityWarning, match="takes no mask, so all of it counts"):
        same(take(model.table, [ids]), model.table(ids).mean(1))
    careful = Net(lambda m, ids: (m.table(ids) * (ids > 0)[..., None]).sum(1), table=model.table)
    same(take(careful, [ids]), careful(ids))


@pytest.mark.parametrize("pool", ["mean", "last", "positions"])
def test_padding_on_the_left_is_cut_off_where_it_would_shift_positions(take, pool):
    model, ids = text_model(), torch.randint(1, 30, (4, 6))
    ways = {"mean": lambda h: h.mean(1), "last": lambda h: h[:, -1], "positions": lambda h: h[0]}
    right = each_alone(lambda ids: ways[pool](model(ids)), ids)
    shifted = torch.stack([row.roll(6 - int(n)) for row, n in zip(ids, LENGTHS, strict=True)])
    with pytest.warns(ReliabilityWarning, match="on the left.*run without it"):
        found = take(model, [{"input_ids": shifted, "attention_mask": REAL.flip(1)}], pool=pool)
    same(found, right)


def test_padding_that_counts_is_refused_where_it_cannot_be_cut_off(take):
    batch = {"input_ids": torch.randint(1, 30, (4, 6)), "attention_mask": REAL.flip(1)}
    with pytest.raises(InputError, match="cannot be cut off"):
        take(text_model(), [batch], pool=None)


def test_a_mask_that_only_chooses_what_to_pool_hides_nothing_from_the_model(take):
    model = Net(lambda m, x: x.cumsum(1))
    x, answer = torch.randn(4, 6, 2), ~REAL
    with pytest.warns(ReliabilityWarning, match="only chooses what is pooled"):
        found = take(model, [(x, answer)], mask=1)
    same(found, (model(x) * answer[..., None]).sum(1) / answer.sum(1, keepdim=True))


def test_each_side_of_an_encoder_decoder_has_its_own_mask(take):
    model = nn.Transformer(4, 2, 1, 1, 8, batch_first=True).eval()
    src, tgt, ends = torch.randn(4, 6, 4), torch.randn(4, 6, 4), LENGTHS.flip(0)
    batch = {"src": src, "tgt": tgt, "tgt_key_padding_mask": ~REAL.flip(0)}
    batch |= dict.fromkeys(["src_key_padding_mask", "memory_key_padding_mask"], ~REAL)
    pairs = zip(src, LENGTHS, tgt, ends, strict=True)
    right = torch.cat([model(a[None, :n], b[None, :k]).mean(1) for a, n, b, k in pairs])
    same(take(model, [batch], "decoder"), right)
    same(take(model, [batch], "encoder"), each_alone(lambda x: model.encoder(x).mean(1), src))


def test_a_downsampled_signal_keeps_only_its_real_steps_even_if_little_is_padded(take):
    model, x = nn.Conv1d(2, 3, 8, stride=8), torch.randn(4, 2, 39)
    lengths = torch.tensor([39, 38, 9, 20])
    real = torch.arange(39) < lengths[:, None]
    right = each_alone(lambda x: model(x.mT).mean(2), x.mT, lengths)
    same(take(model, [(x[:2], real[:2]), (x[2:], real[2:])], mask=1), right)
    with pytest.raises(InputError, match="padding is unknown"):
        take(model, [(x, real)], mask=1, pool="flatten")


def test_a_model_of_one_input_size_is_pooled_with_every_second_entry_of_the_mask(take):
    def fixed(m, input_features, attention_mask):
        return m.conv(input_features).mT + m.places

    model = Net(fixed, conv=nn.Conv1d(2, 4, 2, 2), places=nn.Parameter(torch.randn(6, 4)))
    batch = {
        "input_features": torch.randn(4, 2, 12),
        "attention_mask": REAL.repeat_interleave(2, 1),
    }
    right = each_alone(lambda states: states.mean(1), model(**batch))
    same(found := take(model, [batch]), right)
    assert found.attrs["taken"]["mask"] == "attention_mask, downsampled"


def test_what_a_pixel_mask_marks_as_padding_does_not_count(take):
    model = Net(
        lambda m, pixel_values, pixel_mask: m.conv(pixel_values), conv=nn.Conv2d(3, 4, 2, 2)
    )
    x, sizes = torch.randn(3, 3, 6, 6), [(6, 2), (4, 6), (2, 4)]
    real = torch.stack([functional.pad(torch.ones(h, w), (0, 6 - w, 0, 6 - h)) for h, w in sizes])
    right = [
        model.conv(image[:, :h, :w]).mean((1, 2)) for image, (h, w) in zip(x, sizes, strict=True)
    ]
    same(take(model, [{"pixel_values": x, "pixel_mask": real}]), torch.stack(right))


@pytest.mark.parametrize("reduce", [lambda states: states, lambda states: states.mean(1)])
def test_a_model_that_pads_its_texts_itself_reads_them_one_by_one(take, reduce):
    def reading(m, texts):
        ids = [torch.tensor(list(text.encode())) for text in texts]
        return reduce(m.table(nn.utils.rnn.pad_sequence(ids, batch_first=True)))

    model, texts = Net(reading, table=nn.Embedding(256, 3)), ["abc" * n for n in (3, 1, 1, 5, 2, 1)]
    texts = [f"{text}{i}" for i, text in enumerate(texts)]
    right = torch.stack([model.table(torch.tensor(list(text.encode()))).mean(0) for text in texts])
    same(take(model, DataLoader(texts, 3)), right)


def test_texts_of_like_lengths_share_a_batch_and_rows_keep_their_order(take):
    batches = []

    def counting(m, texts):
        batches.append(sorted(map(len, texts)))
        return torch.tensor([[float(len(text))] for text in texts])

    lengths = np.random.default_rng(0).permutation(12) + 1
    loader = DataLoader([("a" * n, 0) for n in lengths], 3)
    assert take(Net(counting), loader)[:, 0].tolist() == lengths.tolist()
    assert batches[-1] == [10, 11, 12]


# The dry run


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: functional.dropout(x), "random even in evaluation mode"),
        (lambda m, x: x * random.random(), "random even in evaluation mode"),
        (lambda m, x: m.rnn(x)[0], "batch_first=False"),
        (lambda m, x: m.body(x), "batch_first=False"),
        (lambda m, x: m.norm(x[:, 0]), "normalise by the batch"),
    ],
)
def test_rows_that_depend_on_chance_or_on_their_neighbours_are_refused(take, function, message):
    random.seed(0)
    norm = nn.BatchNorm1d(4, track_running_stats=False)
    model = Net(function, rnn=nn.GRU(4, 4), body=encoder(batch_first=False), norm=norm)
    with pytest.raises(InputError, match=message):
        take(model, [torch.randn(8, 6, 4)])


def test_even_a_little_randomness_is_refused(take):
    with pytest.raises(InputError, match="random even in evaluation mode"):
        take(Net(lambda m, x: x + torch.randn_like(x) / 100), [torch.randn(8, 20)])


def test_samples_that_depend_slightly_on_their_batch_run_alone_and_without_padding(take):
    model = Net(lambda m, x, attention_mask=None: x + x.mean(0) / 100 + x.abs().max() / 1e5)
    x = torch.randn(4, 6, 2)
    with pytest.warns(ReliabilityWarning, match="each sample was run alone"):
        found = take(model, [{"x": x.where(REAL[..., None], 9), "attention_mask": REAL}])
    same(found, each_alone(lambda x: model(x).mean(1), x), atol=1e-6)


def test_a_slight_dependence_makes_each_sample_run_alone(take):
    model, x = Net(lambda m, x: x + x.mean(0) / 100), torch.randn(8, 20)
    with pytest.warns(ReliabilityWarning, match="other samples of its batch"):
        same(take(model, [x]), 1.01 * x)


def test_a_mean_that_is_zero_by_construction_raises_no_alarm(take):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4))
    same(take(model, [torch.randn(8, 3, 9, 9)]), torch.zeros(8, 4))


def test_a_model_for_one_batch_size_is_tried_on_the_whole_batch(take):
    x = torch.randn(8, 4)
    same(take(Net(lambda m, x: x.view(4, 4) * 2), x.split(4)), 2 * x)
    with pytest.raises(InputError, match="random"):
        take(Net(lambda m, x: functional.dropout(x.view(4, 4))), x.split(4))


def test_the_dry_run_runs_few_samples_and_leaves_no_trace(take):
    seen = []

    def counting(m, input_ids, attention_mask):
        seen.append(len(input_ids))
        m.calls += 1
        m.samples += len(input_ids)
        if len(input_ids) < 4:
            torch.rand(1), np.random.rand(), random.random()
        return m.body(input_ids, attention_mask)

    model = Net(counting, body=text_model(), calls=0, samples=nn.Buffer(torch.zeros(())))
    rows = [{"input_ids": torch.randint(30, (6,)), "attention_mask": real} for real in REAL]
    before = torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()
    take(model, DataLoader(rows * 250, 100), "penultimate")
    np.testing.assert_equal((np.random.get_state()[1:3], random.getstate()), before[1:])
    assert torch.get_rng_state().equal(before[0])
    assert (model.calls, model.samples) == (10, 1000)
    assert 1000 < sum(seen) <= 1015


def test_layers_are_listed_with_how_each_is_read():
    batch = {"input_ids": torch.randint(1, 30, (4, 6)), "attention_mask": REAL}
    model = Net(
        lambda m, input_ids, attention_mask: m.text(input_ids, attention_mask).argmax(2),
        text=text_model().half(),
    )
    listed = repdiff.list_layers(model, [batch]).set_index("layer")
    assert listed.loc["text.body.layers.0.self_attn"].to_dict() == {
        "type": "MultiheadAttention",
        "shape": (6, 4),
        "tensor": "output[0] of text.body.layers.0.self_attn",
        "layout": "tokens × features",
        "pooling": "mean",
        "mask": "attention_mask",
        "precision": "float32, from weights in float16",
    }
    assert listed.loc["output", "tensor":].isna().all()


class Strided(nn.Module):
    def __init__(self, *convolution):
        super().__init__()
        self.embed, self.conv = nn.Embedding(30, 8), nn.Conv1d(8, 5, *convolution)

    def forward(self, input_ids, attention_mask):
        return self.conv(self.embed(input_ids).transpose(1, 2))


@pytest.mark.filterwarnings("ignore:The padding on the right:repdiff.ReliabilityWarning")
@pytest.mark.parametrize("convolution", [(1, 2), (1, 4), (3, 4, 1), (1, 4, 2)])
@pytest.mark.parametrize("first", [[2, 1], [4, 3]])
def test_a_first_batch_too_short_for_a_stride_hides_no_later_padding(convolution, first, tmp_path):
    torch.manual_seed(0)
    model, texts = (
        Strided(*convolution),
        [torch.randint(1, 30, (n,)) for n in [*first, 6, 2, 24, 5]],
    )
    padded = [nn.utils.rnn.pad_sequence(texts[at : at + 2], True) for at in (0, 2, 4)]
    batches = [{"input_ids": ids, "attention_mask": ids.sign()} for ids in padded]
    found = repdiff.extract(model, batches, "conv", tmp_path / "store.zarr")["conv"]
    alone = torch.cat([model(text[None], None).mean(2) for text in texts])
    np.testing.assert_allclose(found[:], alone.detach(), atol=1e-5)


class WithLengths(nn.Linear):
    def forward(self, x, lengths):
        return super().forward(x)


def test_lengths_are_of_the_padded_axis_though_the_longest_equals_the_features(tmp_path):
    torch.manual_seed(0)
    model, lengths = WithLengths(13, 7), torch.tensor([13, 5, 9, 7])
    x = torch.randn(4, 20, 13) * (torch.arange(20) < lengths[:, None])[..., None]
    found = repdiff.extract(model, [{"x": x, "lengths": lengths}], "output", tmp_path / "s.zarr")
    alone = torch.stack([model(row[:n], n).mean(0) for row, n in zip(x, lengths, strict=True)])
    np.testing.assert_allclose(found["output"][:], alone.detach(), atol=1e-5)


class ChannelsFirst(nn.Sequential):
    def forward(self, x, lengths):
        return super().forward(x)


@pytest.mark.filterwarnings("ignore:The padding on the right:repdiff.ReliabilityWarning")
@pytest.mark.parametrize("longest", [[12, 20], [20, 12]])
def test_a_batch_as_long_as_it_has_channels_is_cut_along_its_positions(longest, tmp_path):
    torch.manual_seed(0)
    model = ChannelsFirst(nn.Conv1d(12, 4, 1), nn.Tanh(), nn.Conv1d(4, 4, 3, 2, 1))
    batches, alone = [], []
    for steps in longest:
        lengths = torch.tensor([steps, 7, 5, 9])
        x = torch.randn(4, 12, steps) * (torch.arange(steps) < lengths[:, None])[:, None]
        batches.append({"x": x, "lengths": lengths})
        alone += [model(row[None, :, :n], n).mean(2) for row, n in zip(x, lengths, strict=True)]
    found = repdiff.extract(model, batches, "2", tmp_path / "store.zarr")["2"]
    np.testing.assert_allclose(found[:], torch.cat(alone).detach(), atol=1e-5)
