"""Which texts share a forward pass, and how they are padded for it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from repdiff.models.language.ids import INPUT_IDS
from repdiff.models.language.tokens import Tokens

# Their logits take 200 MB for each model of GPT-2's vocabulary.
TOKENS_AT_ONCE = 1024
# An image or a sound counts as so many tokens.
_SIGNAL = 64


def group_by_length(
    texts: Sequence[Tokens],
    most: int | None = None,
    tokens: float = TOKENS_AT_ONCE,
    slack: float = 1.1,
) -> Iterator[np.ndarray]:
    """Yield the places of texts that can be padded to one shape, the shortest first.

    A group has up to `most` texts and `tokens` tokens, and its longest text is at most `slack`
    times as long as its shortest.
    """
    sizes = np.array([_count_tokens(text) for text in texts])
    shapes = [_fixed_shapes(text) for text in texts]
    by_shape = sorted(np.argsort(sizes, kind="stable"), key=shapes.__getitem__)
    for _, alike in groupby(by_shape, shapes.__getitem__):
        order = np.array(list(alike))
        while len(order):
            ahead = sizes[order[: most or TOKENS_AT_ONCE]]
            fits = (ahead * np.arange(1, len(ahead) + 1) <= tokens) & (
                ahead <= slack * ahead[0] + 1
            )
            group, order = np.split(order, [max(1, int(fits.sum()))])
            yield group


def collate(
    texts: Sequence[Tokens], ids_name: str, mask_name: str, side: str = "right"
) -> dict[str, Tensor]:
    """Make a batch of the texts, with their ids and their mask under these names."""

    def pad(rows: list[Tensor]) -> Tensor:
        if len({row.shape for row in rows}) == 1:
            return torch.stack(rows)
        return pad_sequence(rows, batch_first=True, padding_side=side)

    ids = [torch.tensor(text.ids, dtype=torch.int64) for text in texts]
    others = [{**text.fixed, **text.per_token} for text in texts]
    batch = {ids_name: pad(ids)}
    if not texts[0].packed:
        batch[mask_name] = pad(list(map(torch.ones_like, ids)))
    return batch | {name: pad([each[name] for each in others]) for name in others[0]}


def _count_tokens(text: Tokens) -> int:
    source = text.fixed.get(INPUT_IDS)
    return len(text.ids) + (_SIGNAL * bool(text.fixed) if source is None else len(source))


def _fixed_shapes(text: Tokens) -> list[tuple[int, ...]]:
    """An encoder's tokens can be padded. Sounds, images and packed texts cannot."""
    if text.packed:
        return [text.ids.shape]
    return [] if INPUT_IDS in text.fixed else [tuple(part.shape) for part in text.fixed.values()]
