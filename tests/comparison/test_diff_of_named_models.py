"""Tiny models of each library, named as the command names them, against those libraries."""

import copy
import json
import warnings

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision
from loaded_models import PICTURES

import repdiff
from repdiff import InputError, ReliabilityWarning

hf = pytest.importorskip("transformers")
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("transformers")]

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[MASK]", "[SEP]", *"abcdefgh"]
RNG = np.random.default_rng(0)
TEXTS = list({" ".join(RNG.choice(WORDS[5:], RNG.integers(3, 9))): 0 for _ in range(120)})
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = SIZES | {"vocab_size": len(WORDS), "initializer_range": 0.5}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def tokenizer(words=WORDS):
    vocabulary = {word: at for at, word in enumerate(words)}
    return hf.BertTokenizer(vocab=vocabulary, model_input_names=["input_ids", "attention_mask"])


def saved(folder, model, words=WORDS):
    for part in (model.eval(), tokenizer(words)):
        part.save_pretrained(folder)
    return folder


def perturbed(model, name):
    other = copy.deepcopy(model)
    for weight in other.get_submodule(name).parameters():
        weight += 0.2 * torch.randn_like(weight)
    return other


def alone(model):
    return [model(**tokenizer()(text, return_tensors="pt"))[0][0] for text in TEXTS]


def agree(found, old, new, kind="classifier", **options):
    right = repdiff.diff(old, new, kind=kind, **options).summary
    pd.testing.assert_frame_equal(found.summary[: len(right)], right, rtol=1e-3, atol=1e-6)


def classifier(names=("no", "maybe", "yes")):
    return hf.BertForSequenceClassification(hf.BertConfig(id2label=dict(enumerate(names)), **BERT))


def gpt2(**changes):
    sizes = {"n_embd": 8, "n_layer": 2, "n_head": 2, "vocab_size": len(WORDS)}
    return hf.GPT2LMHeadModel(hf.GPT2Config(initializer_range=0.5, **sizes | changes))


def exported(model, file, *inputs, **options):
    torch.onnx.export(model, inputs, file, dynamo=False, **options)
    return file


def test_classifiers_name_their_classes_and_a_module_borrows_or_finds_its_tokenizer(tmp_path):
    folder = saved(tmp_path / "old", old := classifier())
    new = perturbed(old, "bert.encoder.layer.1")
    labels, loaded = RNG.integers(3, size=len(TEXTS)), type(old).from_pretrained(folder)
    for sides, first in (
        ((folder, f"hf:{saved(tmp_path / 'new', new)}"), "bert.encoder.layer.1"),
        ((folder, new), "bert.encoder.layer.1"),
        ((loaded, perturbed(loaded, "classifier")), "classifier"),
    ):
        found = repdiff.diff(*sides, TEXTS, labels=np.array(["no", "maybe", "yes"])[labels])
        assert found.first_drift == first
        ours = new if first != "classifier" else sides[1]
        agree(found, torch.stack(alone(old)), torch.stack(alone(ours)), labels=labels)
    named = repdiff.diff(folder, new, TEXTS, layers="encoder.layer.*").layers
    assert named["layer_new"].unique().tolist() == ["bert.encoder.layer.0", "bert.encoder.layer.1"]
    assert repdiff.diff(folder, new, TEXTS, kind="embedding").first_drift == "encoder.layer.1"


def test_classes_in_another_order_are_matched_and_others_refused(tmp_path):
    folder, mirrored = (
        saved(tmp_path / "old", old := classifier()),
        classifier(("YES", "MAYBE", "NO")),
    )
    mirrored.load_state_dict(
        {k: v.flip(0) if "classifier" in k else v for k, v in old.state_dict().items()}
    )
    found = repdiff.diff(folder, saved(tmp_path / "new", mirrored), TEXTS)
    assert found.summary.loc[["disagreement", "kl"], "value"].tolist() == pytest.approx([0, 0])
    for new, kind, message in (
        (classifier("abc"), None, "has the classes no, maybe, yes"),
        (classifier("a"), None, "is of the kind regression"),
        (old.bert, None, "is of the kind embedding"),
        (old.bert, "classifier", "has no classes"),
        (old, "language", "no head for the next token"),
    ):
        with pytest.raises(InputError, match=message):
            repdiff.diff(folder, saved(tmp_path / "new", new), TEXTS, kind=kind)
    with pytest.raises(InputError, match="it takes text"):
        repdiff.diff(folder, folder, PICTURES)
    with pytest.raises(InputError, match="has no tokenizer"):
        repdiff.diff(classifier(), classifier(), TEXTS)


