"""Language models that continue prompts, and are scored on what the old one wrote."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from repdiff.measures import intervals
from repdiff.measures.predictions import Terms
from repdiff.models.model import ModelInfo
from repdiff.outputs.examples import Example
from repdiff.outputs.kind import LEVEL, Answers, OutputKind, OutputMeasure, Summary, Targets
from repdiff.outputs.language import LanguageKind
from repdiff.samples.dataset import Dataset

if TYPE_CHECKING:
    from repdiff.models.language.model import TokenPredictions
    from repdiff.models.language.windows import WindowPair

_NEVER = -1


class GenerationKind(LanguageKind):
    """It adds where the new model's own answer parts from the old one's."""

    measures = {
        "diverged": OutputMeasure("share of prompts that are continued otherwise", (0, 1), "lower"),
    } | LanguageKind.measures

    def conclude(self, terms: Terms) -> Terms:
        joined = super().conclude(terms)
        divergences = np.array(list(map(_count_agreeing, joined["answers"])))
        # Generation settings can part the answers where the logits are the same.
        largest = np.where(divergences == _NEVER, joined["largest_change"], 1)
        return joined | {"first_divergence": divergences, "largest_change": largest}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        diverged = intervals.share(terms["first_divergence"] != _NEVER, LEVEL, groups)
        return super().summarise(terms, groups) | {"diverged": diverged}

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        old, new = (
            [" ".join(_spell(model, each[at]) for each in windows) for windows in terms["answers"]]
            for at, model in enumerate((self.old, self.new))
        )
        first = pd.array(terms["first_divergence"], "Int64")
        first[terms["first_divergence"] == _NEVER] = pd.NA
        return Answers(old, new, reveal_inputs=True, columns={"first_divergence": first})

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = OutputKind.example(self, terms, answers, data, place)
        first = int(terms["first_divergence"][place])
        return replace(plain, generated=True, first_divergence=None if first == _NEVER else first)

    def _reduce_window(self, old: "TokenPredictions", new: "TokenPredictions") -> dict[str, Any]:
        assert old.pair.answers is not None
        answers = [(*old.pair.answers, _find_divergence(old.pair))]
        return super()._reduce_window(old, new) | {"answers": answers}

    def _compare_places(self, old: "TokenPredictions", new: "TokenPredictions") -> tuple[Any, bool]:
        """Where the answers part, the decisions differ, even if only by a suppressed token."""
        each, next_changed = super()._compare_places(old, new)
        if (first := _find_divergence(old.pair)) != _NEVER:
            each["disagreement"][min(first, len(each["disagreement"]) - 1)] = True
        return each, next_changed


def _find_divergence(pair: "WindowPair") -> int:
    assert pair.answers is not None
    assert pair.shared is not None
    old, new = pair.shared.as_new(pair.answers[0]), pair.answers[1]
    shorter = min(len(old), len(new))
    agreeing = int(np.cumprod(old[:shorter] == new[:shorter]).sum())
    return _NEVER if agreeing == len(old) == len(new) else agreeing


def _count_agreeing(windows: list[tuple[np.ndarray, np.ndarray, int]]) -> int:
    """Count through the answers to a sample's windows, up to the first token that differs."""
    before = 0
    for old, _, first in windows:
        if first != _NEVER:
            return before + first
        before += len(old)
    return _NEVER


def _spell(model: ModelInfo, ids: np.ndarray) -> str:
    tokenizer = model.preprocessing.tokenizer if model.preprocessing else None
    if tokenizer is None:
        return " ".join(map(str, ids))
    return tokenizer.decode(ids.tolist(), skip_special_tokens=True).strip()
