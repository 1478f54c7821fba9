"""Published weights, through the study's loaders and through `extract`, against their libraries."""

import numpy as np
import pytest
import timm
import torch
from loaded_models import read
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader

import repdiff
from repdiff.models import hub
from repdiff.models.adapters.timm import fetch as fetch_timm

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.long

TEXTS = [
    "The ferry left an hour late, and nobody on the quay seemed to mind in the least.",
    "Rain again.",
    "Seven geese crossed the road in single file.",
    "Why?",
    "She weighed the flour twice, since the scales had been wrong before.",
]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def photographs():
    temple, flower = map(Image.fromarray, load_sample_images().images)
    return [temple, flower, flower.crop((200, 0, 500, 400))]


@pytest.fixture
def extracted(tmp_path):
    def extract(model, loader, layer, **options):
        out = tmp_path / "features.zarr"
        return repdiff.extract(model, loader, layer, out, overwrite=True, **options)[layer][:]

    return extract


@pytest.fixture
def studied(tmp_path):
    def study(name, inputs, layer=None, **fields):
        if not (folder := tmp_path / "fetched").exists():
            hub.fetch(name, None, folder)
        return read("huggingface", inputs, layer, folder=folder, **fields)[0]

    return study


def agree(expected, *found):
    for each in found:
        np.testing.assert_allclose(each, expected, rtol=0, atol=1e-4)


def alone(model, tokenizer):
    return [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]


def padded(tokenizer, **options):
    def collate(texts):
        return dict(tokenizer(texts, padding=True, return_tensors="pt", **options))

    return DataLoader(TEXTS, batch_size=3, collate_fn=collate)


def test_minilm_gives_what_it_encodes(studied, extracted):
    library = pytest.importorskip("sentence_transformers")
    model = library.SentenceTransformer(
        name := "sentence-transformers/all-MiniLM-L6-v2", device="cpu"
    )
    loader = DataLoader(TEXTS, batch_size=3)
    agree(model.encode(TEXTS), studied(name, TEXTS), extracted(model, loader, "output"))


def test_distilgpt2_gives_each_texts_own_states_with_padding_on_either_side(studied, extracted):
    model = hf.AutoModel.from_pretrained(name := "distilbert/distilgpt2")
    tokenizer = hf.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    states = alone(model, tokenizer)
    means = torch.stack([each.mean(0) for each in states])
    agree(means, studied(name, TEXTS), extracted(model, padded(tokenizer), "output"))
    with pytest.warns(repdiff.ReliabilityWarning, match="padding on the left"):
        from_left = extracted(model, padded(tokenizer, padding_side="left"), "output", pool="last")
    agree(torch.stack([each[-1] for each in states]), studied(name, TEXTS, pool="last"), from_left)


def test_t5_gives_its_encoders_states(studied, extracted):
    model = hf.AutoModel.from_pretrained(name := "google-t5/t5-small")
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    means = torch.stack([each.mean(0) for each in alone(model.encoder, tokenizer)])
    agree(means, studied(name, TEXTS), extracted(model, padded(tokenizer), "encoder"))


def test_dinov2_gives_its_class_token(studied, extracted, photographs):
    model = hf.AutoModel.from_pretrained(name := "facebook/dinov2-small")
    batch = hf.AutoImageProcessor.from_pretrained(name)(photographs, return_tensors="pt")
    agree(
        model(**batch).pooler_output,
        studied(name, photographs, pool="cls"),
        studied(name, photographs, "penultimate", pool="cls"),
        extracted(model, batch.pixel_values.split(2), "penultimate", pool="cls"),
    )


def test_resnet18_gives_what_its_classifier_receives(tmp_path, extracted, photographs):
    model = timm.create_model(name := "resnet18.a1_in1k", pretrained=True).eval()
    facts = fetch_timm(name, None, tmp_path)
    assert (facts["repository"], len(facts["commit"])) == (f"timm/{name}", 40)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    batch = torch.stack([*map(transform, photographs)])
    agree(
        model.forward_head(model.forward_features(batch), pre_logits=True),
        read("timm", photographs, source=name, folder=tmp_path)[0],
        read("timm", photographs, source=f"timm/{name}", folder=tmp_path)[0],
        extracted(model, batch.split(2), "penultimate"),
    )


def test_whisper_gives_its_encoders_states_for_waveforms_and_for_frames(studied, extracted):
    model = hf.AutoModel.from_pretrained(name := "openai/whisper-tiny")
    seconds = np.arange(32000, dtype=np.float32) / 16000
    chirps = np.stack([np.sin(2 * np.pi * pitch * seconds**2) / 4 for pitch in (200, 450, 900)])
    options = {"sampling_rate": 16000, "return_attention_mask": True, "return_tensors": "pt"}
    batch = hf.AutoFeatureExtractor.from_pretrained(name)(list(chirps), **options)
    states = model.encoder(batch.input_features).last_hidden_state
    # Two seconds are the first 100 of its 1,500 positions.
    agree(
        states[:, :100].mean(1), studied(name, chirps), extracted(model.encoder, [batch], "output")
    )
    agree(states.mean(1), studied(name, batch.input_features.numpy()))
