"""Which tokens of a text or a chat two language models are scored on, and with which tokenizer."""

import copy
import math

import numpy as np
import pytest
import torch

import repdiff
from repdiff import InputError

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.xdist_group("transformers")

from tiny_language import (  # noqa: E402
    END,
    PAD,
    START,
    TEMPLATE,
    TEXTS,
    VOCABULARY,
    assert_values,
    decoder,
    draw_texts,
    each_kl,
    measures,
    nudged,
    perplexity,
    predictions,
    save,
    tokenizer,
)

OLD = decoder()
NEW = nudged(OLD)
WITH_BOS = "<s> $A"


@pytest.fixture
def diff(tmp_path):
    """Compare two models, each in a folder with its own tokenizer."""

    def run(data, old=OLD, new=NEW, words=None, new_words=None, **options):
        words = tokenizer() if words is None else words
        new_words = words if new_words is None else new_words
        folders = save(tmp_path / "a", old, words), save(tmp_path / "b", new, new_words)
        return repdiff.diff(*folders, data, **options)

    return run


def direct(rows, first=1):
    (old, tokens), (new, _) = predictions(OLD, rows, first), predictions(NEW, rows, first)
    return measures(old, new, tokens)


def ids_of(texts, form="$A"):
    return tokenizer(form)(texts).input_ids


def test_the_measures_are_those_of_each_next_token_and_of_the_one_after_the_last(diff):
    found, rows = diff(TEXTS), ids_of(TEXTS)
    last = [[model(torch.tensor([x])).logits[0, -1].argmax() for x in rows] for model in (OLD, NEW)]
    assert_values(found, direct(rows) | {"next_disagreement": np.not_equal(*last).mean()})
    assert found.decisions.total == sum(len(row) - 1 for row in rows)
    for name in ("kl_p99", "perplexity_ratio"):
        value, low, high = found.summary.loc[name]
        assert low < value < high


def test_the_ratio_of_perplexities_decides_even_if_no_prediction_changes():
    old = decoder(tie_word_embeddings=False)
    sharper = copy.deepcopy(old)
    sharper.lm_head.weight.data *= 2
    ids = torch.randint(4, 20, (40, 8))
    worse, better = repdiff.diff(old, sharper, ids), repdiff.diff(sharper, old, ids)
    assert not worse.decisions.changed
    assert "The new model is worse" in str(worse)
    assert "The new model is better" in str(better)


def test_a_text_that_has_its_bos_gets_no_second_one(diff):
    found = diff([f"<s> {text}" for text in TEXTS], words=tokenizer(WITH_BOS))
    assert_values(found, direct(ids_of(TEXTS, WITH_BOS)))


def test_a_prefix_that_all_texts_share_is_scored_only_if_they_are_all_the_same(diff):
    texts = [f"a b c {text}" for text in TEXTS]
    found = diff(texts)
    assert_values(found, direct(ids_of(texts), first=3))
    assert "prefix is not scored" in repr(found)
    assert_values(copies := diff(texts[:1] * 20), direct(ids_of(texts[:1] * 20)))
    assert "leaves 1 of 20" in repr(copies)
    assert "is not better or worse" in str(copies)


@pytest.mark.parametrize("shifted", [False, True])
def test_a_label_of_minus_100_is_not_scored(shifted):
    ids = torch.randint(4, 20, (24, 9), generator=torch.Generator().manual_seed(0))
    labels = ids.where(torch.arange(9) >= 5, -100)
    batch = (ids, labels.roll(-1, 1)) if shifted else {"input_ids": ids, "labels": labels}
    assert_values(repdiff.diff(OLD, NEW, [batch]), direct(ids.tolist(), first=5))
    with pytest.raises(InputError, match="labels of a batch are not its tokens"):
        repdiff.diff(OLD, NEW, [{"input_ids": ids, "labels": labels.flip(0)}])


def test_texts_that_are_packed_into_one_row_do_not_see_each_other():
    ids = torch.randint(4, 20, (24, 10), generator=torch.Generator().manual_seed(0))
    places = (torch.arange(10) % 5).expand(24, -1)
    batch = {"input_ids": ids, "position_ids": places, "labels": ids.where(places > 0, -100)}
    assert_values(repdiff.diff(OLD, NEW, [batch]), direct(ids.reshape(48, 5).tolist()))


