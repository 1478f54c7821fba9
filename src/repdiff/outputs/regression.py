"""Real values: those of regression heads and rerankers, and all that a detector's heads give."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from repdiff.errors import InputError, warn
from repdiff.extraction.sample_output import SampleOutput
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.classes import match_label_columns, match_values
from repdiff.outputs.column_moves import COLUMN_ROUNDING, ColumnSums
from repdiff.outputs.examples import Answer, Example
from repdiff.outputs.kind import (
    LEVEL,
    Answers,
    OutputKind,
    OutputMeasure,
    StreamedLayer,
    Summary,
    Targets,
)
from repdiff.outputs.streamed import fold, refuse_not_finite, stack_terms
from repdiff.readers.labels import open_label_values
from repdiff.readers.source import Source, format_names
from repdiff.rows import ROUNDING
from repdiff.samples.dataset import Dataset

_SIDES = ("old", "new")
# The outputs in which a library's detector scores its classes, and not its boxes or masks.
_CLASS_SCORES = re.compile(r"class|^(?!mask).*logits")
_size = partial(OutputMeasure, bounds=(0, math.inf), better="lower")


class RegressionKind(OutputKind):
    """A sample's output has changed if a tensor or a column of it moves by more than rounding.

    A target has a sample's true values, with NaN for those that are unknown.
    """

    measures = {  # noqa: RUF012
        "td_sq": _size("mean squared difference of the values"),
        "relative_change": _size("‖new − old‖ / ‖old‖, of the worst tensor"),
        "column_change": _size("‖new − old‖ / ‖old‖, of the worst column"),
        "max_change": _size("largest difference of a value"),
        "spearman": OutputMeasure("rank correlation of the old and new values", (-1, 1), "higher"),
        "mse_old": _size("mean squared error of the old one", needs_labels=True),
        "mse_new": _size("mean squared error of the new one", needs_labels=True),
        "mse_change": OutputMeasure("new minus old", (-math.inf, math.inf), "lower", True),
    }
    decisions = "outputs"
    head = ModelHead.VALUES
    heads_read = (ModelHead.CLASSES, ModelHead.POSITIONS)
    streamed = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        self._tensors = _match_tensors(old, new)
        _require_same_classes(old, new)
        if old.kind and new.kind:
            self._named = match_values(old, old)
            self._order = _find_order(old.classes, new.classes)
        else:
            self._named = match_values(old, new)
            self._order = self._named.order if self._named and self._named.reordered else None
        # The first sample shows how many columns each tensor has.
        self._columns: ColumnSums | None = None

    @property
    def reorders(self) -> bool:
        return self._order is not None

    def lacking(self) -> tuple[str, ...]:
        several = len(self._tensors) > 1 or math.prod(self.old.output_shape or ()) > 1
        return ("spearman",) if several else ("column_change",)

    def open_labels(self, given: Any, count: int | None) -> Source:
        source = open_label_values(given, "labels", count)
        if self._named is None or len(source.columns or ()) != self._named.count:
            return source
        order = match_label_columns(self._named, source)
        return replace(source, values=np.asarray(source.values)[:, order])

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        if len(self._tensors) > 1:
            raise InputError(
                f"{name} cannot be the truth of several outputs ({format_names(self._tensors)}). "
                "Choose one with output=, or pass classes as slices=."
            )
        try:
            if labels.dtype == object and any(np.ndim(row) for row in labels):
                return Targets(np.fromiter((np.array(row, float) for row in labels), object))
            return Targets(labels.astype(float))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must hold the true values as numbers ({error}). Pass classes as slices=."
            ) from error

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        size = math.prod(self.old.output_shape or ())
        fits = len(self._tensors) == 1 and values[0].size == size
        if fits and values.dtype.kind != "f":
            warn(
                "The batches have whole numbers that may be classes, and were not taken as true "
                "values. If they are, give them as real numbers, or pass labels=."
            )
        return values if fits and values.dtype.kind == "f" else None

    def terms(self, old: np.ndarray, new: np.ndarray, targets: Targets | None) -> Terms:
        truths = [None] * len(old) if targets is None else targets.values
        return stack_terms([self._reduce(*each) for each in zip(old, new, truths, strict=True)])

    def conclude(self, terms: Terms) -> Terms:
        assert self._columns is not None
        moved = self._columns.without_noise(terms["column_moved"], terms["column_length"])
        of_tensor = _ratio(terms["moved"], terms["length"].mean(axis=0)).max(axis=1)
        of_column = _ratio(moved, terms["column_length"].mean(axis=0)).max(axis=1)
        largest = np.maximum(of_tensor, of_column * ROUNDING / COLUMN_ROUNDING)
        terms = terms | {"column_moved": moved}
        return terms | {"largest_change": largest, "disagreement": largest > ROUNDING}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        units = np.arange(len(terms["values"])) if groups is None else groups
        moved = terms["moved"].sum(axis=1)
        summary = {
            "td_sq": intervals.positive_mean(moved, LEVEL, units, terms["values"]),
            "relative_change": _estimate_relative_change(terms["moved"], terms["length"], units),
            "max_change": Estimate(float(abs(terms["new"] - terms["old"]).max()), np.nan, np.nan),
        }
        if (terms["values"] == 1).all():
            summary["spearman"] = _estimate_spearman(terms["old"], terms["new"], units.max() + 1)
        else:
            squares = terms["column_moved"], terms["column_length"]
            summary["column_change"] = _estimate_relative_change(*squares, units)
        if not (sizes := terms["labelled"]).any():
            return summary
        if len(np.unique(units[sizes > 0])) < 2:
            raise InputError("Fewer than two samples have a label. Give more, or leave labels out.")
        old, new = terms["error_old"], terms["error_new"]
        return summary | {
            "mse_old": intervals.positive_mean(old, LEVEL, units, sizes),
            "mse_new": intervals.positive_mean(new, LEVEL, units, sizes),
            "mse_change": intervals.mean(new - old, LEVEL, units, sizes),
        }

    def measure_output(self, terms: Terms) -> StreamedLayer:
        change = float(_relative_changes(terms["moved"], terms["length"]).max())
        return StreamedLayer(terms["folded_old"], terms["folded_new"], change)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        """Of a sample's several values, give the one that changed most."""
        label = terms["label"] if terms["labelled"].any() else None
        return Answers(terms["old"], terms["new"], label)

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
        tensor = f" in {self._tensors[terms['tensor'][place]]}" if len(self._tensors) > 1 else ""
        old, new = (Answer(f"{each.value:.6g}{tensor}") for each in (plain.old, plain.new))
        known = plain.label is not None and not np.isnan(plain.label)
        return replace(plain, old=old, new=new, label=f"{plain.label:.6g}" if known else None)

    def _reduce(self, old: SampleOutput, new: SampleOutput, truth: Any) -> dict[str, Any]:
        shaped = [self._pair(old, new, name) for name in self._tensors]
        self._columns = self._columns or ColumnSums.like([a for a, _ in shaped])
        pairs = [(a.ravel(), b.ravel()) for a, b in shaped]
        before, after = (np.concatenate(side) for side in zip(*pairs, strict=True))
        worst = int(np.argmax(abs(after - before)))
        moved = [np.square(b - a).sum() for a, b in pairs]
        terms = {
            "moved": moved,
            "length": [np.square(a).sum() for a, _ in pairs],
            "column_moved": self._columns.of_squares([b - a for a, b in shaped]),
            "column_length": self._columns.of_squares([a for a, _ in shaped]),
            "values": len(before),
            "change": math.sqrt(sum(moved) / len(before)),
            "old": before[worst],
            "new": after[worst],
            "tensor": np.searchsorted(np.cumsum([len(a) for a, _ in pairs]), worst, "right"),
            "folded_old": fold(before),
            "folded_new": fold(after),
        }
        if truth is None:
            return terms | {"labelled": 0, "error_old": 0.0, "error_new": 0.0, "label": np.nan}
        truth = _fit_truth(truth, old if old.real is not None else new, len(before))
        known = ~np.isnan(truth)
        for side, values in zip(_SIDES, (before, after), strict=True):
            terms[f"error_{side}"] = np.square(values - truth)[known].sum()
        return terms | {"labelled": known.sum(), "label": truth[worst]}

    def _pair(self, old: SampleOutput, new: SampleOutput, name: str) -> tuple[Any, Any]:
        """Give a tensor's values of both models in one shape. Equal infinities mask a value."""
        a, b = (x.tensors[name] if len(self._tensors) > 1 else x.only for x in (old, new))
        # Only a model that runs knows which positions of saved outputs are padding.
        a = new.without_padding(a) if old.real is None and len(self._tensors) == 1 else a
        b = old.without_padding(b) if new.real is None and len(self._tensors) == 1 else b
        if a.squeeze().shape != b.squeeze().shape:
            raise InputError(
                f"For one sample, {self.old.name} gives {name or 'values'} of the shape {a.shape}, "
                f"and {self.new.name} of {b.shape}. Give both the same outputs and preprocessing, "
                'or compare their features, with kind="embedding".'
            )
        a = np.atleast_1d(a.astype(np.float64))
        b = self._in_old_order(np.atleast_1d(b), name).astype(np.float64).reshape(a.shape)
        if np.isfinite(a).all() and np.isfinite(b).all():
            return a, b
        masked = np.isinf(a) & (a == b)
        refuse_not_finite(self.old.name, a, masked)
        refuse_not_finite(self.new.name, b, masked)
        return np.where(masked, 0, a), np.where(masked, 0, b)

    def _in_old_order(self, values: np.ndarray, name: str) -> np.ndarray:
        """Reorder a tensor of the new model if it has a value for each of the named classes."""
        if (order := self._order) is None:
            return values
        if self.old.every_output or self.new.every_output:
            names = [name] if len(self._tensors) > 1 else [name, *self.new.outputs]
            if not any(map(_CLASS_SCORES.search, names)):
                return values
            if values.shape[-1] == len(order) + 1:
                # The last score is that of no object, which has no name.
                order = np.append(order, len(order))
        is_map = self.new.head is ModelHead.POSITIONS and values.ndim > 2
        axis = 0 if is_map and len(values) == len(order) else -1
        return values.take(order, axis) if values.shape[axis] == len(order) else values


