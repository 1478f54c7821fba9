import hashlib
import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import own_nets
import pytest
import torch
from loaded_models import IMAGES, PICTURES, close, read, saved
from loopback import Answer, serving
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.extraction.scores import class_scores
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.models.architectures.classifier import Classifier, save_classifier
from repdiff.models.architectures.registry import ARCHITECTURES
from repdiff.models.checkpoints import load_state, read_state

PIXELS = torch.from_numpy(IMAGES) / 255


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("prefix", "holder"),
    [("", None), ("module.", "state_dict"), ("_orig_mod.module.", "model"), ("model.", "file")],
)
def test_a_checkpoint_loads_however_it_was_wrapped(tmp_path, prefix, holder):
    trained, model = own_nets.build(), own_nets.build()
    state = {prefix + name: value for name, value in trained.state_dict().items()}
    if holder == "file":
        save_file(state, tmp_path / "w")
    else:
        saved({holder: state, "epoch": 3} if holder else state, tmp_path / "w")
    load_state(model, read_state(tmp_path / "w"), tmp_path / "w")
    assert all(map(torch.equal, model.parameters(), trained.parameters()))


def test_a_checkpoint_that_was_saved_on_a_gpu_loads_without_one(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:7")
        path = saved({"state_dict": {"w": torch.ones(2)}}, tmp_path / "w.pt")
    assert b"cuda:7" in path.read_bytes()
    assert read_state(path)["w"].tolist() == [1, 1]


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    state = own_nets.build().state_dict()
    faults = {
        "holds pickled objects": own_nets.build(),
        r"such as 0.weight \(6×5 for 4×5\)": own_nets.build(6).state_dict(),
        "1 missing, such as 2.bias": {name: state[name] for name in list(state)[:-1]},
        "1 unknown to the model, such as 3.bias": state | {"3.bias": torch.ones(1)},
        r"no weights under the keys it holds \(ema\)": {"ema": state},
    }
    for message, content in faults.items():
        with pytest.raises(InputError, match=f"^models.mine: .*{message}"):
            read("function", [], source="own_nets:build", file=saved(content, tmp_path / "w"))
    (tmp_path / "w").write_bytes((tmp_path / "w").read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        read_state(tmp_path / "w")


@pytest.mark.parametrize("inputs", [IMAGES, PICTURES], ids=["bytes", "pillow"])
def test_a_cifar_checkpoint_sees_its_own_statistics_and_gives_its_classes(tmp_path, inputs):
    model = CifarResNet(8, 3, 4).eval()
    file, x = saved(model.state_dict(), tmp_path / "w"), (PIXELS - 0.4) / 0.2
    given = {"source": 8, "file": file, "mean": [0.4] * 3, "std": [0.2] * 3}
    features, own = read("cifar_resnet", inputs, outputs=4, **given)
    close(features, model.features(x))
    assert own == model(x).argmax(dim=1).tolist()
    with pytest.raises(InputError, match="classes lists 10, and the model gives 4"):
        read("cifar_resnet", inputs, outputs=10, **given)


def test_a_trained_classifier_gives_the_features_of_the_other_studies(tmp_path):
    arguments = {"depth": 8, "channels": 1, "classes": 2}
    about = {"entry": ARCHITECTURES["resnet"], "arguments": arguments, "mean": [0.3], "std": [0.5]}
    save_classifier(tmp_path, classifier := Classifier(about).eval(), (1, 32, 32))
    features, _ = read("trained", IMAGES[:, :1], folder=tmp_path, image_size=(32, 32))
    close(features, classifier.features(PIXELS[:, :1]))


def test_images_of_several_sizes_need_an_image_size():
    pictures = [Image.new("RGB", size, (255, 0, 51)) for size in ((9, 4), (3, 7))]
    identity = partial(read, "function", pictures, source="torch.nn:Identity")
    close(identity(image_size=(2, 2))[0], [[1, 0, 0.2]] * 2)
    with pytest.raises(InputError, match="Give the model an image_size"):
        identity()


def test_texts_reach_a_users_model_through_its_preprocess():
    given = {"source": "torch.nn:Identity", "preprocess": "own_nets:lengths"}
    assert read("function", ["a", "b c", "de"], **given)[0].tolist() == [[1], [3], [2]]


def test_a_fault_inside_a_users_model_is_named_with_its_place():
    with pytest.raises(InputError, match=r"models.mine failed on a batch \(RuntimeError at .*line"):
        read("function", np.ones((2, 7)), source="own_nets:build")


@pytest.mark.long
def test_a_timm_checkpoint_gets_timms_own_preprocessing(tmp_path):
    import timm

    model = timm.create_model("test_vit", num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    given = {"file": saved(model.state_dict(), tmp_path / "w"), "arguments": {"num_classes": 0}}
    features, _ = read("timm", IMAGES, source="test_vit", **given)
    close(features, model(torch.stack([*map(transform, PICTURES)])))
    with pytest.raises(InputError, match="The nearest are resnet18"):
        read("timm", IMAGES, source="resnett18")


@pytest.mark.long
def test_torchvisions_weights_are_fetched_checked_and_read_from_the_cache(tmp_path, monkeypatch):
    from torchvision import models

    from repdiff.models.adapters.torchvision import fetch

    name, weights = "shufflenet_v2_x0_5", models.ShuffleNet_V2_X0_5_Weights.DEFAULT
    model, content = models.get_model(name), io.BytesIO()
    x = torch.stack([*map(weights.transforms(), PICTURES)])
    # Random weights give features near 0 until the batch norms have seen data.
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 1
    model(x)
    torch.save(model.eval().state_dict(), content)
    checksum = hashlib.sha256(content.getvalue()).hexdigest()[:8]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    monkeypatch.setattr(torch.hub, "_hub_dir", None)
    (tmp_path / "bad").mkdir()
    with serving(Answer(b"other bytes"), *[Answer(content.getvalue())] * 2) as (address, requests):
        monkeypatch.setattr(weights.value, "url", f"{address}/net-{checksum}.pth")
        with pytest.raises(InputError, match="invalid hash"):
            fetch(name, None, tmp_path / "bad")
        assert fetch(name, None, tmp_path)["revision"] == "IMAGENET1K_V1"
        features, _ = read("torchvision", IMAGES, source=name, folder=tmp_path)
        monkeypatch.setattr(torch.hub, "_hub_dir", str(tmp_path / "hub"))
        found = repdiff.diff(*[f"torchvision:{name}"] * 2, PICTURES)
    assert found.samples["old"][0] == weights.meta["categories"][model(x)[0].argmax()]
    model.fc = nn.Identity()
    close(features, model(x))
    assert (len(requests), features.std() > 0.01) == (3, True)


@pytest.mark.long
def test_a_text_model_ignores_padding_and_never_has_random_weights(tmp_path):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=8, num_hidden_layers=2, **sizes)
    masked, texts = transformers.BertForMaskedLM(config).eval(), ["a", "b c a b", "c c"]
    masked.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has no tokenizer"):
        read("huggingface", texts, folder=tmp_path)
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path)
    alone = [masked.bert(**tokenizer(text, return_tensors="pt"))[0].mean(1) for text in texts]
    close(read("huggingface", texts, "encoder.layer.1", folder=tmp_path)[0], torch.cat(alone))
    with pytest.warns(ReliabilityWarning, match="only the first 4 tokens"):
        read("huggingface", texts, folder=tmp_path, max_tokens=4)
    with pytest.raises(InputError, match=r"which would be random\. Remove classes"):
        read("huggingface", texts, folder=tmp_path, outputs=2)

    (judge := transformers.BertForSequenceClassification(config).eval()).save_pretrained(tmp_path)
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    features, own = read("huggingface", texts, folder=tmp_path, outputs=2, pool="cls")
    close(features, judge.bert(**batch)[0][:, 0])
    assert own == judge(**batch).logits.argmax(dim=1).tolist()


def test_scores_with_their_classes_first_are_refused_and_not_reshaped():
    with pytest.raises(InputError, match=r"shape \(4, 6\) for 6 samples"):
        class_scores(4)(torch.zeros(4, 6), SimpleNamespace(count=6))