def test_language_models_mark_their_changed_tokens(tmp_path):
    folder = saved(tmp_path / "old", old := gpt2())
    new = perturbed(old, "transformer.h.1")
    p, q = (torch.cat([logits[:-1] for logits in alone(model)]) for model in (old, new))
    following = [ids[1:] for ids in tokenizer()(TEXTS)["input_ids"]]
    groups = np.repeat(np.arange(len(TEXTS)), [*map(len, following)])
    for data in ([TEXTS[:50], TEXTS[50:]], TEXTS):
        found = repdiff.diff(folder, saved(tmp_path / "new", new), data)
        agree(found, p, q, labels=np.concatenate(following), groups=groups)
    assert (found.kind, found.first_drift) == ("language", "transformer.h.1")
    shown, tokens = found.examples[0].sample, found.examples[0].tokens
    assert "".join(token.text for token in tokens) == f"[CLS] {shown.text} [SEP]"
    differ = (p.argmax(1) != q.argmax(1))[groups == int(shown.id)]
    assert [token.predictions is not None for token in tokens] == [False, *differ]
    found.save(tmp_path)
    assert "<mark title=" in (tmp_path / "diff.html").read_text()

    # Spare rows change nothing over the shared tokens, but a model may predict them.
    new.resize_token_embeddings(16, mean_resizing=False)
    resized = repdiff.diff(folder, saved(tmp_path / "resized", new), TEXTS).summary["value"]
    assert resized[:3].tolist() == pytest.approx(found.summary["value"][:3].tolist(), rel=1e-3)
    own = torch.cat([logits[:-1] for logits in alone(new)]).argmax(1).numpy()
    assert resized["accuracy_new"] == pytest.approx(np.mean(own == np.concatenate(following)))


def test_drift_in_a_language_models_head_alone_is_drift_of_its_output(tmp_path):
    old = gpt2(tie_word_embeddings=False)
    folders = saved(tmp_path / "old", old), saved(tmp_path / "new", perturbed(old, "lm_head"))
    assert repdiff.diff(*folders, TEXTS).first_drift == "output"


def test_an_encoder_decoders_embeddings_are_those_of_its_encoder():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 2, "num_heads": 2}
    old = hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=20, **sizes))
    new, ids = perturbed(old, "encoder.block.1"), torch.randint(20, (100, 7))
    found = repdiff.diff(old, new, ids, kind="embedding")
    assert (found.kind, found.first_drift) == ("embedding", "block.1")


def test_another_vocabulary_of_the_same_size_makes_embeddings(tmp_path):
    words = [*WORDS[-2::-1], "z"]
    folders = saved(tmp_path / "old", model := gpt2()), saved(tmp_path / "new", model, words)
    found = repdiff.diff(*folders, TEXTS)
    assert found.kind == "embedding"
    assert "The vocabularies differ" in repr(found)
    with pytest.raises(InputError, match="one token id means two things"):
        repdiff.diff(*folders, torch.ones(20, 4, dtype=int))


