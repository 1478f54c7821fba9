"""One call of a network, which can be repeated on some of its samples or with changed inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from repdiff.extraction.parts import (
    Change,
    Key,
    find_graph_index,
    is_graph_batch,
    map_parts,
    named_tensors,
)


@dataclass(frozen=True)
class ModelCall:
    """A batch of `count` samples, and the `function` that sends its `inputs` through a network.

    Attributes:
        batch_masks: the batch's parts that may be masks, whether or not the network gets them.
            They are selected and trimmed along with the inputs.
        mask: the key of the only mask that counts, if the user chose one.
    """

    function: Callable[[Any], Any]
    inputs: Any
    count: int
    batch_masks: Mapping[Key, Any] = field(default_factory=dict)
    mask: Key | None = None

    def run(self) -> Any:
        return self.function(self.inputs)

    @cached_property
    def tensors(self) -> dict[Key, Tensor]:
        """The tensors of the inputs, followed by the other masks."""
        inputs, masks = named_tensors(self.inputs), named_tensors(self.batch_masks)
        return inputs | {key: mask for key, mask in masks.items() if key not in inputs}

    @cached_property
    def graph_index(self) -> Tensor | None:
        return find_graph_index(self.tensors)

    def passes_on(self, key: Key) -> bool:
        """Check whether the network gets this tensor, under whatever name."""
        return any(part is self.tensors[key] for part in named_tensors(self.inputs).values())

    def map(self, change: Change) -> "ModelCall":
        inputs, masks = map_parts(self.inputs, change), map_parts(self.batch_masks, change)
        return replace(self, inputs=inputs, batch_masks=masks)

    def copy(self) -> "ModelCall":
        """Copy the tensors, since a network may change its input in place."""
        return self.map(lambda _, part: part.clone() if hasattr(part, "clone") else part)

    def select(self, rows: Sequence[int]) -> "ModelCall":
        """Copy these samples. A part that is not as long as the batch is common to all."""

        def choose(key: Key, part: Any) -> Any:
            has_rows = isinstance(part, tuple | list) or getattr(part, "ndim", 0) > 0
            if not has_rows or len(part) != self.count:
                return part.clone() if isinstance(part, Tensor) else part
            if isinstance(part, tuple | list):
                return type(part)(part[row] for row in rows)
            return part[list(rows)]

        change = choose if self.graph_index is None else self._choose_graphs(rows, choose)
        return replace(self.map(change), count=len(rows))

    def _choose_graphs(self, rows: Sequence[int], otherwise: Change) -> Change:
        """Make the change that keeps these graphs' nodes and edges, and numbers them anew."""
        index = self.graph_index
        assert index is not None
        members = [(index == row).nonzero()[:, 0] for row in rows]
        nodes, sizes = torch.cat(members), torch.tensor([len(each) for each in members])
        ends = next((x for key, x in self.tensors.items() if "edge_index" in str(key)), None)

        def choose(key: Key, part: Any) -> Any:
            if is_graph_batch(part):
                return part.from_data_list(part.index_select(list(rows)))
            if not isinstance(part, Tensor) or not part.ndim:
                return otherwise(key, part)
            if part is index:
                return torch.repeat_interleave(sizes).to(index)
            if ends is not None and (part is ends or str(key).startswith("edge_")):
                edges = [index[ends[0]] == row for row in rows]
                if part is not ends:
                    return torch.cat([part[each] for each in edges])
                graphs = zip(members, edges, sizes.cumsum(0) - sizes, strict=True)
                renumbered = [torch.searchsorted(m, ends[:, e]) + start for m, e, start in graphs]
                return torch.cat(renumbered, 1)
            return part[nodes] if len(part) == len(index) else otherwise(key, part)

        return choose
