"""Where two models part."""

from repdiff.comparison.layers import SIMILARITY
from repdiff.comparison.result import Comparison
from repdiff.extraction.names import OUTPUT


def describe_drift(found: Comparison) -> str:
    pairs, first = found.layers[found.layers["measure"] == SIMILARITY], found.first_drift
    if not found.layers_paired:
        old, new = pairs["layer_old"].nunique(), pairs["layer_new"].nunique()
        if min(old, new) == 1:
            side = "new" if new == 1 else "old"
            return f"Only one layer of the {side} model was read, so no drift is traced."
        return (
            f"The models differ in depth ({old} and {new} layers), so none is the first to drift."
        )
    names = pairs["layer_old"].tolist()
    if names == [OUTPUT]:
        return f"The outputs differ by {'no more' if first is None else 'more'} than rounding."
    if first is None:
        return f"None of the {len(names)} layers differs by more than rounding."
    return f"The drift begins at {first}, layer {names.index(first) + 1} of {len(names)}."
