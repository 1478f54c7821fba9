"""Language models, which are compared by their predictions of each next token."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from repdiff.models.language.model import TokenPredictions

_ENOUGH_TEXTS = 20
# A window's term is the sum of these over its compared places.
_KEPT = ("kept_old", "kept_new")
_BY_PLACE = ("disagreement", "kl", "js", "change", "unshared", *_KEPT, *CORRECTNESS_TERMS)
# A text's terms of these names are the tokens at the place that changed most.
_PICKED = ("old", "new", "label")
# A text has these of the window with that place, and the sum over its windows of other numbers.
_OF_WORST_WINDOW = (*_PICKED, "predictions")
_NO_TOKEN = -1
_TOKENS_SHOWN = 400
_PERPLEXITY = OutputMeasure("lower is better", (1, math.inf), "lower")


class LanguageKind(OutputKind):
    """A decision is the most likely next token, at each place where both models are scored.

    The rows of its stream are windows, of which a long text has several.
    """

    measures = (
        AGREEMENT
        | {name: replace(measure, needs_labels=False) for name, measure in CORRECTNESS.items()}
        | {
            "kl_p99": OutputMeasure("the KL that 1 % of tokens exceed", (0, math.inf), "lower"),
            "next_disagreement": OutputMeasure(
                "share of texts after which the next token changed", (0, 1), "lower"
            ),
            "unshared": OutputMeasure(
                "share at which a top token is one that the other model lacks", (0, 1), "lower"
            ),
            "perplexity_ratio": OutputMeasure(
                "new / old, where both are scored", (0, math.inf), "lower"
            ),
            "perplexity_old": _PERPLEXITY,
            "perplexity_new": _PERPLEXITY,
        }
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
        """Reduce one batch, whose outputs have the `TokenPredictions` of each window."""
        rows = list(map(self._reduce_window, old, new))
        return {name: _as_column([row[name] for row in rows]) for name in rows[0]}

    def conclude(self, terms: Terms) -> Terms:
        """Add up the windows of each text."""
        sample = terms["sample"]
        starts = np.flatnonzero(np.diff(sample, prepend=-1))
        worst = np.lexsort((-terms["worst"], sample))[starts]
        joined = {name: terms[name][worst] for name in _OF_WORST_WINDOW}
        for name in terms.keys() - {*joined, "sample", "worst"}:
            joined[name] = np.add.reduceat(terms[name], starts)
        joined["largest_change"] = np.maximum.reduceat(terms["largest_change"], starts)
        return joined | {"change": joined["change"] / np.maximum(joined["size"], 1)}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        sizes, units = terms["size"], units_of(terms, groups)
        assert units is not None
        if (count := np.count_nonzero(sizes)) < 2:
            raise InputError("At least two texts need a token that is scored. Give more.")
        _require_shared_probability(terms)
        if count < _ENOUGH_TEXTS and groups is None:
            warn(f"Intervals from {count} texts may be too narrow. Use at least {_ENOUGH_TEXTS}.")
        summary = summarise_agreement(terms, units, sizes)
        summary |= summarise_correctness(terms, units, sizes)
        summary["unshared"] = intervals.share(terms["unshared"], LEVEL, units, sizes)
        summary["kl_p99"] = _estimate_quantile(terms["each_kl"], 0.99, units)
        asked = terms["has_next"] > 0
        own_groups = None if groups is None else groups[asked]
        summary["next_disagreement"] = intervals.share(terms["next"][asked] > 0, LEVEL, own_groups)
        for name, losses, counts in (
            ("perplexity_ratio", terms["loss_change"], terms["paired"]),
            ("perplexity_old", terms["loss_old"], terms["count_old"]),
            ("perplexity_new", terms["loss_new"], terms["count_new"]),
        ):
            if counts.any():
                summary[name] = _exp_of_mean(losses, units, counts)
        return summary

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        old, new, label = (list(map(self._decode, terms[name])) for name in _PICKED)
        return Answers(old, new, label, reveal_inputs=True)

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
        tokens, old, new = terms["predictions"][place][0]
        pieces = self._split_text(tokens)
        predictions = [
            None if before == after else (self._decode(before), self._decode(after))
            for before, after in zip(old, new, strict=True)
        ]
        sample = replace(plain.sample, text=plain.sample.text or "".join(pieces))
        return replace(plain, sample=sample, tokens=list(map(Token, pieces, predictions)))

    def _reduce_window(self, old: "TokenPredictions", new: "TokenPredictions") -> dict[str, Any]:
        each, next_changed = self._compare_places(old, new)
        window, size = old.pair.windows[0], len(each["kl"])
        rank = each["disagreement"] + each["change"]
        worst = int(np.argmax(rank)) if size else None
        # Three rows: the tokens, and each model's prediction in the place of each.
        predictions = np.full((3, len(window.tokens.ids)), _NO_TOKEN, np.int32)
        predictions[0] = window.tokens.ids
        predictions[1:, window.compared + 1] = each["old"], each["new"]
        place = 0 if worst is None else window.compared[worst] + 1
        shown = 0 if place < _TOKENS_SHOWN else place - _TOKENS_SHOWN // 2
        return {
            **{name: each[name].sum(dtype=np.float64) for name in _BY_PLACE},
            **{name: _NO_TOKEN if worst is None else int(each[name][worst]) for name in _PICKED},
            "sample": old.pair.sample,
            "size": size,
            "worst": float(rank.max(initial=-1)),
            "largest_change": each["largest_change"],
            "each_kl": [each["kl"].astype(np.float32)],
            "predictions": [predictions[:, shown : shown + _TOKENS_SHOWN + 1].copy()],
            "has_next": len(window.last),
            "next": int(next_changed),
            "loss_old": old.loss,
            "loss_new": new.loss,
            "count_old": old.scored,
            "count_new": new.scored,
            "loss_change": new.paired_loss - old.paired_loss,
            "paired": int(window.paired.sum()),
        }

    def _compare_places(self, old: "TokenPredictions", new: "TokenPredictions") -> tuple[Any, bool]:
        """Return the terms of each compared place, and whether the text's next token changed."""
        from repdiff.measures.tokens import token_terms  # The registry of kinds needs no torch.

        pair, size = old.pair, len(old.pair.windows[0].compared)
        assert pair.shared is not None
        if old.logits is None or new.logits is None:
            names = ("old", "new", "top_old", "top_new", "kl", "js", "change", *_KEPT)
            found = {name: np.empty(0, int) for name in names}
        else:
            places = [np.append(window.compared, window.last) for window in pair.windows]
            found = token_terms([old.logits, new.logits], places, pair.shared.columns)
        found |= {side: pair.shared.old[found[side]] for side in ("old", "new")}
        found["disagreement"] = found["old"] != found["new"]
        lacked = pair.shared.as_new(found["top_old"]), pair.shared.as_old(found["top_new"])
        found["unshared"] = (np.array(lacked) == _NO_TOKEN).any(axis=0)
        each: dict[str, Any] = {name: values[:size] for name, values in found.items()}
        # The new model's window ends before a token of the old one's answer that it lacks.
        following = (np.append(x.tokens.ids, _NO_TOKEN)[x.compared + 1] for x in pair.windows)
        each |= correctness_terms(*map(np.equal, (each["top_old"], each["top_new"]), following))
        largest = np.maximum(found["change"], found["unshared"]).max(initial=0)
        each |= {"label": pair.labels, "largest_change": float(largest)}
        return each, bool(found["disagreement"][size:].any())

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