@pytest.mark.parametrize(
    ("form", "pad", "side", "masked"),
    [
        ("$A", "<pad>", "left", True),
        ("$A", "<pad>", "left", False),
        ("$A", "</s>", "right", False),
        ("<s> $A </s>", "</s>", "left", False),
        ("<s> $A </s>", "</s>", "right", False),
    ],
)
def test_padding_is_neither_read_nor_scored(form, pad, side, masked):
    words = tokenizer(form, pad_token=pad, padding_side=side)
    batch = words(TEXTS, padding=True, return_tensors="pt")
    old, new = copy.deepcopy(OLD), copy.deepcopy(NEW)
    old.config.pad_token_id = new.config.pad_token_id = PAD
    found = repdiff.diff(old, new, batch if masked else batch.input_ids)
    assert_values(found, direct(ids_of(TEXTS, form)))


def test_ids_without_a_mask_are_refused_only_where_their_padding_is_open():
    words = tokenizer("$A </s>", pad_token="</s>")
    full = words(TEXTS, padding="max_length", max_length=16, return_tensors="pt").input_ids
    undeclared = tokenizer()(TEXTS, padding=True, return_tensors="pt").input_ids
    for ids, cause in ((full, "may also belong"), (undeclared, "does not declare")):
        with pytest.raises(InputError, match=f"{cause}.*attention_mask"):
            repdiff.diff(OLD, NEW, ids)
    by_chance = torch.randint(8, (60, 12), generator=torch.Generator().manual_seed(0))
    assert (by_chance[:, [0, -1]] == END).any(0).all()
    assert_values(repdiff.diff(OLD, NEW, by_chance), direct(by_chance.tolist()))


def windows_of(rows, context, lead=()):
    """Each begins with any BOS, and then with the last token of the one before."""
    for row in rows:
        yield row[:context]
        for start in range(context - 1, len(row) - 1, context - 1 - len(lead)):
            yield [*lead, *row[start : start + context - len(lead)]]


def windowed(model, rows, context, lead=()):
    parts = []
    for row in rows:
        first, *later = windows_of([row], context, lead)
        parts += [predictions(model, [first])]
        parts += [predictions(model, later, 1 + len(lead))] if later else []
    return tuple(torch.cat(each) for each in zip(*parts, strict=True))


@pytest.mark.parametrize(("form", "lead"), [("$A", []), (WITH_BOS, [START])])
def test_a_long_text_is_scored_in_all_its_windows(diff, form, lead):
    texts = draw_texts(longest=30)
    found, rows = diff(texts, words=tokenizer(form), context=8), ids_of(texts, form)
    (old, tokens), (new, _) = (windowed(model, rows, 8, lead) for model in (OLD, NEW))
    assert_values(found, measures(old, new, tokens))
    assert (found.decisions.total, len(found.samples)) == (sum(len(x) - 1 for x in rows), 24)


def test_models_with_different_limits_are_compared_in_the_same_windows_and_scored_in_their_own(
    diff,
):
    texts, short = draw_texts(longest=30), decoder(n_positions=8)
    short.load_state_dict(
        OLD.state_dict() | {"transformer.wpe.weight": OLD.transformer.wpe.weight[:8]}
    )
    found, rows = diff(texts, new=short), ids_of(texts)
    right = {"kl": 0, "perplexity_ratio": 1, "perplexity_old": perplexity(*predictions(OLD, rows))}
    assert_values(found, right | {"perplexity_new": perplexity(*windowed(OLD, rows, 8))})
    assert found.decisions.total == sum(len(row) - 1 for row in rows)


def test_the_logits_of_one_window_are_the_most_that_a_pass_gives():
    model, sizes = decoder(n_positions=600), []
    model.lm_head.register_forward_hook(
        lambda _, args, logits: sizes.append(logits[..., 0].numel())
    )
    with pytest.warns(repdiff.ReliabilityWarning, match="from 2 texts"):
        found = repdiff.diff(model, model, torch.randint(4, 20, (2, 1199)))
    assert (max(sizes), found.decisions.total) == (600, 2 * 1198)


