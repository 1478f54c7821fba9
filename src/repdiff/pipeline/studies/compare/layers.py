"""The features of one seed of one model in the compare study: all its layers, for each split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.models.adapters.features import names_arrays
from repdiff.models.loading import load_entry, load_features
from repdiff.models.modalities import modality_of
from repdiff.models.model import read_blocks
from repdiff.models.registry import ADAPTERS
from repdiff.models.spec import ModelSpec
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.store.blocks import Block
from repdiff.store.features import open_layers, write_blocks

SCORES = "scores.zarr"


def write_layers(
    out: Path,
    spec: ModelSpec,
    layers: Sequence[str],
    splits: Mapping[str, Dataset],
    device: str,
    provenance: Mapping[str, Any],
) -> dict[str, Any]:
    """Store the layers, and the model's own scores for each test sample. Return what was found."""
    runs, facts = ADAPTERS[spec.adapter].needs_inputs, {}
    if runs:
        # Imported here, since a file of features needs no torch.
        from repdiff.devices import choose_device, device_name

        facts["device"] = device_name(choose_device(device))
        model = load_entry(spec, device, modality_of(next(splits["test"].batches(1)).inputs))
    else:
        model = load_features(
            spec, splits["test"].index, [np.sort(x.rows) for x in splits.values()]
        )
    for split, samples in splits.items():
        rows = np.sort(samples.rows)
        origin = {"model": spec.name, "split": split, **facts, **provenance}
        scores: list[Block] = []
        batches = _batches(samples, spec.batch_size) if runs else [Batch(None, rows)]
        blocks: Iterable[Block] = read_blocks(model, batches, layers)
        if runs:
            blocks = (_with_pool_used(spec, block) for block in blocks)
        kept = _collect_scores(blocks, scores) if split == "test" else blocks
        shapes = write_blocks(out / f"{split}.zarr", kept, origin, len(rows))
        if scores:
            write_blocks(out / SCORES, scores, origin, len(rows), named=False)
    taken = {
        name: array.attrs.get("taken", {}) for name, array in open_layers(out / "test.zarr").items()
    }
    widths = {layer: shape[1] for layer, shape in shapes.items()}
    return facts | {"model": spec.name, "widths": widths, "taken": taken}


def with_arrays(
    spec: ModelSpec, layers: Sequence[str], shared: Sequence[str] | None
) -> tuple[ModelSpec, Sequence[str]]:
    """Have a file of features give the `shared` layers, if they name its arrays."""
    if not shared or not names_arrays(shared, str(spec.file)):
        return spec, layers
    return replace(spec, source=spec.source | {"arrays": {name: name for name in shared}}), shared


def open_split(entry: Path, split: str, model: str) -> dict[str, Source]:
    """Open each layer, marked as coarsely rounded as the file that it may have come from."""
    sources = {}
    for layer, array in open_layers(entry / f"{split}.zarr").items():
        source = open_input(array, f"{layer} of {model}", "features")
        stored = dict[str, Any](array.attrs)
        noise = None if stored.get("noise") is None else np.array(stored["noise"])
        sources[layer] = replace(source, eps=stored.get("eps", source.eps), noise=noise)
    return sources


def _batches(samples: Dataset, size: int) -> Iterator[Batch]:
    """Read in the order of the file, and number the samples by their rows in it."""
    samples = samples.subset(np.argsort(samples.rows))
    return (Batch(each.inputs, samples.rows[each.rows]) for each in samples.batches(size))


def _with_pool_used(spec: ModelSpec, block: Block) -> Block:
    """Refuse a network's own pooling in place of the one that was asked for."""
    taken = block.taken or {}
    if spec.pool in ("cls", "last") and {layer["pooling"] for layer in taken.values()} == {"none"}:
        raise InputError(
            f"{spec.title}: pool: {spec.pool} changes nothing, since the model itself has pooled "
            f"{', '.join(taken)}. Remove pool, or name a layer that has tokens, such as a block or "
            "output[last_hidden_state]."
        )
    return block


def _collect_scores(blocks: Iterable[Block], scores: list[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.outputs is not None:
            scores.append(Block(block.ids, {"scores": block.outputs}))
        yield block
