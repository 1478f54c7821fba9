"""Tiny networks of three libraries give what those compute, however the samples are batched."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import timm
import torch
import torchvision.models as vision
from torch.nn.utils.rnn import pad_sequence

import repdiff

transformers = pytest.importorskip("transformers")
# One worker imports all these architectures.
pytestmark = pytest.mark.xdist_group("architectures")

SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "initializer_range": 0.3}
TEXT, IMAGE = SIZES | {"vocab_size": 30}, SIZES | {"image_size": 16, "patch_size": 8}
HALVES = {"layers": 1, "attention_heads": 2, "ffn_dim": 12}
BOTH = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in HALVES.items()}
BOTH |= {"d_model": 8, "vocab_size": 30, "init_std": 0.3}
LENGTHS = [8, 3, 5, 8, 2, 6]


class Case(NamedTuple):
    """`right` computes the layer for one sample with the library's own methods."""

    build: Callable
    right: Callable
    shape: tuple = (3, 32, 32)
    key: str = ""
    layer: str = "penultimate"
    pool: str = "mean"


def of_timm(name, **arguments):
    def right(model, x):
        return model.forward_head(model.forward_features(x), pre_logits=True)

    return Case(lambda: timm.create_model(name, **arguments), right)


def of_transformers(name, config, right=None, shape=(), key="input_ids", **options):
    def build():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**config))

    right = right or (lambda model, x: model(x).last_hidden_state.mean(1))
    return Case(build, right, shape, key, **options)


def of_images(name, config, right=None, **options):
    return of_transformers(name, config, right, (3, 16, 16), "pixel_values", **options)


def first(model, x):
    return model(x).last_hidden_state[:, 0]


def last(model, x):
    return model(x).last_hidden_state[:, -1]


def maps(model, x):
    return model(x).last_hidden_state.mean((2, 3))


def encoded(model, x):
    return model.get_encoder()(x).last_hidden_state.mean(1)


def torchvision_class_token(model, x):
    return model.encoder(torch.cat([model.class_token, model._process_input(x)], dim=1))[:, 0]


def without_fc(model):
    model.fc = torch.nn.Identity()
    return model