class States(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, types):
        return self.model(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_an_export_borrows_a_sentence_models_pooling_or_uses_the_tokenizer_beside_it(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    bert = hf.BertModel(hf.BertConfig(attn_implementation="eager", **BERT))
    parts = [modules.Transformer(str(saved(tmp_path / "bert", bert))), modules.Pooling(8, "max")]
    model = library.SentenceTransformer(modules=[*parts, modules.Dense(8, 5)], device="cpu")
    model.save(str(tmp_path / "old"), create_model_card=False)
    names, ids = (
        ["input_ids", "attention_mask", "token_type_ids"],
        torch.tensor([[2, 5, 4], [2, 4, 0]]),
    )
    (tmp_path / "new/onnx").mkdir(parents=True)
    axes = {"input_names": names, "dynamic_axes": {name: {0: "n", 1: "t"} for name in names}}
    file = exported(
        States(bert).eval(), tmp_path / "new/onnx/model.onnx", ids, ids.sign(), 0 * ids, **axes
    )
    for old, new in ((tmp_path / "old", file), (model, file), (model, copy.deepcopy(bert))):
        found = repdiff.diff(old, new, TEXTS)
        assert found.summary.loc["cosine", "value"] == pytest.approx(1)
        assert "uses the preprocessing of" in repr(found)
    tokenizer().save_pretrained(tmp_path / "new")
    means = torch.stack([states.mean(0) for states in alone(bert)])
    found = repdiff.diff(means, tmp_path / "new", TEXTS, kind="embedding")
    assert found.first_drift is None
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(file, rounded := tmp_path / "int8.onnx")
    with warnings.catch_warnings(record=True):
        warnings.filterwarnings("always", ".*The padding on the right")
        cosines = [
            repdiff.diff(model, rounded, texts).summary.loc["cosine", "value"]
            for texts in (TEXTS, TEXTS[::-1])
        ]
    assert 0.9 < cosines[0] == pytest.approx(cosines[1], abs=1e-6)
    exported(States(bert).eval(), file, ids, ids.sign(), 0 * ids, input_names=[*names[:2], "past"])
    with pytest.raises(InputError, match="needs the input 'past'"):
        repdiff.diff(model, file, TEXTS)
    file.write_text("half a file")
    with pytest.raises(InputError, match="cannot be read as ONNX"):
        repdiff.diff(model, file, TEXTS)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_checkpoint_says_its_classes_and_an_export_of_one_batch_size_borrows(tmp_path, library):
    build = timm.create_model if library == "timm" else torchvision.models.get_model
    old = build("resnet18", num_classes=7).eval()
    for name, model in {"old": old, "new": perturbed(old, "layer3.1")}.items():
        torch.save(model.state_dict(), tmp_path / f"{name}.pt")
    first, second = (f"{library}:resnet18@{tmp_path / name}.pt" for name in ("old", "new"))
    images = RNG.integers(256, size=(13, 40, 40, 3), dtype=np.uint8)
    assert repdiff.diff(first, second, images, image_size=32).first_drift == "layer3.1"
    file = exported(old, tmp_path / "new.onnx", torch.zeros(2, 3, 32, 32))
    found = repdiff.diff(first, file, images, image_size=32, layers="output")
    assert found.first_drift is None
    pixels = torch.randn(13, 3, 32, 32)
    with pytest.warns(ReliabilityWarning, match="from 13 samples"):
        found = repdiff.diff(first, second, pixels, kind="embedding", layers="output")
    assert found.layers_taken[0]["tensor"] == "input of fc"


def test_modules_of_timm_and_transformers_bring_their_own_image_processing(tmp_path):
    model = timm.create_model("test_resnet", num_classes=4).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    logits = model(torch.stack([*map(transform, PICTURES)]))
    assert repdiff.diff(logits, model, PICTURES, layers="output").first_drift is None
    vit = hf.ViTForImageClassification(hf.ViTConfig(image_size=16, patch_size=8, **SIZES))
    for part in (vit.eval(), processor := hf.ViTImageProcessor(size=16)):
        part.save_pretrained(tmp_path)
    logits = vit(**processor(PICTURES, return_tensors="pt")).logits
    for new in (tmp_path, type(vit).from_pretrained(tmp_path)):
        assert repdiff.diff(logits, new, PICTURES, layers="output").first_drift is None
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"problem_type": "regression"}))
    assert repdiff.diff(logits, tmp_path, PICTURES).kind == "regression"
    with pytest.raises(InputError, match="no classes to choose among"):
        repdiff.diff(logits, tmp_path, PICTURES, kind="classifier")
