"""From what a layer gives for one batch to rows, as `readers/pooling.py` pools arrays."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from repdiff.errors import InputError, suggest
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.names import LayerRef

Pool = str | None
POOLS = ("mean", "flatten", "positions", "cls", "last", None)
# These keep each position in its place, padding included.
KEEP_PADDING = ("flatten", None)


def keeps_positions(pool: Pool | Mapping[str, Pool]) -> bool:
    """Check whether any layer keeps its tokens or pixels, so that its rows depend on padding."""
    pools = pool.values() if isinstance(pool, Mapping) else [pool]
    return any(each in (*KEEP_PADDING, "positions") for each in pools)


def pool_layer(name: str, tensor: LayerTensor, pool: Pool) -> Tensor:
    """Pool into a new tensor, which the network cannot change later. Padding never counts."""
    values, real = tensor.values.float(), tensor.real
    if values.ndim == 2:
        return values.clone()
    if values.ndim > 3 and pool in ("cls", "last"):
        raise InputError(
            f"{name} gives maps of shape {tuple(values.shape)}, with no "
            f'{"class" if pool == "cls" else pool} token. Use "mean".'
        )
    moved = values.movedim(tensor.features, -1)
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
    whole = positions.reshape(moved.shape).movedim(-1, tensor.features).clone()
    return whole if pool is None else whole.flatten(1)


def assign_pools(
    layers: Sequence[LayerRef], pool: Pool | Mapping[str, Pool]
) -> dict[LayerRef, Pool]:
    names = [layer.name for layer in layers]
    given = pool if isinstance(pool, Mapping) else dict.fromkeys(names, pool)
    for name, each in given.items():
        if name not in names:
            raise InputError(f"pool names {name!r}, which is not in layers. {suggest(name, names)}")
        if each not in POOLS:
            raise InputError(f"Unknown pool {each!r}. {suggest(each, map(str, POOLS))}")
        if each == "positions" and given is pool:
            raise InputError('Layers share their rows, so give pool="positions" for all or none.')
    return {layer: given.get(layer.name, "mean") for layer in layers}
