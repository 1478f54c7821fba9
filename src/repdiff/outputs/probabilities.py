"""Read a model's scores as probabilities, once `scales.find_scales` has said what they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from repdiff.errors import InputError
from repdiff.outputs.scales import Scale
from repdiff.rows import Rows

# Blocks of so many values stay in the processor's cache through the many steps of a divergence.
_CACHED_VALUES = 1 << 15


class Distributions(NamedTuple):
    """Some samples' probabilities of each class, in float64.

    Attributes:
        logs: their logarithms, which stay finite where the softmax of finite logits underflows.
        decisions: the class with the highest score, or the first of several. They come from the
            scores, since a softmax can round two that differ to the same probability.
    """

    probabilities: np.ndarray
    logs: np.ndarray
    decisions: np.ndarray


@dataclass(frozen=True, eq=False)
class ClassRows(Rows):
    """Rows of the probabilities of classes, which also give their `Distributions`."""

    distributions: Callable[[int, int], Distributions] = field(kw_only=True)

    def blocks(self) -> Iterator[Distributions]:
        step = max(1, _CACHED_VALUES // self.width)
        for start in range(0, self.count, step):
            yield self.distributions(start, min(start + step, self.count))


def as_probabilities(scores: Rows, scale: Scale, order: np.ndarray | None = None) -> ClassRows:
    """Give each class its probability, with the columns in `order`.

    A single score is that of the second of two classes. Rows of probabilities are rescaled to sum
    to 1, and one that is far from its total is refused as it is read.
    """

    def distributions(start: int, stop: int) -> Distributions:
        block = scores.read(start, stop).astype(np.float64)
        if scores.width == 1:
            both = two_classes(block[:, 0], scale)
            if order is None:
                return both
            return Distributions(
                both.probabilities[:, order], both.logs[:, order], order[both.decisions]
            )
        block = block if order is None else block[:, order]
        if scale.total is None:
            return _from_logits(scores, start, block, scale)
        return _from_probabilities(scores, start, block, scale)

    return ClassRows(
        scores.name,
        scores.count,
        max(2, scores.width),
        scores.eps,
        lambda start, stop: distributions(start, stop).probabilities,
        scores.origin,
        distributions=distributions,
    )


def as_label_probabilities(scores: Rows, scale: Scale, order: np.ndarray | None = None) -> Rows:
    """Give each of several independent labels its probability, with the columns in `order`."""

    def read(start: int, stop: int) -> np.ndarray:
        block = scores.read(start, stop).astype(np.float64)
        block = block if order is None else block[:, order]
        return expit(block) if scale.total is None else (block / scale.total.value).clip(0, 1)

    return replace(scores, read=read)


def two_classes(scores: np.ndarray, scale: Scale) -> Distributions:
    """Turn each score, in an array of any shape, into a last axis for "no" and "yes"."""
    if scale.total is None:
        logits = np.stack([-scores, scores], axis=-1)
        return Distributions(expit(logits), log_expit(logits), (scores > 0).astype(np.intp))
    yes = (scores / scale.total.value).clip(0, 1)
    return _with_logs(np.stack([1 - yes, yes], axis=-1), (yes > 0.5).astype(np.intp))


def _from_logits(scores: Rows, start: int, logs: np.ndarray, scale: Scale) -> Distributions:
    if scale.masked:
        # The least number stands for −inf, which a store of layers does not take.
        logs[logs <= np.finfo(np.float32).min] = -np.inf
    if scale.factor != 1:
        logs *= scale.factor
    decisions = logs.argmax(axis=1)
    highest = logs[np.arange(len(logs)), decisions]
    if np.isinf(highest).any():
        raise InputError(
            f"Row {scores.origin(start + int(highest.argmin()))} of {scores.name} masks every "
            "class with −inf. Remove that sample from every input."
        )
    logs -= highest[:, None]
    probabilities = np.exp(logs)
    sums = np.einsum("ij->i", probabilities)[:, None]
    probabilities /= sums
    logs -= np.log(sums)
    return Distributions(probabilities, logs, decisions)


def _from_probabilities(scores: Rows, start: int, block: np.ndarray, scale: Scale) -> Distributions:
    assert scale.total is not None
    block -= scale.zero
    if not (valid := scale.total.is_met_by(block)).all():
        row = int(np.argmin(valid))
        raise InputError(
            f"Row {scores.origin(start + row)} of {scores.name} holds no probabilities of classes, "
            f"as most others do: its sum is {block[row].sum():.3g} and its least value "
            f"{block[row].min():.3g}. Fix or remove that sample. If classes were left out, "
            'pass scores="probabilities" to rescale each row. If each column is a label of its '
            'own, pass kind="multilabel".'
        )
    decisions, block = block.argmax(axis=1), block.clip(0)
    return _with_logs(block / block.sum(axis=1, keepdims=True), decisions)


def _with_logs(probabilities: np.ndarray, decisions: np.ndarray) -> Distributions:
    with np.errstate(divide="ignore"):
        return Distributions(probabilities, np.log(probabilities), decisions)
