"""A model's layers and blocks, as plain data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from repdiff.errors import InputError
from repdiff.extraction.names import OUTPUT, PENULTIMATE, LayerRef, resolve_layers


@dataclass(frozen=True)
class Outline:
    """What a model did with some inputs.

    Attributes:
        modules: the name of each module, and whether a star in a pattern can stand for it.
        ran: each module that ran, in the order in which they ended, with the name of its layer.
            That is None if it gives nothing that can be pooled.
        blocks: the few modules that a person would name to say where something is, in that order.
        shape: that of the model's result for one sample.
        heads: the modules that give a tensor of that shape, or at the end one for each token.
        base: the submodule that a transformer's layers may be named with or without.
        shapes: that of the result of each module that ran, for one sample.
    """

    modules: Mapping[str, bool]
    ran: Mapping[str, str | None]
    blocks: Sequence[str]
    shape: tuple[int, ...] | None = None
    heads: Collection[str] = ()
    base: str = ""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def of_layers(cls, layers: Sequence[str]) -> "Outline":
        """Outline a model that has these layers, in this order, and no others."""
        return cls(dict.fromkeys(["", *layers], True), {name: name for name in layers}, layers)

    def blocks_before(self, final: str) -> list[str]:
        """List the blocks that lead to `output`, to `penultimate`, or to a submodule's output."""
        blocks = list(self.blocks)
        if final == PENULTIMATE:
            return blocks[:-1] if blocks and blocks[-1] in self.heads else blocks
        return [name for name in blocks if final == OUTPUT or name.startswith(f"{final}.")]

    def has_blocks_of(self, other: "Outline") -> bool:
        """Check for the other's blocks and no more, though some may be quantised or adapted."""
        inside = tuple(f"{name}." for name in other.blocks)
        more = [n for n in self.blocks if n not in other.ran and not n.startswith(inside)]
        return not more and all(map(self.ran.get, other.blocks))

    def match(self, pattern: str) -> list[str]:
        """List the layers that a name or a pattern stands for here, which may be none."""
        prefix = f"{self.base}."
        for name in (pattern, pattern.removeprefix(prefix), prefix + pattern):
            try:
                return [layer.name for layer in self._resolve([name])]
            except InputError:
                continue
        return []

    def sort(self, layers: Sequence[str]) -> list[str]:
        """Order layers as they run. Those that stand for the model's result come last."""
        places = {name: at for at, name in enumerate(self.ran)}
        ordered = sorted(
            self._resolve(layers), key=lambda x: places.get(x.module or "", len(places))
        )
        return [layer.name for layer in ordered]

    def _resolve(self, names: Sequence[str]) -> list[LayerRef]:
        return resolve_layers(names, self.modules)
