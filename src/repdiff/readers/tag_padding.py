"""How saved tags and scores mark their padding where they have no `attention_mask`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from repdiff.errors import InputError
from repdiff.readers.source import Source

PAD_TAGS = ("PAD", "<PAD>", "[PAD]", "pad", "<pad>", "[pad]")


def require_closing_pads(name: str, rows: Iterable[np.ndarray]) -> None:
    """A tag such as [PAD] is padding only if no other follows it. `rows` are true where it is."""
    for at, marked in enumerate(rows):
        if marked.ndim == 1 and (marked[:-1] > marked[1:]).any():
            raise InputError(
                f"Row {at} of {name} (from 0) has a tag such as PAD before other tags, so it may "
                "be padding or a class. Cut the padding off each row. Where the tag remains, "
                "give it another name, or in labels put -100 if it is not to be scored."
            )


def with_stated_padding(source: Source) -> Source:
    """Take the mask from the arrays beside the outputs, if they all plainly state the same one."""
    if source.mask is not None or not source.possible_masks:
        return source
    width = source.values.shape[1]
    masks = [_as_mask(name, values, width) for name, values in source.possible_masks.items()]
    if (first := masks[0]) is None or any(x is None or (x != first).any() for x in masks):
        raise InputError(
            f"{source.name} is saved with {' and '.join(source.possible_masks)}, which may mark "
            "its padding. Save an attention_mask beside it, with 1 at each real token and 0 at "
            "padding. If it has no padding, that is all ones."
        )
    return replace(source, mask=first)


def _as_mask(name: str, values: np.ndarray, width: int) -> np.ndarray | None:
    """Some masks have 1 at padding or at hidden tokens, and some lengths count words."""
    if values.dtype.kind not in "biuf":
        return None
    if values.ndim == 1:
        fits = np.isin(values, np.arange(1, width + 1)).all() and values.max() == width
        return np.arange(width) < values[:, None] if fits else None
    mask = np.arange(width) < np.maximum(1, np.count_nonzero(values, axis=1))[:, None]
    is_named = name in ("mask", "masks", "attention_mask", "input_mask")
    return mask if is_named and np.array_equal(mask, values) else None
