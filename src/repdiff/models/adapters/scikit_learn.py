"""Fitted estimators of scikit-learn and of libraries like it. They show only their output."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn import base
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from repdiff.errors import InputError
from repdiff.models.adapters.decisions import as_places, check_decisions, describe_classifier
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.network import InputNeeds, wrap_network
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.samples.sparse_rows import join_sparse

_PREDICT, _PROBABILITIES, _TRANSFORM = "predict", "predict_proba", "transform"
# A forest spends as long on each call as on thousands of samples.
_SAMPLES_AT_ONCE = 1024


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    estimator, info = spec.source, ModelInfo(spec.title)
    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError("it has not been fitted. Call its fit first.") from error
    if _has_several_labels(estimator):
        info = replace(info, kind="multilabel", head=ModelHead.CLASSES, scores="probabilities")
    elif (classes := _classes(estimator)) is not None:
        info = describe_classifier(info, classes, _choose_method(spec) == _PREDICT)
        info = info if info.predicted else replace(info, scores="logits")
    elif base.is_regressor(estimator):
        info = replace(info, kind="regression", head=ModelHead.VALUES)
    elif hasattr(estimator, _TRANSFORM):
        info = replace(info, kind="embedding", head=ModelHead.NONE)
    else:
        raise InputError(
            "it is no classifier, regressor or transformer. Save what it gives, and compare that."
        )
    columns = list(getattr(estimator, "feature_names_in_", ()))
    return ResolvedModel(spec, replace(info, columns=columns))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    estimator = spec.source
    if use.head is ModelHead.NONE:
        name, compute = _TRANSFORM, _feature_extractor(estimator).transform
    elif info.kind == "multilabel":
        name = _choose_method(spec)
        compute = partial(_label_probabilities, getattr(estimator, name))
    elif info.kind == "classifier":
        name = _choose_method(spec)
        compute = partial(_classify, estimator, name, spec.output == name)
    else:
        name, compute = _PREDICT, estimator.predict

    def run(samples: Any) -> dict[str, torch.Tensor]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            result = compute(_as_fitted(estimator, samples))
        rows = np.array(result.toarray() if sparse.issparse(result) else result, np.float64)
        return {name: torch.from_numpy(rows).reshape(len(rows), -1)}

    info = replace(info, best_batch=_SAMPLES_AT_ONCE)
    return replace(wrap_network(run, spec, info, use), needs=InputNeeds(takes_samples=True))


def _last_step(estimator: Any) -> Any:
    """Find the estimator that decides within pipelines and searches."""
    if hasattr(estimator, "steps"):
        return _last_step(estimator.steps[-1][1])
    return (
        _last_step(estimator.best_estimator_)
        if hasattr(estimator, "best_estimator_")
        else estimator
    )


def _classes(estimator: Any) -> list[Any] | None:
    if base.is_outlier_detector(estimator):
        return [-1, 1]
    return np.asarray(estimator.classes_).tolist() if base.is_classifier(estimator) else None


def _has_several_labels(estimator: Any) -> bool:
    """That shows in a list of classes for each label, or in how the labels were coded."""
    if not base.is_classifier(estimator):
        return False
    classes, last = estimator.classes_, _last_step(estimator)
    if isinstance(classes, list) and np.ndim(classes[0]):
        if any(np.asarray(each).tolist() != [0, 1] for each in classes):
            raise InputError(
                "it predicts several targets whose classes are not 0 and 1. Save its predictions, "
                "and compare one target at a time."
            )
        return True
    coder = getattr(last, "label_binarizer_", getattr(last, "_label_binarizer", None))
    return getattr(coder, "y_type_", "") == "multilabel-indicator"


def _choose_method(spec: ModelSpec) -> str:
    """Probabilities stand for the decisions, unless those come from a threshold or a margin."""
    estimator = spec.source
    if spec.output in (_PREDICT, _PROBABILITIES) and hasattr(estimator, spec.output):
        return str(spec.output)
    last = _last_step(estimator)
    apart = any(hasattr(last, name) for name in ("best_threshold_", "support_vectors_"))
    has_threshold = type(last).__name__ == "FixedThresholdClassifier"
    follows = hasattr(estimator, _PROBABILITIES) and not (apart or has_threshold)
    return _PROBABILITIES if follows else _PREDICT


def _classify(estimator: Any, method: str, asked_for: bool, samples: Any) -> np.ndarray:
    """Give decisions, or the logarithms of probabilities, of which float32 loses no small one."""
    places = as_places(estimator.predict(samples), _classes(estimator) or ())
    if method == _PREDICT:
        return places
    probabilities = estimator.predict_proba(samples)
    if not asked_for:
        check_decisions(probabilities, places, (_PREDICT, _PROBABILITIES))
    with np.errstate(divide="ignore"):
        return np.log(probabilities.astype(np.float64)).clip(np.finfo(np.float32).min)


def _label_probabilities(method: Any, samples: Any) -> Any:
    """Some classifiers give a table for each label, with the probabilities of no and of yes."""
    given = method(samples)
    return np.column_stack([each[:, 1] for each in given]) if isinstance(given, list) else given


def _feature_extractor(estimator: Any) -> Any:
    """The features of a pipeline that ends in a predictor are what that receives."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, _TRANSFORM):
        return estimator
    if len(getattr(estimator, "steps", ())) > 1:
        return estimator[:-1]
    raise InputError("it computes no features from its input. Leave kind= out.")


def _as_fitted(estimator: Any, samples: Any) -> Any:
    """Give an estimator that knows its columns those, in its order. Others get arrays or texts."""
    if (matrix := join_sparse(samples)) is not None:
        return matrix
    if isinstance(samples, torch.Tensor):
        return samples.numpy()
    if not isinstance(samples, pd.DataFrame):
        return samples
    names = getattr(estimator, "feature_names_in_", None)
    return samples.to_numpy() if names is None else samples[list(names)]
