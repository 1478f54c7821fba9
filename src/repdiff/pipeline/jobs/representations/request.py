"""What a representation's entry is told, and how it writes a feature store for each split."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repdiff.datasets.factors.store import SPLITS, FactorSplit, image_blocks, load_split
from repdiff.models.model import Model, number_batches, read_blocks
from repdiff.store.features import FEATURES, write_blocks

Facts = dict[str, Any]


@dataclass(frozen=True)
class EncodeRequest:
    """The inputs of a job that stores a representation's features.

    `store` holds the factors, and `weights` is a file that was trained, fetched or given.
    """

    store: Path
    settings: Mapping[str, Any]
    seed: int
    weights: Path | None
    device: str
    out: Path
    provenance: Mapping[str, Any]

    @property
    def train(self) -> FactorSplit:
        return load_split(self.store, "train")

    @property
    def channels(self) -> int:
        return self.train.images.shape[1]

    def write(self, model: Model, images: int | None = None, layer: str = FEATURES) -> str:
        """Show the model that many `images` at a time, or else each split's targets at once.

        Of several layers that a star matches, the last is stored. Return its name.
        """
        for name in SPLITS:
            split = load_split(self.store, name)
            parts = image_blocks(split, images) if images else [split.targets]
            blocks = read_blocks(model, number_batches(parts, split.sample_ids), [layer])
            path, rows = self.out / f"{name}.zarr", len(split.sample_ids)
            (stored,) = write_blocks(path, blocks, self.provenance, rows, named=False)
        return stored
