"""Which layers of several loaded models are compared."""

from collections.abc import Sequence

from repdiff.errors import InputError, suggest
from repdiff.extraction.names import LAYOUTS, OUTPUT, PENULTIMATE
from repdiff.extraction.outline import Outline
from repdiff.models.model import ModelInfo


def choose_layers(
    models: Sequence[ModelInfo], patterns: str | Sequence[str] | None = None
) -> list[list[str]]:
    """List each model's layers that the patterns name, or else its blocks and `output`.

    They come in the order in which they run.
    """
    outlines = [model.outline or Outline.of_layers(model.default_layers) for model in models]
    if patterns is None:
        return [[*layers, OUTPUT] for layers in _default_layers(models, outlines)]
    patterns = [patterns] if isinstance(patterns, str) else patterns
    for pattern in patterns:
        if not any(outline.match(pattern) for outline in outlines):
            known = {name: None for outline in outlines for name in outline.blocks}
            remedy = suggest(pattern, [*known, PENULTIMATE, OUTPUT])
            none = "no" if len(models) > 2 else "neither"
            raise InputError(f"layers: {none} model has a layer {pattern!r}. {remedy}")
    chosen = []
    for model, outline in zip(models, outlines, strict=True):
        layers = [name for pattern in patterns for name in outline.match(pattern)]
        if not layers:
            raise InputError(
                f"layers: {model.name} has none of them. Add some of its own, such as "
                f"{', '.join([*outline.blocks[-2:], OUTPUT])}."
            )
        chosen.append(outline.sort(layers))
    return chosen


def layers_to_read(model: ModelInfo, layers: Sequence[str]) -> dict[str, str]:
    """Map each compared layer to the one that `forward` is asked for.

    In a comparison, `output` means the model's final layer, which is read in any case. A layout
    that is given for it, as in `output:nhwc`, also holds there.
    """
    laid_out = [name for name in layers if name in (f"{model.final_layer}:{x}" for x in LAYOUTS)]
    return {name: name for name in layers} | {OUTPUT: next(iter(laid_out), model.final_layer)}


def _default_layers(models: Sequence[ModelInfo], outlines: Sequence[Outline]) -> list[list[str]]:
    """A model that is built like the first gets the first one's blocks, so that they pair up."""
    first = outlines[0]
    blocks = [name for name in first.blocks if first.ran[name] in models[0].default_layers]
    return [
        [str(outline.ran[name]) for name in blocks]
        if outline.has_blocks_of(first)
        else list(model.default_layers)
        for model, outline in zip(models, outlines, strict=True)
    ]
