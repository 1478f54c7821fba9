"""Taggers, which choose a class at each token or pixel: of entities, of words or of a scene."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.sample_output import SampleOutput
from repdiff.measures.predictions import Terms, class_terms, correctness_terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.class_labels import find_columns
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
from repdiff.outputs.predicted import label_predictions, match_predictions
from repdiff.outputs.predicted_tags import as_predicted, measure_changed_tags, require_same_marks
from repdiff.outputs.probabilities import ClassRows, as_probabilities
from repdiff.outputs.scales import Scale, find_scales
from repdiff.outputs.streamed import fold, refuse_not_finite, stack_terms
from repdiff.readers.labels import open_label_values
from repdiff.readers.source import Source
from repdiff.readers.tags import open_tags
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
        sides = _for_one_position(old), _for_one_position(new)
        if old.predicted and new.predicted:
            require_same_marks(old.name, old.predicted, new.name, new.predicted)
        self.classes, self.predicted = match_predictions(*sides) or (match_classes(*sides), {})
        tokenizers = (x.preprocessing.tokenizer for x in (old, new) if x.preprocessing)
        self._tokenizer = next(tokenizers, None)
        # The first batch shows whether each model gives logits or probabilities.
        self._scales: dict[str, Scale] = {}

    @classmethod
    def open_saved(cls, given: Any, name: str) -> Source:
        return open_tags(given, name)

    def lacking(self) -> tuple[str, ...]:
        return ("kl", "js") if self.predicted else ()

    @property
    def reorders(self) -> bool:
        return self.classes.reordered

    def open_labels(self, given: Any, count: int | None) -> Source:
        return open_label_values(given, "labels", count)

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        declared = {model.unscored_label for model in (self.old, self.new)}
        ignored = [IGNORED, *(label for label in declared if label is not None)]
        return Targets(find_position_columns(name, labels, self._find_columns, ignored))

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        """A transcript for a CTC head is no label for each frame, and has another length."""
        fits = values.shape[1] in shape[1:] if values.ndim == 2 else values.ndim > 2
        is_map = values.ndim < 3 or values.ndim < len(shape) or values.shape[1] == 1
        return values if fits and is_map and not (values % 1).any() else None

    def terms(self, old: np.ndarray, new: np.ndarray, targets: Targets | None) -> Terms:
        pairs = [self._pair(*each) for each in zip(old, new, strict=True)]
        if not self._scales and len(self.predicted) < 2:
            self._scales = self._find_scales(pairs)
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
        if not self.predicted:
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
        return StreamedLayer(terms["folded_old"], terms["folded_new"], change, bool(self.predicted))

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

    def _find_columns(self, name: str, labels: np.ndarray) -> np.ndarray:
        """Beside classes from 0, the label −1 is none, unless a model has such a class."""
        scored = np.ones(len(labels), bool)
        if (
            labels.dtype.kind in "if"
            and 0 in labels
            and not {-1, "-1"} & {*(self.classes.names or ())}
        ):
            # Three scores may be those of the classes −1, 0 and 1.
            is_scale = {*labels} == {-1, 0, 1} and self.classes.count == 3 and not self.predicted
            scored = (labels != -1) | is_scale
        columns = np.full(len(labels), UNSCORED)
        columns[scored] = self._find_scored(name, labels[scored])
        return columns

    def _find_scored(self, name: str, labels: np.ndarray) -> np.ndarray:
        """Between two sides' predictions, a label may be of a class that neither ever chose."""
        if len(self.predicted) < 2:
            remedy = f"Put {IGNORED} where a position has no label."
            return find_columns(name, labels, self.classes, remedy)
        assert self.classes.names
        require_same_marks(name, labels.tolist(), "each model", self.classes.names)
        columns, names = label_predictions(name, labels, self.classes.names)
        self.classes = replace(self.classes, names=names)
        return columns

    def _find_scales(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, Scale]:
        scores = dict(zip(("old", "new"), zip(*pairs, strict=True), strict=True))
        models = {side: getattr(self, side) for side in scores if side not in self.predicted}
        rows = [as_rows(np.concatenate([*map(_flat, scores[x])]), models[x].name) for x in models]
        return dict(
            zip(models, find_scales(rows, [x.scores for x in models.values()]), strict=True)
        )

    def _name(self, column: int) -> Any:
        if column == UNSCORED:
            return None
        return self.classes.names[column] if self.classes.names else int(column)

    def _spell(self, token: int) -> str:
        return str(token) if self._tokenizer is None else self._tokenizer.decode([token]).strip()

    def _pair(self, old: SampleOutput, new: SampleOutput) -> tuple[np.ndarray, np.ndarray]:
        """Give both models' scores at the same positions, with their classes in one order."""
        maps = [x.real for x in (old, new) if x.real is not None and x.real.ndim > 1]
        if len(maps) == 2 and not np.array_equal(maps[0], maps[1]):
            raise InputError(
                f"{self.old.name} and {self.new.name} have {IGNORED} at different pixels of one "
                "sample. Put it in both wherever either has it, or give those pixels a class."
            )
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
        each, moves = (self._compare_tags if self.predicted else self._compare_scores)(old, new)
        worst = np.argmax(each["disagreement"] + each["change"])
        terms = {
            **{name: each[name].sum(dtype=np.float64) for name in AGREEMENT if name in each},
            **{name: each[name][worst] for name in ("old", "new")},
            **moves,
            **self._score(old, new, each, truth, output, int(worst)),
            "size": len(each["old"]),
            "change": each["change"].mean(),
        }
        return terms, (each["old"], each["new"])

    def _compare_tags(self, old: np.ndarray, new: np.ndarray) -> tuple[Terms, dict[str, Any]]:
        a, b = self._decisions("old", old), self._decisions("new", new)
        each = {"old": a, "new": b, "disagreement": a != b, "change": (a != b) * 1.0}
        return each, measure_changed_tags(a, b, self.classes.count)

    def _decisions(self, side: str, values: np.ndarray) -> np.ndarray:
        if side in self.predicted:
            return self.predicted[side].decisions(as_rows(_flat(values), side))
        return np.concatenate([x.decisions for x in self._probabilities(side, values).blocks()])

    def _compare_scores(self, old: np.ndarray, new: np.ndarray) -> tuple[Terms, dict[str, Any]]:
        """Return the terms of each position, and how far the scores moved."""
        p, q = self._probabilities("old", old), self._probabilities("new", new)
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
        if self._scales["old"].is_like(self._scales["new"]) and old.shape == new.shape:
            return each, _measure_moves(_flat(old), _flat(new))
        return each, _measure_moves(p.read(0, p.count), q.read(0, q.count))

    def _probabilities(self, side: str, scores: np.ndarray) -> ClassRows:
        scale, name = self._scales[side], getattr(self, side).name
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
            if truth.ndim != len(grid) or self.predicted or not (self.old.kind or self.new.kind):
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
    if model.predicted:
        return as_predicted(model)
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