def test_an_added_bos_is_compared_where_both_have_read_the_same_words(diff):
    found = diff(TEXTS, new=OLD, new_words=tokenizer(WITH_BOS))
    (old, tokens), marked = predictions(OLD, ids_of(TEXTS)), ids_of(TEXTS, WITH_BOS)
    right = measures(old, predictions(OLD, marked, first=2)[0], tokens)
    assert_values(found, right | {"perplexity_new": perplexity(*predictions(OLD, marked))})
    assert found.first_drift is not None
    assert "tokenizers or chat templates differ" in repr(found)


def test_added_tokens_are_left_out_of_the_comparison_and_stay_in_the_perplexity(diff):
    more, new, size = tokenizer(), copy.deepcopy(NEW), len(VOCABULARY)
    more.add_tokens(["a b"])
    new.resize_token_embeddings(size + 4, mean_resizing=False)
    texts = [f"{text} a b c" for text in draw_texts(longest=3) if "a b" not in text]
    found = diff(texts, new=new, new_words=more)
    (old, tokens), (own, own_tokens) = (
        predictions(OLD, ids_of(texts)),
        predictions(new, more(texts).input_ids),
    )
    # After "a", the new model has no prediction.
    both = old.reshape(len(texts), 5, -1)[:, [0, 1, 2, 4]].flatten(0, 1)
    losses = [len(y) * math.log(perplexity(x, y)) for x, y in ((old, tokens), (own, own_tokens))]
    right = {
        "kl": each_kl(both, own[:, :size]).mean(),
        "perplexity_old": perplexity(old, tokens),
        "perplexity_new": perplexity(own, own_tokens),
        "perplexity_ratio": math.exp((losses[1] - losses[0]) / len(tokens)),
    }
    assert_values(found, right)


def test_spare_rows_count_in_a_models_own_perplexity(diff):
    old = decoder(vocab_size=32)
    new = copy.deepcopy(old)
    new.resize_token_embeddings(len(VOCABULARY))
    rows = ids_of(TEXTS)
    right = {
        f"perplexity_{k}": perplexity(*predictions(x, rows))
        for k, x in (("old", old), ("new", new))
    }
    assert_values(diff(TEXTS, old, new), right | {"kl": 0})


def with_an_added_row(scale):
    """The old model, and a copy whose only change is one more row, a multiple of another."""
    old = decoder(tie_word_embeddings=False)
    new = copy.deepcopy(old)
    new.resize_token_embeddings(len(VOCABULARY) + 1, mean_resizing=False)
    new.transformer.ln_f.bias.data[0] = old.transformer.ln_f.bias.data[0] = 10
    new.lm_head.weight.data[-1] = scale * old.lm_head.weight.data[:, 0].max() * torch.eye(16)[0]
    return old, new


def test_a_top_token_that_the_other_model_lacks_is_a_change(diff):
    old, new = with_an_added_row(0.8)
    (before, tokens), (after, _) = (predictions(x, ids_of(TEXTS)) for x in (old, new))
    lacked = (after.argmax(1) == len(VOCABULARY)).double().mean().item()
    right_before, right_after = (x.argmax(1) == tokens for x in (before, after))
    right = {
        "unshared": lacked,
        "accuracy_new": right_after.double().mean().item(),
        "negative_flip_rate": (right_before & ~right_after).double().mean().item(),
    }
    assert_values(found := diff(TEXTS, old, new), right | {"disagreement": 0, "kl": 0})
    assert min(right.values()) > 0
    assert found.first_drift == "output"
    assert str(found).splitlines()[0].endswith("a token that the other lacks.")
    assert "None of" not in str(found)


def test_a_model_that_mostly_says_what_the_other_cannot_is_refused(diff):
    with pytest.raises(InputError, match="new model gives 100 % of its probability"):
        diff(TEXTS, *with_an_added_row(10))


