"""`generate=` and encoder-decoders, against the `generate` of transformers."""

import copy
import html

import numpy as np
import pandas as pd
import pytest
import torch

import repdiff
from repdiff.cli.main import main

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.xdist_group("transformers")

from tiny_language import (  # noqa: E402
    END,
    PAD,
    START,
    TEXTS,
    VOCABULARY,
    assert_values,
    decoder,
    draw_texts,
    first_divergences,
    found_divergences,
    measures,
    nudged,
    save,
    tokenizer,
)

MOST = 6
MARKS = {"vocab_size": len(VOCABULARY), "pad_token_id": PAD, "eos_token_id": END}
SIZES = {"d_model": 16, "init_std": 0.4, "bos_token_id": START} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(decoder_start_token_id=PAD, initializer_factor=2.0, **MARKS, **sizes)
    return hf.T5ForConditionalGeneration(config).eval()


def bart():
    config = hf.BartConfig(decoder_start_token_id=END, forced_eos_token_id=END, **MARKS, **SIZES)
    model = hf.BartForConditionalGeneration(config).eval()
    model.generation_config.update(forced_bos_token_id=START, begin_suppress_tokens=[END, 6, 7, 8])
    return model


def without_positions():
    """It takes no position_ids, so padding on the left would move its tokens."""
    return hf.BartForCausalLM(hf.BartConfig(**MARKS, **SIZES)).eval()


def answer(model, ids, most=MOST):
    whole = model.generate(torch.tensor([ids]), max_new_tokens=most)[0].tolist()
    return whole[1 if model.config.is_encoder_decoder else len(ids) :]


def logits_of(model, ids, written):
    if not model.config.is_encoder_decoder:
        return model(torch.tensor([ids + written])).logits[0, len(ids) - 1 : -1]
    read = [model.config.decoder_start_token_id, *written[:-1]]
    return model(torch.tensor([ids]), decoder_input_ids=torch.tensor([read])).logits[0]


def assert_as_transformers(found, old, new, rows, most=MOST):
    before, after = ([answer(model, ids, most) for ids in rows] for model in (old, new))
    firsts = first_divergences(before, after)
    assert found_divergences(found) == firsts
    assert len(set(firsts)) > 2
    logits = (torch.cat([*map(logits_of, [x] * len(rows), rows, before)]) for x in (old, new))
    right = measures(*(each.double() for each in logits), torch.tensor(np.concatenate(before)))
    del right["disagreement"]
    assert_values(found, right | {"diverged": np.mean(np.not_equal(firsts, -1))}, rtol=1e-3)
    return before, after


@pytest.mark.parametrize("build", [decoder, without_positions, t5, bart])
def test_the_answers_are_those_of_transformers_and_the_measures_those_of_the_old_ones(
    tmp_path, build
):
    old, words = build(), tokenizer("$A </s>" if build in (t5, bart) else "<s> $A")
    old.generation_config.suppress_tokens = [9, 10]
    new = nudged(old, 0.1)
    folders = save(tmp_path / "a", old, words), save(tmp_path / "b", new, words)
    found = repdiff.diff(*folders, TEXTS, generate=MOST)
    answers = assert_as_transformers(found, old, new, words(TEXTS).input_ids)
    spelt = [words.batch_decode(each, skip_special_tokens=True) for each in answers]
    assert found.samples.sort_values("id")[["old", "new"]].T.to_numpy().tolist() == spelt
    assert "is worse" not in str(found)


@pytest.mark.parametrize("build", [decoder, t5])
def test_a_model_with_a_cache_reads_one_token_in_a_step(build):
    model, lengths = build(), []
    model.generation_config.eos_token_id = None
    model.lm_head.register_forward_hook(lambda _, args, logits: lengths.append(logits.shape[1]))
    repdiff.diff(model, model, torch.randint(4, 20, (20, 5)), generate=20)
    assert lengths.count(1) >= 2 * 20


def test_an_export_writes_by_the_settings_beside_it(tmp_path):
    from exported_models import export_text

    old, words = decoder(attn_implementation="eager", use_cache=False), tokenizer()
    new = nudged(old, 0.1)
    new.generation_config.suppress_tokens = [9, 10, 11]
    file = export_text(save(tmp_path / "b", words, new.generation_config) / "model.onnx", new)
    found = repdiff.diff(save(tmp_path / "a", old, words), file, TEXTS, generate=MOST)
    assert_as_transformers(found, old, new, words(TEXTS).input_ids)