def _match_tensors(old: ModelInfo, new: ModelInfo) -> list[str]:
    """Name the tensors to compare. Single ones need not share their name."""
    ours, theirs = list(old.outputs or [""]), list(new.outputs or [""])
    if max(len(ours), len(theirs)) > 1 and set(ours) != set(theirs):
        old_names, new_names = (format_names(x) if x[1:] else "one output" for x in (ours, theirs))
        raise InputError(
            f"{old.name} gives {old_names}, and {new.name} gives {new_names}. Give both the same "
            "outputs under the same names, or choose one with output=."
        )
    return ours


def _require_same_classes(old: ModelInfo, new: ModelInfo) -> None:
    """Single values need not share their name."""
    ours, theirs = old.classes or (), new.classes or ()
    both_declare = old.kind == new.kind == "regression" and ours and theirs
    if both_declare and (old.every_output or ours[1:]) and sorted(ours) != sorted(theirs):
        raise InputError(
            f"{old.name} has the classes {format_names(ours)}, and {new.name} has "
            f"{format_names(theirs)}. Give both the same in id2label, or compare their features, "
            'with kind="embedding".'
        )


def _find_order(ours: Any, theirs: Any) -> np.ndarray | None:
    """Find each of our classes among theirs, if both declare the same in another order."""
    ours, theirs = list(ours or ()), list(theirs or ())
    if ours == theirs or sorted(ours) != sorted(theirs):
        return None
    # Columns that share a name, as a detector's unused classes do, keep their order.
    return np.argsort(theirs, kind="stable")[np.argsort(np.argsort(ours, kind="stable"))]


