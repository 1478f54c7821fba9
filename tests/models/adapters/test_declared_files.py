"""What the files of a model declare is used, and what is left out of them is named."""

import json
import shutil

import onnx
import pytest
import timm
import torch
import transformers as hf
from exported_models import export, export_text
from loaded_models import PICTURES
from tiny_texts import TEXTS, WORDS, alone, bert, mean_kl, save, tokenizer, value

import repdiff
from repdiff import InputError, ReliabilityWarning

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("transformers"),
    pytest.mark.filterwarnings("ignore:An interval from"),
]
NAMES = ["cat", "dog", "eel"]
X = torch.randn(40, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps((json.loads(file.read_bytes()) if file.exists() else {}) | changes))


def save_timm(folder, names=NAMES, **transform):
    model = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=transform)
    timm.models.save_for_hf(model, folder, {"label_names": names}, safe_serialization=True)
    return model.eval()


@torch.no_grad()
def timm_logits(model):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    return model(torch.stack([*map(transform, PICTURES)]))


def test_a_timm_model_has_the_head_transform_and_names_of_its_config_however_it_is_given(tmp_path):
    old = save_timm(tmp_path / "old")
    new = save_timm(folder := tmp_path / "new", NAMES[::-1], mean=(0.1, 0.2, 0.9))
    expected = mean_kl(timm_logits(old), timm_logits(new).flip(1))
    # transformers cannot load a config that also has the number of classes among these.
    edit_config(shutil.copytree(folder, tmp_path / "plain"), model_args={})
    wrapper = hf.AutoModelForImageClassification.from_pretrained(tmp_path / "plain")
    for given in (
        folder,
        f"timm:local-dir:{folder}",
        f"timm:test_resnet@{folder}/model.safetensors",
        timm.create_model(f"local-dir:{folder}", pretrained=True),
        wrapper,
        save(tmp_path / "wrapped", wrapper),
    ):
        found = repdiff.diff(tmp_path / "old", given, PICTURES, layers="output")
        assert value(found, "kl") == pytest.approx(expected, 1e-3)


def test_a_timm_backbone_that_transformers_saved_is_an_embedding(tmp_path):
    save_timm(tmp_path / "whole")
    edit_config(tmp_path / "whole", model_args={})
    body = save(tmp_path / "body", hf.AutoModel.from_pretrained(tmp_path / "whole"))
    images = torch.randn(12, 3, 32, 32)
    found = repdiff.diff(tmp_path / "whole", body, images, kind="embedding")
    assert value(found, "cosine") == pytest.approx(1)
    assert repdiff.diff(body, body, images).kind == "embedding"


def test_a_timm_folder_with_weights_that_its_config_has_no_place_for_is_refused(tmp_path):
    save_timm(tmp_path)
    edit_config(tmp_path, num_classes=0, model_args={})
    with pytest.raises(InputError, match="in loading state_dict"):
        repdiff.diff(tmp_path, tmp_path, torch.randn(12, 3, 32, 32))


def test_a_head_that_the_config_does_not_name_is_not_dropped_in_silence(tmp_path):
    models = {"old": bert(), "new": bert()}
    old, new = (save(tmp_path / name, model, tokenizer()) for name, model in models.items())
    for folder in (old, new):
        edit_config(folder, architectures=None)
    with pytest.raises(InputError, match="Pass kind="):
        repdiff.diff(old, new, TEXTS)
    found = repdiff.diff(old, new, TEXTS, kind="classifier")
    assert value(found, "kl") == pytest.approx(mean_kl(*map(alone, models.values())), 1e-3)
    edit_config(new, architectures=["BertModel"])
    verdict = repr(repdiff.diff(old, new, TEXTS))
    assert verdict.count("not compared: classifier.bias, classifier.weight") == 2