def test_other_generation_settings_are_dropped_and_named_where_they_differ(tmp_path):
    old = decoder()
    new = copy.deepcopy(old)
    new.generation_config.update(repetition_penalty=5.0, min_new_tokens=5, num_beams=3)
    found = repdiff.diff(save(tmp_path, old, tokenizer()), new, TEXTS, generate=MOST)
    assert (found_divergences(found), found.first_drift) == ([-1] * len(TEXTS), None)
    assert "differ (min_new_tokens, num_beams, repetition_penalty)." in str(found)
    same = repdiff.diff(tmp_path, old, TEXTS, generate=MOST)
    assert "the same answer from both models." in str(same)


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize("counts_on", [True, False])
def test_an_export_writes_through_its_cache(tmp_path, counts_on):
    from exported_models import export_with_cache

    old, words = decoder(attn_implementation="eager"), tokenizer()

    def with_cache(inner, ids, mask, keys, values):
        (cache := hf.DynamicCache()).update(keys, values, 0)
        every = mask.cumsum(1) - 1
        positions = every[:, keys.shape[2] :] if counts_on else every[:, : ids.shape[1]]
        given = {"attention_mask": mask, "position_ids": positions, "past_key_values": cache}
        return inner(ids, **given).logits, cache.layers[0].keys, cache.layers[0].values

    def own_answer(ids):
        cache, written = [torch.zeros(1, 2, 0, 8)] * 2, []
        while len(written) < MOST and END not in written:
            mask = torch.ones(1, len(ids) + len(written)).long()
            logits, *cache = with_cache(old, torch.tensor([written[-1:] or ids]), mask, *cache)
            written.append(logits[0, -1].argmax().item())
        return written

    file = export_with_cache(tmp_path / "b.onnx", old, with_cache, 8)
    found = repdiff.diff(save(tmp_path / "a", old, words), file, TEXTS, generate=MOST)
    rows = words(TEXTS).input_ids
    firsts = first_divergences([answer(old, ids) for ids in rows], list(map(own_answer, rows)))
    assert (found_divergences(found), max(firsts) < 0) == (firsts, counts_on)


def test_another_end_token_is_a_divergence(tmp_path):
    old, rows = decoder(), tokenizer()(TEXTS).input_ids
    new = copy.deepcopy(old)
    new.generation_config.eos_token_id = [END, answer(old, rows[0])[1]]
    found = repdiff.diff(save(tmp_path, old, tokenizer()), new, TEXTS, generate=MOST)
    firsts = first_divergences(*([answer(model, ids) for ids in rows] for model in (old, new)))
    assert (found_divergences(found), found.first_drift) == (firsts, "output")


def test_the_answers_part_at_a_token_that_the_new_model_lacks(tmp_path):
    old, more, size = decoder(vocab_size=len(VOCABULARY) + 4), tokenizer(), len(VOCABULARY)
    more.add_tokens(list("wxyz"))
    new = copy.deepcopy(old)
    new.resize_token_embeddings(size)
    folders = save(tmp_path / "a", old, more), save(tmp_path / "b", new, tokenizer())
    found = repdiff.diff(*folders, TEXTS, generate=MOST)
    answers = [answer(old, ids) for ids in more(TEXTS).input_ids]
    firsts = [next((at for at, x in enumerate(ids) if x >= size), -1) for ids in answers]
    assert (found_divergences(found), max(firsts) > 0) == (firsts, True)
    assert_values(found, {"kl": 0})


def test_a_chat_is_a_prompt_without_its_last_answer_and_the_page_shows_both_answers(tmp_path):
    old, words = decoder(), tokenizer("<s> $A")
    new, asked = nudged(old, 0.1), [[{"role": "user", "content": text}] for text in TEXTS]
    answered = [[*chat, {"role": "assistant", "content": "a"}] for chat in asked]
    found = repdiff.diff(save(tmp_path / "a", old, words), new, answered, generate=MOST)
    rows = words.apply_chat_template(asked, add_generation_prompt=True).input_ids
    assert_as_transformers(found, old, new, rows)
    found.save(tmp_path / "out")
    page, worst = html.unescape((tmp_path / "out/diff.html").read_text()), found.samples.iloc[0]
    for title, text in (("Old", worst["old"]), ("New", worst["new"])):
        assert f'{title} answer</span><div class="text">{text}</div>' in page
    saved = pd.read_csv(tmp_path / "out/samples.csv")
    assert saved["first_divergence"].isna().sum() == found_divergences(found).count(-1)


