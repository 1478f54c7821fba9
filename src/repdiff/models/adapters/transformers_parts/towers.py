"""One side of a model that embeds texts and images or sounds in one space, as CLIP does."""

import inspect
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from repdiff.models.adapters.transformers_parts.pretrained import MODALITIES, main_input


class Embedder(nn.Module):
    """It gives the library's projected `embedding`, and after that all that the tower gives."""

    def __init__(self, model: Any, modality: str) -> None:
        super().__init__()
        self.model, self.method = model, f"get_{modality}_features"
        self.takes = set(inspect.signature(getattr(model, self.method)).parameters)
        self.modality, self.config = modality, model.config

    @property
    def tower(self) -> Any:
        return find_tower(self.model, self.modality)

    def forward(self, **batch: Tensor) -> dict[str, Any]:
        # Copied at once, since the library then writes the embedding over the tower's own output.
        given: dict[str, Any] = {}
        with self.tower.register_forward_hook(lambda _, args, output: given.update(output)):
            inputs = {name: values for name, values in batch.items() if name in self.takes}
            embedding = getattr(self.model, self.method)(**inputs).pooler_output
        return {"embedding": embedding} | given


def has_towers(model: Any, modality: str) -> bool:
    """Check whether it embeds texts and another modality, of which this is one."""
    sides = {each for each in MODALITIES.values() if hasattr(model, f"get_{each}_features")}
    return len(sides) > 1 and {"text", modality} <= sides


def find_tower(model: Any, modality: str) -> Any:
    """Find the first model within it that reads this modality, or else return the model itself."""

    def reads(module: nn.Module) -> bool:
        return MODALITIES.get(main_input(module.forward, modality) or "") == modality

    inner = (module for module in model.children() if isinstance(module, PreTrainedModel))
    return next(filter(reads, inner), model)