def test_a_huge_perplexity_is_written_with_an_exponent():
    old = decoder(tie_word_embeddings=False)
    new = copy.deepcopy(old)
    new.lm_head.weight.data *= 50
    found = repdiff.diff(old, new, torch.randint(4, 20, (24, 8)))
    assert f"to {found.summary.loc['perplexity_new', 'value']:.2e}, and" in str(found)


@pytest.mark.filterwarnings("ignore:An interval from 24 samples")
@pytest.mark.parametrize("own", [[], ["only in the new"]])
def test_a_model_whose_tokenizer_loses_characters_is_not_called_better(diff, own):
    says_unk = decoder(tie_word_embeddings=False)
    says_unk.transformer.ln_f.bias.data[0] = 10
    says_unk.lm_head.weight.data[:, 0] = (torch.arange(len(VOCABULARY)) == 1).float()
    fewer = tokenizer(vocabulary=[*VOCABULARY[:6], *own])
    found = diff(TEXTS, says_unk, says_unk, new_words=fewer)
    assert own or found.summary.loc["perplexity_ratio", "high"] < 1
    assert "bits_per_byte_change" not in found.summary.index
    assert "is better" not in str(found)
    assert "new model's tokenizer loses characters of 24 samples" in repr(found)


@pytest.mark.filterwarnings("ignore:.*(run alone|torch.ao|quantize)")
def test_a_dynamically_quantised_model_reads_each_text_alone(tmp_path):
    from tiny_texts import llama

    old = llama(vocab_size=len(VOCABULARY), initializer_range=0.4)
    new = torch.ao.quantization.quantize_dynamic(old, {torch.nn.Linear})
    texts = ["a b", *draw_texts(shortest=5)]
    (before, tokens), (after, _) = (predictions(x, ids_of(texts)) for x in (old, new))
    folder = save(tmp_path, old, tokenizer())
    assert_values(repdiff.diff(folder, new, texts), measures(before, after, tokens))
    written = repdiff.diff(folder, new, texts, generate=4).samples.sort_values("id")["new"]
    own = [new.generate(torch.tensor([x]), max_new_tokens=4)[0, len(x) :] for x in ids_of(texts)]
    assert written.tolist() == tokenizer().batch_decode(own, skip_special_tokens=True)


def test_a_block_with_a_row_for_each_layer_is_no_default_layer():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "global_head_dim": 8}
    config = hf.Gemma4TextConfig(
        vocab_size=24,
        vocab_size_per_layer_input=24,
        hidden_size_per_layer_input=4,
        num_hidden_layers=3,
        num_attention_heads=2,
        num_key_value_heads=1,
        **sizes,
    )
    old = hf.Gemma4ForCausalLM(config).eval()
    found = repdiff.diff(old, nudged(old, only="layers.1."), torch.randint(4, 20, (24, 3)))
    assert found.first_drift == "model.layers.1"


def test_a_loader_that_packs_its_samples_is_read_as_its_refusal_advises():
    rows = [{"input_ids": ids} for ids in ids_of(TEXTS)]
    loader = torch.utils.data.DataLoader(rows, 4, collate_fn=hf.DataCollatorWithFlattening())
    with pytest.raises(InputError, match=r"pass list\(loader\)"):
        repdiff.diff(OLD, NEW, loader)
    with pytest.warns(repdiff.ReliabilityWarning, match="from 6 texts"):
        assert_values(repdiff.diff(OLD, NEW, list(loader)), direct(ids_of(TEXTS)))


def test_tokens_are_matched_by_their_text(diff):
    new = copy.deepcopy(OLD)
    new.transformer.wte.weight.data = OLD.transformer.wte.weight.data.flip(0)
    found = diff(TEXTS, new=new, new_words=tokenizer(vocabulary=VOCABULARY[::-1]))
    assert_values(found, {"kl": 0, "disagreement": 0, "perplexity_ratio": 1})
    assert found.first_drift is None


