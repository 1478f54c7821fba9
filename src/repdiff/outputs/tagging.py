"""Taggers, which choose a class at each token or pixel: of entities, of words or of a scene."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.sample_output import SampleOutput
from repdiff.measures.predictions import Terms, class_terms, correctness_terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.classes import match_classes
from repdiff.outputs.classifier import warn_if_kl_infinite
from repdiff.outputs.decisions import (
    AGREEMENT,
    CORRECTNESS,
    CORRECTNESS_TERMS,
    summarise_agreement,
    summarise_correctness,
)
from repdiff.outputs.examples import Example, Token
from repdiff.outputs.kind import (
    Answers,
    OutputKind,
    StreamedLayer,
    Summary,
    Targets,
    join_terms,
    units_of,
)
from repdiff.outputs.position_labels import (
    IGNORED,
    UNSCORED,
    count_to_last_label,
    enlarge,
    find_position_columns,
    fit_to_tokens,
)
from repdiff.outputs.probabilities import ClassRows, as_probabilities
from repdiff.outputs.scales import Scale, find_scales
from repdiff.outputs.streamed import fold, refuse_not_finite, stack_terms
from repdiff.readers.labels import open_label_values
from repdiff.readers.source import Source
from repdiff.rows import ROUNDING, as_rows, spans
from repdiff.samples.dataset import Dataset


class TaggingKind(OutputKind):
    """A decision is the most likely class at a real position. Each sample is a group.

    A target is an array with the column of each position's true class, or −1.
    """

    measures = AGREEMENT | CORRECTNESS
    decisions = "decisions at tokens or pixels"
    head = ModelHead.POSITIONS
    reads_scores = True
    streamed = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        self.classes = match_classes(_for_one_position(old), _for_one_position(new))
        tokenizers = (x.preprocessing.tokenizer for x in (old, new) if x.preprocessing)
        self._tokenizer = next(tokenizers, None)
        # The first batch shows whether each model gives logits or probabilities.
        self._scales: list[Scale] = []

    @classmethod
    def open_saved(cls, given: Any, name: str) -> Source:
        source = super().open_saved(given, name)
        if source.values.dtype.kind != "f":
            raise InputError(
                f"{source.name} holds whole numbers, which may be predicted classes. Give a "
                "tagger's scores of all classes, as real numbers."
            )
        return source

    @property
    def reorders(self) -> bool:
        return self.classes.reordered

    def open_labels(self, given: Any, count: int | None) -> Source:
        return open_label_values(given, "labels", count)

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        declared = {model.unscored_label for model in (self.old, self.new)}
        ignored = [IGNORED, *(label for label in declared if label is not None)]
        return Targets(find_position_columns(name, labels, self.classes, ignored))

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        """A transcript for a CTC head is no label for each frame, and has another length."""
        fits = values.shape[1] in shape[1:] if values.ndim == 2 else values.ndim > 2
        is_map = values.ndim < 3 or values.ndim < len(shape) or values.shape[1] == 1
        return values if fits and is_map and not (values % 1).any() else None

    def terms(self, old: np.ndarray, new: np.ndarray, targets: Targets | None) -> Terms:
        pairs = [self._pair(*each) for each in zip(old, new, strict=True)]
        if not self._scales:
            sides = zip((self.old, self.new), zip(*pairs, strict=True), strict=True)
            rows = [as_rows(np.concatenate([*map(_flat, x)]), model.name) for model, x in sides]
            self._scales = find_scales(rows, [self.old.scores, self.new.scores])
        samples, shown = [], np.empty(len(old), object)
        for row, (before, after) in enumerate(pairs):
            known = old[row] if old[row].real is not None else new[row]
            truth = None if targets is None else targets.values[row]
            if truth is not None and known.real is None and before.ndim == 2:
                end = count_to_last_label(truth, len(before))
                before, after = before[:end], after[:end]
            terms, predictions = self._reduce(before, after, truth, known)
            samples.append(terms)
            if known.tokens is not None:
                shown[row] = np.array([known.tokens, *predictions], np.int32)
        return stack_terms(samples) | {"predictions": shown}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        warn_if_kl_infinite(terms, "the old one", "the new model")
        units, scored = units_of(terms, groups), terms["labelled"]
        assert units is not None
        summary = summarise_agreement(terms, units, terms["size"])
        if not scored.any():
            return summary
        if len(np.unique(units[scored > 0])) < 2:
            raise InputError("Fewer than two samples have a label. Give more, or leave labels out.")
        return summary | summarise_correctness(terms, units, scored)

    def conclude(self, terms: Terms) -> Terms:
        if terms["labelled"].any():
            return terms
        return {name: values for name, values in terms.items() if name not in CORRECTNESS_TERMS}

    def measure_output(self, terms: Terms) -> StreamedLayer:
        change = float(terms["relative_change"].sum() / terms["size"].sum())
        return StreamedLayer(terms["folded_old"], terms["folded_new"], change)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        """Give the classes at the position that changed most."""
        old, new, label = ([*map(self._name, terms[name])] for name in ("old", "new", "label"))
        are_tokens = self.old.tags_with_tokens or self.new.tags_with_tokens
        return Answers(old, new, label if terms["labelled"].any() else None, {}, are_tokens)

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
        if terms["predictions"][place] is None:
            return plain
        tokens = [
            Token(f"{self._spell(token)} ", None if a == b else (self._name(a), self._name(b)))
            for token, a, b in terms["predictions"][place].T.tolist()
        ]
        text = plain.sample.text or "".join(token.text for token in tokens)
        return replace(plain, sample=replace(plain.sample, text=text), tokens=tokens)

    def _name(self, column: int) -> Any:
        if column == UNSCORED:
            return None
        return self.classes.names[column] if self.classes.names else int(column)

    def _spell(self, token: int) -> str:
        return str(token) if self._tokenizer is None else self._tokenizer.decode([token]).strip()

    def _pair(self, old: SampleOutput, new: SampleOutput) -> tuple[np.ndarray, np.ndarray]:
        """Give both models' scores at the same positions, with their classes in one order."""
        # Only a model that runs knows which positions of saved scores are padding.
        a = old.only if old.real is not None else new.without_padding(old.only)
        b = new.only if new.real is not None else old.without_padding(new.only)
        a, b = (
            _enlarge_for_export(self.old, a, self.new, b),
            _enlarge_for_export(self.new, b, self.old, a),
        )
        if a.shape[:-1] != b.shape[:-1]:
            old_grid, new_grid = (" × ".join(map(str, x.shape[:-1])) for x in (a, b))
            raise InputError(
                f"For one sample, {self.old.name} tags {old_grid} positions and {self.new.name} "
                f"tags {new_grid}, so their decisions cannot be paired. Give both the same "
                "tokenizer or image size, and have both return their scores at the same positions."
            )
        for model, scores in ((self.old, a), (self.new, b)):
            if not scores.max() < np.inf:
                refuse_not_finite(model.name, scores, scores == -np.inf)
        return a, b[..., self.classes.order] if self.reorders else b

    def _reduce(
        self, old: np.ndarray, new: np.ndarray, truth: np.ndarray | None, output: SampleOutput
    ) -> tuple[dict[str, Any], tuple[np.ndarray, np.ndarray]]:
        """Return a sample's terms, and each model's class at each position."""
        p, q = self._probabilities(0, old), self._probabilities(1, new)
        each = join_terms(
            [
                class_terms(
                    a.probabilities,
                    b.probabilities,
                    decisions=(a.decisions, b.decisions),
                    logs=(a.logs, b.logs),
                )
                for a, b in zip(p.blocks(), q.blocks(), strict=True)
            ]
        )
        worst = np.argmax(each["disagreement"] + each["change"])
        if self._scales[0].is_like(self._scales[1]) and old.shape == new.shape:
            moves = _measure_moves(_flat(old), _flat(new))
        else:
            moves = _measure_moves(p.read(0, p.count), q.read(0, q.count))
        terms = {
            **{name: each[name].sum(dtype=np.float64) for name in ("disagreement", "kl", "js")},
            **{name: each[name][worst] for name in ("old", "new")},
            **moves,
            **self._score(old, new, each, truth, output, int(worst)),
            "size": p.count,
            "change": each["change"].mean(),
        }
        return terms, (each["old"], each["new"])

    def _probabilities(self, side: int, scores: np.ndarray) -> ClassRows:
        scale, name = self._scales[side], (self.old, self.new)[side].name
        if (
            scale.total
            and scores.shape[-1] == 1
            and abs(scores / scale.total.value - 0.5).max() > 0.51
        ):
            raise InputError(
                f"The first scores of {name} were probabilities, and later ones are not. If they "
                'are all logits, pass scores="logits".'
            )
        return as_probabilities(as_rows(_flat(scores), f"a sample's positions in {name}"), scale)

    def _score(
        self,
        old: np.ndarray,
        new: np.ndarray,
        each: Terms,
        truth: np.ndarray | None,
        output: SampleOutput,
        worst: int,
    ) -> dict[str, Any]:
        """Count a sample's right and wrong decisions at the positions that have a label."""
        if truth is None or not truth.size:
            return dict.fromkeys([*CORRECTNESS_TERMS, "labelled"], 0) | {"label": UNSCORED}
        grid, decisions = old.shape[:-1], [each["old"], each["new"]]
        if len(grid) == 1:
            truth = fit_to_tokens(truth, output, grid[0])
        elif truth.shape[-len(grid) :] != grid or truth.size != math.prod(grid):
            # Its library scores a segmenter at the size of the labels, as its loss does.
            if truth.ndim != len(grid) or not (self.old.kind or self.new.kind):
                raise InputError(
                    f"A sample has scores on a grid of {grid}, and labels of the shape "
                    f"{truth.shape}. Resize one of them to the other."
                )
            decisions = [enlarge(x, truth.shape).argmax(axis=-1).ravel() for x in (old, new)]
            centre = (np.array(np.unravel_index(worst, grid)) + 0.5) * truth.shape / grid
            worst = int(np.ravel_multi_index(tuple(centre.astype(int)), truth.shape))
        truth = truth.ravel()
        right = correctness_terms(decisions[0] == truth, decisions[1] == truth)
        counts = {name: hits.sum() for name, hits in right.items()}
        return counts | {"labelled": (truth != UNSCORED).sum(), "label": truth[worst]}


