"""Any `nn.Module` as a classifier that the studies can train and take features from."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from difflib import get_close_matches
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Self

import torch
from torch import Tensor, nn

from repdiff.errors import InputError, error_context, suggest


class Adapted(nn.Module):
    """The network is tried on a few images as it is made, so its faults show before training."""

    def __init__(
        self,
        architecture: str,
        arguments: Mapping[str, Any],
        layer: str | None,
        image_shape: Sequence[int],
        classes: int,
    ) -> None:
        super().__init__()
        self.layer, self.head = layer, ""
        self.rgb_only = architecture.startswith("torchvision:")
        # Users' networks often call `view`, which fails on tensors in any other layout.
        self.plain_layout = not architecture.startswith(("timm:", "torchvision:"))
        subject, remedy = f"network.architecture {architecture}", "Fix it, or network.arguments."
        with error_context(subject, cause="could not be built", remedy=remedy):
            network = _build(architecture, arguments, image_shape, classes)
            if not isinstance(network, nn.Module):
                raise InputError(f"it gives a {type(network).__name__}. Return a torch.nn.Module.")
        self.network = network
        trial = torch.randn(3, *image_shape, generator=torch.Generator().manual_seed(0))
        cause = f"failed on images of shape {tuple(image_shape)}"
        with error_context(subject, cause=cause, remedy=remedy):
            self._try(trial, classes)

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(self._as_taken(images))
        return getattr(output, "logits", output)

    def features(self, images: Tensor) -> Tensor:
        """Maps are averaged over their positions, and sequences over their tokens."""
        if self.layer is None and not self.head:
            found = self.network.features(self._as_taken(images))  # type: ignore[operator]
        else:
            found = self._watch(images)
        if not isinstance(found, Tensor) or found.ndim < 2 or len(found) != len(images):
            raise InputError(
                "its features are not a tensor with a row for each image. Choose another "
                "network.layer."
            )
        if found.ndim == 2:
            return found
        return found.mean(1) if found.ndim == 3 else found.flatten(2).mean(2)

    def _as_taken(self, images: Tensor) -> Tensor:
        images = images.expand(-1, 3, -1, -1) if self.rgb_only else images
        return _plain(images) if self.plain_layout else images

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`Module.to` comes through here, and would turn the weights `channels_last`."""
        return super()._apply((lambda t: _plain(fn(t))) if self.plain_layout else fn, recurse)

    def _watch(self, images: Tensor) -> object:
        seen = []

        def keep(module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
            value = inputs[0] if self.head else output
            value = value[0] if isinstance(value, tuple | list) else value
            # A copy, since an in-place ReLU may follow.
            seen.append(value.clone() if isinstance(value, Tensor) else value)

        name = self.layer or self.head
        with self.network.get_submodule(name).register_forward_hook(keep):
            self(images)
        if len(seen) != 1:
            raise InputError(
                f"its layer {name!r} runs {len(seen)} times in a forward pass. Set network.layer "
                "to one that runs once."
            )
        return seen[0]

    @torch.no_grad()
    def _try(self, images: Tensor, classes: int) -> None:
        layers = {name: module for name, module in self.network.named_modules() if name}
        if self.layer is not None and self.layer not in layers:
            raise InputError(
                f"it has no network.layer {self.layer!r}. {suggest(self.layer, layers)}"
            )
        linear: list[str] = []
        self.eval()
        with ExitStack() as hooks:
            for name, module in layers.items():
                if isinstance(module, nn.Linear):
                    hooks.enter_context(
                        module.register_forward_hook(lambda *_, name=name: linear.append(name))
                    )
            _check_logits(self(images), len(images), classes)
        if not any(weight.requires_grad for weight in self.parameters()):
            raise InputError("it has no parameters to train. Give it some, or unfreeze them.")
        # In VGG and its like, `features` is a submodule: the convolutions alone.
        if self.layer is None and not inspect.ismethod(getattr(self.network, "features", None)):
            if not linear or layers[linear[-1]].out_features != classes:
                raise InputError(
                    "no linear layer gives its output. Set network.layer to the layer whose output "
                    "is the features, or give it a `features` method."
                )
            self.head = linear[-1]
        self.features(images)
        self.train()


def _build(
    architecture: str, arguments: Mapping[str, Any], image_shape: Sequence[int], classes: int
) -> object:
    """What the architecture's function returns for these images and classes."""
    module, _, name = architecture.partition(":")
    if module == "timm":
        import timm

        _require(architecture, timm.list_models())
        return timm.create_model(name, num_classes=classes, in_chans=image_shape[0], **arguments)
    if module == "torchvision":
        from torchvision import models

        _require(architecture, models.list_models(models))
        return models.get_model(name, num_classes=classes, **arguments)
    function = _function(architecture)
    channels, height, width = image_shape
    offered = {
        **dict.fromkeys(("classes", "num_classes", "n_classes"), classes),
        **dict.fromkeys(("channels", "in_channels", "in_chans"), channels),
        "image_size": height if height == width else (height, width),
    }
    taken = inspect.signature(function).parameters
    return function(**{**{key: offered[key] for key in offered if key in taken}, **arguments})


def _function(entry: str) -> Callable[..., object]:
    module, _, name = entry.partition(":")
    try:
        function = resolve_name(entry)
    except AttributeError:
        members = vars(import_module(module)).items()
        known = [key for key, value in members if callable(value) and not key.startswith("_")]
        raise InputError(f"{module} has no {name!r}. {suggest(name, known)}") from None
    if isinstance(function, nn.Module) or not callable(function):
        raise InputError("it is no function or class. Name one that makes a new network.")
    return function


def _require(architecture: str, known: Sequence[str]) -> None:
    library, _, name = architecture.partition(":")
    if name not in known:
        nearest = ", ".join(get_close_matches(name, known, cutoff=0))
        raise InputError(f"{library} has no architecture {name!r}. The nearest are {nearest}.")


def _plain(tensor: Tensor) -> Tensor:
    """A copy, since `contiguous` leaves a tensor of one channel passing for both layouts."""
    return tensor.clone(memory_format=torch.contiguous_format)


def _check_logits(logits: object, rows: int, classes: int) -> None:
    if not isinstance(logits, Tensor):
        raise InputError(f"it returns a {type(logits).__name__}. Return one tensor of logits.")
    if logits.shape != (rows, classes):
        raise InputError(
            f"for {rows} images it returns the shape {tuple(logits.shape)}, and there are "
            f"{classes} classes. Let it take an argument `classes`, and return a logit for each."
        )
    if logits.min() >= 0 and torch.allclose(logits.sum(1), logits.new_ones(rows)):
        raise InputError("it returns probabilities. Remove its softmax, which the loss applies.")
