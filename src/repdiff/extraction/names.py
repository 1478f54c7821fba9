"""What the name of a layer means: which module, which of its calls, and which tensor."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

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
    """The layer `name`, written `module@call[item]:flag`, of `target`. `call` counts from 1."""

    name: str
    module: str
    target: Any
    call: int | None = None
    item: str | None = None
    flags: frozenset[str] = frozenset()


def resolve_taps(
    model: Any, names: Sequence[str], head: Callable[[], str | None], whole: Any
) -> list[LayerRef]:
    """The layers that `names` stand for, in that order.

    Args:
        head: names the model's last layer, or gives None for a backbone without one.
        whole: the module whose result is `output`.
    """
    modules = (
        model if isinstance(model, dict) else dict(model.named_modules(remove_duplicate=False))
    )
    taps = {tap.name: tap for name in names for tap in _matches(name, modules, head, whole)}
    if not taps:
        raise InputError("No layer was named. repdiff.list_layers(model) lists them.")
    return list(taps.values())


def _matches(
    name: str, modules: dict[str, Any], head: Callable[[], str | None], whole: Any
) -> Iterator[LayerRef]:
    if not isinstance(name, str) or not name or not (parts := _NAME.fullmatch(name)):
        raise InputError(f"{name!r} is not a layer's name. repdiff.list_layers(model) lists them.")
    module, call = parts["module"], parts["call"]
    flags = frozenset(parts["flags"].split(":")[1:])
    tap = LayerRef(name, "", whole, int(call) if call else None, parts["item"], flags)

    def at(key: str) -> LayerRef:
        return replace(tap, module=key, target=modules[key])

    if module in modules:
        yield at(module)
    elif module == OUTPUT:
        yield tap
    elif module == PENULTIMATE:
        yield at("") if (last := head()) is None else replace(at(last), flags=flags | {"input"})
    elif found := [key for key in modules if _fits(key, modules[key], module)]:
        yield from (replace(at(key), name=key + name[len(module) :]) for key in found)
    else:
        known = [*filter(None, modules), OUTPUT, PENULTIMATE]
        nearest = ", ".join(map(repr, get_close_matches(module, known, n=5, cutoff=0)))
        raise InputError(
            f"The model has no layer {module!r}. The nearest names are {nearest}; "
            "repdiff.list_layers(model) lists them all."
        )


def _fits(name: str, module: Any, pattern: str) -> bool:
    """A star never spans a dot, so that `blocks.*` means the blocks and not all their parts."""
    depth_fits = bool(name) and name.count(".") == pattern.count(".")
    return depth_fits and fnmatchcase(name, pattern) and is_callable(module)


def is_callable(module: Any) -> bool:
    if isinstance(module, bool):
        return module
    from torch import nn

    return not isinstance(
        module, nn.ModuleList | nn.ModuleDict | nn.ParameterList | nn.ParameterDict
    )
