"""The inputs that an exported model declares, and the tensors that each of them takes."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError

IDS, MASK, TYPES, POSITIONS = "input_ids", "attention_mask", "token_type_ids", "position_ids"
# What BERT's own code, TensorFlow and people call the parts that a tokenizer gives.
_ALIASES = {
    IDS: ("input_word_ids", "token_ids", "ids", "tokens"),
    MASK: ("input_mask", "input_masks", "attention_masks", "attn_mask", "att_mask", "mask"),
    TYPES: (
        "segment_ids",
        "input_type_ids",
        "type_ids",
        "token_types",
        "seg_ids",
        "segments",
        "types",
    ),
    POSITIONS: ("positions",),
}
_ROLES = {
    name.replace("_", ""): role for role, aliases in _ALIASES.items() for name in (role, *aliases)
}
_DECORATION = re.compile(r"^serving_default_|[:.]\d+$|_")
_CACHE = re.compile(r"past_key_values?\W.*|past_(key_|value_|key_values_)?\d.*")
USE_CACHE = "use_cache_branch"
CACHE_SWITCHES = (USE_CACHE, "num_logits_to_keep")


def role_of(name: str) -> str | None:
    """Give a tokenizer's name for the part that others call so, if it has such a part."""
    return _ROLES.get(_DECORATION.sub("", name.lower()))


@dataclass(frozen=True)
class Port:
    """One input of an export.

    Attributes:
        dtype: None takes whatever it is given.
        shape: each axis's size, or its name if it is free. It is empty if the export does not say.
        optional: the export has a default for it.
    """

    name: str
    dtype: torch.dtype | None = None
    shape: tuple[int | str, ...] = ()
    optional: bool = False
    takes_texts: bool = False

    @property
    def role(self) -> str | None:
        """The name under which a tokenizer gives this input."""
        role = role_of(self.name)
        return None if role != MASK and self.dtype and self.dtype.is_floating_point else role

    @property
    def is_cache(self) -> bool:
        """Whether it holds the keys or values of earlier tokens, or says how they are used."""
        return _CACHE.fullmatch(self.name) is not None or self.name in CACHE_SWITCHES

    @property
    def channels_last(self) -> bool:
        return len(self.shape) == 4 and self.shape[3] in (1, 3) and self.shape[1] not in (1, 3)

    def size(self, axis: int) -> int | None:
        """Give the size of an axis, if that is fixed."""
        return size if isinstance(size := (*self.shape, "", "", "", "")[axis], int) else None

    def take(self, values: Any) -> Any:
        """Arrange and cast a batch as this input takes it, or refuse it. No value is lost."""
        if self.takes_texts and self.shape[1:] == (1,):
            return [[text] for text in values]
        if not isinstance(values, Tensor):
            return values
        if self.channels_last and values.ndim == 4 and not self._fits(values):
            values = values.permute(0, 2, 3, 1)
        if values.ndim == 1 and self.shape[1:] == (1,):
            values = values[:, None]
        if not self._fits(values):
            remedy = "Give image_size=." if values.ndim == len(self.shape) == 4 else ""
            raise InputError(
                f"its input {self.name!r} takes the shape {_spell(self.shape[1:])} for each "
                f"sample, and the data give {_spell(values.shape[1:])}. "
                + (remedy or "Give data of that shape, or export it with free axes.")
            )
        return values if self.dtype in (None, values.dtype) else self._cast(values)

    def empty_cache(self, count: int, samples: int | str) -> Tensor:
        """Make the cache of no earlier tokens. `samples` is the export's name for that axis."""
        if self.name in CACHE_SWITCHES:
            return torch.zeros([1] * len(self.shape), dtype=self.dtype)
        axis = (
            self.shape.index(samples) if isinstance(samples, str) and samples in self.shape else 0
        )
        free = [at for at, size in enumerate(self.shape) if isinstance(size, str) and at != axis]
        if len(free) != 1:
            raise InputError(
                f"its cache {self.name!r} has the shape {_spell(self.shape)}, in which no single "
                "free axis counts the earlier tokens. Export it without a cache."
            )
        sizes = [self.size(at) or (count if at == axis else 0) for at in range(len(self.shape))]
        return torch.zeros(sizes, dtype=self.dtype)

    def _fits(self, values: Tensor) -> bool:
        """The number of samples is left to whoever cuts the batches."""
        sizes = zip(self.shape[1:], values.shape[1:], strict=False)
        alike = all(isinstance(own, str) or own == given for own, given in sizes)
        return not self.shape or (alike and values.ndim == len(self.shape))

    def _cast(self, values: Tensor) -> Tensor:
        """Real numbers may be rounded to the export's precision, as they are wherever it runs."""
        cast = values.to(self.dtype)
        if values.is_floating_point() and cast.is_floating_point():
            kept = cast.isfinite() == values.isfinite()
        else:
            kept = cast.double() == values.double()
        if not kept.all():
            raise InputError(
                f"its input {self.name!r} takes {str(self.dtype).removeprefix('torch.')}, which "
                f"cannot hold the value {values[~kept][0].item():.9g} of the data. Give data of "
                "that type, and images as files or as bytes."
            )
        return cast


def _spell(shape: Any) -> str:
    return " × ".join(map(str, shape)) or "of one number"
