"""An export of a transformer runs with the tokenizer, classes and pooling that lie beside it."""

import copy

import pytest
import torch

import repdiff
from repdiff import InputError, ReliabilityWarning

hf = pytest.importorskip("transformers")
pytest.importorskip("onnxruntime")

from exported_models import export, export_text, export_with_cache  # noqa: E402
from loaded_models import PICTURES  # noqa: E402
from tiny_texts import TEXTS, WORDS, alone, bert, llama, mean_kl, save, tokenizer, value  # noqa: E402

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("transformers"),
    pytest.mark.filterwarnings("ignore:An interval from"),
]
OTHER_WORDS = [*WORDS[:5], *WORDS[:4:-1]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def sentence_model(folder, body, **options):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    parts = [
        modules.Transformer(str(save(folder, body, tokenizer())), max_seq_length=8),
        modules.Pooling(8, "max", include_prompt=False),
        modules.Dense(8, 6),
        modules.Normalize(),
    ]
    prompt = {"prompts": {"query": "h g "}, "default_prompt_name": "query"}
    return library.SentenceTransformer(modules=parts, device="cpu", **prompt, **options)


def test_a_model_borrows_a_tokenizer_only_if_it_has_none(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    file = export_text(tmp_path / "new/model.onnx", model)
    for new in (file, save(tmp_path / "weights", model), model):
        found = repdiff.diff(old, new, TEXTS)
        assert value(found, "kl") < 1e-9
        assert ": its tokenizer." in repr(found)
    save(tmp_path / "new", words := tokenizer(OTHER_WORDS))
    loaded = type(model).from_pretrained(save(tmp_path / "weights", words))
    for new in (file, loaded):
        found = repdiff.diff(old, new, TEXTS)
        assert value(found, "kl") == pytest.approx(mean_kl(alone(model), alone(model, words)), 1e-3)
        assert "uses the preprocessing" not in repr(found)


def test_the_config_beside_an_export_gives_its_kind_and_its_classes(tmp_path):
    old = bert(id2label={0: "no", 1: "maybe", 2: "yes"})
    new = bert(id2label={0: "yes", 1: "maybe", 2: "no"})
    state = old.state_dict()
    new.load_state_dict({k: v.flip(0) if "classifier" in k else v for k, v in state.items()})
    for name, model in {"old": old, "new": new}.items():
        (save(tmp_path / name, model, tokenizer()) / "model.safetensors").unlink()
        export_text(tmp_path / name / "onnx/model.onnx", model)
    found = repdiff.diff(tmp_path / "old", tmp_path / "new", TEXTS)
    assert (found.kind, value(found, "disagreement")) == ("classifier", 0)


def test_an_export_of_the_body_alone_has_no_head_whatever_its_config_says(tmp_path):
    folder = save(tmp_path, model := bert(), tokenizer())
    file = export_text(folder / "body.onnx", model.bert, ["last_hidden_state", "pooler_output"])
    found = repdiff.diff(torch.stack([x.mean(0) for x in alone(model.bert)]), file, TEXTS)
    assert (found.kind, found.first_drift) == ("embedding", None)


def test_an_export_of_one_length_and_other_names_pads_short_texts_and_cuts_long_ones(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    names = ["input_word_ids:0", "input_mask:0", "segment_ids:0"]
    file = export_text(tmp_path / "long.onnx", model, names=names, length=12)
    assert value(repdiff.diff(old, file, TEXTS), "kl") < 1e-9
    with pytest.warns(ReliabilityWarning, match="only the first 6 tokens"):
        found = repdiff.diff(old, export_text(tmp_path / "short.onnx", model, length=6), TEXTS)
    cut = model(
        **tokenizer()(TEXTS, max_length=6, truncation=True, padding=True, return_tensors="pt")
    )
    assert value(found, "kl") == pytest.approx(mean_kl(alone(model), cut[0].detach()), 1e-3)


def test_a_decoder_runs_with_an_empty_cache_or_at_one_length(tmp_path):
    old = save(tmp_path / "old", model := llama(num_hidden_layers=1), tokenizer())

    def with_cache(inner, ids, mask, keys, values):
        (cache := hf.DynamicCache()).update(keys, values, 0)
        positions = (mask.cumsum(1) - 1)[:, keys.shape[2] :]
        logits = inner(ids, mask, positions, cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values

    cached = export_with_cache(tmp_path / "a.onnx", model, with_cache, 4)
    model.config.use_cache = False
    for new in (cached, export_text(tmp_path / "b.onnx", model, length=12)):
        found = repdiff.diff(old, new, TEXTS)
        assert (value(found, "disagreement"), value(found, "kl")) == pytest.approx((0, 0), abs=1e-6)


def test_an_export_takes_its_prompt_pooling_and_projection_from_its_folder(tmp_path):
    model = sentence_model(tmp_path / "body", body := bert(hf.BertModel), truncate_dim=5)
    model.save(str(folder := tmp_path / "new"), create_model_card=False)
    (folder / "model.safetensors").unlink()
    export_text(folder / "onnx/model.onnx", body, ["last_hidden_state", "pooler_output"])
    stored = model.encode(TEXTS)
    with pytest.warns(ReliabilityWarning, match="only the first 8 tokens"):
        found = repdiff.diff(stored, folder, TEXTS)
    assert (found.first_drift, value(found, "cosine")) == (None, pytest.approx(1))


@pytest.mark.filterwarnings("ignore:.*only the first 8 tokens")
def test_an_export_with_a_tokenizer_borrows_only_the_pooling(tmp_path):
    model = sentence_model(tmp_path / "body", body := bert(hf.BertModel))
    file = export_text(save(tmp_path / "new", tokenizer()) / "m.onnx", body, ["states"], length=9)
    found = repdiff.diff(model, file, TEXTS, layers="output")
    assert found.first_drift is None
    assert ": its pooling." in repr(found)


@pytest.mark.filterwarnings("ignore:.*only the first 8 tokens")
def test_a_sentence_model_runs_with_its_adapter(tmp_path):
    peft = pytest.importorskip("peft")
    old = sentence_model(tmp_path / "body", bert(hf.BertModel))
    new = copy.deepcopy(old)
    new.add_adapter(peft.LoraConfig(target_modules=["value"], init_lora_weights=False))
    new.save(str(tmp_path / "new"), create_model_card=False)
    cosine = (old.encode(TEXTS) * new.encode(TEXTS)).sum(1).mean()
    for each in (new, tmp_path / "new"):
        found = repdiff.diff(old, each, TEXTS)
        assert found.first_drift == "encoder.layer.0"
        assert value(found, "cosine") == pytest.approx(cosine, abs=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_program_of_torch_export_takes_texts_and_needs_a_tokenizer_for_them(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    batch = tokenizer()(TEXTS[:2], padding="max_length", max_length=12, return_tensors="pt")
    torch.export.save(torch.export.export(model, (), dict(batch)), file := tmp_path / "m.pt2")
    assert value(repdiff.diff(old, file, TEXTS), "kl") < 1e-9
    with pytest.raises(InputError, match="has no tokenizer, and the other model has none"):
        repdiff.diff(file, file, TEXTS, kind="classifier")


@pytest.mark.filterwarnings("ignore:.*only the first 8 tokens")
def test_the_output_that_the_user_chooses_is_the_one_that_is_pooled(tmp_path):
    model = sentence_model(tmp_path / "body", body := bert(hf.BertModel))

    def two_states(inner, ids, mask):
        return inner.embeddings(ids), inner(ids, mask)[0]

    inputs = {
        "input_ids": torch.ones(2, 5).long(),
        "attention_mask": torch.ones(2, 5).tril().long(),
    }
    file = export(tmp_path / "m.onnx", body, inputs, ["first", "last"], two_states, (0, 1))
    with pytest.raises(InputError, match="Say which of them decides"):
        repdiff.diff(model, file, TEXTS)
    assert repdiff.diff(model, file, TEXTS, layers="output", output="last").first_drift is None


def test_a_tagger_that_was_exported_for_one_length_tags_only_the_real_tokens(tmp_path):
    model = bert(hf.BertForTokenClassification, num_labels=3)
    new = copy.deepcopy(model)
    new.classifier.reset_parameters()
    file = export_text(tmp_path / "m.onnx", new, length=12)
    found = repdiff.diff(save(tmp_path / "old", model, tokenizer()), file, TEXTS)
    expected = repdiff.diff(tmp_path / "old", new, TEXTS)
    assert 0 < value(found, "kl") == pytest.approx(value(expected, "kl"), 1e-4)


def test_an_export_of_a_speech_model_gets_its_waveforms_normalised(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    convolutions = {"conv_dim": [8], "conv_stride": [5], "conv_kernel": [10]}
    config = hf.Wav2Vec2Config(
        **sizes,
        **convolutions,
        feat_extract_norm="layer",
        num_conv_pos_embedding_groups=2,
        conv_bias=True,
    )
    model, extractor = hf.Wav2Vec2ForSequenceClassification(config), hf.Wav2Vec2FeatureExtractor()
    old = save(tmp_path / "old", model.eval(), extractor)
    waves = (0.01 * torch.randn(6, 400) + 0.3).numpy()
    inputs = {"input_values": torch.tensor(waves[:2])}
    file = export(tmp_path / "new/m.onnx", model, inputs, call=lambda m, x: m(x).logits)
    assert repdiff.diff(old, file, waves, layers="output").first_drift is None
    save(tmp_path / "new", hf.Wav2Vec2FeatureExtractor(do_normalize=False))
    assert repdiff.diff(old, file, waves, layers="output").first_drift == "output"


def test_an_export_runs_with_the_image_processor_beside_it(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = hf.ViTConfig(image_size=16, patch_size=8, num_hidden_layers=1, **sizes)
    model = hf.ViTForImageClassification(config).eval()
    old = save(tmp_path / "old", model, hf.ViTImageProcessor(size=16))
    inputs = {"pixel_values": torch.zeros(2, 3, 16, 16)}
    file = export(tmp_path / "new/m.onnx", model, inputs, call=lambda m, x: m(x).logits)
    assert repdiff.diff(old, file, PICTURES, layers="output").first_drift is None
    save(tmp_path / "new", hf.ViTImageProcessor(size=16, do_normalize=False))
    assert repdiff.diff(old, file, PICTURES, layers="output").first_drift == "output"


def test_an_export_that_ends_in_a_sigmoid_is_not_taken_to_give_logits(tmp_path):
    folder = save(tmp_path, model := bert(problem_type="multi_label_classification"), tokenizer())
    inputs = {
        "input_ids": torch.ones(2, 5).long(),
        "attention_mask": torch.ones(2, 5).tril().long(),
    }

    def call(inner, ids, mask):
        return inner(ids, mask).logits.sigmoid()

    file = export(tmp_path / "m.onnx", model, inputs, ["scores"], call, (0, 1))
    found = repdiff.diff(folder, file, TEXTS, layers="output")
    assert (found.kind, value(found, "disagreement"), found.first_drift) == ("multilabel", 0, None)
