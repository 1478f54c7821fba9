"""Each head of transformers and sentence-transformers, against the library's own output."""

import copy
import warnings

import numpy as np
import pytest
import torch
import transformers as hf
from exported_models import export, export_text
from loaded_models import PICTURES
from tiny_texts import TEXTS, WORDS, alone, bert, save, tokenizer, value

import repdiff
from repdiff import InputError

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("transformers"),
    pytest.mark.filterwarnings("ignore:An interval from"),
]

PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
TAGS = {0: "O", 1: "PER", 2: "LOC"}
HEADS = {
    "tagger": (hf.BertForTokenClassification, {"id2label": TAGS}, "tagging", "classifier"),
    "masked": (hf.BertForMaskedLM, {}, "tagging", "cls.predictions.transform"),
    "answers": (hf.BertForQuestionAnswering, {}, "regression", "qa_outputs"),
    "reranker": (hf.BertForSequenceClassification, {"num_labels": 1}, "regression", "classifier"),
    "labels": (
        hf.BertForSequenceClassification,
        {"id2label": TAGS, "problem_type": "multi_label_classification"},
        "multilabel",
        "classifier",
    ),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def scrambled(model, name):
    other = copy.deepcopy(model)
    for weight in other.get_submodule(name).parameters():
        weight += torch.randn_like(weight)
    return other


def changed(old, new, axis=-1):
    return float((old.argmax(axis) != new.argmax(axis)).double().mean())


@pytest.mark.parametrize("head", HEADS)
def test_a_scrambled_head_shows_as_the_library_computes_it(tmp_path, head):
    architecture, config, kind, part = HEADS[head]
    new = scrambled(old := bert(architecture, **config), part)
    found = repdiff.diff(save(tmp_path, old, tokenizer()), new, TEXTS)
    assert (found.kind, found.first_drift) == (kind, part.partition(".")[0])

    def outputs(model):
        results = (model(**tokenizer()(text, return_tensors="pt")) for text in TEXTS)
        return torch.cat([tensor[0] for result in results for tensor in result.values()])

    a, b = outputs(old), outputs(new)
    measure, right = {
        "tagging": ("disagreement", changed(a, b)),
        "regression": ("td_sq", (b - a).square().mean()),
        "multilabel": ("label_disagreement", ((a > 0) != (b > 0)).double().mean()),
    }[kind]
    assert value(found, measure) == pytest.approx(float(right), rel=1e-4)
    found.save(tmp_path / "out")

    features = repdiff.diff(tmp_path, new, TEXTS, kind="embedding", layers="output")
    assert features.first_drift is None
    assert "head of the new model" in str(features)


@pytest.mark.parametrize("head", HEADS)
def test_a_faithful_export_is_the_same(tmp_path, head):
    architecture, config, *_ = HEADS[head]
    folder = save(tmp_path / "old", model := bert(architecture, **config), tokenizer())
    names = ("start_logits", "end_logits") if head == "answers" else ("logits",)
    file = export_text(tmp_path / "new.onnx", model, names)
    found = repdiff.diff(folder, file, TEXTS, layers="output")
    assert (found.decisions.changed, found.first_drift) == (0, None)
    with pytest.raises(InputError, match=r"only the logits|Say which"):
        repdiff.diff(folder, file, TEXTS, kind="embedding")


@pytest.mark.parametrize("head", ["tagger", "labels"])
def test_classes_in_another_order_are_the_same(tmp_path, head):
    architecture, config, *_ = HEADS[head]
    new = copy.deepcopy(old := bert(architecture, **config))
    new.config.id2label = {at: TAGS[(at + 1) % 3] for at in TAGS}
    for weight in new.classifier.parameters():
        weight.copy_(weight.roll(-1, 0))
    found = repdiff.diff(save(tmp_path, old, tokenizer()), new, TEXTS)
    assert (found.decisions.changed, found.first_drift) == (0, None)


def test_a_taggers_labels_may_be_names_and_its_tokens_must_pair_up(tmp_path):
    folder = save(
        tmp_path / "a", model := bert(hf.BertForTokenClassification, id2label=TAGS), tokenizer()
    )
    labels = [[-100, *["PER"] * len(text.split()), -100] for text in TEXTS]
    right = (torch.cat([x[1:-1] for x in alone(model)]).argmax(1) == 1).double().mean()
    assert value(repdiff.diff(folder, model, TEXTS, labels), "accuracy_old") == float(right)
    shorter = save(tmp_path / "b", model, tokenizer(model_max_length=4))
    with pytest.warns(match="first 4 tokens"), pytest.raises(InputError, match="cannot be paired"):
        repdiff.diff(folder, shorter, TEXTS)


def test_labels_follow_a_batch_that_is_padded_on_the_left():
    model = bert(hf.BertForTokenClassification, id2label=TAGS)
    batch = dict(tokenizer(padding_side="left")(TEXTS, padding=True, return_tensors="pt"))
    labels = torch.full_like(batch["input_ids"], -100)
    labels[batch["attention_mask"].bool()] = torch.cat(alone(model)).argmax(1)
    with warnings.catch_warnings(action="ignore"):
        assert value(repdiff.diff(model, model, batch, labels), "accuracy_new") == 1


def test_pairs_reach_the_tokenizer_as_pairs(tmp_path):
    words = hf.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    model = bert(num_labels=3)
    logits = model(**words(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt")).logits
    found = repdiff.diff(logits, save(tmp_path, model, words), PAIRS, layers="output")
    assert found.first_drift is None


def test_a_cross_encoder_has_its_own_activation(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    plain = save(tmp_path / "plain", bert(num_labels=1), tokenizer())
    model = library.CrossEncoder(str(plain), device="cpu", activation_fn=torch.nn.Tanh())
    model.save(str(tmp_path / "saved"), create_model_card=False)
    older = bert(num_labels=1, sbert_ce_default_activation_function="torch.nn.Tanh")
    older.load_state_dict(model.model.state_dict())
    for new in (model, tmp_path / "saved", save(tmp_path / "older", older, tokenizer())):
        assert repdiff.diff(model.predict(PAIRS), new, PAIRS, layers="output").first_drift is None
    raw = export_text(tmp_path / "raw/model.onnx", model.model)
    for old in (plain, raw):
        found = repdiff.diff(old, model, PAIRS)
        assert value(found, "max_change") < 1e-5
        assert "through the activation of the new model (CrossEncoder), a Tanh." in repr(found)


def test_a_segmenter_is_scored_at_the_size_of_its_labels(tmp_path):
    sizes = {"depths": [1], "hidden_sizes": [8], "num_attention_heads": [1], "sr_ratios": [1]}
    config = hf.SegformerConfig(
        num_encoder_blocks=1, decoder_hidden_size=8, num_labels=3, initializer_range=0.5, **sizes
    )
    new = scrambled(
        old := hf.SegformerForSemanticSegmentation(config).eval(), "decode_head.classifier"
    )
    processor = hf.SegformerImageProcessor(size=32)
    labels = torch.randint(3, (3, 32, 32)).index_fill(1, torch.tensor([0]), 255)
    found = repdiff.diff(save(tmp_path, old, processor), new, PICTURES, labels)
    before, after = (model(**processor(PICTURES, return_tensors="pt")) for model in (old, new))
    maps = torch.stack(processor.post_process_semantic_segmentation(after, [(32, 32)] * 3))
    assert value(found, "disagreement") == pytest.approx(changed(before.logits, after.logits, 1))
    assert value(found, "accuracy_new") == pytest.approx((maps == labels)[:, 1:].double().mean())


def test_a_ctc_head_tags_each_frame(tmp_path):
    convolutions = {"conv_dim": [8], "conv_stride": [20], "conv_kernel": [20]}
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 6}
    old = hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(intermediate_size=8, **convolutions, **sizes)).eval()
    new, extractor = scrambled(old, "lm_head"), hf.Wav2Vec2FeatureExtractor()
    waves = np.random.default_rng(0).uniform(-1, 1, (6, 400)).astype(np.float32)
    found = repdiff.diff(save(tmp_path, old, extractor), new, waves)
    inputs = extractor(list(waves), sampling_rate=16000, return_tensors="pt")
    assert value(found, "disagreement") == changed(old(**inputs).logits, new(**inputs).logits)


def test_roberta_gets_as_many_tokens_as_it_has_positions_for(tmp_path):
    settings = bert().config.to_diff_dict() | {"pad_token_id": 1, "max_position_embeddings": 9}
    del settings["model_type"]
    model = hf.RobertaForSequenceClassification(hf.RobertaConfig(**settings)).eval()
    cut = tokenizer()(TEXTS, truncation=True, max_length=7)["input_ids"]
    logits = torch.cat([model(torch.tensor([ids])).logits for ids in cut])
    with pytest.warns(repdiff.ReliabilityWarning, match="first 7 tokens"):
        found = repdiff.diff(logits, save(tmp_path, model, tokenizer()), TEXTS, layers="output")
    assert found.first_drift is None


def test_a_language_model_that_also_sees_is_compared_by_its_next_tokens(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "initializer_range": 0.5}
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=16, patch_size=8, **sizes),
        text_config=hf.LlamaConfig(vocab_size=20, **sizes),
        image_token_index=19,
    )
    new = scrambled(old := hf.LlavaForConditionalGeneration(config).eval(), "lm_head")
    ids = torch.randint(19, (24, 6))
    found = repdiff.diff(save(tmp_path, old), new, ids)
    right = changed(*(model(ids).logits[:, :-1] for model in (old, new)))
    assert (found.kind, value(found, "disagreement")) == ("language", right)


