"""Where two models part, and which layer adds most to that."""

from collections.abc import Iterator

from repdiff.comparison.layers import SIMILARITY
from repdiff.comparison.result import Comparison
from repdiff.extraction.names import OUTPUT
from repdiff.report.numbers import format_percent


def describe_drift(found: Comparison) -> Iterator[str]:
    pairs = found.layers[found.layers["measure"] == SIMILARITY]
    if pairs.empty:
        return
    if not found.layers_paired:
        yield _describe_depths(pairs["layer_old"].nunique(), pairs["layer_new"].nunique())
        return
    names = pairs["layer_old"].tolist()
    yield _describe_first(names, found.first_drift)
    if found.worst_layer and len(names) > 1:
        layer, before, after = found.worst_layer
        yield (
            f"Most error is added by {layer}, where the relative change rises from "
            f"{format_percent(before)} to {format_percent(after)}."
        )
        in_encoder = "encoder" in str(found.first_drift).split(".")
        if "diverged" in found.summary.index and in_encoder and "decoder" in layer.split("."):
            yield "That layer reads the encoder's output, so it may only amplify the change there."
    if count := len(found.layers_averaged):
        where = "" if count == len(names) else f" at {count} of {len(names)} layers"
        yield (
            f"The models' tokenizers or grids differ, so positions are averaged{where}, and not "
            "compared one by one."
        )


def _describe_depths(old: int, new: int) -> str:
    if min(old, new) == 1:
        side = "new" if new == 1 else "old"
        return f"Only one layer of the {side} model was read, so no drift is traced."
    return f"The models differ in depth ({old} and {new} layers), so none is the first to drift."


def _describe_first(names: list[str], first: str | None) -> str:
    if names == [OUTPUT]:
        return f"The outputs differ by {'no more' if first is None else 'more'} than rounding."
    if first is None:
        return f"None of the {len(names)} layers differs by more than rounding."
    # What lies between two layers that are read, such as an activation, shows in the later one.
    place = f"layer {names.index(first) + 1} of {len(names)}"
    return f"The drift begins at {first}, {place}, or just before it."
