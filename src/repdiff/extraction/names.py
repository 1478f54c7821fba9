"""What the name of a layer means: which module, which of its calls, and which tensor."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from repdiff.errors import InputError

OUTPUT = "output"
PENULTIMATE = "penultimate"
# The flags that fix a layout, with the axis of the samples and that of the features in it.
LAYOUTS = {"ntd": (0, 2), "tnd": (1, 2), "ncl": (0, 1), "nchw": (0, 1), "nhwc": (0, 3)}
_NAME = re.compile(
    r"(?P<module>.*?)(@(?P<call>[1-9]\d*))?(\[(?P<item>[^\]]+)\])?"
    rf"(?P<flags>(:(input|{'|'.join(LAYOUTS)}))*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class LayerRef:
    """The layer `name`, which is written `module@call[item]:flag`.

    Attributes:
        module: the module's path, which is empty for the root. None stands for `output`.
        call: which of the module's calls in one forward pass, counted from 1.
        item: the key or position within what the module gives.
        flags: "input" for what the module receives, and any of `LAYOUTS`.
    """

    name: str
    module: str | None
    call: int | None = None
    item: str | None = None
    flags: frozenset[str] = frozenset()


def resolve_layers(
    names: Sequence[str],
    modules: Mapping[str, bool],
    find_head: Callable[[], str | None] = lambda: None,
) -> list[LayerRef]:
    """List the layers that names and patterns stand for, in that order.

    Args:
        modules: the path of each module, and whether a star can stand for it.
        find_head: names the model's last layer, or gives None for a backbone without one.
    """
    layers = {layer.name: layer for name in names for layer in _match(name, modules, find_head)}
    if not layers:
        raise InputError("No layer was named. repdiff.list_layers(model) lists them.")
    return list(layers.values())


def _match(
    name: str, modules: Mapping[str, bool], find_head: Callable[[], str | None]
) -> Iterator[LayerRef]:
    if not isinstance(name, str) or not name or not (parts := _NAME.fullmatch(name)):
        raise InputError(f"{name!r} is not a layer's name. repdiff.list_layers(model) lists them.")
    module, call = parts["module"], parts["call"]
    flags = frozenset(parts["flags"].split(":")[1:])
    layer = LayerRef(name, module, int(call) if call else None, parts["item"], flags)
    if module in modules:
        yield layer
    elif module == OUTPUT:
        yield replace(layer, module=None)
    elif module == PENULTIMATE:
        if (head := find_head()) is None:
            yield replace(layer, module="")
        else:
            yield replace(layer, module=head, flags=flags | {"input"})
    elif paths := [path for path, starred in modules.items() if starred and _fits(path, module)]:
        yield from (replace(layer, name=path + name[len(module) :], module=path) for path in paths)
    else:
        known = [*filter(None, modules), OUTPUT, PENULTIMATE]
        nearest = ", ".join(map(repr, get_close_matches(module, known, n=5, cutoff=0)))
        raise InputError(
            f"The model has no layer {module!r}. The nearest names are {nearest}; "
            "repdiff.list_layers(model) lists them all."
        )


def _fits(path: str, pattern: str) -> bool:
    """A star never spans a dot, so that `blocks.*` means the blocks and not all their parts."""
    return bool(path) and path.count(".") == pattern.count(".") and fnmatchcase(path, pattern)