@pytest.mark.filterwarnings("ignore:An interval from 24 samples")
def test_unrelated_vocabularies_give_embeddings_and_the_bits_for_the_same_bytes(diff):
    words = tokenizer(WITH_BOS, [*VOCABULARY, "only in the old"])
    other = tokenizer("$A", [*VOCABULARY, "only in the new"])
    old = decoder(vocab_size=len(words))
    new = nudged(old, 0.5)
    found = diff(TEXTS, old, new, words, other)
    size = sum(len(text.encode()) - len(text[0].encode()) for text in TEXTS)
    scored = predictions(old, words(TEXTS).input_ids, 2), predictions(new, other(TEXTS).input_ids)
    before, after = (len(y) * math.log2(perplexity(x, y)) / size for x, y in scored)
    assert_values(found, {"bits_per_byte_old": before, "bits_per_byte_change": after - before})
    assert (found.kind, "The new model is worse" in str(found)) == ("embedding", True)
    plain = diff(TEXTS, old, new, words, other, kind="embedding")
    assert_values(found, plain.summary["value"].to_dict())
    with pytest.raises(InputError, match="Remove generate="):
        diff(TEXTS, old, new, words, other, generate=3)


def chats_of(*roles):
    columns = [draw_texts(seed, longest=4) for seed in range(len(roles))]
    return [
        [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
        for texts in zip(*columns, strict=True)
    ]


@torch.no_grad()
def assistants_turns(model, words, chats):
    logits, tokens = [], []
    for chat in chats:
        ids = words.apply_chat_template(chat).input_ids
        for at in range(1, len(chat), 2):
            start = len(words.apply_chat_template(chat[:at], add_generation_prompt=True).input_ids)
            stop = ids.index(END, start) + 1
            logits.append(model(torch.tensor([ids])).logits[0, start - 1 : stop - 1])
            tokens += ids[start:stop]
    return torch.cat(logits).double(), torch.tensor(tokens)


@pytest.mark.parametrize(
    "template",
    [TEMPLATE, f"<s> a b </s>{TEMPLATE}{{% if not add_generation_prompt %}} <pad>{{% endif %}}"],
)
def test_only_the_assistants_turns_are_scored_as_each_models_template_renders_them(diff, template):
    chats = chats_of("user", "assistant", "user", "assistant")
    words, own = tokenizer(WITH_BOS), tokenizer(WITH_BOS, template=template)
    (old, tokens), (new, _) = assistants_turns(OLD, words, chats), assistants_turns(NEW, own, chats)
    assert_values(diff(chats, words=words, new_words=own), measures(old, new, tokens))


@pytest.mark.parametrize("prompt", ["<s> user ", "", "<s> assistant a "])
def test_a_generation_prompt_that_the_scored_chats_would_hide_is_refused(diff, prompt):
    chats = chats_of("user", "assistant")
    own = tokenizer(template=TEMPLATE.replace("<s> assistant ", prompt))
    with pytest.raises(InputError, match=r"generation prompts differ.*generate="):
        diff(chats, new=OLD, new_words=own)
    assert diff(chats, new=OLD, new_words=own, generate=3).summary.loc["diverged", "value"] > 0


def test_a_generation_prompt_that_both_templates_leave_out_of_a_chat_is_not_read(diff):
    chats = chats_of("user", "assistant")
    thinking = tokenizer(template=TEMPLATE.replace("<s> assistant ", "<s> assistant <pad> "))
    (old, tokens), (new, _) = (assistants_turns(x, tokenizer(), chats) for x in (OLD, NEW))
    assert_values(diff(chats, words=thinking), measures(old, new, tokens))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (chats_of("user"), {}, "pass generate="),
        (chats_of("user", "assistant"), {"words": tokenizer(template=None)}, "no chat template"),
        ([(text, text) for text in TEXTS], {}, "reads no pairs"),
        (["a", "b", "c"], {}, "At least two texts"),
        (TEXTS, {"context": 1}, "context must be a whole number from 2"),
        (TEXTS, {"generate": 0}, "generate must be a whole number from 1"),
        (TEXTS, {"generate": 4, "context": 6}, "no room for an answer"),
        (TEXTS, {"generate": 4, "kind": "embedding"}, "generate= applies only"),
    ],
)
def test_what_cannot_be_scored_is_refused(diff, data, options, message):
    with pytest.raises(InputError, match=message):
        diff(data, **options)
