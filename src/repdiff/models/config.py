"""An entry under `models`: a model or a file of features that the user brings."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    create_model,
    model_validator,
)

from repdiff.models.registry import ADAPTERS
from repdiff.settings import Count, LocalPath, Number, Section, Several


def _as_list(given: Any) -> Any:
    """One value stands for a list of one."""
    return [given] if isinstance(given, str | int | float) else given


def _entry(given: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", given):
        raise ValueError(
            f"{given!r} is not module:function. For build in nets.py, give nets:build."
        )
    return given


def _no_decimal(given: Any) -> Any:
    if isinstance(given, float):
        raise ValueError("YAML reads this as a number, in which 1.10 is 1.1. Put it in quotes.")
    return given


def _square(given: Any) -> Any:
    return [given, given] if isinstance(given, str | int) else given


Entry = Annotated[str, AfterValidator(_entry)]
_Layer = Annotated[str, Field(min_length=1), BeforeValidator(_no_decimal)]
Layers = Annotated[Several[_Layer], BeforeValidator(_as_list)]
Paths = Annotated[Several[LocalPath], BeforeValidator(_as_list)]
Positive = Annotated[Count, Field(ge=1)]
Side = Annotated[Count, Field(ge=1, le=4096)]


# Each adapter's key takes a text, but for these.
_SOURCE_TYPES: dict[str, Any] = {"cifar_resnet": Count, "function": Entry, "features": Paths}
_SOURCE_LIMITS: dict[str, Any] = {"cifar_resnet": {"le": 1202}}
_SOURCE_FIELDS: dict[str, Any] = {
    name: (
        _SOURCE_TYPES.get(name, str) | None,
        Field(default=None, description=adapter.description, **_SOURCE_LIMITS.get(name, {})),
    )
    for name, adapter in ADAPTERS.items()
    if adapter.description
}
_SourceKeys: Any = create_model("_SourceKeys", __base__=Section, **_SOURCE_FIELDS)


class ModelSection(_SourceKeys):
    checkpoints: Paths | None = Field(
        default=None, description="A file of weights, or several, which are seeds 0, 1, …"
    )
    layers: Layers | None = Field(
        default=None,
        description="The layers, with the main one last. For `features`, the arrays of each file.",
    )
    pool: Literal["mean", "cls", "last", "flatten"] = Field(
        default="mean", description="What becomes of maps and of tokens. Padding never counts."
    )
    dtype: Literal["float32", "own"] = Field(
        default="float32",
        description="The precision to run in. `own` is that in which the weights were saved.",
    )
    classes: str | Several[str] | None = Field(
        default=None,
        description="What the model's own outputs stand for: class names in order, or a data set.",
    )
    revision: str | None = Field(
        default=None,
        description="A branch, tag or commit of the hub (`main` unless given), or torchvision's "
        "name of the weights (`DEFAULT`).",
    )
    pretrained: bool = Field(
        default=True, description="False gives a timm or torchvision model random weights."
    )
    arguments: dict[str, JsonValue] = Field(
        default={},
        description="Keywords for building the model. For `huggingface`, changes to its config.",
    )
    image_size: Annotated[tuple[Side, Side] | None, BeforeValidator(_square)] = Field(
        default=None, description="Resize and crop images to this side, or height and width."
    )
    mean: Annotated[list[Number] | None, BeforeValidator(_as_list)] = Field(
        default=None, description="For each channel, what is subtracted from pixels of 0 to 1."
    )
    std: Annotated[list[Annotated[Number, Field(gt=0)]] | None, BeforeValidator(_as_list)] = Field(
        default=None, description="For each channel, what they are then divided by."
    )
    preprocess: Entry | None = Field(
        default=None,
        description="Your `module:function` from a list of images or texts to the model's batch.",
    )
    reads: Paths | None = Field(
        default=None, description="Files that your functions read, so that a change reruns them."
    )
    max_tokens: Positive | None = Field(
        default=None, description="Cut texts to this length, if the model takes longer ones."
    )
    seeds: Annotated[Positive, Field(le=100)] | None = Field(
        default=None, description="How many seeds of a `trained` model: `seeds`, unless given."
    )
    recipe: str | None = Field(default=None, description="The recipe of a `trained` model.")
    batch_size: Positive = Field(default=64, description="Samples in one forward pass.")

    @model_validator(mode="after")
    def _names_one_adapter(self) -> Self:
        named = [name for name in _SOURCE_FIELDS if getattr(self, name) is not None]
        if len(named) != 1:
            has = f"has {' and '.join(named)}" if named else "does not say what the model is"
            raise ValueError(f"this entry {has}. Give one of {', '.join(_SOURCE_FIELDS)}.")
        given, adapter = self.model_dump(exclude_defaults=True), self.adapter
        for key in given.keys() - {adapter, "layers", "pool", *ADAPTERS[adapter].keys}:
            raise ValueError(f"{key} does not apply to a model given by {adapter}. Remove it.")
        return self

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if len(self.mean or ()) != len(self.std or ()) or len(self.mean or "1") not in (1, 3):
            raise ValueError("give mean and std together, each with 1 number or with 3.")
        if self.preprocess and (self.mean or self.image_size):
            raise ValueError("preprocess replaces image_size, mean and std. Remove those.")
        if self.checkpoints and not self.pretrained:
            raise ValueError("pretrained: false means random weights. Remove it or checkpoints.")
        if (
            self.revision
            and self.adapter != "huggingface"
            and (self.checkpoints or not self.pretrained)
        ):
            raise ValueError("revision chooses pretrained weights, and none are used. Remove it.")
        if self.cifar_resnet is not None:
            if self.cifar_resnet < 8 or self.cifar_resnet % 6 != 2:
                raise ValueError(f"depth {self.cifar_resnet} is not 6n + 2. Use 8, 14, 20, 26, …")
            if not (self.checkpoints and self.mean):
                raise ValueError(
                    "give checkpoints, and the mean and std that they were trained on."
                )
        return self

    @property
    def adapter(self) -> str:
        return next(name for name in _SOURCE_FIELDS if getattr(self, name) is not None)

    @property
    def default_layer(self) -> str:
        """An own function's outputs are its features, unless they are scores of classes."""
        return "penultimate" if self.function and self.classes else ADAPTERS[self.adapter].layer
