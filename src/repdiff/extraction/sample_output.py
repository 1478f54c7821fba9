"""What a tagger or a regression gave for one sample. It needs no torch, as saved outputs do not."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class SampleOutput:
    """One sample's tensors by name, without their padding. A tagger's classes are the last axis.

    Attributes:
        real: which positions of the padded input those are, if it is a sequence of known length.
        tokens: the token at each real position, if the model read tokens.
    """

    tensors: Mapping[str, np.ndarray]
    real: np.ndarray | None = None
    tokens: np.ndarray | None = None

    @property
    def only(self) -> np.ndarray:
        """The tensor of an output that has just one."""
        (values,) = self.tensors.values()
        return values

    def without_padding(self, padded: np.ndarray) -> np.ndarray:
        """Keep the real positions of a row that was padded as the input was, or on the right."""
        if self.real is None:
            return padded
        return padded[self.real] if len(padded) == len(self.real) else padded[: self.real.sum()]
