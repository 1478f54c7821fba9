"""The `network` section of the configuration: the architecture that the studies train."""

import json
import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from repdiff.errors import suggest
from repdiff.models.architectures.registry import ADAPTER, ARCHITECTURES, LIBRARIES
from repdiff.settings import Count, Section, number_from_text

_ENTRY = re.compile(r"(?:[^\W\d]\w*\.)*[^\W\d]\w*:[\w.]+")
_PRETRAINED = ("pretrained", "weights", "checkpoint_path")


class Network(Section):
    architecture: str = Field(
        default="resnet",
        description="`resnet` is the CIFAR ResNet: 16, 32 and 64 channels, and shortcuts without "
        "parameters. Or [your own](own-data.md#your-architecture) `module:function`, or a name "
        "such as `timm:resnet18` or `torchvision:resnet18`.",
    )
    depth: Count | None = Field(
        default=32, le=1202, description="The depth of `resnet`: any 6n + 2, up to 1,202."
    )
    arguments: dict[str, Any] = Field(
        default={}, description="Keyword arguments for any other architecture."
    )
    layer: str | None = Field(
        default=None,
        description="The layer of any other architecture whose output is the features. Without "
        "it, they come from its `features` method, or are the input of its last linear layer.",
    )

    @model_validator(mode="before")
    @classmethod
    def _depth_is_the_resnets(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and ":" in str(given.get("architecture")):
            return {"depth": None, **given}
        return given

    @field_validator("arguments")
    @classmethod
    def _plain_values(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            json.dumps(arguments, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            raise ValueError("give only finite numbers, text, lists and mappings.") from None
        return {key: number_from_text(value) for key, value in arguments.items()}

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.architecture in ARCHITECTURES:
            if self.depth is None or self.depth < 8 or self.depth % 6 != 2:
                raise ValueError(f"depth {self.depth} is not 6n + 2. Use 8, 14, 20, 26, 32, …")
            if self.arguments or self.layer:
                raise ValueError(f"{self.architecture} takes only a depth. Remove the other keys.")
        elif not _ENTRY.fullmatch(self.architecture) or ".py:" in self.architecture:
            raise ValueError(
                f"there is no architecture {self.architecture!r}. "
                f"{suggest(self.architecture, ARCHITECTURES)} For the function `build` of your "
                "nets/small.py, write nets.small:build; for a library's, timm:resnet18."
            )
        elif self.depth is not None:
            raise ValueError("depth is that of `resnet`. Remove it, or put it under `arguments`.")
        elif not self.own and (keys := [key for key in _PRETRAINED if self.arguments.get(key)]):
            raise ValueError(
                f"arguments.{keys[0]}: each seed trains from random weights. Remove it, or list "
                "the pretrained model under `models`."
            )
        return self

    @property
    def own(self) -> bool:
        """Whether the architecture is the user's code."""
        return ":" in self.architecture and self.architecture.partition(":")[0] not in LIBRARIES

    @property
    def code(self) -> list[str]:
        """The entries that a job with this network runs."""
        entry = ARCHITECTURES.get(self.architecture, ADAPTER)
        return [entry, self.architecture] if self.own else [entry]

    def built_for(self, image_shape: tuple[int, int, int], classes: int) -> dict[str, Any]:
        """The registry's name for the network as `entry`, and its `arguments`."""
        if self.architecture in ARCHITECTURES:
            arguments: dict[str, Any] = {"depth": self.depth, "channels": image_shape[0]}
        else:
            arguments = self.model_dump(exclude={"depth"}) | {"image_shape": image_shape}
        entry = self.architecture if self.architecture in ARCHITECTURES else "adapted"
        return {"entry": entry, "arguments": arguments | {"classes": classes}}
