"""Samples as the rows of a data frame, for models that take their columns by name."""

import os
import re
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

_TABLE = re.compile(
    r"\.(csv|tsv|txt|parquet|pq|feather|arrow|jsonl|ndjson|xls[xm])\b", re.IGNORECASE
)


def may_name_columns(given: Any) -> bool:
    """Check for a data frame or a table's file, without reading it."""
    is_path = isinstance(given, str | os.PathLike)
    return isinstance(given, pd.DataFrame) or (is_path and bool(_TABLE.search(os.fspath(given))))


def open_frame(given: Any, models: Sequence[Sequence[str]]) -> Dataset | None:
    """Take the columns that each of the `models` names, of a data frame or of a file of numbers.

    Return None if either side names none. A model that names none gets those of the other.
    """
    if not (columns := list(dict.fromkeys(name for names in models for name in names))):
        return None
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
    if not all(models) and columns != [name for name in frame if name in columns]:
        raise InputError(
            f"One model was fitted on the columns {', '.join(columns)}, which {data.name} has in "
            "another order, and the other model takes them by position. Give them in that order if "
            "it holds for both, or else compare saved outputs."
        )
    chosen = frame[columns]
    return replace(data, reader=lambda rows: lambda i, j: chosen.iloc[rows[i:j]])
