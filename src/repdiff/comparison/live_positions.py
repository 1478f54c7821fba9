"""The positions of a model that runs now, reduced on its device within each forward pass."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from repdiff.comparison.positions import BUCKETS, PositionReducer, Positions, digest
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.rows import EPS32, Rows

# A sample that takes several passes, as a long text does, gets a number for each, this far apart.
_NEXT_PASS = 1 << 40
_SQUARED_AT_ONCE = 1 << 20


@dataclass
class _LoggedLayer:
    reducer: PositionReducer
    file: Path
    samples: list[np.ndarray] = field(default_factory=list)


class PositionLog:
    """A `PositionObserver` that holds each layer's draw, and writes its sketches into `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._layers: dict[str, _LoggedLayer] = {}
        self._passes: Counter[int] = Counter()
        self._samples = np.empty(0, np.int64)
        self._tokens: int | None = None

    def start_pass(self, rows: np.ndarray, call: ModelCall) -> None:
        self._samples = np.empty(len(rows), np.int64)
        for at, row in enumerate(rows.tolist()):
            self._samples[at] = row + _NEXT_PASS * self._passes[row]
            self._passes[row] += 1
        tokens, mask = call.tensors.get("input_ids"), call.tensors.get(ATTENTION_MASK)
        if tokens is not None and tokens.ndim == 2:
            fits = mask is not None and mask.shape == tokens.shape
            real = mask.bool().cpu().numpy() if mask is not None and fits else None
            self._tokens = (self._tokens or 0) + digest(self._samples, tokens.cpu().numpy(), real)

    def see(self, layer: str, tensor: LayerTensor) -> None:
        values = tensor.values.float().movedim(tensor.features, -1).flatten(1, -2)
        if layer not in self._layers:
            self._folder.mkdir(exist_ok=True)
            file = self._folder / str(len(self._layers))
            self._layers[layer] = _LoggedLayer(PositionReducer(values.shape[2]), file)
        logged, shape = self._layers[layer], (len(values), *tensor.grid)
        real = np.ones(shape, bool) if tensor.real is None else tensor.real.cpu().numpy()
        # The network may have called the layer within an autocast of its own.
        with torch.autocast(values.device.type, enabled=False):
            projected, lengths = _project(values, logged.reducer.directions)
            if not lengths.max().isfinite():
                # Scores may mask a class with −inf. The store of rows refuses any other such value.
                values = values.nan_to_num(0, 0, 0)
                projected, lengths = _project(values, logged.reducer.directions)
        sketches = logged.reducer.reduce(
            self._samples,
            real.reshape(shape),
            projected.cpu().numpy(),
            lengths.cpu().numpy(),
            lambda rows, places: values[rows, places].cpu().numpy(),
        )
        logged.samples.append(self._samples)
        with logged.file.open("ab") as stream:
            stream.write(sketches.astype(np.float32).tobytes())

    def open(self, layer: str) -> Positions | None:
        """Return a layer once all samples have run, or None if it has no tokens or pixels."""
        if (logged := self._layers.get(layer)) is None:
            return None
        order = np.argsort(np.concatenate(logged.samples))

        def read(start: int, stop: int) -> np.ndarray:
            stored = np.memmap(logged.file, np.float32, "r", shape=(len(order), 2 * BUCKETS))
            return np.asarray(stored[order[start:stop]])

        sketches = Rows(layer, len(order), 2 * BUCKETS, EPS32, read)
        return logged.reducer.finish(sketches, self._tokens)


def _project(values: Tensor, directions: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return each position's projections and its length, for samples × positions × features."""
    along = values.new_tensor(directions).expand(len(values), -1, -1)
    if values.stride(2) == 1:
        return values @ along, torch.linalg.vector_norm(values, dim=2)
    # For channels that come first in memory, these forms are 3 to 5 times as fast on a CPU.
    parts = values.split(max(1, _SQUARED_AT_ONCE // values[0].numel()))
    squares = torch.cat([part.square().sum(dim=2) for part in parts])
    return (along.mT @ values.mT).mT, squares.sqrt()
