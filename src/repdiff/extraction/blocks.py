"""The blocks of a model: the few layers that a person would name to say where something is."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.names import OUTPUT, PENULTIMATE, resolve_taps
from repdiff.extraction.reading import TorchExtractor

_LISTS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


@dataclass(frozen=True)
class Outline:
    """What a model did with some inputs. Modules are named from its `part`.

    Attributes:
        ran: each module that ran, in the order in which they ended, with the name of its layer.
            That is None if it gives nothing that can be pooled.
        shape: of the model's result for one sample.
        heads: the modules that give a tensor of that shape.
    """

    part: nn.Module
    ran: dict[str, str | None]
    shape: tuple[int, ...] | None
    heads: Collection[str]

    @classmethod
    def of(cls, encoder: TorchExtractor, inputs: Any) -> "Outline":
        part = encoder.model if encoder.part is None else encoder.part
        names = {module: name for name, module in part.named_modules() if name}
        with encoder.guard():
            calls = encoder.survey(inputs)
        ran = {
            names[tap.target]: names[tap.target] + "@1" * (tap.name != tap.module) if how else None
            for tap, _, how in calls
            if tap.call == 1 and tap.target in names
        }
        shape = calls[-1][1]
        return cls(
            part, ran, shape, {names.get(tap.target, "") for tap, own, _ in calls if own == shape}
        )

    @property
    def blocks(self) -> list[str]:
        """Modules with weights: the members of each stack, and what stands beside the stacks."""
        found = set(self._within("", self.part))
        return [name for name, layer in self.ran.items() if layer and name in found]

    def up_to(self, final: str) -> list[str]:
        """The blocks that lead to this layer: the output, `penultimate` or a submodule."""
        blocks = self.blocks
        if final == PENULTIMATE:
            return blocks[:-1] if blocks and blocks[-1] in self.heads else blocks
        return [name for name in blocks if final == OUTPUT or name.startswith(f"{final}.")]

    def is_like(self, other: "Outline") -> bool:
        """Whether it has the other's blocks, though some may be quantised, fused or adapted."""
        theirs = other.blocks
        inside = tuple(f"{name}." for name in theirs)
        more = [n for n in self.blocks if n not in other.ran and not n.startswith(inside)]
        return not more and all(map(self.ran.get, theirs))

    def layers(self, pattern: str) -> list[str]:
        """Those that it names here. A transformer's may be named with or without its base model."""
        prefix = f"{getattr(self.part, 'base_model_prefix', '')}."
        for name in (pattern, pattern.removeprefix(prefix), prefix + pattern):
            try:
                return [
                    tap.name for tap in resolve_taps(self.part, [name], lambda: None, self.part)
                ]
            except InputError:
                continue
        return []

    def in_order(self, layers: Collection[str]) -> list[str]:
        """As they run. Those that stand for the model's result come last."""
        places = {name: at for at, name in enumerate(self.ran)}
        taps = resolve_taps(self.part, list(layers), lambda: None, self.part) if layers else []
        return [tap.name for tap in sorted(taps, key=lambda t: places.get(t.module, len(places)))]

    def _within(self, prefix: str, module: nn.Module) -> Iterator[str]:
        children = self._children(prefix, module)
        kinds = Counter(map(type, children.values()))
        member = bool(prefix) and isinstance(module, _LISTS)
        for name, child in children.items():
            if isinstance(child, _LISTS):
                opened = self._is_stack(name, child)
            else:
                opened = not member and kinds[type(child)] == 1 and self._holds_stack(name, child)
            if opened or not self.ran.get(name):
                yield from self._within(f"{name}.", child)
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
