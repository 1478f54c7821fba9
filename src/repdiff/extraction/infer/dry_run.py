"""A few passes before an extraction, which show how each layer is laid out and if it is sound."""

import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from torch import Tensor, nn

from repdiff.errors import InputError, warn
from repdiff.extraction.calls import Pass, each_part, is_graphs, tensors_in
from repdiff.extraction.hooks import Found, chosen, items_of, record
from repdiff.extraction.infer.trace import Flow
from repdiff.extraction.layouts import Arranged, Shape, TensorLayout, layout_of
from repdiff.extraction.names import LAYOUTS, LayerRef
from repdiff.extraction.pooling import IN_PLACE, Pool, pooled

Result = TypeVar("Result")
_Seen = dict[LayerRef, tuple[Found, Shape]]
# Differences are shares of a layer's typical value. Rounding in float32 stays below the first,
# and from the second on a row is wrong and not only doubtful.
_ROUNDING = 1e-4
_WRONG = 0.05
_SLICEABLE = (Tensor, np.ndarray, tuple, list, str, numbers.Number, type(None))


def few_rows(one: Pass) -> list[int]:
    """They keep their order, which packed sequences may need."""
    return [0, one.count // 2, one.count - 1]


def on_a_few(one: Pass, work: Callable[[Pass], Result]) -> Result:
    """Work on three samples, or on all if they cannot be taken apart."""
    parts: list[Any] = []
    each_part(one.given, lambda _, part: parts.append(part))
    if all(isinstance(part, _SLICEABLE) or is_graphs(part) for part in parts):
        # If the fault is the model's, it shows again with the whole batch.
        with suppress(Exception):
            return work(one.select(few_rows(one)))
    return work(one.copy())


class DryRun:
    """Runs three samples, then two of them, then one alone, and compares their rows.

    Attributes:
        pools: the layers. If `lenient`, those that cannot be read leave it, and nothing is refused.
        found: what each layer gave for the pass `first`, whose rows are `rows` of the batch.
        ragged: layers whose positions depend on the batch, since the model pads it.
        sliceable: whether the model can run on a part of a batch.
    """

    def __init__(
        self, model: nn.Module, pools: dict[LayerRef, Pool], one: Pass, lenient: bool = False
    ) -> None:
        self.model, self.pools, self.lenient = model, pools, lenient
        self.layouts: dict[LayerRef, TensorLayout] = {}
        self.ragged: set[LayerRef] = set()
        self.noise: dict[LayerRef, float] = {}
        self.found: dict[LayerRef, Found] = {}
        self.first, first, axes, second = on_a_few(one, self._look)
        self.sliceable = second is not None
        self.rows = few_rows(one) if self.sliceable else list(range(one.count))
        for tap, (found, shape) in first.items():
            self.found[tap] = found
            with self.minding(tap):
                other = None if second is None else second[tap][1]
                self.layouts[tap] = layout_of(tap, axes[tap], shape, other)
        self.layers = self._arranged(self.found, self.first)
        if not lenient:
            self._compare(second)
            self._warn_if_layout_unclear()

    @contextmanager
    def minding(self, tap: LayerRef) -> Iterator[None]:
        try:
            yield
        except InputError:
            if not self.lenient:
                raise
            self.pools.pop(tap, None)

    def run(self, one: Pass) -> dict[LayerRef, Arranged]:
        return self._arranged({tap: found for tap, (found, _) in self._record(one).items()}, one)

    def shape_of(self, tap: LayerRef) -> tuple[int, ...] | None:
        """What the layer gave, without the axis of the samples."""
        if tap not in self.found:
            return None
        shape = tuple(self.found[tap].values.shape)
        samples = self.layouts.get(tap, TensorLayout()).samples
        return shape[:samples] + shape[samples + 1 :]

    def tolerance(self, tap: LayerRef) -> float:
        return max(_ROUNDING, 8 * self.flow.eps, 5 * self.noise.get(tap, 0))

    def gap(self, tap: LayerRef, a: Arranged, row_a: int, b: Arranged, row_b: int) -> float:
        """How far two rows are apart, as a share of the layer's typical value."""
        pool = "positions" if self.pools[tap] in IN_PLACE else self.pools[tap]
        x, y = (pooled(tap.name, each.of(row), pool) for each, row in ((a, row_a), (b, row_b)))
        if x.shape != y.shape:
            return 0.0
        if (x.isfinite() != y.isfinite()).any():
            return np.inf
        scale = a.values.float().nan_to_num(0, 0, 0).square().mean().sqrt()
        return float((x - y).nan_to_num(0, 0, 0).square().mean().sqrt() / scale.clamp(min=1e-30))

    def _look(self, some: Pass) -> tuple[Pass, _Seen, dict[LayerRef, int | None], _Seen | None]:
        sources: dict[LayerRef, Tensor] = {}
        with Flow(self.model) as self.flow:
            first = self._record(some.copy(), sources)
        axes = {tap: self.flow.origin(source).axis for tap, source in sources.items()}
        second = self._record(some.select([0, 2])) if some.sliced else None
        return some, first, axes, second

    def _record(self, one: Pass, sources: dict[LayerRef, Tensor] | None = None) -> _Seen:
        def keep(tap: LayerRef, given: Any) -> tuple[Found, Shape] | None:
            with self.minding(tap):
                found = chosen(tap, given)
                if sources is not None:
                    sources[tap] = found.values
                shape = Shape(one, tuple(found.values.shape), items_of(given))
                return found._replace(values=found.values.clone()), shape
            return None

        taken, _ = record(list(self.pools), one.run, keep)
        return {tap: each for tap, each in taken.items() if each is not None}

    def _arranged(self, found: dict[LayerRef, Found], one: Pass) -> dict[LayerRef, Arranged]:
        layers = {}
        for tap in [tap for tap in found if tap in self.pools]:
            with self.minding(tap):
                layers[tap] = self.layouts[tap].arranged(tap, found[tap], one)
        return layers

    def _compare(self, second: _Seen | None) -> None:
        """A sample's row must not depend on its place, its neighbours or the call."""
        others = []
        if second is not None:
            found = {tap: each for tap, (each, _) in second.items()}
            others.append((self._arranged(found, self.first.select([0, 2])), {0: 0, 2: 1}))
            # Some models cannot run on one sample, and the real batches may never ask for that.
            with suppress(Exception):
                others.append((self.run(self.first.select([1])), {1: 0}))
        for layers, _ in others:
            for tap, layer in layers.items():
                if layer.real is None and layer.grid != self.layers[tap].grid:
                    self.ragged.add(tap)
        gaps = self._gaps(others)
        if others and not gaps:
            return
        every = {row: row for row in range(min(3, self.first.count))}
        for tap, gap in self._gaps([(self.run(self.first.copy()), every)]).items():
            gaps.pop(tap, None)
            self._report(
                tap,
                gap,
                "when the same samples run twice. The model is random even in evaluation mode, or "
                "keeps a state. Switch that off, such as dropout that ignores self.training, "
                "sampling, or a mask_ratio.",
            )
        if not tensors_in(self.first.given):
            # The model pads its texts itself, and lets that count.
            self.ragged |= set(gaps)
            return
        for tap, gap in gaps.items():
            cause = (
                "Its activations are quantised with one scale for each batch. Compare it with the "
                "same batches, or with batches of one."
                if self.flow.rounds
                else "The model mixes samples: it may expect its tokens first (batch_first=False), "
                "or normalise by the batch. Put the samples on the first axis of a batch, and "
                "transpose them in forward= if need be, or use batches of one."
            )
            self._report(tap, gap, f"with the other samples of its batch. {cause}")

    def _gaps(
        self, others: list[tuple[dict[LayerRef, Arranged], dict[int, int]]]
    ) -> dict[LayerRef, float]:
        gaps = {}
        for tap in [tap for tap in self.pools if tap not in self.ragged]:
            pairs = [(layers[tap], *rows) for layers, each in others for rows in each.items()]
            found = [self.gap(tap, self.layers[tap], i, layer, j) for layer, i, j in pairs]
            if max(found, default=0) > self.tolerance(tap):
                gaps[tap] = max(found)
        return gaps

    def _report(self, tap: LayerRef, gap: float, how: str) -> None:
        message = f"A row of {tap.name} changes by {100 * gap:.2g} % of its typical value {how}"
        if gap > max(_WRONG, 2 * self.tolerance(tap)) and not self.flow.rounds:
            raise InputError(message)
        # Later layers inherit it from the first.
        if not self.noise:
            warn(message)
        self.noise[tap] = gap

    def _warn_if_layout_unclear(self) -> None:
        for tap, layer in self.layers.items():
            unknown = self.layouts[tap].features is None and not tap.flags & LAYOUTS.keys()
            if unknown and layer.values.ndim == 4 and self.pools[tap] in ("mean", "positions"):
                _, first, second, last = layer.values.shape
                if first == second != last:
                    warn(
                        f"{tap.name} has the shape {first} × {second} × {last} for each sample, "
                        "and was read as channels × height × width. If its channels come last, "
                        f"write '{tap.name}:nhwc'."
                    )
