"""From what a layer gives for one batch to rows, as `inputs/pooling.py` pools arrays."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from repdiff.errors import InputError, suggest, warn
from repdiff.extraction.layouts import Arranged
from repdiff.extraction.names import LayerRef

Pool = str | None
POOLS = ("mean", "flatten", "positions", "cls", "last", None)
# These keep each position in its place, padding included.
IN_PLACE = ("flatten", None)


def keeps_positions(pool: Pool | Mapping[str, Pool]) -> bool:
    """Check whether any layer keeps its tokens or pixels, so that its rows depend on padding."""
    pools = pool.values() if isinstance(pool, Mapping) else [pool]
    return any(each in (*IN_PLACE, "positions") for each in pools)


def pooled(name: str, layer: Arranged, pool: Pool) -> Tensor:
    """A new tensor, which nothing that the model does later can change. Padding never counts."""
    values, real = layer.values.float(), layer.real
    if values.ndim == 2:
        return values.clone()
    if values.ndim > 3 and pool in ("cls", "last"):
        raise InputError(
            f"{name} gives maps of shape {tuple(values.shape)}, with no "
            f'{"class" if pool == "cls" else pool} token. Use "mean".'
        )
    moved = values.movedim(layer.features, -1)
    positions = moved.flatten(1, -2)
    real = None if real is None else real.to(values.device)
    if pool == "positions":
        return positions.flatten(0, 1).clone() if real is None else positions[real]
    if pool in ("cls", "last"):
        kept = (torch.ones_like(positions[:, :, 0]) if real is None else real).byte()
        place = kept.argmax(dim=1) if pool == "cls" else -1 - kept.flip(1).argmax(dim=1)
        return positions[torch.arange(len(values)), place]
    if real is not None:
        positions = positions.where(real[:, :, None], 0)
    if pool == "mean":
        return positions.mean(1) if real is None else positions.sum(1) / real.sum(1, keepdim=True)
    if pool is None and real is not None and not real.all():
        warn(
            f"{name} is stored with zeros for its padding. Pass mask= to whatever pools it later, "
            "or pool it now."
        )
    whole = positions.reshape(moved.shape).movedim(-1, layer.features).clone()
    return whole if pool is None else whole.flatten(1)


def pools_of(taps: Sequence[LayerRef], pool: Pool | Mapping[str, Pool]) -> dict[LayerRef, Pool]:
    names = [tap.name for tap in taps]
    given = pool if isinstance(pool, Mapping) else dict.fromkeys(names, pool)
    for name, each in given.items():
        if name not in names:
            raise InputError(f"pool names {name!r}, which is not in layers. {suggest(name, names)}")
        if each not in POOLS:
            raise InputError(f"Unknown pool {each!r}. {suggest(each, map(str, POOLS))}")
        if each == "positions" and given is pool:
            raise InputError('Layers share their rows, so give pool="positions" for all or none.')
    return {tap: given.get(tap.name, "mean") for tap in taps}
