"""Published taggers, rerankers and detectors, against their libraries' own output."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import spearmanr

import repdiff

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.long

SENTENCES = [
    "Ada Lovelace wrote to Charles Babbage in London.",
    "Siemens opened an office in Nairobi last year.",
    "The Danube flows through Vienna.",
    "Nobody came.",
    "Maria Santos joined UNESCO after the Olympic Games in Rio de Janeiro.",
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_entities_change_with_a_permuted_head_unless_their_names_follow():
    name = "dslim/bert-base-NER"
    model = hf.AutoModelForTokenClassification.from_pretrained(name)
    words = hf.AutoTokenizer.from_pretrained(name)
    before = [model(**words(text, return_tensors="pt")).logits[0] for text in SENTENCES]
    for weight in model.classifier.parameters():
        weight.copy_(weight.roll(1, 0))
    labels = [logits.argmax(1).tolist() for logits in before]
    found = repdiff.diff(f"hf:{name}", model, SENTENCES, labels)
    p = torch.cat(before).double().log_softmax(1)
    kl = float((p.exp() * (p - p.roll(1, 1))).sum(1).mean())
    got = found.summary.loc[["disagreement", "kl", "accuracy_old", "accuracy_new"], "value"]
    assert got.tolist() == pytest.approx([1, kl, 1, 0], rel=1e-4)
    assert (found.kind, found.first_drift, found.decisions.total) == (
        "tagging",
        "classifier",
        len(p),
    )

    names = model.config.id2label
    model.config.id2label = {(at + 1) % len(names): tag for at, tag in names.items()}
    same = repdiff.diff(f"hf:{name}", model, SENTENCES, layers="output")
    assert (same.decisions.changed, same.first_drift) == (0, None)


def test_a_reranker_scores_pairs_as_its_library_does():
    library, name = (
        pytest.importorskip("sentence_transformers"),
        "cross-encoder/ms-marco-MiniLM-L6-v2",
    )
    pairs = [
        (query, text)
        for query in ("who wrote to Babbage", "river in Austria")
        for text in SENTENCES
    ]
    model = library.CrossEncoder(name, device="cpu")
    before = model.predict(pairs)
    for weight in model.model.bert.encoder.layer[3].parameters():
        weight += 0.02 * torch.randn_like(weight)
    after, found = model.predict(pairs), repdiff.diff(f"hf:{name}", model, pairs)
    right = [np.mean((after - before) ** 2), spearmanr(before, after).statistic]
    assert found.summary.loc[["td_sq", "spearman"], "value"].tolist() == pytest.approx(
        right, rel=1e-3
    )
    assert found.samples.sort_values("id")["old"].tolist() == pytest.approx(before, abs=1e-4)
    assert found.first_drift == "bert.encoder.layer.3"


def test_a_detector_whose_boxes_alone_moved_is_not_the_same(tmp_path):
    name, size = "facebook/detr-resnet-50", {"shortest_edge": 64, "longest_edge": 96}
    old = hf.AutoModelForObjectDetection.from_pretrained(name)
    processor = hf.AutoImageProcessor.from_pretrained(name, size=size)
    new, draw = copy.deepcopy(old), np.random.default_rng(0)
    new.bbox_predictor.layers[-1].bias += 0.3
    images = [
        Image.fromarray(draw.integers(256, size=(64, w, 3), dtype="u1")) for w in (64, 96, 96)
    ]
    for folder, model in (("old", old), ("new", new)):
        for part in (model, processor):
            part.save_pretrained(tmp_path / folder)
    found = repdiff.diff(tmp_path / "old", tmp_path / "new", images)
    before, after = (
        torch.cat([model(**processor(x, return_tensors="pt")).pred_boxes for x in images])
        for model in (old, new)
    )
    moved = after - before
    right = [moved.square().sum() / (3 * 100 * (4 + 92)), moved.norm() / before.norm()]
    right += [(moved.norm(dim=(0, 1)) / before.norm(dim=(0, 1))).max(), moved.max()]
    assert found.summary["value"].tolist() == pytest.approx(list(map(float, right)), rel=1e-3)
    assert (found.kind, found.first_drift) == ("regression", "bbox_predictor.layers.2")