def _fit_truth(truth: Any, output: SampleOutput, size: int) -> np.ndarray:
    truth = np.atleast_1d(truth)
    if truth.size == 1 and np.isnan(truth).all():
        return np.full(size, np.nan)
    truth = (truth if truth.size == size else output.without_padding(truth)).ravel()
    if truth.size != size or np.isinf(truth).any():
        raise InputError(
            f"The models give {size:,} values for a sample, and its label has "
            f"{np.isfinite(truth).sum():,} finite ones. Give a true value or NaN for each."
        )
    return truth


def _ratio(moved: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Divide two norms, given their squares. No move is 0 even from a length of 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(moved > 0, np.sqrt(moved / length), 0)


def _relative_changes(moved: np.ndarray, length: np.ndarray) -> np.ndarray:
    return _ratio(moved.sum(axis=0), length.sum(axis=0))


def _estimate_relative_change(moved: np.ndarray, length: np.ndarray, units: np.ndarray) -> Estimate:
    """Take the worst of several parts, given each sample's squared move and length in each."""
    changes = _relative_changes(moved, length)
    worst = int(np.argmax(changes))
    value, moved, length = float(changes[worst]), moved[:, worst], length[:, worst]
    if len(np.unique(units[length > 0])) < 2:
        return Estimate(value, np.nan, np.nan)
    # The interval leaves out samples of the size 0, whose moves must count too.
    sizes = np.maximum(length, np.finfo(float).eps * length.max())
    squared = intervals.positive_mean(moved, LEVEL, units, sizes)
    return Estimate(value, min(value, math.sqrt(squared.low)), max(value, math.sqrt(squared.high)))


def _estimate_spearman(old: np.ndarray, new: np.ndarray, units: int) -> Estimate:
    """Its interval is on Fisher's scale, with the error of Bonett and Wright (2000)."""
    if not (np.ptp(old) and np.ptp(new)):
        return Estimate(np.nan, np.nan, np.nan)
    value = float(stats.spearmanr(old, new).statistic)
    if units <= 3 or abs(value) > 1 - 1e-12:
        return Estimate(value, np.nan, np.nan)
    reach = stats.norm.isf((1 - LEVEL) / 2) * math.sqrt((1 + value**2 / 2) / (units - 3))
    return Estimate(value, *(math.tanh(math.atanh(value) + x) for x in (-reach, reach)))
