"""Classifiers that give a decision of their own beside any probabilities, as scikit-learn's do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.models.model import ModelHead, ModelInfo

# Probabilities in float32 that are this close may be a tie.
_TIE = 1e-6


def describe_classifier(info: ModelInfo, classes: Sequence[Any], decisions: bool) -> ModelInfo:
    """Declare probabilities of these classes, or only `decisions` among them."""
    names = [_spell(each) for each in classes]
    info = replace(info, kind="classifier", head=ModelHead.CLASSES)
    if decisions:
        return replace(info, classes=None, predicted=names, scores="classes")
    return replace(info, classes=names, scores="probabilities")


def as_places(decisions: Any, classes: Sequence[Any]) -> np.ndarray:
    """Give each decision's place among the classes, as a column of real numbers."""
    places = pd.Index(classes).get_indexer(np.ravel(decisions))
    if (places < 0).any():
        unknown = np.ravel(decisions)[np.argmin(places)]
        raise InputError(f"it predicts {unknown!r}, which is none of the classes that it lists.")
    return places[:, None].astype(np.float64)


def check_decisions(
    probabilities: np.ndarray, places: np.ndarray, outputs: tuple[str, str]
) -> None:
    """Refuse to let probabilities stand for decisions that do not follow from them.

    `outputs` are the names under which the user can ask for the decisions and the probabilities.
    """
    chosen = np.take_along_axis(probabilities, places.astype(int), axis=1)[:, 0]
    if (chosen < probabilities.max(axis=1) - _TIE).any():
        raise InputError(
            "it does not always predict its most likely class. To compare what it predicts, pass "
            f"output={outputs[0]!r}, and for its probabilities output={outputs[1]!r}."
        )


def _spell(name: Any) -> str:
    """The class 1.0 of real-valued labels is the class 1."""
    return str(int(name)) if isinstance(name, float) and name.is_integer() else str(name)
