"""The terms of `predictions`, for the logits of language models, where those are computed.

A vocabulary is so wide that NumPy's float64 would take a good part of the models' own time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from repdiff.errors import InputError

# On the CPU, the working copies of this many values stay in the cache.
_AT_ONCE = {"cpu": 1 << 18}
_TINY = torch.finfo(torch.float32).tiny
Places = np.ndarray | slice


class _Logits(NamedTuple):
    whole: Tensor
    compared: Tensor


def token_losses(logits: Tensor, places: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Return the cross-entropy of the logits at these places, over all their columns."""
    rows, tokens = (torch.as_tensor(x, device=logits.device).long() for x in (places, following))
    losses = _join(
        {"loss": cross_entropy(logits[rows[part]].float(), tokens[part], reduction="none")}
        for part in _chunks(len(rows), logits)
    )["loss"]
    if np.isnan(losses).any():
        raise InputError("it gives NaN among its logits. Check its weights and precision.")
    return losses


def token_terms(
    logits: Sequence[Tensor], places: Sequence[np.ndarray], columns: Sequence[Places]
) -> dict[str, np.ndarray]:
    """Compare the old and the new logits at their `places`, renormalised over their `columns`.

    For each place, it gives both predictions by their place among the columns, kl, js, and the
    total variation. Over all of a model's columns, it gives its `top_` token and the probability
    that is `kept_` in the compared ones.
    """

    def chunks(own: Tensor, rows: np.ndarray, kept: Places) -> Iterator[_Logits]:
        index = kept if isinstance(kept, slice) else torch.as_tensor(kept, device=logits[0].device)
        at = torch.as_tensor(rows, device=own.device)
        for part in _chunks(len(rows), logits[0]):
            whole = own[at[part]].to(logits[0].device)
            yield _Logits(whole, whole[:, index])

    found = _join(map(_terms, *map(chunks, logits, places, columns)))
    if np.isnan(found["change"]).any():
        raise InputError("A model gives NaN among its logits. Check its weights and precision.")
    return found


def _chunks(count: int, logits: Tensor) -> list[slice]:
    step = max(1, _AT_ONCE.get(logits.device.type, 1 << 25) // logits.shape[1])
    return [slice(start, start + step) for start in range(0, max(1, count), step)]


def _join(parts: Iterable[dict[str, Tensor]]) -> dict[str, np.ndarray]:
    """Keep no tensor of a chunk, since many small ones pin the freed memory between them."""
    values: dict[str, list[float]] = {}
    for part in parts:
        for name, tensor in part.items():
            values.setdefault(name, []).extend(tensor.tolist())
    return {name: np.array(each) for name, each in values.items()}


def _terms(old: _Logits, new: _Logits) -> dict[str, Tensor]:
    log_p, log_q = (logits.compared.float().log_softmax(1) for logits in (old, new))
    p, q = log_p.exp(), log_q.exp()
    # Where both models rule a token out, the difference of two infinities is no difference.
    kl = (log_p - log_q).mul_(p).nan_to_num_(0, math.inf, 0).sum(1)
    log_m = (p + q).mul_(0.5).clamp_(min=_TINY).log_()
    js = (log_p - log_m).mul_(p).nansum(1) + (log_q - log_m).mul_(q).nansum(1)
    change = p.sub_(q).abs_().sum(1) / 2
    return {
        **_tops("old", old),
        **_tops("new", new),
        "kl": kl.clamp_(min=0),
        # It never exceeds the total variation, which takes the rounding out of equal models.
        "js": torch.minimum(js.clamp_(0, 2 * math.log(2)) / 2, change),
        "change": change,
    }


def _tops(side: str, logits: _Logits) -> dict[str, Tensor]:
    whole, compared = logits
    if whole.shape == compared.shape:
        kept = torch.ones(len(whole))
    else:
        kept = (compared.float().logsumexp(1) - whole.float().logsumexp(1)).exp()
    place = compared.argmax(1)
    # A view of all the columns has them in their own order.
    as_it_is = whole.shape == compared.shape and whole.is_set_to(compared)
    return {
        side: place,
        f"top_{side}": place if as_it_is else whole.argmax(1),
        f"kept_{side}": kept,
    }