def _require_shared_probability(terms: Terms) -> None:
    for side in ("old", "new"):
        if (kept := terms[f"kept_{side}"].sum() / terms["size"].sum()) < 0.5:
            raise InputError(
                f"The {side} model gives {100 * (1 - kept):.0f} % of its probability to tokens or "
                "spare rows that the other lacks, so the shared tokens do not describe what it "
                'says. Check how the added rows were initialised, or use kind="embedding".'
            )


def _as_column(values: list[Any]) -> np.ndarray:
    """Lists stay lists, so that adding up a text's windows joins them."""
    return np.fromiter(values, object) if isinstance(values[0], list) else np.array(values)


def _exp_of_mean(losses: np.ndarray, units: np.ndarray, counts: np.ndarray) -> Estimate:
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        loss = intervals.mean(losses, LEVEL, units, counts)
        return Estimate(*np.exp([loss.value, loss.low, loss.high]).tolist())


def _estimate_quantile(texts: np.ndarray, share: float, units: np.ndarray) -> Estimate:
    """Return Woodruff's interval: the quantiles at the ends of the interval of the share below."""
    values = [np.concatenate(windows) for windows in texts]
    every, sizes = np.concatenate(values), np.array(list(map(len, values)))

    def quantile(at: float) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.nan_to_num(np.quantile(every, at), nan=np.inf, posinf=np.inf))

    value = quantile(share)
    below = intervals.share(np.array([(x <= value).sum() for x in values]), LEVEL, units, sizes)
    return Estimate(value, min(value, quantile(below.low)), max(value, quantile(below.high)))
