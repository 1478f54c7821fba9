"""Models with the same weights, which differ in what they declare."""

import copy

import numpy as np
import pytest
import torch
import transformers as hf
from exported_models import export
from PIL import Image
from tiny_texts import TEXTS, alone, bert, llama, mean_kl, save, tokenizer, value
from torch import nn

import repdiff
from repdiff import InputError

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("transformers"),
    pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning"),
]
PHOTOS = list(map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (8, 40, 56, 3), "u1")))
X = torch.linspace(-2, 2, 160).view(40, 4).sin()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    "processor",
    [
        lambda side, **more: hf.ViTImageProcessor(size=side, **more),
        lambda side, **more: hf.CLIPImageProcessor(size=side * 3 // 2, crop_size=side, **more),
        lambda side, **more: hf.ConvNextImageProcessor(size=side, **more),
    ],
)
def test_an_image_size_changes_only_the_size_of_an_exports_processor(tmp_path, processor):
    model = nn.Sequential(nn.Conv2d(3, 3, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten()).eval()
    files, logits = [], []
    for normalise in (True, False):
        folder = save(tmp_path / str(normalise), processor(32, do_normalize=normalise))
        torch.jit.script(model).save(file := folder / "model.pt")
        files.append(file)
        pixels = processor(16, do_normalize=normalise)(PHOTOS, return_tensors="pt").pixel_values
        logits.append(model(pixels))
    found = repdiff.diff(*files, PHOTOS, kind="classifier", scores="logits", image_size=16)
    assert value(found, "kl") == pytest.approx(mean_kl(*logits), rel=1e-3)
    assert "Not tested" not in repr(found)
    found = repdiff.diff(*files, pixels, kind="classifier", scores="logits")
    assert "differ in their preprocessing (do_normalize)" in repr(found)


def test_an_image_size_keeps_the_crop_of_a_timm_model():
    timm = pytest.importorskip("timm")
    new = copy.deepcopy(old := timm.create_model("test_resnet", num_classes=3).eval())
    new.pretrained_cfg["crop_pct"] = 0.5
    logits = []
    for model in (old, new):
        settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 32, 32)}
        logits.append(model(torch.stack([*map(timm.data.create_transform(**settings), PHOTOS)])))
    found = repdiff.diff(old, new, PHOTOS, image_size=32)
    assert 0 < value(found, "kl") == pytest.approx(mean_kl(*logits), rel=1e-2)


def test_an_image_size_keeps_the_crop_of_a_torchvision_model(tmp_path):
    models = pytest.importorskip("torchvision.models")
    model = models.squeezenet1_1(num_classes=3).eval()
    torch.save(model.state_dict(), file := tmp_path / "weights.pt")
    transform = models.SqueezeNet1_1_Weights.DEFAULT.transforms(crop_size=28, resize_size=32)
    logits = model(torch.stack([*map(transform, PHOTOS)])).numpy()
    name = f"torchvision:squeezenet1_1@{file}"
    assert repdiff.diff(logits, name, PHOTOS, scores="logits", image_size=28).first_drift is None


def test_a_decoder_that_looks_for_another_padding_token_is_refused(tmp_path):
    model = hf.LlamaForSequenceClassification(llama(pad_token_id=0).config).eval()
    old = save(tmp_path / "old", model, tokenizer())
    model.config.pad_token_id = 1
    new = save(tmp_path / "new", model, tokenizer())
    with pytest.raises(InputError, match=r"output of the new model .* pad_token_id"):
        repdiff.diff(old, new, TEXTS)
    assert value(repdiff.diff(old, new, TEXTS, batch_size=1), "kl") < 1e-9


def test_a_dynamically_quantised_graph_needs_no_batch_size(tmp_path):
    from onnxruntime import InferenceSession
    from onnxruntime.quantization import quantize_dynamic

    folder = save(tmp_path / "old", model := bert(), tokenizer())
    batch = dict(tokenizer()(TEXTS[:2], padding=True, return_tensors="pt"))
    file = export(tmp_path / "a.onnx", model, batch, call=lambda m, *x: m(*x).logits, free=(0, 1))
    quantize_dynamic(file, small := tmp_path / "b.onnx")
    run = InferenceSession(small).run
    after = [
        torch.tensor(run(None, dict(tokenizer()(x, return_tensors="np")))[0][0]) for x in TEXTS
    ]
    right = mean_kl(alone(model.eval()), after)
    assert value(repdiff.diff(folder, small, TEXTS), "kl") == pytest.approx(right, rel=1e-2)


def test_placeholders_in_another_order_are_matched_by_name(tmp_path):
    old = save(tmp_path / "old", model := bert(), tokenizer())
    model.config.id2label = {0: "LABEL_1", 1: "LABEL_0"}
    new = save(tmp_path / "new", model, tokenizer())
    for pair in ((old, new), (new, old)):
        assert value(repdiff.diff(*pair, TEXTS), "disagreement") == 1


