"""The recipes of docs/diff.md on published weights, each against a few lines of computation."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from projects import ROOT
from scipy.special import rel_entr
from scipy.stats import binomtest

from repdiff.cli.main import main
from repdiff.models.architectures.cifar_resnet import CifarResNet

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.long

EXAMPLE = ROOT / "examples" / "diff"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [text for text, _ in runpy.run_path(EXAMPLE / "make_text.py")["paragraphs"](60)]


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    """The values that the command prints, and its samples by id."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS}).to_csv("help.csv", index=False)

    def command(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main(["diff", *map(str, words), "--json", "--out", "out"])
        printed, errors = capsys.readouterr()
        assert ending.value.code == 0, errors
        values = {name: found["value"] for name, found in json.loads(printed).items()}
        return values, pd.read_csv("out/samples.csv", index_col="id").sort_index()

    with torch.no_grad():
        yield command


def direct(old, new, y=None):
    p, q = (logits.double().softmax(1).numpy() for logits in (old, new))
    found = {
        "disagreement": np.mean(p.argmax(1) != q.argmax(1)),
        "kl": rel_entr(p, q).sum(1).mean(),
    }
    found["js"] = (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(1).mean() / 2
    if y is not None:
        a, b = p.argmax(1) == np.asarray(y), q.argmax(1) == np.asarray(y)
        found |= {"accuracy_old": a.mean(), "accuracy_new": b.mean()}
        found |= {"negative_flip_rate": np.mean(a & ~b), "positive_flip_rate": np.mean(b & ~a)}
    return found


def agree(found, right, **tolerance):
    assert {name: found[name] for name in right} == pytest.approx(right, **tolerance)


def test_two_cifar_checkpoints(diff, shared, real_data):
    files = sorted((shared / "data" / "checkpoints").glob("*.th"))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    found, samples = diff(
        *(f"cifar_resnet:{depth}@{file}" for depth, file in zip((20, 32), files, strict=True)),
        *("--data", folder := real_data / "cifar10-jpeg", "--rows", 500),
        *("--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"),
    )
    x = torch.tensor(np.array([Image.open(folder / name) for name in samples.index])) / 255
    logits = []
    for depth, file in zip((20, 32), files, strict=True):
        wrapped = torch.nn.DataParallel(CifarResNet(depth, 3, 10).eval())
        wrapped.load_state_dict(torch.load(file, "cpu")["state_dict"])
        logits.append(wrapped.module(((x - mean) / std).permute(0, 3, 1, 2)))
    right = direct(*logits, pd.factorize(samples.index.str.split("/").str[1], sort=True)[0])
    lost, gained = (round(500 * right[f"{way}_flip_rate"]) for way in ("negative", "positive"))
    agree(found, right | {"mcnemar_p": binomtest(lost, lost + gained).pvalue}, rel=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:torch.quantize_per_tensor")
def test_distilbert_against_its_int8_copy(diff, tmp_path):
    """Its scales depend on the batch, so each text runs alone."""
    example = runpy.run_path(shutil.copy(EXAMPLE / "int8.py", tmp_path))
    found, samples = diff(
        f"hf:{example['NAME']}", "int8:build", "--data", "help.csv:text", "--rows", 32
    )
    tokenizer = hf.AutoTokenizer.from_pretrained(example["NAME"])
    texts = [tokenizer(TEXTS[row], return_tensors="pt") for row in samples.index]
    old = hf.AutoModelForSequenceClassification.from_pretrained(example["NAME"])
    logits = (torch.cat([model(**x).logits for x in texts]) for model in (old, example["build"]()))
    agree(found, direct(*logits), rel=1e-3)
    assert (
        "drift begins at distilbert.transformer.layer.0" in (tmp_path / "out/diff.html").read_text()
    )


def test_gpt2_against_distilgpt2(diff):
    names = ("openai-community/gpt2", "distilbert/distilgpt2")
    found, samples = diff(
        *(f"hf:{name}" for name in names), "--data", "help.csv:text", "--rows", 20
    )
    tokenizer = hf.AutoTokenizer.from_pretrained(names[0])
    texts = [tokenizer(TEXTS[row], return_tensors="pt").input_ids for row in samples.index]
    models = map(hf.AutoModelForCausalLM.from_pretrained, names)
    old, new = (torch.cat([model(ids).logits[0, :-1] for ids in texts]) for model in models)
    right = direct(old, new, y := torch.cat([ids[0, 1:] for ids in texts]))
    for side, logits in (("old", old), ("new", new)):
        right[f"perplexity_{side}"] = torch.nn.functional.cross_entropy(logits, y).exp().item()
    agree(found, right, rel=1e-4)


@pytest.mark.parametrize(
    "new", ["Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L12-v2"]
)
def test_minilm_against_its_export_and_a_deeper_one(diff, new):
    library = pytest.importorskip("sentence_transformers")
    found, samples = diff(f"hf:{MINILM}", f"hf:{new}", "--data", "help.csv:text")
    model = library.SentenceTransformer(MINILM, device="cpu")
    a = model.encode(TEXTS)
    if new.startswith("Xenova"):
        import onnxruntime
        from huggingface_hub import hf_hub_download

        batch = dict(model.tokenizer(TEXTS, padding=True, return_tensors="np"))
        session = onnxruntime.InferenceSession(hf_hub_download(new, "onnx/model.onnx"))
        b = np.einsum("ntd,nt->nd", session.run(None, batch)[0], batch["attention_mask"])
        b /= np.linalg.norm(b, axis=1, keepdims=True)
    else:
        b = library.SentenceTransformer(new, device="cpu").encode(TEXTS)
    before, after = (np.argsort(-x @ x.T)[:, 1:11] for x in (a, b))
    kept = np.mean([np.isin(*rows) for rows in zip(before, after, strict=True)])
    agree(found, {"mutual_knn": kept, "cosine": np.sum(a * b) / len(a)}, abs=1e-5)
    assert np.array_equal(samples[["old", "new"]].T, [before[:, 0], after[:, 0]])


def test_imagenet_classes_are_known_by_their_wordnet_ids(diff, tmp_path):
    from sklearn.datasets import load_sample_images

    images = [*map(Image.fromarray, load_sample_images().images)]
    for name, image in zip(("n03877845", "n11939491"), images, strict=True):
        (tmp_path / "photos" / name).mkdir(parents=True)
        image.save(tmp_path / "photos" / name / "1.png")
    found, samples = diff("timm:resnet18.a1_in1k", "hf:microsoft/resnet-50", "--data", "photos")
    old = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=old))
    new = hf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    batch = hf.AutoImageProcessor.from_pretrained("microsoft/resnet-50")(
        images, return_tensors="pt"
    )
    logits = old(torch.stack([*map(transform, images)])), new(**batch).logits
    agree(found, direct(*logits, [698, 985]), rel=1e-3)
    assert samples["label"].tolist() == ["palace", "daisy"]
