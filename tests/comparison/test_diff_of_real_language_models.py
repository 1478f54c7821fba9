"""Published models of chat, translation and speech, against what their libraries give."""

import copy

import numpy as np
import pytest
import torch

import repdiff

hf = pytest.importorskip("transformers")
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:Intervals from")]

from tiny_language import (  # noqa: E402
    assert_values,
    first_divergences,
    found_divergences,
    measures,
)

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Côte d'Ivoire": "Yamoussoukro", "Peru": "Lima"}
MOST = 8


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def in_four_bits(model):
    model = copy.deepcopy(model)
    for name, weight in model.named_parameters():
        if "decoder" in name and weight.ndim == 2 and "embed" not in name:
            step = weight.abs().amax(1, keepdim=True) / 7
            weight.copy_((weight / step).round() * step)
    return model


def assert_same_answers(found, models, sources, starts, answers):
    """`starts` has the tokens with which each model's decoder begins for each source."""
    firsts = first_divergences(*answers)
    assert found_divergences(found) == firsts
    assert max(firsts) >= 0
    logits = [
        torch.cat(
            [
                model(source, decoder_input_ids=torch.tensor([start + ids[:-1]])).logits[
                    0, len(start) - 1 :
                ]
                for source, start, ids in zip(sources, own, answers[0], strict=True)
            ]
        ).double()
        for model, own in zip(models, starts, strict=True)
    ]
    right = measures(*logits, torch.tensor(np.concatenate(answers[0])))
    assert_values(found, {name: right[name] for name in ("kl", "perplexity_ratio")}, rtol=2e-3)


def test_smollm2_with_a_lora_adapter_is_scored_on_the_assistants_turns(tmp_path):
    peft = pytest.importorskip("peft")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    words = hf.AutoTokenizer.from_pretrained(name)
    base = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    # The published weights are bfloat16, whose rounding depends on the batch.
    for part in (base, words):
        part.save_pretrained(tmp_path / "base")
    base.name_or_path = str(tmp_path / "base")
    lora = peft.LoraConfig(r=2, lora_alpha=1, init_lora_weights=False, task_type="CAUSAL_LM")
    tuned = peft.get_peft_model(copy.deepcopy(base), lora).eval()
    tuned.save_pretrained(tmp_path / "lora")
    chats = [
        [
            {"role": "user", "content": f"What is the capital of {country}?"},
            {"role": "assistant", "content": f"It is {city}."},
        ]
        for country, city in CAPITALS.items()
    ]
    prompts = words.apply_chat_template(
        [x[:1] for x in chats], add_generation_prompt=True
    ).input_ids
    turns = [words(f"It is {city}.<|im_end|>").input_ids for city in CAPITALS.values()]
    logits = (
        torch.cat(
            [
                model(torch.tensor([prompt + turn])).logits[0, len(prompt) - 1 : -1]
                for prompt, turn in zip(prompts, turns, strict=True)
            ]
        ).double()
        for model in (base, tuned)
    )
    folders = tmp_path / "base", tmp_path / "lora"
    right = measures(*logits, torch.tensor(np.concatenate(turns)))
    assert_values(repdiff.diff(*folders, chats, layers="output"), right, rtol=2e-3)

    answers = (
        [
            model.generate(input_ids=torch.tensor([x]), max_new_tokens=MOST)[0, len(x) :].tolist()
            for x in prompts
        ]
        for model in (base, tuned)
    )
    found = repdiff.diff(folders[0], tuned, chats, generate=MOST, layers="output")
    assert found_divergences(found) == first_divergences(*answers)
    assert "Paris" in found.samples.set_index("id").loc[0, "old"]


def test_flan_t5_against_a_decoder_in_four_bits():
    name = "google/flan-t5-small"
    words, old = (
        hf.AutoTokenizer.from_pretrained(name),
        hf.AutoModelForSeq2SeqLM.from_pretrained(name),
    )
    models = old, in_four_bits(old)
    texts = [f"Translate to German: {x} is the capital of {y}." for y, x in CAPITALS.items()]
    sources = [words(text, return_tensors="pt").input_ids for text in texts]
    answers = [
        [model.generate(x, max_new_tokens=32)[0, 1:].tolist() for x in sources] for model in models
    ]
    found = repdiff.diff(f"hf:{name}", models[1], texts)
    assert_same_answers(found, models, sources, [[[0]] * len(texts)] * 2, answers)
    assert found.first_drift == "decoder.block.0"


def test_whisper_against_a_decoder_in_four_bits():
    name = "openai/whisper-tiny"
    hear, old = (
        hf.AutoFeatureExtractor.from_pretrained(name),
        hf.AutoModelForSpeechSeq2Seq.from_pretrained(name),
    )
    models, time = (old, in_four_bits(old)), np.arange(32000) / 16000
    waves = [
        np.sin(2 * np.pi * pitch * time[:length]) * np.sin(pitch / 20 * time[:length])
        for pitch, length in ((120, 32000), (440, 20000), (900, 12000))
    ]
    sources = hear(waves, sampling_rate=16000, return_tensors="pt").input_features.split(1)
    options = {"max_new_tokens": MOST, "force_unique_generate_call": True}
    whole = [[model.generate(x, **options)[0].tolist() for x in sources] for model in models]
    starts, answers = (
        [[x[part] for x in own] for own in whole] for part in (slice(4), slice(4, None))
    )
    found = repdiff.diff(f"hf:{name}", models[1], waves, generate=MOST)
    assert_same_answers(found, models, sources, starts, answers)
    assert found.first_drift == "model.decoder.layers.0"