# Several have as many channels as rows, columns or tokens, so that no shape tells the axes apart.
VIT = {"img_size": 32, "embed_dim": 8, "depth": 2, "num_heads": 2}
SWIN = {"embed_dim": 8, "depths": (1, 1), "num_heads": (2, 2), "window_size": 4}
CONVNEXT = [vision.convnext.CNBlockConfig(8, None, 2)]
WAVES = {"conv_dim": (8, 8), "conv_stride": (2, 2), "conv_kernel": (3, 2)}
WAVES |= {"feat_extract_norm": "layer", "num_conv_pos_embeddings": 4}
WAVES |= {"num_conv_pos_embedding_groups": 2}
WHISPER = {"num_mel_bins": 8, "max_source_positions": 8, "pad_token_id": 0}
CASES = {
    "timm resnet": of_timm("test_resnet"),
    "timm efficientnet": of_timm("test_efficientnet", num_classes=0),
    "timm vit": of_timm("test_vit", num_classes=0, **VIT),
    "timm vit with registers": Case(
        lambda: timm.create_model(
            "test_vit", class_token=False, reg_tokens=2, **VIT | {"global_pool": "avg"}
        ),
        lambda model, x: model.pool(model.forward_features(x)),
        layer="norm",
    ),
    "timm mixer": Case(
        lambda: timm.models.MlpMixer(img_size=32, patch_size=8, num_blocks=1, embed_dim=16),
        lambda model, x: model.blocks(model.stem(x)).mean(1),
        layer="blocks.0",
    ),
    "timm swin": Case(
        lambda: timm.models.SwinTransformer(img_size=32, **SWIN),
        lambda model, x: model.layers[0](model.patch_embed(x)).mean((1, 2)),
        layer="layers.0",
    ),
    "timm convnext": Case(
        lambda: timm.create_model("test_convnext", dims=(8, 8, 8, 8), ls_init_value=1.0),
        lambda model, x: model.stages[0](model.stem(x)).mean((2, 3)),
        layer="stages.0",
    ),
    "torchvision shufflenet": Case(
        lambda: without_fc(vision.ShuffleNetV2([1, 1, 1], [8] * 5)), lambda model, x: model(x)
    ),
    "torchvision mobilenet": Case(
        lambda: vision.MobileNetV2(inverted_residual_setting=[[1, 8, 1, 2]], num_classes=3),
        lambda model, x: model.features(x).mean((2, 3)),
    ),
    "torchvision vit": Case(
        lambda: vision.VisionTransformer(32, 16, 2, 2, 8, 12),
        torchvision_class_token,
        layer="encoder",
        pool="cls",
    ),
    "torchvision swin": Case(
        lambda: vision.SwinTransformer([4, 4], 8, [2], [2], [4, 4]),
        lambda model, x: model.avgpool(model.permute(model.norm(model.features(x)))).flatten(1),
        layer="norm",
    ),
    "torchvision convnext": Case(
        lambda: vision.ConvNeXt(CONVNEXT),
        lambda model, x: model.features[1][0].block[:5](model.features[0](x)).mean((1, 2)),
        layer="features.1.0.block.4",
    ),
    "bert": of_transformers("BertModel", TEXT, first, layer="output", pool="cls"),
    "distilbert": of_transformers(
        "DistilBertModel", {"vocab_size": 30, "dim": 8, "n_layers": 1, "n_heads": 2}
    ),
    "gpt2": of_transformers(
        "GPT2Model", {"vocab_size": 30, "n_embd": 8, "n_layer": 2, "n_head": 2}, last, pool="last"
    ),
    "llama": of_transformers(
        "LlamaForCausalLM", TEXT, lambda model, x: model.model(x).last_hidden_state.mean(1)
    ),
    "opt": of_transformers(
        "OPTModel", SIZES | {"vocab_size": 30, "ffn_dim": 12, "word_embed_proj_dim": 6}
    ),
    "xlnet": of_transformers(
        "XLNetModel",
        {"vocab_size": 30, "d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 12},
        layer="layer.0",
    ),
    "t5": of_transformers(
        "T5Model",
        {"vocab_size": 30, "d_model": 8, "d_kv": 4, "d_ff": 12, "num_layers": 1, "num_heads": 2},
        encoded,
        layer="encoder",
    ),
    "bart": of_transformers("BartModel", BOTH, encoded, layer="encoder"),
    "dinov2": of_images("Dinov2Model", IMAGE, first, pool="cls"),
    "dinov2 with registers": of_images(
        "Dinov2WithRegistersModel",
        IMAGE | {"num_register_tokens": 3},
        lambda model, x: model(x).last_hidden_state[:, [0, 4, 5, 6, 7]].mean(1),
    ),
    "clip": of_images("CLIPVisionModel", IMAGE),
    "resnet": of_images(
        "ResNetModel", {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}, maps
    ),
    "wav2vec2": of_transformers("Wav2Vec2Model", TEXT | WAVES, shape=(10,), key="input_values"),
    "whisper": of_transformers(
        "WhisperModel", BOTH | WHISPER, encoded, (8, 16), "input_features", layer="encoder"
    ),
}


def samples_for(case):
    """Texts and waveforms have several lengths, and each text begins with a class token."""
    if case.key == "input_ids":
        return [torch.cat([torch.tensor([2]), torch.randint(3, 30, (n - 1,))]) for n in LENGTHS]
    if case.key == "input_values":
        return [torch.randn(n * case.shape[0]) for n in LENGTHS]
    return list(torch.randn(len(LENGTHS), *case.shape))


def batch_of(samples, rows, key, side, more):
    chosen = [samples[row] for row in rows]
    if chosen[0].ndim > 1:
        return {key or "x": torch.stack(chosen), "id": rows}
    chosen.append(chosen[0].new_zeros(max(map(len, chosen)) + more))
    ones = [torch.ones(len(each), dtype=torch.long) for each in chosen]
    values, mask = (pad_sequence(each, True, 0, side)[:-1] for each in (chosen, ones))
    return {key: values, "attention_mask": mask, "id": rows}


# Absolute positions move with padding on the left, which is then cut off.
@pytest.mark.filterwarnings("ignore:The padding on the left:repdiff.ReliabilityWarning")
@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_rows_are_the_librarys_own_at_any_batch_size_order_and_padding(name, tmp_path):
    torch.manual_seed(0)
    case = CASES[name]
    model, samples = case.build().eval(), samples_for(case)
    right = torch.cat([case.right(model, sample[None]) for sample in samples]).numpy()
    spread = right.std(axis=0).mean()
    assert spread > 0
    ways = [
        ([[0, 1, 2, 3, 4, 5]], "right", 0),
        ([[3], [5, 1], [4, 0, 2]], "right", 3),
        ([[5, 4, 3, 2], [1, 0]], "left", 1),
    ]
    for groups, side, more in ways:
        loader = [batch_of(samples, rows, case.key, side, more) for rows in groups]
        out = tmp_path / f"{side}{more}.zarr"
        found = repdiff.extract(model, loader, case.layer, out, pool=case.pool)[case.layer]
        rounding = min(1e-4 * np.abs(right).max(), spread / 20)
        np.testing.assert_allclose(found[:], right[np.concatenate(groups)], atol=rounding)
