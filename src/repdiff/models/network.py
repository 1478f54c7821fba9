"""The `Model` of every adapter that runs a torch module, or any other function of tensors."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import nn

from repdiff.devices import choose_device
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.executor import PositionObserver
from repdiff.extraction.extractor import Extractor
from repdiff.extraction.modes import exact_float32, find_device
from repdiff.extraction.outline import Outline
from repdiff.extraction.plan import Declaration
from repdiff.extraction.pooling import Pool, keeps_positions
from repdiff.extraction.scores import Scores, class_scores
from repdiff.models.model import ModelHead, ModelInfo, Preprocessing
from repdiff.models.pixel_ranges import PixelRange
from repdiff.models.sentence_pooling import SentencePooling
from repdiff.models.spec import ModelSpec, ModelUse
from repdiff.samples.batch import Batch
from repdiff.store.blocks import Block, join_blocks

_AS_GIVEN = Preprocessing(lambda inputs: inputs)


@dataclass(frozen=True)
class InputNeeds:
    """What a network asks of a preprocessing, which it may have to borrow.

    Attributes:
        preprocessed: the modalities that it cannot take without one.
        image_size, channels: the height and width, and the channels, if it takes no others.
        pixels: those that it declares to take, since it scales them itself.
        pooling: its own, which the network itself does not apply.
        borrows_pooling: without one, it may be the bare transformer of a SentenceTransformer.
        fit: adapts a preprocessing to the network, as to its fixed length.
        takes_samples: it does its own, and gets texts, arrays and data frames as they are.
        columns: the names of its inputs, by which it takes the columns of a data frame.
    """

    preprocessed: Collection[str] = ()
    image_size: Sequence[int] | None = None
    channels: int | None = None
    pixels: PixelRange | None = None
    pooling: SentencePooling | None = None
    borrows_pooling: bool = False
    fit: Callable[[Preprocessing], Preprocessing] = lambda given: given
    takes_samples: bool = False
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class NetworkModel:
    """Preprocesses each batch as `info` says, and has an `Extractor` read the network's layers.

    Attributes:
        caller: holds the network and its device, and calls it with a batch.
        declared: what the adapter knows of the network. All else is inferred from a dry run.
        dtype: "float32", or "own" to leave the weights as they are.
        scores: reads the block's `outputs` from the network's result.
        scores_layer: the layer whose rows are the block's `outputs`, in place of `scores`.
        errors: encloses the work on each batch, to name the model in any error.
        torch_modes: so does this, since torch's modes must not hold for the caller between batches.
            Only a caller that is within `exactly` throughout can do without.
        observer: sees the positions of each layer before they are pooled.
    """

    info: ModelInfo
    caller: BatchCaller
    declared: Declaration = field(default_factory=Declaration)
    pool: Pool | Mapping[str, Pool] = "mean"
    dtype: str = "float32"
    scores: Scores | None = None
    scores_layer: str | None = None
    needs: InputNeeds = field(default_factory=InputNeeds)
    errors: Callable[[], AbstractContextManager[Any]] = nullcontext
    torch_modes: Callable[[torch.device], AbstractContextManager[Any]] = exact_float32
    observer: PositionObserver | None = None
    # One for each `evaluating` context that is open, with the innermost last.
    _extractors: list[Extractor] = field(default_factory=list, init=False, repr=False)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with self._new_extractor() as extractor:
            self._extractors.append(extractor)
            try:
                yield
            finally:
                self._extractors.remove(extractor)

    def forward(self, batch: Batch, layers: Sequence[str] = ()) -> Block:
        if not self._extractors:
            with self.evaluating():
                return self.forward(batch, layers)
        extractor, preprocessing = self._extractors[-1], self._preprocessing
        wanted = [*layers, *filter(None, [self.scores_layer])]
        parts = _split_by_size(batch) if preprocessing.split_by_size else [batch]
        with self.errors(), self.torch_modes(self.caller.device):
            blocks = [extractor.extract(preprocessing.prepare(x), ids, wanted) for x, ids in parts]
            block = blocks[0] if len(blocks) == 1 else join_blocks(blocks)
        if self.scores_layer is None:
            return block
        return block._replace(outputs=block.layers[self.scores_layer])

    def outline(self, inputs: Any, leave_out: str | None = None) -> Outline:
        """Run a few of these inputs, and note which modules ran and what they gave."""
        with self.errors(), self._new_extractor() as extractor, exact_float32(self.caller.device):
            return extractor.outline(self._preprocessing.prepare(inputs), leave_out)

    def observed_by(self, observer: PositionObserver) -> "NetworkModel":
        return replace(self, observer=observer)

    def with_info(self, **changes: Any) -> "NetworkModel":
        return replace(self, info=replace(self.info, **changes))

    @property
    def _preprocessing(self) -> Preprocessing:
        return self.info.preprocessing or _AS_GIVEN

    def _new_extractor(self) -> Extractor:
        given = self._preprocessing
        declared = replace(self.declared, masks=given.masks, fixed_padding=given.fixed_padding)
        return Extractor(self.caller, declared, self.pool, self.dtype, self.scores, self.observer)


def wrap_network(
    network: Callable[..., Any],
    spec: ModelSpec,
    info: ModelInfo,
    use: ModelUse,
    preprocessing: Preprocessing | None = None,
    declared: Declaration | None = None,
) -> NetworkModel:
    """Make the model of what an adapter has built.

    A torch module is moved to the device. Any other function gets its tensors on the CPU.
    """
    if not isinstance(network, nn.Module):
        device = torch.device("cpu")
    elif network is spec.source:
        # The user's own module moves only while it runs.
        device = find_device(network, use.device and _choose_device(use.device))
    else:
        device = _choose_device(use.device or "auto")
        network.to(device)
    caller = BatchCaller(network, device)
    info = replace(
        info,
        preprocessing=preprocessing,
        required_inputs=len(caller.required),
        sort_texts=not keeps_positions(spec.pool),
    )
    classes = spec.outputs if use.head is ModelHead.CLASSES else None
    return NetworkModel(
        info,
        caller,
        declared or Declaration(),
        spec.pool,
        spec.dtype,
        scores=class_scores(classes) if classes else None,
        errors=spec.run_errors,
    )


def wrap_module(module: nn.Module) -> NetworkModel:
    """Make the model of a bare module, which takes batches as they are and stays where it is."""
    return NetworkModel(ModelInfo(type(module).__name__), BatchCaller(module, find_device(module)))


def _choose_device(wanted: str) -> torch.device:
    if wanted in ("auto", "cuda"):
        return choose_device(wanted)
    return find_device(nn.Module(), wanted)


def _split_by_size(batch: Batch) -> list[Batch]:
    """Cut a batch into runs of images of one size, since convolutions mix padding in."""
    runs = groupby(batch.inputs, lambda image: getattr(image, "size", None))
    ends = np.cumsum([len(list(run)) for _, run in runs]).tolist()
    spans = zip([0, *ends], ends, strict=False)
    return [Batch(batch.inputs[start:end], batch.rows[start:end]) for start, end in spans]
