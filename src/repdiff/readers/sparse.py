"""Sparse matrices, which are made dense a block of rows at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.readers.source import LazyArray
from repdiff.rows import BLOCK_VALUES


def from_sparse(matrix: Any, name: str) -> LazyArray:
    """Wrap a SciPy sparse matrix or array of any format and rank, after checking its indices."""
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            # SciPy trusts the indices, and would write outside the dense result.
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is a damaged sparse matrix ({error}). Make it again.") from error
    shape = matrix.shape
    flat = matrix if len(shape) == 2 else matrix.reshape((shape[0], math.prod(shape[1:])))
    return _dense_rows(flat.tocsr(), shape)


def _dense_rows(matrix: Any, shape: tuple[int, ...]) -> LazyArray:
    def read(rows: slice | np.ndarray) -> np.ndarray:
        block = matrix[rows].toarray()
        return block.reshape(len(block), *shape[1:])

    step = max(1, BLOCK_VALUES // max(1, math.prod(shape[1:])))
    return LazyArray(tuple(shape), np.dtype(matrix.dtype), read, step)


def from_sparse_tensor(tensor: Any) -> LazyArray:
    """Wrap a sparse torch tensor on the CPU. It may have any layout, and dense last axes."""
    import torch
    from scipy.sparse import csr_array

    tensor, shape = tensor.to_sparse_coo().coalesce(), tuple(tensor.shape)
    values, places = tensor.values(), tensor.indices().numpy()
    halved = values.dtype in (torch.float16, torch.bfloat16)  # SciPy has neither.
    inner, width = math.prod(shape[len(places) :]), math.prod(shape[1:])
    flat = np.ravel_multi_index(places, shape[: len(places)])[:, None] * inner + np.arange(inner)
    numbers = (values.float() if halved else values).numpy().ravel()
    matrix = csr_array((numbers, np.divmod(flat.ravel(), width)), shape=(shape[0], width))
    eps = torch.finfo(values.dtype).eps if halved else None
    return replace(_dense_rows(matrix, shape), eps=eps)
