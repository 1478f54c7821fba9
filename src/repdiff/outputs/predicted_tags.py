"""Saved tags and masks, and what tells them from a tagger's scores at each token."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from repdiff.errors import InputError
from repdiff.models.model import ModelInfo
from repdiff.outputs.streamed import fold
from repdiff.readers.score_sums import SLACK, find_total
from repdiff.readers.source import Source

_LARGEST_BYTE, _MANY_VALUES = 255, 20
_MANY_CLASSES, _NARROWEST_IMAGE = 200, 16
_ADD_AN_AXIS = "If they are maps of a single class, give them its axis, as in scores[:, None]."


def as_predicted(model: ModelInfo) -> ModelInfo:
    """Describe saved whole numbers or names as one column of classes, unless they may be scores."""
    assert model.predicted
    shape, low, high = model.output_shape or (), model.predicted[0], model.predicted[-1]
    if model.scores != "classes" and not isinstance(low, str):
        # With only one other value it is the object of a binary mask.
        if (
            high == _LARGEST_BYTE
            and len(model.predicted) > 2
            and model.predicted[-2] < _MANY_CLASSES
        ):
            raise InputError(
                f"{model.name} has {_LARGEST_BYTE} beside classes up to {model.predicted[-2]}, "
                "which may mark void positions. If it does, put -100 there and in the labels, as "
                "in np.where(x == 255, -100, x.astype(int)). If it is a class, pass "
                'scores="classes".'
            )
        are_bytes = len(model.predicted) >= _MANY_VALUES and high == _LARGEST_BYTE
        if are_bytes or low < -1 or sum(size > 1 for size in shape) > 2 or model.scores:
            raise InputError(
                f"{model.name} holds whole numbers from {low} to {high} in the shape {shape}, "
                'which may be predicted classes or scores. For classes, pass scores="classes". '
                "Multiply quantised scores by their scale."
            )
        if low == -1 and 0 in model.predicted:
            raise InputError(
                f"{model.name} has −1 among its classes, which may mark positions without a "
                'prediction. If it does, put -100 there. If it is a class, pass scores="classes".'
            )
    return replace(model, output_shape=(1,), classes=None, scores="classes")


def require_same_marks(name: str, ours: Sequence[Any], other: str, theirs: Sequence[Any]) -> None:
    """Refuse a 255 in only one of two masks. Some mark their object with it, and some a gap."""
    if isinstance(ours[0], str) or isinstance(theirs[0], str):
        return
    for has, marks, lacks, rest in ((name, ours, other, theirs), (other, theirs, name, ours)):
        # A blank mask fits either numbering, and so do hundreds of classes.
        if _LARGEST_BYTE in marks and _LARGEST_BYTE not in rest and 0 < max(rest) < _MANY_CLASSES:
            raise InputError(
                f"{has} has the class {_LARGEST_BYTE}, and {lacks} has none above {max(rest)}. "
                "Number the classes alike. If it marks labels not to be scored, put -100 there."
            )


def refuse_possible_maps(sides: Sequence[Source], labels: Source | None) -> None:
    """Refuse scores that may be tokens × classes, or the height × width of a single class."""
    for side in (side for side in sides if side.values.ndim == 3 and not side.predicted):
        if labels is not None and labels.values.shape[1:] == side.values.shape[1:]:
            raise InputError(
                f"{labels.name} has a label for each score of {side.name}. {_ADD_AN_AXIS} Take the "
                "argmax of one-hot labels."
            )
    if labels is None and all(map(_may_be_maps, sides)):
        height, width = sides[0].values.shape[1:]
        raise InputError(
            f"{sides[0].name} has {height:,} × {width:,} scores for each sample, which may be "
            f"tokens × classes or height × width. {_ADD_AN_AXIS} For tokens, pass labels=, save an "
            "attention_mask beside the scores, or take their log_softmax."
        )


def _may_be_maps(source: Source) -> bool:
    if source.values.ndim != 3 or source.predicted or source.columns or source.mask is not None:
        return False
    height, width = source.values.shape[1:]
    if width == 1 or (height != width and min(height, width) < _NARROWEST_IMAGE):
        return False
    rows = np.asarray(source.values[:1], np.float64)[0]
    rows = rows[~np.isnan(rows).any(axis=1) & (rows != rows[:, :1]).any(axis=1)]
    return not (len(rows) and (find_total(rows) or np.abs(logsumexp(rows, 1)).max() <= SLACK))


def measure_changed_tags(old: np.ndarray, new: np.ndarray, classes: int) -> dict[str, Any]:
    """Stand in for the moves of scores, with the positions whose class changed."""
    return {
        "relative_change": np.sum(old != new),
        "largest_change": np.any(old != new) * 1.0,
        "folded_old": fold(np.bincount(old, minlength=classes)),
        "folded_new": fold(np.bincount(new, minlength=classes)),
    }