@pytest.mark.parametrize("place", ["config", "metadata"])
def test_the_classes_of_an_export_are_matched_by_the_names_that_it_brings(tmp_path, place):
    model = torch.nn.Linear(4, 3)
    old, new = (export(tmp_path / side / "m.onnx", model, {"x": X}) for side in ("old", "new"))
    edit_config(old.parent, label_names=NAMES)
    names = {2: "cat", 1: "dog", 0: "eel"}
    if place == "config":
        edit_config(new.parent, id2label=names)
    else:
        onnx.helper.set_model_props(graph := onnx.load(new), {"names": str(names)})
        onnx.save(graph, new)
    found = repdiff.diff(old, new, X, kind="classifier")
    assert value(found, "disagreement") == pytest.approx((model(X).argmax(1) != 1).double().mean())


def test_probabilities_that_are_named_logits_are_read_as_probabilities(tmp_path):
    model = torch.nn.Linear(4, 3)
    raw = export(tmp_path / "raw.onnx", model, {"x": X})
    ending = export(tmp_path / "a.onnx", model, {"x": X}, call=lambda m, x: m(x).sigmoid())
    assert value(repdiff.diff(raw, ending, X, kind="multilabel"), "disagreement") == 0
    spelt = export(tmp_path / "b.onnx", model, {"x": X}, call=lambda m, x: 1 / (1 + (-m(x)).exp()))
    found = repdiff.diff(raw, spelt, X, kind="multilabel", scores="probabilities")
    assert value(found, "disagreement") == 0


def test_a_graph_that_ends_in_an_argmax_gives_its_decisions(tmp_path):
    old, new, labels = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3), torch.arange(40) % 3
    file = export(tmp_path / "m.onnx", new, {"x": X}, ["label"], lambda m, x: m(x).argmax(1))
    found, before, after = repdiff.diff(old, file, X, labels), old(X).argmax(1), new(X).argmax(1)
    assert value(found, "disagreement") == pytest.approx((before != after).double().mean())
    assert value(found, "accuracy_new") == pytest.approx((after == labels).double().mean())


def test_the_verdict_names_the_outputs_of_a_graph_that_are_not_compared(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    body = bert(hf.BertModel)
    old = library.SentenceTransformer(str(save(tmp_path / "old", body, tokenizer())), device="cpu")
    file = export_text(tmp_path / "a.onnx", body, ["last_hidden_state", "vector"])
    assert "is compared, and not vector." in repr(repdiff.diff(old, file, TEXTS))
    model, outputs = torch.nn.Linear(4, 3), ["logits", "label"]
    file = export(tmp_path / "b.onnx", model, {"x": X}, outputs, lambda m, x: (m(x), x.argmax(1)))
    assert "is compared, and not label." in repr(repdiff.diff(model, file, X, kind="classifier"))


def test_a_tokenizer_file_alone_cuts_texts_as_it_declares(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    file = export_text(tmp_path / "new/model.onnx", model)
    (words := tokenizer().backend_tokenizer).enable_truncation(5)
    words.save(str(file.parent / "tokenizer.json"))
    with pytest.warns(ReliabilityWarning, match="^the new model .* only the first 5 tokens"):
        found = repdiff.diff(old, file, TEXTS)
    cut = model(**tokenizer()(TEXTS, max_length=5, truncation=True, return_tensors="pt"))[0]
    assert value(found, "kl") == pytest.approx(mean_kl(alone(model), cut.detach()), 1e-3)


def test_a_lone_vocabulary_must_be_that_of_the_tokenizer_which_is_borrowed(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    file = export_text(tmp_path / "new/model.onnx", model, length=6)
    (file.parent / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    with pytest.warns(ReliabilityWarning, match="^the new model .* only the first 6 tokens"):
        repdiff.diff(old, file, TEXTS)
    (file.parent / "vocab.txt").write_text("\n".join(WORDS[::-1]))
    with pytest.raises(InputError, match="the vocabulary beside it differs"):
        repdiff.diff(old, file, TEXTS)


def test_a_pipeline_is_compared_as_the_folder_that_its_refusal_advises(tmp_path):
    pipeline = hf.pipeline("text-classification", model := bert(), tokenizer=tokenizer())
    with pytest.raises(InputError, match=r"pipeline\.save_pretrained"):
        repdiff.diff(pipeline, model, TEXTS)
    assert value(repdiff.diff(save(tmp_path, pipeline), model, TEXTS), "kl") < 1e-9
