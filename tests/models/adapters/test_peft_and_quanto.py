"""Adapted and quantised models give what their own libraries give."""

import copy
import json

import pytest
import torch

import repdiff
from repdiff import InputError

hf = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")

from loaded_models import close, read  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402
from tiny_texts import (  # noqa: E402
    TEXTS,
    WORDS,
    alone,
    bert,
    llama,
    mean_kl,
    perplexity,
    save,
    tokenizer,
    value,
)

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("transformers")]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def with_lora(model, target, task=None, **options):
    config = peft.LoraConfig(
        target_modules=[target], init_lora_weights=False, task_type=task, **options
    )
    return peft.get_peft_model(model, config).eval()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_lora_is_applied_live_alone_and_beside_its_base(tmp_path):
    base = save(tmp_path / "base", old := llama(), tokenizer())
    adapted = with_lora(type(old).from_pretrained(base), "v_proj", "CAUSAL_LM")
    beside = save(tmp_path / "beside", old, tokenizer(), adapted)
    edit(beside / "adapter_config.json", base_model_name_or_path="/no/such/folder")
    assert perplexity(adapted) != pytest.approx(perplexity(old), rel=1e-3)
    for new in (adapted, save(tmp_path / "alone", adapted), beside):
        found = repdiff.diff(base, new, TEXTS)
        assert found.first_drift == "model.layers.0"
        expected = repdiff.diff(base, copy.deepcopy(adapted).merge_and_unload(), TEXTS)
        assert value(found, "kl") == pytest.approx(value(expected, "kl"), rel=1e-3)


def test_an_adapter_brings_its_own_head_and_tokenizer(tmp_path):
    base = save(tmp_path / "base", bert(hf.BertModel), tokenizer())
    model = hf.BertForSequenceClassification.from_pretrained(base, num_labels=5)
    adapted, words = with_lora(model, "query", "SEQ_CLS"), tokenizer([*WORDS[:5], *WORDS[:4:-1]])
    model.classifier.modules_to_save["default"].weight.data.normal_()
    logits = torch.stack(alone(adapted, words))
    found = repdiff.diff(-logits, save(tmp_path / "new", adapted, words), TEXTS, scores="logits")
    assert value(found, "kl") == pytest.approx(mean_kl(-logits, logits), rel=1e-4)


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_an_adapter_brings_the_embeddings_of_its_added_tokens(tmp_path):
    base = save(tmp_path / "base", llama(), tokenizer())
    model = hf.LlamaForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(len(WORDS) + 2, mean_resizing=False)
    adapted = with_lora(model, "v_proj", "CAUSAL_LM", modules_to_save=["embed_tokens", "lm_head"])
    assert repdiff.diff(adapted, save(tmp_path / "new", adapted), TEXTS).first_drift is None


def test_a_study_applies_a_checkpoint_that_is_an_adapter_to_the_entrys_model(tmp_path):
    base = save(tmp_path / "base", bert(), tokenizer())
    adapted = with_lora(hf.BertForSequenceClassification.from_pretrained(base), "value", "SEQ_CLS")
    folder = save(tmp_path / "adapter", adapted)
    means = [states.mean(0) for states in alone(adapted.get_base_model().bert)]
    close(read("huggingface", TEXTS, folder=base, file=folder)[0], torch.stack(means))
    with pytest.raises(InputError, match="without its base model"):
        read("huggingface", TEXTS, folder=folder)


def test_an_adapter_that_cannot_be_applied_is_refused(tmp_path):
    base = save(tmp_path / "base", llama(), tokenizer())
    model = hf.LlamaForCausalLM.from_pretrained(base)
    folder = save(tmp_path / "new", adapted := with_lora(model, "v_proj", "CAUSAL_LM"))
    with pytest.raises(InputError, match="are one module, since PEFT"):
        repdiff.diff(model, adapted, TEXTS)
    edit(folder / "adapter_config.json", target_modules=["k_proj"])
    with pytest.raises(InputError, match="missing or unknown"):
        repdiff.diff(base, folder, TEXTS)
    edit(folder / "adapter_config.json", base_model_name_or_path="/no/such/folder")
    with pytest.raises(InputError, match="Set base_model_name_or_path"):
        repdiff.diff(base, folder, TEXTS)
    activated = with_lora(llama(), "v_proj", "CAUSAL_LM", alora_invocation_tokens=[5])
    with pytest.raises(InputError, match="activated LoRA"):
        repdiff.diff(base, activated, TEXTS)


@pytest.mark.parametrize("method", ["PromptTuningConfig", "PrefixTuningConfig"])
def test_virtual_tokens_are_read_and_not_scored(tmp_path, method):
    base = save(tmp_path / "base", llama(), tokenizer())
    old = hf.LlamaForCausalLM.from_pretrained(base)
    config = getattr(peft, method)(task_type="CAUSAL_LM", num_virtual_tokens=2)
    adapted, losses = peft.get_peft_model(old, config).eval(), []
    for batch in (tokenizer()(text, return_tensors="pt") for text in TEXTS):
        ids = batch["input_ids"][0]
        logits = adapted(**batch).logits[0, -len(ids) : -1].detach()
        losses.append(torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none"))
    right = float(torch.cat(losses).mean().exp())
    for new in (adapted, save(tmp_path / "new", adapted)):
        found = repdiff.diff(old, new, TEXTS)
        assert value(found, "perplexity_new") == pytest.approx(right, 1e-4)
        assert value(found, "perplexity_old") == pytest.approx(perplexity(old), 1e-4)
    with pytest.raises(InputError, match="adds virtual tokens"):
        repdiff.diff(old, adapted, TEXTS, kind="embedding")


def test_a_classifier_runs_with_its_virtual_tokens(tmp_path):
    base = save(tmp_path / "base", bert(), tokenizer())
    model = hf.BertForSequenceClassification.from_pretrained(base)
    config = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    adapted = peft.get_peft_model(copy.deepcopy(model), config).eval()
    found = repdiff.diff(base, save(tmp_path / "new", adapted), TEXTS)
    assert value(found, "kl") == pytest.approx(mean_kl(alone(model), alone(adapted)), 1e-3)


def test_a_model_of_quanto_runs_live_and_from_its_folder_unless_that_lacks_a_weight(tmp_path):
    quanto = pytest.importorskip("optimum.quanto")
    base = save(tmp_path / "base", old := llama(tie_word_embeddings=True), tokenizer())
    quantised = quanto.QuantizedModelForCausalLM.quantize(
        copy.deepcopy(old), weights="qint8", exclude="lm_head"
    )
    folder = save(tmp_path / "new", quantised, tokenizer())
    live, saved = (repdiff.diff(base, new, TEXTS) for new in (quantised, folder))
    assert 0 < value(saved, "kl") == pytest.approx(value(live, "kl"), rel=1e-3)
    weights = load_file(file := folder / "model.safetensors")
    save_file({name: x.clone() for name, x in weights.items() if name != "model.norm.weight"}, file)
    with pytest.raises(InputError, match=r"lacks 1 .* model\.norm\.weight"):
        repdiff.diff(base, folder, TEXTS)
