"""Running a network on a variant of the user's batch: fewer samples, or shorter ones.

A network may be built for one size of input. It then rejects such a variant, and that is evidence
about the network. Any other failure is a fault, and must reach the user.
"""

import numbers
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import is_out_of_memory
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.parts import is_graph_batch, list_parts

Result = TypeVar("Result")
# What torch, NumPy and a network's own checks raise for an input of the wrong size.
_REJECTIONS = (RuntimeError, ValueError, IndexError, AssertionError)
# Kinds of RuntimeError that say nothing of the input. Older versions of torch lack the last.
_FAULTS = (NotImplementedError, RecursionError, getattr(torch, "AcceleratorError", ()))
_DIVISIBLE = (Tensor, np.ndarray, tuple, list, str, numbers.Number, type(None))


def run_variant(run: Callable[[], Result]) -> Result | None:
    """Return the result of `run`, or None if the network rejects the size of its input."""
    try:
        return run()
    except Exception as error:
        if _is_rejection(error):
            return None
        error.add_note(
            "This happened in repdiff's dry run, on fewer or shorter samples than a batch has. If "
            "the model takes only whole batches, raise a ValueError for others in forward=."
        )
        raise


def subset_rows(call: ModelCall) -> list[int]:
    """Choose three samples. They keep their order, which packed sequences may need."""
    return [0, call.count // 2, call.count - 1]


def can_divide(call: ModelCall) -> bool:
    """Check whether `select` knows how to take the samples of all parts apart."""
    return all(isinstance(x, _DIVISIBLE) or is_graph_batch(x) for x in list_parts(call.inputs))


def run_on_subset(call: ModelCall, work: Callable[[ModelCall], Result]) -> Result:
    """Do the work on three samples, or on a copy of the batch if the network needs it whole.

    An error that had another cause than the batch's size comes again then, and is raised.
    """
    done = run_variant(lambda: [work(call.select(subset_rows(call)))]) if can_divide(call) else None
    return done[0] if done else work(call.copy())


def _is_rejection(error: Exception) -> bool:
    if isinstance(error, _FAULTS) or is_out_of_memory(error):
        return False
    # torch raises a TypeError where squeeze() has left nothing of a batch of one.
    squeezed = isinstance(error, TypeError) and "0-d tensor" in str(error)
    return squeezed or isinstance(error, _REJECTIONS)
