"""Load the models of a diff for one kind of output, and batch the samples as they need them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from repdiff.comparison.diff.request import DiffRequest
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import are_texts
from repdiff.models.comparing import Adapt, load_models
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.spec import ResolvedModel
from repdiff.outputs.kind import Note, OutputKind
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset

_TEXTS_AT_ONCE, _OTHERS_AT_ONCE = 32, 64
_SEARCHED_FOR_SHORTEST = 64


@dataclass(frozen=True)
class LoadedModels:
    """Models by side, ready for the `batches`, and the kind of output by which they compare.

    Attributes:
        infos: what each model declares, with the preprocessing that its inputs really get.
        rows: how many rows the batches have, if a sample can have several.
    """

    kind: type[OutputKind]
    models: Mapping[str, Model]
    infos: Mapping[str, ModelInfo]
    batches: Callable[[], Iterator[Batch]]
    notes: tuple[Note, ...]
    rows: int | None = None


def example_inputs(data: Dataset | BatchStream) -> Any:
    """Return a few inputs to try the models on. Of texts, the shortest takes the least time."""
    first = data.first_inputs()
    if not are_texts(first):
        return first
    if isinstance(data, Dataset):
        first = data.inputs(range(min(_SEARCHED_FOR_SHORTEST, data.count)))
    return [min(first, key=lambda text: len(str(text)))] * 3


def load_for_kind(
    resolved: Mapping[str, ResolvedModel],
    kind: type[OutputKind],
    data: Dataset | BatchStream,
    request: DiffRequest,
    adapt: Adapt | None = None,
) -> LoadedModels:
    """Load the models with the head of this kind, and try them on a few samples."""
    example = example_inputs(data)
    loaded, borrowings = load_models(
        list(resolved.values()), kind.head, example, request.device, adapt
    )
    models = dict(zip(resolved, loaded, strict=True))
    if isinstance(data, Dataset):
        usual = _TEXTS_AT_ONCE if are_texts(example) else _OTHERS_AT_ONCE
        batches = partial(data.batches, min(model.info.best_batch or usual for model in loaded))
    else:
        second_is_input = any(model.info.required_inputs > 1 for model in loaded)
        batches = partial(data.batches, second_is_input=second_is_input)
    notes = tuple(_note_borrowings([model.info for model in loaded], borrowings, kind.head))
    infos = {side: model.info for side, model in models.items()}
    return LoadedModels(kind, models, infos, batches, notes)


def _note_borrowings(
    models: Sequence[ModelInfo], borrowings: Sequence[tuple[str, str]], head: ModelHead
) -> Iterator[Note]:
    parts = {model.name: " and ".join(model.borrowed) for model in models}
    for borrower, lender in borrowings:
        yield Note("borrowed_preprocessing", (borrower, lender, parts[borrower]))
    named = [model.name for model in models if model.classes]
    for model in models if named and head in (ModelHead.CLASSES, ModelHead.POSITIONS) else ():
        if not (model.classes or model.predicted):
            yield Note("borrowed_classes", (model.name, named[0]))