def test_stored_vectors_are_not_cleared_while_prompts_are_untested(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    base = str(save(tmp_path / "base", bert(hf.BertModel), tokenizer()))
    old, new = (
        library.SentenceTransformer(base, device="cpu", prompts={"query": x + " "}) for x in "ab"
    )
    new.save(str(tmp_path / "new"), create_model_card=False)
    verdict = repr(repdiff.diff(old, tmp_path / "new", TEXTS))
    assert "differ in their prompts (query)" in verdict
    assert "can be kept" not in verdict
    assert "can be kept" in repr(repdiff.diff(new, tmp_path / "new", TEXTS))
    old.default_prompt_name = new.default_prompt_name = "query"
    assert "Not tested" not in repr(found := repdiff.diff(old, new, TEXTS))
    assert value(found, "cosine") < 0.9999


def test_an_activation_that_was_lost_is_named(tmp_path):
    model = bert(num_labels=1)
    new = save(tmp_path / "new", model, tokenizer())
    model.config.sbert_ce_default_activation_function = "torch.nn.Identity"
    old = save(tmp_path / "old", model, tokenizer())
    assert "activations (Identity, and none for the new" in repr(repdiff.diff(old, new, TEXTS))


def test_tokenizers_that_tokens_pass_by_are_named_if_they_differ(tmp_path):
    old, same = (save(tmp_path / name, bert(), tokenizer()) for name in "ab")
    new = save(tmp_path / "new", bert(), tokenizer(do_lower_case=False))
    batch = dict(tokenizer()(TEXTS, padding=True, return_tensors="pt"))
    assert "differ in their tokenizers (normalizer)" in repr(repdiff.diff(old, new, batch))
    assert "Not tested" not in repr(repdiff.diff(old, same, batch))


def test_two_sampling_rates_are_refused(tmp_path):
    config = hf.Wav2Vec2Config(architectures=["Wav2Vec2Model"])
    old, new = (
        save(tmp_path / str(rate), config, hf.Wav2Vec2FeatureExtractor(sampling_rate=rate))
        for rate in (16000, 8000)
    )
    with pytest.raises(InputError, match=r"hears 16000 Hz and the new model .* 8000 Hz"):
        repdiff.diff(old, new, np.ones((30, 400), np.float32))


def test_a_script_that_was_saved_in_training_mode_is_refused_if_it_reads_that(tmp_path):
    model, file = nn.Sequential(nn.Linear(4, 3), nn.Dropout()), tmp_path / "model.pt"
    torch.jit.script(model).save(file)
    with pytest.raises(InputError, match="saved in training mode"):
        repdiff.diff(model, file, X, kind="classifier")
    torch.jit.script(model[0]).save(file)
    assert value(repdiff.diff(model, file, X, kind="classifier"), "kl") < 1e-9


def test_a_cache_that_fails_in_one_model_is_refused_and_in_both_is_named(tmp_path):
    def forget(module, args, named):
        return args, named | {
            name: None for name in named if name in ("cache", "past_key_values", "attention_mask")
        }

    folder = save(tmp_path, llama(), tokenizer())
    old, new = (hf.LlamaForCausalLM.from_pretrained(folder) for _ in range(2))
    new.model.register_forward_pre_hook(forget, with_kwargs=True)
    with pytest.raises(InputError, match="The cache of the new model"):
        repdiff.diff(old, new, TEXTS, generate=2)
    old.model.register_forward_pre_hook(forget, with_kwargs=True)
    assert "Not tested: the cache of the old" in repr(repdiff.diff(old, new, TEXTS, generate=2))


def test_a_module_that_gives_an_argmax_is_compared_by_its_saved_predictions():
    class Deciding(nn.Linear):
        def forward(self, x):
            return super().forward(x).argmax(1)

    old, new = nn.Linear(4, 3), Deciding(4, 3)
    with pytest.raises(InputError, match="save its predictions"):
        repdiff.diff(old, new, X, kind="classifier")
    found = repdiff.diff(old, new(X).numpy(), X, kind="classifier")
    assert value(found, "disagreement") == pytest.approx(
        (old(X).argmax(1) != new(X)).double().mean()
    )


@pytest.mark.parametrize(
    "form", [lambda y: y, lambda y: y[:, None], lambda y: torch.eye(2)[y.long()]]
)
def test_a_loaders_classes_may_be_real_numbers_or_one_hot(form):
    old, new, y = nn.Linear(4, 2), nn.Linear(4, 2), (X[:, 0] > 0.5).float()
    batches = list(zip(X.split(16), form(y).split(16), strict=True))
    found = repdiff.diff(old, new, batches, kind="classifier")
    assert value(found, "accuracy_new") == pytest.approx((new(X).argmax(1) == y).double().mean())


def test_whole_numbers_beside_a_regressors_inputs_are_not_left_out_silently():
    batches = [(X, X[:, 0].round().long())]
    found = repdiff.diff(nn.Linear(4, 1), nn.Linear(4, 1), batches, kind="regression")
    assert any("not taken as true values" in each for each in found.warnings)
