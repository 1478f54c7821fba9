"""The interface of every model, and the one function that runs a model over batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from repdiff.extraction.names import OUTPUT
from repdiff.extraction.outline import Outline
from repdiff.extraction.texts import are_texts
from repdiff.models.pixel_ranges import PixelRange
from repdiff.samples.batch import Batch
from repdiff.store.blocks import Block, join_blocks

if TYPE_CHECKING:
    from repdiff.extraction.executor import PositionObserver

# How many batches of texts are sorted together, and so how many blocks are held at once.
_SORTED_BATCHES = 128


class ModelHead(Enum):
    """What a model computes on top of its features.

    `CLASSES` is a row of scores for each sample, `POSITIONS` such a row for each of its tokens or
    pixels, and `VALUES` real numbers in any shape.
    """

    NONE = auto()
    CLASSES = auto()
    POSITIONS = auto()
    VALUES = auto()
    NEXT_TOKEN = auto()


@dataclass(frozen=True)
class Preprocessing:
    """How samples become a model's input.

    Attributes:
        prepare: turns a batch's images, texts or arrays into what the model takes.
        tokenizer: the tokenizer that `prepare` uses, which cuts texts to `max_tokens`.
        masks: the keys of the padding masks in what `prepare` gives. None leaves them to be found.
        fixed_padding: the model was trained on inputs of one length, and must see their padding.
        split_by_size: only images of one size may share a forward pass.
        sentence_model: the SentenceTransformer that tokenizes and pools, if the model is one.
    """

    prepare: Callable[[Any], Any]
    tokenizer: Any = None
    max_tokens: int | None = None
    masks: Sequence[str] | None = None
    fixed_padding: bool = False
    split_by_size: bool = False
    sentence_model: Any = None


@dataclass(frozen=True)
class ModelInfo:
    """What a model declares. The fields from `preprocessing` on are set once it is loaded.

    Attributes:
        name: what messages call it.
        kind: the name of its kind of output, such as "classifier". None if it does not say.
        head: the head that it has. None if it does not say.
        classes: the names of its outputs, if it has any.
        tags_with_tokens: its classes are the tokens of its vocabulary.
        unscored_label: a label that it declares to stand for none, beside −100.
        has_decoder: it has a decoder with an input of its own, which its features do not pass.
        every_output: all that its heads give counts, as a detector's classes and boxes do.
        activation: what its library applies to its scores, as a CrossEncoder's does.
        scores: "logits" or "probabilities", if the model or the user says which it gives.
        scores_by_name: only the name of an output says so, which the user may overrule.
        classes_listed: the user listed the columns of its saved outputs in an order.
        predicted: the classes of a model that gives only its decisions, or the distinct values of
            saved outputs that may be such.
        columns: the columns of a table that it takes by name, in its order.
        read_vocabulary: gives the id of each token of its own tokenizer, or None if it has none.
            It is a function because loading a tokenizer takes time.
        preprocessing: its own or what it has borrowed. None while it has neither.
        borrowed: what it has from another model, such as "tokenizer" and "pooling".
        pixels: what it gets of images, unless a transform normalises them.
        required_inputs: how many arguments it must be called with.
        output_shape: the shape of its result for one sample, or a tagger's for one position.
        outputs, outputs_left_out: if it has several outputs, those that are compared and the rest.
        weights_left_out: those in its files that the class which runs it does not have.
        final_layer: the layer that holds its class scores, or else its embedding.
        default_layers: the blocks that lead to `final_layer`, in order.
        outline: all its layers, if it has more than the default ones.
        sort_texts: texts may be regrouped by length. That would change rows that keep their tokens.
        largest_batch: the most samples that `forward` should be given at once.
        best_batch: how many it should be given, if the usual batch is too small or too large.
    """

    name: str
    kind: str | None = None
    head: ModelHead | None = None
    classes: Sequence[str] | None = None
    tags_with_tokens: bool = False
    unscored_label: int | None = None
    has_decoder: bool = False
    every_output: bool = False
    activation: Callable[[Any], Any] | None = None
    scores: str | None = None
    scores_by_name: bool = False
    classes_listed: bool = False
    predicted: Sequence[Any] | None = None
    columns: Sequence[str] = ()
    read_vocabulary: Callable[[], Mapping[str, int] | None] = lambda: None
    preprocessing: Preprocessing | None = None
    borrowed: Sequence[str] = ()
    pixels: PixelRange | None = None
    required_inputs: int = 1
    output_shape: tuple[int, ...] | None = None
    outputs: Sequence[str] = ()
    outputs_left_out: Sequence[str] = ()
    weights_left_out: Sequence[str] = ()
    final_layer: str = OUTPUT
    default_layers: Sequence[str] = ()
    outline: Outline | None = None
    sort_texts: bool = True
    largest_batch: int | None = None
    best_batch: int | None = None

    @property
    def has_row(self) -> bool:
        """Whether it declares a head that gives one row of scores for each sample."""
        return self.head in (ModelHead.CLASSES, ModelHead.VALUES) and not self.every_output


class Model(Protocol):
    """Anything that gives features for samples: a network, a function or a file."""

    @property
    def info(self) -> ModelInfo: ...

    def evaluating(self) -> AbstractContextManager[None]:
        """Hold the mode, device and precision in which it runs, and restore it afterwards.

        The context may be nested. Models that run in step may share modules, so enter all their
        contexts before reading from any, and leave them in the opposite order.
        """

    def forward(self, batch: Batch, layers: Sequence[str] = ()) -> Block:
        """Compute a row of each layer for each sample.

        A model that was loaded with a head also puts its own scores into the block's `outputs`.
        """


@runtime_checkable
class ShowsPositions(Protocol):
    """A model that pools its layers, and can show their tokens or pixels before it does."""

    def observed_by(self, observer: "PositionObserver") -> Model:
        """Return the same model, whose forward passes the observer sees."""


@dataclass(frozen=True)
class FunctionModel:
    """A function of a batch's inputs. Its result is the only layer, by whatever name."""

    function: Callable[[Any], np.ndarray]
    info: ModelInfo = ModelInfo("the function")

    def evaluating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, batch: Batch, layers: Sequence[str] = ()) -> Block:
        (layer,) = layers
        return Block(batch.rows, {layer: self.function(batch.inputs)})


