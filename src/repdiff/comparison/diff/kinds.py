"""Choose the kind of output by which two models are compared, and say what that leaves out."""

from collections.abc import Collection, Iterable, Iterator

from repdiff.errors import InputError
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.kind import Note, OutputKind
from repdiff.outputs.registry import KINDS
from repdiff.readers.source import format_names

_WITHOUT_HEAD = {
    ModelHead.CLASSES: "no classes to choose among",
    ModelHead.POSITIONS: "no classes for each token or pixel",
    ModelHead.VALUES: "no head for real values",
    ModelHead.NEXT_TOKEN: "no head for the next token",
}


def choose_kind(asked: str | None, models: Collection[ModelInfo]) -> type[OutputKind]:
    """Take the kind that was asked for, or else the one that the models declare.

    A model that declares none is taken to be like the other.
    """
    declared = {model.kind for model in models if model.kind}
    if asked is None and len(declared) > 1:
        kinds = " and ".join(f"{model.name} is of the kind {model.kind}" for model in models)
        shared = [name for name in KINDS if all(_can_read(name, model) for model in models)]
        choices = " or ".join(f'kind="{name}"' for name in shared)
        raise InputError(f"{kinds}. Say how to compare them, with {choices}.")
    if asked is None and not declared:
        raise InputError(
            'Saved outputs and plain modules do not say what they are. Pass kind="classifier" '
            'for scores of classes, "multilabel" for scores of independent labels, "tagging" for '
            'scores at each token or pixel, "regression" for real values, "language" for logits of '
            'the next token, or "embedding" for features.'
        )
    for model in models if asked is None else ():
        if model.has_decoder and model.head is ModelHead.NONE:
            raise InputError(
                f"{model.name} has a decoder, but no head by which to compare that. Save it with "
                'one, as a class ForConditionalGeneration, or pass kind="embedding" to compare its '
                "encoder alone."
            )
    name = asked or declared.pop()
    for model in (model for model in models if not _can_read(name, model)):
        raise InputError(
            f"{model.name} has {_WITHOUT_HEAD[KINDS[name].head]}, since it is of the kind "
            f'{model.kind}. Pass kind="{model.kind}".'
        )
    return KINDS[name]


def note_what_is_left_out(kind: type[OutputKind], models: Iterable[ModelInfo]) -> Iterator[Note]:
    """Name each head and each output of the loaded models in which a change would not show."""
    for model in models:
        has = {"decoder": model.has_decoder, "head": model.head not in (None, ModelHead.NONE)}
        if kind.head is ModelHead.NONE and (parts := [part for part in has if has[part]]):
            yield Note("head_left_out", (" with the ".join(parts), model.name))
        if model.outputs_left_out:
            compared, others = map(format_names, (model.outputs, model.outputs_left_out))
            yield Note("outputs_left_out", (compared, model.name, others))
        if model.weights_left_out:
            yield Note("weights_left_out", (model.name, format_names(model.weights_left_out)))


def _can_read(name: str, model: ModelInfo) -> bool:
    """A softmax over independent labels would hide most of their changes."""
    kind = KINDS[name]
    if model.kind in (None, name) or kind.head is ModelHead.NONE:
        return True
    if model.every_output or (name, model.kind) == ("classifier", "multilabel"):
        return False
    return KINDS[model.kind].head in (kind.head, *kind.heads_read)
