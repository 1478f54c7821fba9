"""One call of a model, which can be repeated on some of its samples or without their padding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

Name = str | int
Change = Callable[[Name, Any], Any]
# Under these names, a batch of graphs says to which graph each node belongs.
_GRAPHS = ("batch", "batch_index", "batch_idx", "graph_index", "graph_ids", "node_batch")


@dataclass(frozen=True)
class Pass:
    """`call` sends `given` through the model. `beside` holds masks that it does not get.

    `mask` names the only mask that counts, if the user chose one. A pass is `sliced` if it has
    some samples of a batch.
    """

    call: Callable[[Any], Any]
    given: Any
    count: int
    beside: Mapping[Name, Any] = field(default_factory=dict)
    mask: Name | None = None
    sliced: bool = False

    def run(self) -> Any:
        return self.call(self.given)

    @cached_property
    def tensors(self) -> dict[Name, Tensor]:
        given = tensors_in(self.given)
        return given | {k: part for k, part in tensors_in(self.beside).items() if k not in given}

    @cached_property
    def graphs(self) -> Tensor | None:
        return graphs_in(self.tensors)

    def gives(self, name: Name) -> bool:
        """Whether the model gets this tensor, by whatever name."""
        return any(part is self.tensors[name] for part in tensors_in(self.given).values())

    def changed(self, change: Change) -> "Pass":
        given, beside = each_part(self.given, change), each_part(self.beside, change)
        return replace(self, given=given, beside=beside)

    def copy(self) -> "Pass":
        """For a trial, since a model may change its input in place."""
        return self.changed(lambda _, part: part.clone() if hasattr(part, "clone") else part)

    def select(self, rows: Sequence[int]) -> "Pass":
        """A copy with these samples. A part that is not as long as the batch is common to all."""

        def choose(name: Name, part: Any) -> Any:
            listed = isinstance(part, tuple | list) or getattr(part, "ndim", 0) > 0
            if not listed or len(part) != self.count:
                return part.clone() if isinstance(part, Tensor) else part
            if isinstance(part, tuple | list):
                return type(part)(part[row] for row in rows)
            return part[list(rows)]

        change = choose if self.graphs is None else self._choosing_graphs(rows, choose)
        return replace(self.changed(change), count=len(rows), sliced=True)

    def _choosing_graphs(self, rows: Sequence[int], otherwise: Change) -> Change:
        graphs = self.graphs
        assert graphs is not None
        members = [(graphs == row).nonzero()[:, 0] for row in rows]
        nodes, sizes = torch.cat(members), torch.tensor([len(each) for each in members])
        ends = next((t for name, t in self.tensors.items() if "edge_index" in str(name)), None)

        def choose(name: Name, part: Any) -> Any:
            if is_graphs(part):
                return part.from_data_list(part.index_select(list(rows)))
            if not isinstance(part, Tensor) or not part.ndim:
                return otherwise(name, part)
            if part is graphs:
                return torch.repeat_interleave(sizes).to(graphs)
            if ends is not None and (part is ends or str(name).startswith("edge_")):
                edges = [graphs[ends[0]] == row for row in rows]
                if part is not ends:
                    return torch.cat([part[each] for each in edges])
                starts = zip(members, edges, sizes.cumsum(0) - sizes, strict=True)
                return torch.cat([torch.searchsorted(m, ends[:, e]) + s for m, e, s in starts], 1)
            return part[nodes] if len(part) == len(graphs) else otherwise(name, part)

        return choose


def each_part(given: Any, change: Change, name: Name = "") -> Any:
    """Change each tensor, and whatever else is no container. A list of texts is one part."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        given = torch.tensor(given)
    if isinstance(given, Mapping):
        return {key: each_part(value, change, key) for key, value in given.items()}
    nested = Tensor | np.ndarray | Mapping | tuple | list
    if isinstance(given, tuple | list) and any(
        isinstance(part, nested) or is_graphs(part) for part in given
    ):
        fields = getattr(given, "_fields", None) or [name or place for place in range(len(given))]
        parts = [each_part(part, change, key) for key, part in zip(fields, given, strict=True)]
        return type(given)(*parts) if hasattr(given, "_fields") else type(given)(parts)
    return change(name, given)


def tensors_in(given: Any) -> dict[Name, Tensor]:
    """Each tensor by its nearest key, or else its place. The first of a name stands."""
    found: dict[Name, Tensor] = {}

    def note(name: Name, part: Any) -> Any:
        for key, each in part.to_dict().items() if is_graphs(part) else [(name, part)]:
            if isinstance(each, Tensor):
                found.setdefault(key, each)
        return part

    each_part(given, note)
    return found


def graphs_in(tensors: Mapping[Name, Tensor]) -> Tensor | None:
    """The graph of each node, where the nodes of several graphs share the batch's tensors."""
    for name in _GRAPHS:
        graphs = tensors.get(name)
        if graphs is None or graphs.ndim != 1 or graphs.is_floating_point() or len(tensors) < 2:
            continue
        steps = graphs.diff(prepend=graphs.new_zeros(1))
        # A column of experimental batches has such a name too, and comes without edges or points.
        shaped = any(str(key).startswith(("edge_", "pos", "adj")) for key in tensors)
        if shaped and ((steps == 0) | (steps == 1)).all():
            return graphs
    return None


def is_graphs(part: Any) -> bool:
    """Whether it is a batch of torch_geometric, which need not be installed."""
    return hasattr(type(part), "from_data_list")


def parts_of(given: Any) -> Mapping[Any, Any]:
    """Those of a dictionary by key, and of a tuple or list by position. Nothing else has any."""
    if isinstance(given, tuple | list):
        return dict(enumerate(given))
    return given if isinstance(given, Mapping) else {}


def first_tensor(given: Any) -> Tensor | None:
    """A tensor itself, or the first one among its parts."""
    if isinstance(given, Tensor):
        return given
    parts = parts_of(given.to_dict() if is_graphs(given) else given).values()
    return next((found for found in map(first_tensor, parts) if found is not None), None)
