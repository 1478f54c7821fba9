"""Batches of token ids as `Tokens`: their masks, their labels, and padding that has no mask."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.batches import TARGETS, BatchCaller
from repdiff.extraction.infer.masks import find_masks
from repdiff.extraction.masks import (
    ATTENTION_MASK,
    MaskEvidence,
    belongs_to_decoder,
    is_tokenizers_mask,
)
from repdiff.extraction.parts import Key, named_tensors, parts_of
from repdiff.models.language.tokens import Tokens

INPUT_IDS = "input_ids"
_NOT_SCORED = -100
_GIVE_A_MASK = "Give batches with an attention_mask, as the tokenizer returns them."


@dataclass(frozen=True)
class SpecialTokens:
    """The ids that a model's config or tokenizer declares.

    Attributes:
        appends_end: whether its tokenizer closes each text with an end token. None if it has none.
    """

    start: Collection[int] = ()
    end: Collection[int] = ()
    padding: Collection[int] = ()
    appends_end: bool | None = None


def name_of_ids(caller: BatchCaller, batch: Any) -> str:
    """Return the name under which a network takes the ids of such a batch."""
    key = _key_of_ids(named_tensors(caller.make_call(batch).inputs))
    return key if isinstance(key, str) else INPUT_IDS


def read_ids(
    caller: BatchCaller, batches: Iterable[Any], special: SpecialTokens | None, labelled: bool
) -> list[Tokens]:
    """Read the real tokens of each sample, with whatever else of its batch the network takes.

    Without a mask, padding shows in the `special` tokens, which needs all the samples. Only if they
    are `labelled` do a batch's labels say which tokens are scored.
    """
    rows = [row for batch in batches for row in _read_batch(caller, batch, labelled)]
    texts = [text for text, _ in rows]
    if special is None:
        return texts
    if not any(masked for _, masked in rows):
        texts = _strip_padding(texts, special)
    return [replace(text, lead=int(text.ids[0] in special.start)) for text in texts]


def _key_of_ids(inputs: dict[Key, Tensor]) -> Key:
    key = INPUT_IDS if INPUT_IDS in inputs else next(iter(inputs), None)
    if key is None or inputs[key].ndim != 2 or inputs[key].is_floating_point():
        raise InputError(
            "a language model needs token ids, in the shape texts × tokens. Give those, or give "
            "texts and a model that has a tokenizer."
        )
    return key


def _read_batch(caller: BatchCaller, batch: Any, labelled: bool) -> Iterator[tuple[Tokens, bool]]:
    """Also say of each sample whether it came with a mask."""
    call = caller.make_call(batch)
    inputs = {key: part.cpu() for key, part in named_tensors(call.inputs).items()}
    ids = inputs.pop(_key_of_ids(inputs))
    masks = [
        mask.real.cpu()
        for mask in find_masks(call, None)
        if mask.evidence is not MaskEvidence.FILLER and not belongs_to_decoder(mask.key)
        if not isinstance(mask.key, int) or is_tokenizers_mask(call.tensors[mask.key].cpu(), ids)
    ]
    real = masks[0] if masks else torch.ones_like(ids, dtype=torch.bool)
    if not real.any(1).all():
        raise InputError("a sample is all padding by its mask. Remove it, or fix the mask.")
    scored = _scored_by_labels(batch, ids, real) if labelled else real
    others = {
        str(key): part
        for key, part in inputs.items()
        if key != ATTENTION_MASK and not belongs_to_decoder(key)
    }
    for key in (key for key, part in others.items() if part.shape[:1] != ids.shape[:1]):
        raise InputError(f"{key!r} of a batch needs a row for each sample. Give it those.")
    along = {key for key, part in others.items() if part.shape[:2] == ids.shape}
    for row, kept in enumerate(real):
        text = Tokens.of(
            ids[row, kept],
            per_token={key: others[key][row, kept] for key in along},
            fixed={key: part[row] for key, part in others.items() if key not in along},
            packed="position_ids" in along and not masks,
        )
        yield replace(text, scored=text.scored & scored[row, kept].numpy()), bool(masks)


def _scored_by_labels(batch: Any, ids: Tensor, real: Tensor) -> Tensor:
    """Labels are the ids, in their places as transformers takes them, or else shifted by one."""
    parts = named_tensors(dict(parts_of(batch)))
    named = (part.cpu() for key, part in parts.items() if key in TARGETS or isinstance(key, int))
    labels = next((x for x in named if x.shape == ids.shape and (x == _NOT_SCORED).any()), None)
    if labels is None:
        return torch.ones_like(real)
    for shift in (0, 1):
        moved = labels.roll(shift, 1)
        if ((moved == ids) | (moved == _NOT_SCORED) | ~real)[:, 1:].all():
            return moved != _NOT_SCORED
    raise InputError(
        "the labels of a batch are not its tokens. Each must be the token in its place, or −100."
    )


def _strip_padding(texts: list[Tokens], special: SpecialTokens) -> list[Tokens]:
    """Remove runs of the padding or the end token from rows that came without a mask."""
    rows = [text.ids for text in texts]
    cuts = {}
    for side in (0, -1):
        outer = np.bincount([row[side] for row in rows]).argmax().item()
        cuts[side] = np.zeros(len(rows), int)
        for token in dict.fromkeys([*special.padding, *special.end, outer]):
            if (runs := _padding_runs(rows, token, side, special)) is not None:
                cuts[side] = runs
                break
    stripped = []
    for text, left, right in zip(texts, cuts[0], cuts[-1], strict=True):
        places = np.arange(left, len(text.ids) - right)
        if not len(places):
            raise InputError("a sample is all padding. Remove it.")
        stripped.append(text.take(places, text.scored[places] & (places > left)))
    return stripped


def _padding_runs(
    rows: Sequence[np.ndarray], token: int, side: int, special: SpecialTokens
) -> np.ndarray | None:
    """Count the padding by this token at one side of each row. None if it is no padding there."""
    equal = [row == token for row in rows]
    left, right = ([int(np.cumprod(x[::step]).sum()) for x in equal] for step in (1, -1))
    inner = [x[a : len(x) - b] for x, a, b in zip(equal, left, right, strict=True)]
    runs = np.array(right if side else left)
    only_outside, repeats = not any(map(np.any, inner)), int((runs > 1).sum())
    declared, ends = token in special.padding, token in special.end
    if not declared and not ends:
        if only_outside and repeats > 1 and np.ptp(runs):
            raise InputError(
                f"the rows look padded with the id {token}, which it does not declare as padding. "
                + _GIVE_A_MASK
            )
        return None
    # A token that also occurs within texts is repeated at their ends by chance, now and then.
    by_chance = max(sum(int((x[1:] & x[:-1]).sum()) for x in inner), len(rows) / 20, 1)
    pads = repeats > (0 if only_outside else by_chance)
    is_text = ends if side else token in special.start
    if not (pads or (only_outside and runs.any() and not ends and not is_text)):
        return None
    # The longest row has no padding, so it shows whether the texts have such a token of their own.
    if not is_text or runs.min() < 2:
        return runs - (runs.min() if is_text else 0)
    if side and special.appends_end is not None:
        return runs - special.appends_end
    raise InputError(
        f"all rows are padded with the id {token}, which may also belong to their texts. "
        + _GIVE_A_MASK
    )
