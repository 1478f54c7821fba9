"""The rows of a sparse matrix as samples. They stay sparse for a model that takes them so."""

from typing import Any

import numpy as np
from scipy import sparse

from repdiff.samples.dataset import Dataset
from repdiff.samples.join import SampleIndex


def open_sparse(given: Any) -> Dataset:
    """A batch is an array of objects, each a matrix of one row, so it is cut like any other."""
    matrix = sparse.csr_matrix(given)

    def read(rows: np.ndarray) -> np.ndarray:
        return np.fromiter((matrix[row] for row in rows), object, len(rows))

    def fingerprint(row: Any) -> int:
        row.sum_duplicates()
        row.eliminate_zeros()
        return hash((row.indices.tobytes(), row.data.tobytes()))

    return Dataset.of(
        SampleIndex("data", matrix.shape[0]),
        reader=lambda rows: lambda i, j: read(rows[i:j]),
        fingerprinter=lambda rows: [fingerprint(matrix[row]) for row in rows],
    )


def join_sparse(batch: Any) -> Any:
    """Make one matrix of such a batch, or return None for any other."""
    are_objects = isinstance(batch, np.ndarray) and batch.dtype == object and len(batch) > 0
    return sparse.vstack(list(batch), "csr") if are_objects and sparse.issparse(batch[0]) else None