def test_the_command_holds_the_share_of_other_answers_to_a_limit(tmp_path, capsys):
    old, words = decoder(), tokenizer()
    folders = save(tmp_path / "a", old, words), save(tmp_path / "b", nudged(old, 0.1), words)
    (prompts := tmp_path / "prompts.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    flags = ["--data", prompts, "--generate", MOST, "--fail-above", "diverged=0.1"]
    with pytest.raises(SystemExit) as ending:
        main(["diff", *map(str, [*folders, *flags])])
    assert ending.value.code == 1
    assert f"of {len(TEXTS)} prompts get another answer" in capsys.readouterr().out


def test_a_plain_module_follows_the_other_models_end_token():
    class Plain(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, tokens):
            return self.model(tokens).logits

    old, ids = decoder(), torch.randint(4, 20, (24, 5))
    new = nudged(old, 0.1)
    found = repdiff.diff(old, Plain(new), ids, generate=MOST)
    assert_as_transformers(found, old, new, ids.tolist())


def test_an_encoder_decoder_writes_32_tokens_and_its_decoder_is_compared():
    old, ids = t5(), torch.randint(4, 20, (20, 5))
    new = nudged(old, 0.1, only="decoder.block")
    found = repdiff.diff(old, new, ids)
    assert_as_transformers(found, old, new, ids.tolist(), most=32)
    assert (found.kind, found.first_drift) == ("language", "decoder.block.0")


def test_a_decoder_is_not_blamed_for_the_change_that_it_reads_from_its_encoder():
    old, ids = bart(), torch.randint(4, 20, (20, 5))
    new = nudged(old, 0.1, only="encoder.layers")
    found = repdiff.diff(old, new, {"input_ids": ids, "labels": ids}, generate=MOST)
    assert found.worst_layer.layer == found.first_drift == "model.encoder.layers.0"
    assert "labels are not used" in repr(found)


def test_a_long_source_is_cut_into_windows_that_are_all_answered(tmp_path):
    old, words, texts = t5(), tokenizer("$A </s>"), draw_texts(shortest=8, longest=8)
    folders = save(tmp_path / "a", old, words), save(tmp_path / "b", nudged(old, 0.1), words)
    found = repdiff.diff(*folders, texts, context=5, generate=MOST)
    halves = [" ".join(text.split()[at : at + 4]) for text in texts for at in (0, 4)]
    apart = repdiff.diff(*folders, halves, generate=MOST)
    assert_values(found, apart.summary.loc[["kl", "perplexity_new"], "value"].to_dict())
    diverged = np.not_equal(found_divergences(apart), -1).reshape(-1, 2).any(axis=1)
    assert np.not_equal(found_divergences(found), -1).tolist() == diverged.tolist()


def test_whisper_hears_waveforms_of_any_length_and_begins_with_their_language(tmp_path):
    sizes = {"num_mel_bins": 4, "max_source_positions": 50, "max_target_positions": 16}
    config = hf.WhisperConfig(
        decoder_start_token_id=START, begin_suppress_tokens=[END], **MARKS, **SIZES, **sizes
    )
    old = hf.WhisperForConditionalGeneration(config).eval()
    old.generation_config = hf.GenerationConfig(
        decoder_start_token_id=START,
        eos_token_id=END,
        pad_token_id=PAD,
        begin_suppress_tokens=[END],
        lang_to_id={"<|en|>": 4, "<|de|>": 5},
        no_timestamps_token_id=len(VOCABULARY) - 1,
    )
    new, extractor = nudged(old, 0.02, "decoder"), hf.WhisperFeatureExtractor(4, chunk_length=1)
    rng = np.random.default_rng(0)
    waves = [np.sin(np.arange(rng.integers(2000, 16000)) * rng.random()) for _ in range(20)]
    old_folder = save(tmp_path, old, extractor, tokenizer())
    frames = extractor(waves, sampling_rate=16000, return_tensors="pt").input_features
    options = {"max_new_tokens": MOST, "force_unique_generate_call": True}
    answers = (
        [model.generate(x[None], **options)[0, 3:].tolist() for x in frames] for model in (old, new)
    )
    firsts = first_divergences(*answers)
    assert len(set(firsts)) > 2
    padded = np.array([np.pad(wave, (0, 16000 - len(wave))) for wave in waves])
    for data in (waves, padded):
        assert found_divergences(repdiff.diff(old_folder, new, data, generate=MOST)) == firsts
    with pytest.raises(repdiff.InputError, match="divide 16-bit ones"):
        repdiff.diff(old_folder, new, (32767 * padded).astype(np.int16))
    other = nudged(old, 0.5, "decoder.layers")
    assert not torch.equal(old.detect_language(frames), other.detect_language(frames))
    assert repdiff.diff(old_folder, other, waves, generate=2).first_drift.endswith("layers.0")
    twice = repdiff.diff(old_folder, new, np.hstack([padded, padded[::-1]]), generate=MOST)
    either = np.not_equal(firsts, -1) | np.not_equal(firsts[::-1], -1)
    assert np.not_equal(found_divergences(twice), -1).tolist() == either.tolist()
