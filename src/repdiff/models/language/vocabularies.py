"""The tokens that two language models share, matched by their text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

NO_TOKEN = -1
Vocabulary = Mapping[str, int]


@dataclass(frozen=True, eq=False)
class SharedTokens:
    """The id of each shared token in the old model, in rising order, and in the new one."""

    old: np.ndarray
    new: np.ndarray

    @cached_property
    def same_ids(self) -> bool:
        return np.array_equal(self.old, self.new)

    @cached_property
    def columns(self) -> tuple[slice | np.ndarray, slice | np.ndarray]:
        """Their columns in each model's logits. A slice spares a copy."""
        first = self.same_ids and self.old[-1] == len(self.old) - 1
        return (slice(len(self.old)),) * 2 if first else (self.old, self.new)

    def as_new(self, ids: np.ndarray) -> np.ndarray:
        """Give the new model's id of each of the old one's tokens, or `NO_TOKEN`."""
        places = np.searchsorted(self.old, ids).clip(max=len(self.old) - 1)
        return np.where(self.old[places] == ids, self.new[places], NO_TOKEN)

    def as_old(self, ids: np.ndarray) -> np.ndarray:
        """Give the old model's id of each of the new one's tokens, or `NO_TOKEN`."""
        return self._reversed.as_new(ids)

    @cached_property
    def _reversed(self) -> "SharedTokens":
        order = np.argsort(self.new)
        return SharedTokens(self.new[order], self.old[order])


def share_tokens(
    old: Vocabulary | None, new: Vocabulary | None, widths: Sequence[int]
) -> SharedTokens | None:
    """Match two vocabularies, of which one must contain the other. Return None if neither does.

    Args:
        old, new: None for a model without a tokenizer, of which only the width is known.
        widths: how many logits each model gives. Some have spare rows, which stand for no token.
    """
    if widths[0] == widths[1] and (old is None or new is None or old == new):
        return SharedTokens(np.arange(widths[0]), np.arange(widths[0]))
    if old is None or new is None or not (old.keys() <= new.keys() or new.keys() <= old.keys()):
        return None
    pairs = np.array(sorted((old[text], new[text]) for text in old.keys() & new.keys()))
    return SharedTokens(*pairs[(pairs < widths).all(axis=1)].T.copy())