def read_blocks(
    model: Model,
    batches: Iterable[Batch],
    layers: Sequence[str],
    advance: Callable[[int], Any] = lambda samples: None,
) -> Generator[Block]:
    """Yield the layers of all samples in their order, though not always a block for each batch.

    The model is restored when the blocks end or the generator is closed. `advance` is told how
    many more samples have been read. The last bits of a row can depend on the size of its batch.
    """

    def forward(batch: Batch) -> Block:
        block = model.forward(batch, layers)
        advance(len(batch.rows))
        return block

    if size := model.info.largest_batch:
        batches = (part for batch in batches for part in _split_batch(batch, size))
    with model.evaluating():
        if model.info.sort_texts:
            yield from _forward_by_length(forward, iter(batches))
        else:
            yield from map(forward, batches)


def number_batches(parts: Iterable[Any], rows: np.ndarray) -> Iterator[Batch]:
    """Pair consecutive parts of the inputs with their `rows`."""
    for inputs in parts:
        yield Batch(inputs, rows[: len(inputs)])
        rows = rows[len(inputs) :]


def _split_batch(batch: Batch, size: int) -> Iterator[Batch]:
    for start in range(0, len(batch.rows), size):
        part = slice(start, start + size)
        yield Batch(None if batch.inputs is None else batch.inputs[part], batch.rows[part])


def _forward_by_length(
    forward: Callable[[Batch], Block], batches: Iterator[Batch]
) -> Iterator[Block]:
    """Run texts of similar lengths together, which saves padding. Other inputs run as they come."""
    for first in batches:
        if not are_texts(first.inputs):
            yield forward(first)
            continue
        window = [first, *islice(batches, _SORTED_BATCHES - 1)]
        texts = list(chain.from_iterable(batch.inputs for batch in window))
        rows = np.concatenate([batch.rows for batch in window])
        order = np.argsort([len(str(text)) for text in texts], kind="stable")
        size = max(len(batch.rows) for batch in window)
        # The first batch gets one longer text, so that the dry run sees what padding does.
        swapped = [min(size, len(order)) - 1, len(order) // 2]
        order[swapped] = order[swapped[::-1]]
        groups = np.split(order, range(size, len(order), size))
        blocks = [forward(Batch([texts[i] for i in group], rows[group])) for group in groups]
        yield join_blocks(blocks, np.argsort(order))
