"""Reads the layers of batch after batch, in the way that a trial of the model has shown."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from repdiff.errors import InputError
from repdiff.extraction.calls import Pass, tensors_in
from repdiff.extraction.hooks import chosen, record
from repdiff.extraction.infer.padding import Padding
from repdiff.extraction.infer.tokens import registers_of, warn_if_no_class_token
from repdiff.extraction.layouts import Arranged
from repdiff.extraction.masks import Mask, trimmed
from repdiff.extraction.names import LayerRef
from repdiff.extraction.pooling import IN_PLACE, pooled
from repdiff.extraction.scores import Scores
from repdiff.store.features import Block, join_blocks


class Reader:
    """`weights` are the types of the model's own, and `scores` reads its result."""

    def __init__(
        self, padding: Padding, one: Pass, weights: Sequence[str], scores: Scores | None = None
    ) -> None:
        self.padding, self.trial = padding, padding.trial
        self.weights, self.scores = weights, scores
        self.registers: dict[LayerRef, list[int]] = {}
        masks = [mask.select(self.trial.rows) for mask in padding.masks(one)]
        for tap, layer in self.trial.layers.items():
            pool = self.trial.pools.get(tap)
            if len(layer.grid) == 1 and pool in ("mean", "positions"):
                self.registers[tap] = registers_of(tap.name, self.trial.flow, layer.grid[0])
            elif len(layer.grid) == 1 and pool == "cls":
                known = masks if not padding.apart else []
                warn_if_no_class_token(
                    tap.name, self.trial.flow, padding.masked(tap, layer, known), masks
                )

    def block(self, one: Pass, ids: np.ndarray) -> Block:
        masks = self.padding.masks(one)
        if len(ids) != one.count:
            raise InputError(f"A batch has {one.count} samples and {len(ids)} ids. Check the ids.")
        groups = self._groups(one, masks)
        if groups is None:
            return self._read(one, masks, ids)
        blocks = [self._read(*self._bare(one, masks, rows), ids[rows]) for rows in groups]
        if "positions" in self.trial.pools.values():
            return join_blocks(blocks)
        return join_blocks(blocks, np.argsort(np.concatenate(groups)))

    def taken(self, tap: LayerRef) -> dict[str, str]:
        """What a layer is and how it is read, in words."""
        trial = self.trial
        layer, found, layout = trial.layers[tap], trial.found[tap], trial.layouts[tap]
        path = found.path
        if "input" in tap.flags and tap.item is None:
            path = path.removeprefix("[0]")
        side = "input" if "input" in tap.flags else "output"
        own = "graph of each node" if layout.nodes else "lengths of the packed sequences"
        registers = len(self.registers.get(tap, ()))
        pooling = str(trial.pools[tap] or "none") if layer.grid else "none"
        computed = str(found.values.dtype).removeprefix("torch.")
        others = self.weights and [*self.weights] != [computed]
        return {
            "tensor": f"{side}{path} of {tap.module or 'the model'}",
            "shape": " × ".join(map(str, layer.values.shape[1:])),
            "layout": " × ".join(layer.axes),
            "pooling": pooling + f", without {registers} registers" * bool(registers),
            "mask": own if layer.real is not None else self.padding.describe(tap) or "none",
            "precision": computed
            + f", from weights in {' and '.join(self.weights)}" * bool(others),
        }

    def _groups(self, one: Pass, masks: Sequence[Mask]) -> list[list[int]] | None:
        """The samples that can share a pass, unless all can."""
        trial, pools = self.trial, self.trial.pools
        # A model that takes texts pads them out of our sight.
        unseen = not tensors_in(one.given) and any(layer.grid for layer in trial.layers.values())
        alone = unseen or any(tap not in self.padding.follows for tap in trial.ragged)
        alone = alone and trial.sliceable and not any(pool in IN_PLACE for pool in pools.values())
        cut = [mask for mask in masks if mask.name in self.padding.apart and mask.sides]
        if alone or (cut and "positions" in pools.values()):
            return [[row] for row in range(one.count)]
        groups = defaultdict(list)
        for row in range(one.count if cut else 0):
            groups[tuple(mask.span(row) or row for mask in cut)].append(row)
        return list(groups.values()) or None

    def _bare(self, one: Pass, masks: Sequence[Mask], rows: list[int]) -> tuple[Pass, list[Mask]]:
        """These samples without the padding that the model cannot ignore, and their other masks."""
        one, masks = one.select(rows), [mask.select(rows) for mask in masks]
        cut = [mask for mask in masks if mask.name in self.padding.apart and mask.span(0)]
        for mask in cut:
            one = trimmed(one, masks, mask, 0)
        return one, [mask for mask in masks if mask.name not in {each.name for each in cut}]

    def _read(self, one: Pass, masks: Sequence[Mask], ids: np.ndarray) -> Block:
        counts: list[Any] = []

        def pool(tap: LayerRef, given: Any) -> torch.Tensor:
            layer = self.trial.layouts[tap].arranged(tap, chosen(tap, given), one)
            layer = self._without_registers(tap, self.padding.masked(tap, layer, masks))
            counts.append(
                [layer.positions] * one.count if layer.real is None else layer.real.sum(1)
            )
            return pooled(tap.name, layer, self.trial.pools[tap])

        rows, result = record(self.trial.pools, one.run, pool)
        if "positions" in self.trial.pools.values():
            # `sample:k` is the k-th real position of a sample, wherever its padding is.
            ids = np.array(
                [f"{i}:{k}" for i, n in zip(ids, counts[0], strict=True) for k in range(n)]
            )
        layers = {tap.name: values.cpu().numpy() for tap, values in rows.items()}
        taken = {tap.name: self.taken(tap) for tap in rows}
        return Block(ids, layers, self.scores(result, one) if self.scores else None, taken)

    def _without_registers(self, tap: LayerRef, layer: Arranged) -> Arranged:
        if not (places := self.registers.get(tap)):
            return layer
        every = torch.ones(len(layer.values), layer.positions, dtype=torch.bool)
        real = every if layer.real is None else layer.real.clone()
        real[:, places] = False
        return layer._replace(real=real)
