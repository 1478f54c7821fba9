"""Load the models of a diff for one kind of output, and batch the samples as they need them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from repdiff.comparison.diff.declarations import note_untested, refuse_different_rates
from repdiff.comparison.diff.padding import refuse_one_sided_padding
from repdiff.comparison.diff.request import DiffRequest
from repdiff.errors import InputError
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import are_texts
from repdiff.models.comparing import Adapt, load_models, use_for
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.spec import ModelSpec, ResolvedModel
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
    use = use_for(kind.head, example, request.device)
    refuse_different_rates(list(resolved.values()), use, example)
    loaded, borrowings = load_models(
        list(resolved.values()), kind.head, example, request.device, adapt
    )
    if kind.head is not ModelHead.NEXT_TOKEN:
        refuse_one_sided_padding(loaded, data)
    models = dict(zip(resolved, loaded, strict=True))
    if isinstance(data, Dataset):
        usual = _TEXTS_AT_ONCE if are_texts(example) else _OTHERS_AT_ONCE
        batches = partial(data.batches, min(model.info.best_batch or usual for model in loaded))
    else:
        second_is_input = any(model.info.required_inputs > 1 for model in loaded)
        batches = partial(data.batches, second_is_input=second_is_input)
    notes = tuple(_note_borrowings([model.info for model in loaded], borrowings, kind.head))
    infos = {side: model.info for side, model in models.items()}
    _refuse_unused_pixels([model.spec for model in resolved.values()], list(infos.values()))
    notes += tuple(_note_pixels(infos.values()))
    if kind.head is ModelHead.VALUES:
        notes += tuple(_note_activation([x.info for x in resolved.values()], infos.values()))
    notes += tuple(
        Note("averaged", (x.name,)) for x in infos.values() if _is_averaged(x, kind.head)
    )
    notes += tuple(note_untested(list(resolved.values()), use, example))
    return LoadedModels(kind, models, infos, batches, notes)


def _refuse_unused_pixels(specs: Sequence[ModelSpec], models: Sequence[ModelInfo]) -> None:
    asked = [
        (x.pixels or x.default_pixels, info.pixels) for x, info in zip(specs, models, strict=True)
    ]
    if any(wanted for wanted, _ in asked) and not any(x and x == got for x, got in asked):
        raise InputError(
            "pixels= applies to images, for a model that has no transform and declares no range. "
            'Remove it, or name the model by its place, as in pixels="auto,0-255" for the new one.'
        )


def _is_averaged(model: ModelInfo, head: ModelHead) -> bool:
    """Check for an export or a plain module that gives tokens or pixels, and has no pooling."""
    return head is ModelHead.NONE and bool(model.outputs) and len(model.output_shape or ()) > 1


def _note_pixels(models: Collection[ModelInfo]) -> Iterator[Note]:
    """Say what the models were fed, where no preprocessing of theirs tells."""
    for pixels in dict.fromkeys(model.pixels for model in models if model.pixels):
        names = " and ".join(model.name for model in models if model.pixels == pixels)
        yield Note("plain_pixels", (names, str(pixels)))


def _note_activation(
    declared: Sequence[ModelInfo], loaded: Collection[ModelInfo]
) -> Iterator[Note]:
    """Say whose scores went through an activation, if only one of two models declares it."""
    owners = [model for model in declared if model.activation is not None]
    if len(owners) == 1 < len(declared):
        names = " and ".join(model.name for model in loaded if model.activation is not None)
        if (activation := type(owners[0].activation).__name__) != "Identity":
            yield Note("activation", (names, owners[0].name, activation))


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
