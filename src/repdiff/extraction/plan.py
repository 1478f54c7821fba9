"""How a network's layers are read: what its adapter declares, and the plan that results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from repdiff.extraction.layouts import TensorLayout
from repdiff.extraction.names import LayerRef
from repdiff.extraction.parts import Key
from repdiff.extraction.pooling import Pool


@dataclass(frozen=True)
class Declaration:
    """What an adapter knows of its network. Only what it leaves out is inferred.

    Attributes:
        root: the part from which layers are named, if they are not named from the whole network.
        whole_output: `output` is the whole network's result, and not that of `root`.
        head: the module whose input is `penultimate`.
        layouts: by a pattern of layers' names, one of `names.LAYOUTS`. It holds for those of them
            that have as many axes as it has letters.
        masks: the keys of a batch's padding masks, with 1 for real positions. There may be none.
        fixed_padding: the network was trained on inputs of one length, and must see their padding.
    """

    root: Any = None
    whole_output: bool = False
    head: str | None = None
    layouts: Mapping[str, str] = field(default_factory=dict)
    masks: Sequence[str] | None = None
    fixed_padding: bool = False


@dataclass(frozen=True)
class LayerMask:
    """The mask of a layer's padding. A `strided` layer keeps every k-th of its positions."""

    key: Key
    strided: bool = False


@dataclass(frozen=True)
class LayerPlan:
    """How one layer becomes rows.

    Attributes:
        layer: which module, which of its calls, and which tensor.
        registers: the places of tokens that describe no part of the input, and are not pooled.
        description: all of this in words, for the store's attribute `taken`.
    """

    layer: LayerRef
    layout: TensorLayout
    pool: Pool
    mask: LayerMask | None = None
    registers: Sequence[int] = ()
    description: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ExtractionPlan:
    """The layers, and how a batch is split into forward passes.

    Attributes:
        trimmed: the masks whose padding the network cannot ignore. That padding is cut off, so
            only samples of one size share a pass.
        one_by_one: each sample has a pass of its own, since the network pads them out of sight.
    """

    layers: Sequence[LayerPlan]
    trimmed: Sequence[Key] = ()
    one_by_one: bool = False

    @property
    def row_per_position(self) -> bool:
        """Whether a row is a token or a pixel, and not a sample."""
        return any(each.pool == "positions" for each in self.layers)
