"""Finding a model's blocks: the few layers that a person would name to say where something is."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from torch import nn

from repdiff.extraction.hooks import ModuleTable
from repdiff.extraction.infer.survey import SurveyedLayer
from repdiff.extraction.outline import Outline

_LISTS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def outline_network(
    network: Any, root: Any, survey: Sequence[SurveyedLayer], leave_out: str | None = None
) -> Outline:
    """Outline the modules of `root` by a survey of the whole network.

    A module that is called `leave_out` does not count as having run, and nor do its parts.
    """
    shape = survey[-1].shape
    if not isinstance(root, nn.Module):
        return Outline({"": True}, {}, [], shape)
    paths = {module: path for path, module in root.named_modules() if path}
    ran: dict[str, str | None] = {}
    heads, shapes = set(), {}
    for layer, own_shape, description in survey:
        path = paths.get(network.get_submodule(layer.module))
        if path is None or leave_out in path.split("."):
            continue
        # A decoder's classifier scores every token, and returns the scores of the last one.
        scores_tokens = layer == survey[-2].layer and (own_shape or ())[1:] == shape
        if own_shape == shape or (
            scores_tokens and isinstance(root.get_submodule(path), nn.Linear)
        ):
            heads.add(path)
        if layer.call == 1:
            name = path if layer.name == layer.module else f"{path}@1"
            ran[path] = name if description else None
            shapes[path] = own_shape or ()
    found = set(_BlockFinder(ran).within("", root))
    blocks = [path for path, name in ran.items() if name and path in found]
    base = getattr(root, "base_model_prefix", "")
    return Outline(ModuleTable.of(root, root).paths, ran, blocks, shape, heads, base, shapes)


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
                # T5's encoder and decoder are of one class, and no members of a stack.
                alone = kinds[type(child)] == 1 or name.endswith(("encoder", "decoder"))
                opened = not member and alone and self._holds_stack(name, child)
            if opened or not self.ran.get(name):
                yield from self.within(f"{name}.", child)
            else:
                yield name

    def _children(self, prefix: str, module: nn.Module) -> dict[str, nn.Module]:
        """List the children with weights that ran, or of which a part did."""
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
