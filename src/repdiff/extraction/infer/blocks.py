"""Finding a model's blocks: the few layers that a person would name to say where something is."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from torch import nn

from repdiff.extraction.extractor import Extractor
from repdiff.extraction.names import is_callable
from repdiff.extraction.outline import Outline

_LISTS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def outline_model(extractor: Extractor, inputs: Any, leave_out: str | None = None) -> Outline:
    """Run a few of the inputs, and note which modules ran, but for those named `leave_out`."""
    root = extractor.model if extractor.declared.root is None else extractor.declared.root
    names = {module: name for name, module in root.named_modules() if name}
    calls = extractor.survey(inputs)
    ran = {
        names[tap.target]: names[tap.target] + "@1" * (tap.name != tap.module) if how else None
        for tap, _, how in calls
        if tap.call == 1 and tap.target in names and leave_out not in names[tap.target].split(".")
    }
    shape = calls[-1][1]
    found = set(_BlockFinder(ran).within("", root))
    return Outline(
        {name: is_callable(x) for name, x in root.named_modules(remove_duplicate=False)},
        ran,
        [name for name, layer in ran.items() if layer and name in found],
        shape,
        {names.get(tap.target, "") for tap, own, _ in calls if own == shape},
        getattr(root, "base_model_prefix", ""),
    )


@dataclass(frozen=True)
class _BlockFinder:
    """Blocks are modules with weights: the members of each stack, and what stands beside stacks."""

    ran: Mapping[str, str | None]

    def within(self, prefix: str, module: nn.Module) -> Iterator[str]:
        children = self._children(prefix, module)
        kinds = Counter(map(type, children.values()))
        member = bool(prefix) and isinstance(module, _LISTS)
        for name, child in children.items():
            if isinstance(child, _LISTS):
                opened = self._is_stack(name, child)
            else:
                opened = not member and kinds[type(child)] == 1 and self._holds_stack(name, child)
            if opened or not self.ran.get(name):
                yield from self.within(f"{name}.", child)
            else:
                yield name

    def _children(self, prefix: str, module: nn.Module) -> dict[str, nn.Module]:
        """Those with weights that ran, or of which a part did."""
        named = ((prefix + name, child) for name, child in module.named_children())
        return {
            name: child
            for name, child in named
            if next(chain(child.parameters(), child.buffers(), child.children()), None) is not None
            and (name in self.ran or self._children(f"{name}.", child))
        }

    def _is_stack(self, name: str, module: nn.Module) -> bool:
        """A convolution with its norm and activation is one block. A list of those is a stack."""
        if not isinstance(module, nn.Sequential):
            return isinstance(module, _LISTS)
        members = self._children(f"{name}.", module)
        nested = [each for key, each in members.items() if self._children(f"{key}.", each)]
        repeats = max(Counter(map(type, members.values())).values(), default=0)
        return len(nested) >= min(2, max(1, len(members))) or repeats > 2

    def _holds_stack(self, name: str, module: nn.Module) -> bool:
        children = self._children(f"{name}.", module).items()
        return any(self._is_stack(*child) or self._holds_stack(*child) for child in children)
