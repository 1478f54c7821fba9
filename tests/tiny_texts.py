"""Tiny models of text from transformers, and what they give for each text alone."""

import numpy as np
import torch
import transformers as hf

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[MASK]", "[SEP]", *"abcdefgh"]
_RNG = np.random.default_rng(0)
TEXTS = list({" ".join(_RNG.choice(WORDS[5:], _RNG.integers(3, 9))): 0 for _ in range(24)})
_SIZES = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "vocab_size": len(WORDS),
    "initializer_range": 0.5,
    "attn_implementation": "eager",
}


def tokenizer(words=WORDS, **options):
    vocabulary = {word: at for at, word in enumerate(words)}
    names = ["input_ids", "attention_mask"]
    return hf.BertTokenizer(vocab=vocabulary, model_input_names=names, **options)


def bert(kind=hf.BertForSequenceClassification, **changes):
    return kind(hf.BertConfig(**_SIZES | changes)).eval()


def llama(**changes):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_SIZES | changes)).eval()


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@torch.no_grad()
def alone(model, words=None):
    """The model's first output for each of `TEXTS`, without any padding."""
    words = tokenizer() if words is None else words
    return [model(**words(text, return_tensors="pt"))[0][0] for text in TEXTS]


def perplexity(model, words=None):
    ids = (tokenizer() if words is None else words)(TEXTS)["input_ids"]
    logits = torch.cat([each[:-1] for each in alone(model, words)])
    following = torch.tensor([token for row in ids for token in row[1:]])
    return float(torch.nn.functional.cross_entropy(logits, following).exp())


def mean_kl(old, new):
    """Of two lists of logits, with one row for each text."""
    p, q = (torch.stack(list(logits)).double().log_softmax(-1) for logits in (old, new))
    return float((p.exp() * (p - q)).sum(-1).mean())


def value(found, measure):
    return float(found.summary.loc[measure, "value"])
