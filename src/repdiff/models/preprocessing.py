"""Preprocessing that the user has asked for, and changes to one that a model has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from torch import Tensor

from repdiff.extraction.parts import map_parts
from repdiff.models.images import Pixels, pillow_images
from repdiff.models.modalities import Inputs, are_images
from repdiff.models.model import Preprocessing
from repdiff.models.spec import ModelSpec
from repdiff.samples.sparse_rows import join_sparse


def preprocessing_from_spec(spec: ModelSpec) -> Preprocessing:
    """Apply the user's `preprocess`, or else `image_size`, `mean` and `std`, and nothing more."""
    return Preprocessing(partial(_prepare_by_spec, spec))


def copy_tensors(inputs: Any) -> Any:
    """Copy a batch, since a model may change its input in place before others read it."""
    return map_parts(inputs, lambda _, part: part.clone() if isinstance(part, Tensor) else part)


def as_tensors(columns: Sequence[str], inputs: Any) -> Any:
    """Copy a batch. A data frame becomes these columns if it has them, and otherwise a matrix."""
    if (matrix := join_sparse(inputs)) is not None:
        return matrix.toarray()
    if not isinstance(inputs, pd.DataFrame):
        return copy_tensors(inputs)
    if not columns or not set(columns) <= set(inputs):
        return inputs.to_numpy(np.float64)
    numeric = {name: inputs[name].to_numpy() for name in columns if is_numeric_dtype(inputs[name])}
    return {name: inputs[name].tolist() for name in columns} | numeric


def limit_tokens(given: Preprocessing, most: int | None) -> Preprocessing:
    """Have a tokenizer cut texts to at most so many tokens."""
    if most is None or (given.max_tokens is not None and given.max_tokens <= most):
        return given
    prepare: Any = given.prepare
    if hasattr(prepare, "limit"):
        prepare = replace(prepare, limit=most)
    return replace(given, prepare=prepare, max_tokens=most)


def _prepare_by_spec(spec: ModelSpec, inputs: Inputs) -> Any:
    images = are_images(inputs)
    if spec.preprocess is not None:
        return resolve_name(spec.preprocess)(pillow_images(inputs, None) if images else inputs)
    if images or spec.image_size or spec.mean:
        channels = len(spec.mean) if spec.mean else None
        return Pixels(spec.image_size, spec.mean, spec.std, channels)(inputs)
    return inputs if isinstance(inputs, np.ndarray) else list(inputs)
