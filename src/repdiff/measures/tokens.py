"""The terms of `predictions`, for the logits of language models, where those are computed.

A vocabulary is so wide that NumPy's float64 would take a good part of the models' own time.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from repdiff.errors import InputError

# On the CPU, the working copies of this many values stay in the cache.
_AT_ONCE = {"cpu": 1 << 18}
_TINY = torch.finfo(torch.float32).tiny
Places = np.ndarray | slice


def token_losses(logits: Tensor, places: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Return the cross-entropy of the logits at these places, over all their columns."""
    rows, tokens = (torch.as_tensor(x, device=logits.device).long() for x in (places, following))
    parts = zip(rows.split(_rows_at_once(logits)), tokens.split(_rows_at_once(logits)), strict=True)
    losses = [cross_entropy(logits[at].float(), ids, reduction="none") for at, ids in parts]
    if (found := torch.cat(losses)).isnan().any():
        raise InputError("it gives NaN among its logits. Check its weights and precision.")
    return found.cpu().numpy()


def token_terms(
    logits: Sequence[Tensor], places: Sequence[np.ndarray], columns: Sequence[Places]
) -> dict[str, np.ndarray]:
    """Compare the old and the new logits at their `places`, renormalised over their `columns`.

    For each place, it gives both predictions by their place among the columns, kl, js, and the
    total variation.
    """

    def chunks(own: Tensor, rows: np.ndarray, kept: Places) -> Iterator[Tensor]:
        index = kept if isinstance(kept, slice) else torch.as_tensor(kept, device=own.device)
        for at in torch.as_tensor(rows, device=own.device).split(_rows_at_once(logits[0])):
            yield own[at][:, index].to(logits[0].device)

    parts = [*map(_terms, *map(chunks, logits, places, columns))]
    found = {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}
    if np.isnan(found["change"]).any():
        raise InputError("A model gives NaN among its logits. Check its weights and precision.")
    return found


def _rows_at_once(logits: Tensor) -> int:
    return max(1, _AT_ONCE.get(logits.device.type, 1 << 25) // logits.shape[1])


def _terms(old: Tensor, new: Tensor) -> dict[str, Tensor]:
    log_p, log_q = (logits.float().log_softmax(1) for logits in (old, new))
    p, q = log_p.exp(), log_q.exp()
    # Where both models rule a token out, the difference of two infinities is no difference.
    kl = (log_p - log_q).mul_(p).nan_to_num_(0, math.inf, 0).sum(1)
    log_m = (p + q).mul_(0.5).clamp_(min=_TINY).log_()
    js = (log_p - log_m).mul_(p).nansum(1) + (log_q - log_m).mul_(q).nansum(1)
    change = p.sub_(q).abs_().sum(1) / 2
    return {
        "old": old.argmax(1),
        "new": new.argmax(1),
        "kl": kl.clamp_(min=0),
        # It never exceeds the total variation, which takes the rounding out of equal models.
        "js": torch.minimum(js.clamp_(0, 2 * math.log(2)) / 2, change),
        "change": change,
    }
