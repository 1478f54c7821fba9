"""Tiny language models with a tokenizer of whole words, and their numbers by direct computation."""

import copy

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

MARKS = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
PAD, START, END = 0, 2, 3
WORDS = [*"abcdefghijklmnop", "é", "猫"]
VOCABULARY = [*MARKS.values(), "user", "assistant", *WORDS]
TEMPLATE = (
    "{% for m in messages %}<s> {{ m.role }} {{ m.content }} </s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s> assistant {% endif %}"
)


def draw_texts(seed=0, shortest=3, longest=9):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, rng.integers(shortest, longest + 1))) for _ in range(24)]


TEXTS = draw_texts()


def tokenizer(form="$A", vocabulary=VOCABULARY, template=TEMPLATE, **options):
    ids = {word: at for at, word in enumerate(vocabulary)}
    inner = Tokenizer(models.WordLevel(ids, unk_token="<unk>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    marks = [(mark, ids[mark]) for mark in ("<s>", "</s>")]
    inner.post_processor = processors.TemplateProcessing(single=form, special_tokens=marks)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=inner, chat_template=template, **MARKS | options
    )


def decoder(**changes):
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.4}
    marks = {"vocab_size": len(VOCABULARY), "bos_token_id": START, "eos_token_id": END}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes | marks | changes)).eval()


def nudged(model, size=0.05, only=""):
    model = copy.deepcopy(model)
    torch.manual_seed(1)
    for name, weight in model.named_parameters():
        weight.data += size * (only in name) * torch.randn_like(weight)
    return model


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@torch.no_grad()
def predictions(model, rows, first=1):
    """The logits for the tokens of each row from the place `first` on, and those tokens."""
    logits = [model(torch.tensor([row])).logits[0, first - 1 : -1] for row in rows]
    return torch.cat(logits).double(), torch.tensor([x for row in rows for x in row[first:]])


def perplexity(logits, tokens):
    return torch.nn.functional.cross_entropy(logits, tokens).exp().item()


def each_kl(old, new):
    p, q = old.log_softmax(1), new.log_softmax(1)
    return (p.exp() * (p - q)).sum(1).numpy()


def measures(old, new, tokens):
    """What two models' logits for the same tokens give."""
    kl = each_kl(old, new)
    return {
        "disagreement": (old.argmax(1) != new.argmax(1)).double().mean().item(),
        "kl": kl.mean(),
        "kl_p99": np.percentile(kl, 99),
        "perplexity_old": perplexity(old, tokens),
        "perplexity_new": perplexity(new, tokens),
        "perplexity_ratio": perplexity(new, tokens) / perplexity(old, tokens),
    }


def assert_values(found, right, rtol=1e-4):
    got = found.summary.loc[list(right), "value"]
    np.testing.assert_allclose(got, list(right.values()), rtol, 1e-6, err_msg=str(list(right)))


def first_divergences(old, new):
    """Of two lists of answers. It is −1 where both are the same."""
    return [
        -1 if a == b else next(at for at in range(len(a) + 1) if a[at : at + 1] != b[at : at + 1])
        for a, b in zip(old, new, strict=True)
    ]


def found_divergences(found):
    return found.samples.sort_values("id")["first_divergence"].fillna(-1).tolist()
