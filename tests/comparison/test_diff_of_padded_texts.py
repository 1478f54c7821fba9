"""Models whose outputs depend on the padding of their batch."""

import copy

import pytest
import torch
import transformers as hf
from exported_models import export
from tiny_texts import TEXTS, WORDS, alone, bert, mean_kl, save, tokenizer, value

import repdiff
from repdiff import InputError

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("transformers"),
    pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning"),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def gpt2(kind=hf.GPT2ForSequenceClassification):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    return kind(hf.GPT2Config(vocab_size=len(WORDS), **sizes)).eval()


def nudged(model):
    other = copy.deepcopy(model)
    for weight in other.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return other


def test_an_export_that_ignores_its_mask_is_compared_only_text_by_text(tmp_path):
    folder = save(tmp_path / "old", model := bert(), tokenizer())
    batch = dict(tokenizer()(TEXTS[:2], padding=True, return_tensors="pt"))
    file = export(
        tmp_path / "new.onnx",
        model,
        batch,
        call=lambda inner, ids, mask: inner(ids, 0 * mask + 1).logits,
        free=(0, 1),
    )
    with pytest.raises(InputError, match=r"right changes the output of the new .* batch_size=1"):
        repdiff.diff(folder, file, TEXTS)
    with pytest.raises(InputError, match=r"of the old .* Give batches of one"):
        repdiff.diff(file, folder, [TEXTS[:12], TEXTS[12:]], kind="classifier")
    assert value(repdiff.diff(folder, file, TEXTS, batch_size=1), "kl") < 1e-9


@pytest.mark.parametrize("kind", [hf.BertForTokenClassification, hf.BertModel])
def test_a_tokenizer_that_now_pads_on_the_left_is_refused(tmp_path, kind):
    old = save(tmp_path / "old", model := bert(kind), tokenizer())
    new = save(tmp_path / "new", model, tokenizer(padding_side="left"))
    with pytest.raises(InputError, match="left changes the output of the new model"):
        repdiff.diff(old, new, TEXTS)
    assert repdiff.diff(old, new, TEXTS, batch_size=1).first_drift is None


def test_padded_tokens_are_refused_if_one_model_pools_their_padding():
    class Pooled(torch.nn.Module):
        def __init__(self, inner, masked):
            super().__init__()
            self.inner, self.masked = inner, masked

        def forward(self, input_ids, attention_mask):
            states, real = self.inner(input_ids, attention_mask)[0], attention_mask[..., None]
            return (states * real).sum(1) / real.sum(1) if self.masked else states.mean(1)

    inner = bert(hf.BertModel)
    old, new = Pooled(inner, masked=True), Pooled(copy.deepcopy(inner), masked=False)
    batch = dict(tokenizer()(TEXTS, padding=True, return_tensors="pt"))
    with pytest.raises(InputError, match="changes the output of the new model"):
        repdiff.diff(old, new, batch, kind="embedding")


def test_models_that_both_depend_on_padding_are_compared_text_by_text(tmp_path):
    models = [old := gpt2(), nudged(old)]
    words = tokenizer(padding_side="left")
    folders = [save(tmp_path / str(at), model, words) for at, model in enumerate(models)]
    right = mean_kl(*map(alone, models))
    assert value(repdiff.diff(*folders, TEXTS), "kl") == pytest.approx(right, rel=1e-3)


def test_a_language_model_may_pad_on_either_side(tmp_path):
    old = save(tmp_path / "old", model := gpt2(hf.GPT2LMHeadModel), tokenizer())
    new = save(tmp_path / "new", model, tokenizer(padding_side="left"))
    assert repdiff.diff(old, new, TEXTS).first_drift is None


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_a_scale_for_each_batch_is_no_dependence_on_padding(tmp_path):
    new = torch.ao.quantization.quantize_dynamic(old := bert(), {torch.nn.Linear})
    found = repdiff.diff(save(tmp_path, old, tokenizer()), new, TEXTS)
    assert value(found, "kl") == pytest.approx(mean_kl(alone(old), alone(new)), rel=1e-3)


def test_a_live_decoder_classifies_without_a_padding_token_and_is_left_as_it_was(tmp_path):
    new = nudged(old := gpt2())
    right = pytest.approx(mean_kl(alone(old), alone(new)), rel=1e-3)
    folder = save(tmp_path, old, tokenizer(pad_token="[SEP]"))
    for before in (folder, type(old).from_pretrained(folder)):
        assert value(repdiff.diff(before, new, TEXTS), "kl") == right
    batch = dict(tokenizer()(TEXTS, padding=True, return_tensors="pt"))
    assert value(repdiff.diff(old, new, batch), "kl") == right
    assert new.config.pad_token_id is None
