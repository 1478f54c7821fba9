"""Two language models, token by token. Each batch's logits become a row for each text."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.layers import ROUNDING
from repdiff.errors import InputError, warn
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import answer_terms
from repdiff.measures.tokens import token_terms
from repdiff.outputs.decisions import (
    ACCURACIES,
    FLIPS,
    LEVEL,
    Findings,
    better_or_worse,
    how_many,
    of_answers,
    of_terms,
)
from repdiff.outputs.examples import SHOWN, Change, Shown, Token, shown
from repdiff.samples.dataset import Dataset
from repdiff.store.features import Block

_ENOUGH_TEXTS = 20
_SUMMED = ("disagreement", "kl", "js", "change", "loss_old", "loss_new", *ACCURACIES, *FLIPS)
# Of the position that changed most, both predictions and the true token.
_KEPT = ("size", *_SUMMED, "old", "new", "label", "largest")


class Tally:
    """Sums for each text, and every token of the few texts that changed most."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._places: list[np.ndarray] = []
        self._rows: list[np.ndarray] = []
        self._most: list[tuple[tuple[bool, float, int], dict[str, np.ndarray]]] = []

    def add(self, old: Block, new: Block) -> None:
        assert old.outputs is not None
        assert new.outputs is not None
        self._places.append(old.ids)
        self._rows.append(np.array([*map(self._text, old.ids, old.outputs, new.outputs)]))

    def findings(self, groups: np.ndarray | None, data: Dataset) -> Findings:
        table = np.concatenate(self._rows)[np.argsort(np.concatenate(self._places))]
        rows = dict(zip(_KEPT, table.T, strict=True))
        sizes = rows["size"].astype(int)
        units = np.arange(len(sizes)) if groups is None else groups
        if (count := len(np.unique(units[sizes > 0]))) < 2:
            raise InputError("At least two texts need a second token. Give more, or longer ones.")
        if count < _ENOUGH_TEXTS and groups is None:
            warn(f"Intervals from {count} texts may be too narrow. Use at least {_ENOUGH_TEXTS}.")
        summary = of_terms(rows, units, sizes) | of_answers(rows, units, sizes)
        for side in ("old", "new"):
            loss = intervals.mean(rows[f"loss_{side}"], LEVEL, units, sizes)
            summary[f"perplexity_{side}"] = Estimate(*np.exp([loss.value, loss.low, loss.high]))
        changed, things = rows["disagreement"].astype(int), "predictions of the next token"
        verdict = [
            how_many(int(changed.sum()), int(sizes.sum()), things, summary["disagreement"]),
            better_or_worse("The new model", rows, summary),
            f"Perplexity goes from {summary['perplexity_old'].value:,.2f} to "
            f"{summary['perplexity_new'].value:,.2f}.",
        ]
        words = {
            name: [*map(self._word, rows[name].astype(int))] for name in ("old", "new", "label")
        }
        samples = pd.DataFrame({"change": rows["change"] / np.maximum(sizes, 1), **words})
        kept = {-place: found for (*_, place), found in self._most}

        def said(column: str, at: int) -> str:
            return repr(words[column][at])

        def gallery(places: Sequence[int]) -> list[Change]:
            texts = shown(data.ids[places], data.inputs(places))
            return [
                Change(
                    self._marked(text, kept[at]),
                    said("old", at),
                    said("new", at),
                    said("label", at),
                )
                for at, text in zip(places, texts, strict=True)
            ]

        differ = bool(rows["largest"].max() > ROUNDING)
        return Findings(summary, verdict, samples, changed, units, {}, gallery, sizes, differ)

    def _text(self, place: int, old: Any, new: Any) -> list[float]:
        if len(old.tokens) < 2:
            return [0, *[0] * len(_SUMMED), -1, -1, -1, 0]
        # Some models fill their vocabulary up to a round size, with rows that stand for no token.
        width = min(old.logits.shape[1], new.logits.shape[1])
        found = token_terms(old.logits[:, :width], new.logits[:, :width], old.tokens[1:])
        found["label"] = old.tokens[1:].cpu().numpy()
        found["disagreement"] = found["old"] != found["new"]
        found |= answer_terms(found["old"] == found["label"], found["new"] == found["label"])
        sums = {name: found[name].sum(dtype=np.float64) for name in _SUMMED}
        size, worst = len(old.logits), np.argmax(found["disagreement"] + found["change"])
        rank = bool(sums["disagreement"]), sums["change"] / size, -int(place)
        push = heapq.heappush if len(self._most) < SHOWN else heapq.heappushpop
        push(self._most, (rank, found | {"tokens": old.tokens.cpu().numpy().copy()}))
        picked = [found[name][worst] for name in ("old", "new", "label")]
        return [size, *sums.values(), *picked, found["change"].max()]

    def _word(self, token: int) -> str | int | None:
        if token < 0:
            return None
        return int(token) if self.tokenizer is None else self.tokenizer.decode([token])

    def _marked(self, sample: Shown, found: dict[str, np.ndarray]) -> Shown:
        """The text in its tokens, each with both predictions of it where those differ."""
        if self.tokenizer is None:
            pieces = [f"{token} " for token in found["tokens"]]
        else:
            # A token alone may lose its space, or be half a letter.
            tokens, pieces, done = found["tokens"], [], 0
            for end in range(1, len(tokens) + 1):
                text = self.tokenizer.decode(tokens[:end]).rstrip("\ufffd")
                pieces.append(text[done:])
                done = max(done, len(text))
        guesses = [
            f"{self._word(old)!r} → {self._word(new)!r}" if old != new else None
            for old, new in zip(found["old"], found["new"], strict=True)
        ]
        marked = [*map(Token, pieces, [None, *guesses])]
        return replace(sample, text=sample.text or "".join(pieces), tokens=marked)
