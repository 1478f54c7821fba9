"""How a classifier is trained. docs/configuration.md describes each field."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float
    weight_decay: float
    lr_milestones: Sequence[float]
    lr_decay: float
    flip: bool
    crop_padding: int
    noise: float = 0.0
    pgd_epsilon: float = 0.0
    pgd_steps: int = 0
    pgd_step_size: float = 0.0
    precision: str = "float32"

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate once this share of all steps is done."""
        return self.learning_rate * self.lr_decay ** sum(progress >= m for m in self.lr_milestones)
