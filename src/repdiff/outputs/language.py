"""Language models, which are compared by their predictions of each next token."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms, correctness_terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.decisions import (
    AGREEMENT,
    CORRECTNESS,
    CORRECTNESS_TERMS,
    summarise_agreement,
    summarise_correctness,
)
from repdiff.outputs.examples import Example, Token
from repdiff.outputs.kind import (
    LEVEL,
    Answers,
    OutputKind,
    OutputMeasure,
    Summary,
    Targets,
    units_of,
)
from repdiff.samples.dataset import Dataset

_ENOUGH_TEXTS = 20
# A text's term is the sum of these over its tokens.
_SUMMED = ("disagreement", "kl", "js", "loss_old", "loss_new", *CORRECTNESS_TERMS)
# Its terms of these names are the tokens at the position that changed most.
_PICKED = ("old", "new", "label")
_NO_TOKEN = -1
_PERPLEXITY = OutputMeasure("lower is better", (1, math.inf), "lower")


class LanguageKind(OutputKind):
    """A decision is the most likely next token, at each real token that has a next one."""

    measures = (
        AGREEMENT
        | {name: replace(measure, needs_labels=False) for name, measure in CORRECTNESS.items()}
        | {"perplexity_old": _PERPLEXITY, "perplexity_new": _PERPLEXITY}
    )
    decisions = "predictions of the next token"
    head = ModelHead.NEXT_TOKEN
    streamed = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        self._tokenizer = old.preprocessing.tokenizer if old.preprocessing else None

    @classmethod
    def check_request(cls, *, saved: bool, labelled: bool) -> None:
        if saved:
            raise InputError(
                "Language models are run, since their logits are too large to save. For those that "
                'you have, give a row for each token, with kind="classifier" and the texts as '
                "groups."
            )
        if labelled:
            raise InputError(
                "A language model's label is each next token. Pass the texts' labels as slices=, "
                'or fit heads to them with kind="embedding".'
            )

    def terms(self, old: np.ndarray, new: np.ndarray, targets: Targets | None) -> Terms:
        """Reduce one batch, whose outputs have the `Continuations` of each text."""
        numbers, predictions = [], np.empty(len(old), object)
        for row, (before, after) in enumerate(zip(old, new, strict=True)):
            text_terms, predictions[row] = _reduce_text(before, after)
            numbers.append(text_terms)
        terms = {name: np.array([text[name] for text in numbers]) for name in numbers[0]}
        return terms | {"predictions": predictions}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        sizes, units = terms["size"], units_of(terms, groups)
        assert units is not None
        if (count := len(np.unique(units[sizes > 0]))) < 2:
            raise InputError("At least two texts need a second token. Give more, or longer ones.")
        if count < _ENOUGH_TEXTS and groups is None:
            warn(f"Intervals from {count} texts may be too narrow. Use at least {_ENOUGH_TEXTS}.")
        summary = summarise_agreement(terms, units, sizes)
        summary |= summarise_correctness(terms, units, sizes)
        for side in ("old", "new"):
            loss = intervals.mean(terms[f"loss_{side}"], LEVEL, units, sizes)
            summary[f"perplexity_{side}"] = Estimate(*np.exp([loss.value, loss.low, loss.high]))
        return summary

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        old, new, label = (list(map(self._decode, terms[name])) for name in _PICKED)
        return Answers(old, new, label, reveal_inputs=True)

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
        tokens, old, new = terms["predictions"][place]
        pieces = self._split_text(tokens)
        predictions = [
            None if before == after else (self._decode(before), self._decode(after))
            for before, after in zip(old, new, strict=True)
        ]
        sample = replace(plain.sample, text=plain.sample.text or "".join(pieces))
        return replace(plain, sample=sample, tokens=list(map(Token, pieces, predictions)))

    def _decode(self, token: int) -> str | int | None:
        if token == _NO_TOKEN:
            return None
        return int(token) if self._tokenizer is None else self._tokenizer.decode([token])

    def _split_text(self, tokens: np.ndarray) -> list[str]:
        """Cut the decoded text into a piece for each token."""
        if self._tokenizer is None:
            return [f"{token} " for token in tokens]
        # Decoded alone, a token may lose its space, or be half a letter.
        pieces, done = [], 0
        for end in range(1, len(tokens) + 1):
            text = self._tokenizer.decode(tokens[:end]).rstrip("\ufffd")
            pieces.append(text[done:])
            done = max(done, len(text))
        return pieces


def _reduce_text(old: Any, new: Any) -> tuple[dict[str, Any], np.ndarray]:
    """Return a text's terms, and three rows: its tokens, and each model's predictions of them."""
    from repdiff.measures.tokens import token_terms  # The registry of kinds needs no torch.

    tokens = old.tokens.cpu().numpy()
    predictions = np.full((3, len(tokens)), _NO_TOKEN, np.int32)
    predictions[0] = tokens
    if (size := len(tokens) - 1) < 1:
        nothing = dict.fromkeys([*_SUMMED, "change", "largest_change"], 0.0)
        return nothing | {"size": 0} | dict.fromkeys(_PICKED, _NO_TOKEN), predictions
    # Some models fill their vocabulary up to a round size, with rows that stand for no token.
    width = min(old.logits.shape[1], new.logits.shape[1])
    each = token_terms(old.logits[:, :width], new.logits[:, :width], old.tokens[1:])
    each |= {"label": tokens[1:], "disagreement": each["old"] != each["new"]}
    each |= correctness_terms(each["old"] == each["label"], each["new"] == each["label"])
    predictions[1:, 1:] = each["old"], each["new"]
    worst = np.argmax(each["disagreement"] + each["change"])
    terms = {
        **{name: each[name].sum(dtype=np.float64) for name in _SUMMED},
        **{name: int(each[name][worst]) for name in _PICKED},
        "size": size,
        "change": each["change"].sum(dtype=np.float64) / size,
        "largest_change": float(each["change"].max()),
    }
    return terms, predictions
