"""The tensors within a batch or a result, which may be nested in tuples, dictionaries or graphs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

# A part is known by its nearest key in a dictionary, or else by its position.
Key = str | int
Change = Callable[[Key, Any], Any]
# Under these names, a batch of graphs says to which graph each node belongs.
_GRAPH_INDICES = ("batch", "batch_index", "batch_idx", "graph_index", "graph_ids", "node_batch")


def map_parts(given: Any, change: Change, key: Key = "") -> Any:
    """Change each tensor, and whatever else is no container. A list of texts is one part."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        given = torch.tensor(given)
    if isinstance(given, Mapping):
        return {own: map_parts(value, change, own) for own, value in given.items()}
    nested = Tensor | np.ndarray | Mapping | tuple | list
    if isinstance(given, tuple | list) and any(
        isinstance(part, nested) or is_graph_batch(part) for part in given
    ):
        keys = getattr(given, "_fields", None) or [key or place for place in range(len(given))]
        parts = [map_parts(part, change, own) for own, part in zip(keys, given, strict=True)]
        return type(given)(*parts) if hasattr(given, "_fields") else type(given)(parts)
    return change(key, given)


def list_parts(given: Any) -> list[Any]:
    """List the parts that `map_parts` would change."""
    parts: list[Any] = []
    map_parts(given, lambda _, part: parts.append(part))
    return parts


def named_tensors(given: Any) -> dict[Key, Tensor]:
    """Collect the tensors by their keys. Of several with one key, the first counts."""
    tensors: dict[Key, Tensor] = {}

    def collect(key: Key, part: Any) -> Any:
        for own, each in part.to_dict().items() if is_graph_batch(part) else [(key, part)]:
            if isinstance(each, Tensor):
                tensors.setdefault(own, each)
        return part

    map_parts(given, collect)
    return tensors


def dense_tensors(given: Any) -> Iterator[Tensor]:
    """Yield all tensors, at any depth, but for sparse and nested ones."""
    if isinstance(given, Tensor):
        if given.layout == torch.strided and not given.is_nested:
            yield given
    elif isinstance(given, tuple | list | dict):
        for part in given.values() if isinstance(given, dict) else given:
            yield from dense_tensors(part)


def parts_of(given: Any) -> Mapping[Any, Any]:
    """Give a dictionary's items by key and a tuple's or list's by position. Others have none."""
    if isinstance(given, tuple | list):
        return dict(enumerate(given))
    return given if isinstance(given, Mapping) else {}


def first_tensor(given: Any) -> Tensor | None:
    """Return a tensor itself, or else the first one among its parts."""
    if isinstance(given, Tensor):
        return given
    parts = parts_of(given.to_dict() if is_graph_batch(given) else given).values()
    return next((found for found in map(first_tensor, parts) if found is not None), None)


def is_graph_batch(part: Any) -> bool:
    """Check for a batch of torch_geometric, which need not be installed."""
    return hasattr(type(part), "from_data_list")


def find_graph_index(tensors: Mapping[Key, Tensor]) -> Tensor | None:
    """Find the graph of each node, where the nodes of several graphs share a batch's tensors."""
    for key in _GRAPH_INDICES:
        index = tensors.get(key)
        if index is None or index.ndim != 1 or index.is_floating_point() or len(tensors) < 2:
            continue
        steps = index.diff(prepend=index.new_zeros(1))
        # A column of experimental batches has such a name too, and comes without edges or points.
        has_structure = any(str(other).startswith(("edge_", "pos", "adj")) for other in tensors)
        if has_structure and ((steps == 0) | (steps == 1)).all():
            return index
    return None