def test_a_projection_is_part_of_a_modules_embedding():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    old = hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**sizes)).eval()
    found = repdiff.diff(old, scrambled(old, "visual_projection"), torch.randn(20, 3, 32, 32))
    assert found.first_drift == "visual_projection"


def test_a_decoder_without_a_head_is_left_out_only_on_request():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 20}
    model, ids = hf.T5Model(hf.T5Config(**sizes)), torch.randint(20, (20, 5))
    with pytest.raises(InputError, match="has a decoder, but no head"):
        repdiff.diff(model, model, ids)
    found = repdiff.diff(model, model, ids, kind="embedding")
    assert "the decoder of the new model (T5Model) was left out" in str(found)


def test_a_kind_that_would_hide_a_change_is_refused():
    architecture, config, *_ = HEADS["labels"]
    model, ids = bert(architecture, **config), torch.randint(9, (20, 5))
    with pytest.raises(InputError, match='Pass kind="multilabel"'):
        repdiff.diff(model, model, ids, kind="classifier")

    class Scorer(hf.BertModel):
        """Nothing says what a class of the user's gives."""

    with pytest.raises(InputError, match="do not say what they are"):
        repdiff.diff(*[Scorer(model.config)] * 2, ids)


@pytest.mark.filterwarnings("ignore:.*learnt tokens")
def test_a_detectors_classes_are_matched_by_name_and_its_boxes_are_not(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8, "num_detection_tokens": 3, "initializer_range": 0.5}
    names = dict(enumerate(["cat", "N/A", "dog", "N/A"]))
    old = hf.YolosForObjectDetection(hf.YolosConfig(image_size=[32, 32], id2label=names, **sizes))
    new, x, order = copy.deepcopy(old.eval()), torch.randn(6, 3, 32, 32), [2, 1, 0, 3, 4]
    new.config.id2label = {at: names[order[at]] for at in names}
    logits = old(x).logits
    right = float((logits - logits[..., order]).abs().max())
    assert value(repdiff.diff(old, new, x), "max_change") == pytest.approx(right, rel=1e-4)
    for weight in new.class_labels_classifier.layers[-1].parameters():
        weight.copy_(weight[order])
    found = repdiff.diff(old, new, x)
    assert (found.decisions.changed, found.first_drift) == (0, None)
    assert repdiff.diff(old, new, x, output="pred_boxes").decisions.changed == 0
    new.config.id2label = names | {0: "eel"}
    with pytest.raises(InputError, match="has the classes cat"):
        repdiff.diff(old, new, x)


def test_an_export_may_interpolate_a_segmenters_scores(tmp_path):
    sizes = {"depths": [1], "hidden_sizes": [8], "num_attention_heads": [1], "sr_ratios": [1]}
    config = hf.SegformerConfig(
        num_encoder_blocks=1, decoder_hidden_size=8, num_labels=3, initializer_range=0.5, **sizes
    )
    old = hf.SegformerForSemanticSegmentation(config).eval()
    new, x = scrambled(old, "decode_head.classifier"), torch.randn(4, 3, 32, 32)

    def enlarged(model, pixels):
        return torch.nn.functional.interpolate(model(pixels).logits, (32, 32), mode="bilinear")

    file = export(tmp_path / "new.onnx", new, {"pixel_values": x}, call=enlarged)
    right = changed(enlarged(old, x), enlarged(new, x), 1)
    assert value(repdiff.diff(old, file, x), "disagreement") == pytest.approx(right, abs=1e-3)


def test_a_head_for_multiple_choice_is_refused_on_texts(tmp_path):
    folder = save(tmp_path, bert(hf.BertForMultipleChoice), tokenizer())
    with pytest.raises(InputError, match="a column for each choice"):
        repdiff.diff(folder, folder, PAIRS)