def _for_one_position(model: ModelInfo) -> ModelInfo:
    """Describe a tagger as the classifier that it is at each position."""
    shape = model.output_shape or ()
    if model.outline is None and len(shape) < 2:
        raise InputError(
            f"{model.name} has the shape {shape} for each sample. A tagger's scores are tokens × "
            "classes, or classes × height × width."
        )
    width = shape[0] if len(shape) > 2 else shape[-1]
    names = model.classes
    if model.tags_with_tokens and (vocabulary := model.read_vocabulary()):
        tokens = {number: token for token, number in vocabulary.items()}
        names = [tokens.get(number, f"<{number}>") for number in range(width)]
    return replace(model, output_shape=(width,), classes=names)


def _enlarge_for_export(
    model: ModelInfo, scores: np.ndarray, other: ModelInfo, theirs: np.ndarray
) -> np.ndarray:
    """An export may include the step by which the library interpolates a segmenter's scores."""
    is_export = other.outline is not None and not other.outline.blocks
    if not (model.kind and is_export and scores.ndim == theirs.ndim > 2):
        return scores
    grid = theirs.shape[:-1]
    return enlarge(scores, grid) if np.less(scores.shape[:-1], grid).all() else scores


def _flat(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(-1, scores.shape[-1])


def _measure_moves(old: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    """Measure how far a sample's scores have moved, at each position and as a whole."""
    parts = [(old[i:j].astype(np.float64), new[i:j]) for i, j in spans(*old.shape)]
    lengths = np.concatenate([np.linalg.norm(a, axis=1) for a, _ in parts])
    moves = np.concatenate([np.linalg.norm(b - a, axis=1) for a, b in parts])
    typical = max(float(np.sqrt(np.mean(lengths**2))), float(np.finfo(np.float32).tiny))
    return {
        "relative_change": (moves / np.where(lengths > ROUNDING * typical, lengths, typical)).sum(),
        "largest_change": np.sqrt(np.mean(moves**2)) / typical,
        "folded_old": fold(old.mean(axis=0)),
        "folded_new": fold(new.mean(axis=0)),
    }
