"""Samples as the rows of a data frame, for models that take their columns by name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.opening import open_input
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import SampleIndex
from repdiff.samples.opening import open_dataset


def open_frame(given: Any, columns: Sequence[str]) -> Dataset | None:
    """Take these columns of a data frame or of a file of numbers. None if it names no columns."""
    if isinstance(given, pd.DataFrame):
        # Its index stands for ids as that of any frame does.
        data, frame = open_dataset(pd.DataFrame({"x": 0.5}, given.index)), given
    elif isinstance(given, str | os.PathLike):
        source = open_input(given, os.fspath(given), "features")
        if source.columns is None:
            return None
        data = Dataset.of(SampleIndex.of(source))
        frame = pd.DataFrame(np.asarray(source.values), columns=list(source.columns))
    else:
        return None
    if lacking := [name for name in columns if name not in frame]:
        raise InputError(f"{data.name} has no column {lacking[0]!r}, on which a model was fitted.")
    chosen = frame[list(columns)]
    return replace(data, reader=lambda rows: lambda i, j: chosen.iloc[rows[i:j]])
