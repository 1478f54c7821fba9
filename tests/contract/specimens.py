"""A model with its preprocessor, and the faults that are planted in it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from contract.forms import Form
from contract.inputs import Inputs

# An output has changed if it moves by more than this share of its length.
CHANGED = 1e-3


def call(model, preprocessor, inputs):
    """Run a torch module, and return what its heads give, or else its last hidden state."""
    outputs = []
    for batch in inputs.encode(preprocessor, inputs.data):
        given = model(batch["x"]) if "x" in batch else model(**batch)
        if isinstance(given, torch.Tensor):
            outputs.append(given)
        else:
            heads = [x for name, x in given.items() if name.endswith(("logits", "boxes", "depth"))]
            outputs += heads or [given.last_hidden_state]
    return outputs


@dataclass(frozen=True, eq=False)
class Architecture:
    """A tiny model, and the forms in which it is shipped. The old model has the first of those.

    Attributes:
        kind: the key in `KINDS` by which diff must compare it.
        run: gives the model's own outputs, by its own library.
        reorder: returns the same specimen with its classes or tokens in another order.
    """

    name: str
    kind: str
    build: Callable[[], Any]
    inputs: Inputs
    forms: Sequence[Form]
    run: Callable[[Any, Any, Inputs], Sequence[Any]] = call
    reorder: Callable[["Specimen"], "Specimen"] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def specimen(self) -> "Specimen":
        torch.manual_seed(0)
        model = self.build()
        if isinstance(model, torch.nn.Module):
            _randomise(model.eval())
        return Specimen(self, model, self.inputs.preprocessor())


@dataclass(frozen=True, eq=False)
class Specimen:
    architecture: Architecture
    model: Any
    preprocessor: Any

    @cached_property
    def outputs(self) -> list[np.ndarray]:
        with torch.no_grad():
            given = self.architecture.run(self.model, self.preprocessor, self.architecture.inputs)
        return [np.asarray(output) for output in given]

    def copy(self) -> "Specimen":
        return replace(self, model=copy.deepcopy(self.model))

    def differs_from(self, other: "Specimen") -> bool:
        return any(
            a.shape != b.shape or np.linalg.norm(a - b) > CHANGED * np.linalg.norm(a)
            for a, b in zip(self.outputs, other.outputs, strict=True)
        )

    def with_a_weight_scrambled(self) -> Iterator[tuple[str, "Specimen"]]:
        """Shuffle each weight in turn, from the head down. Skip those that change no output."""
        for name in reversed(weights_of(self.model)):
            faulty = self.copy()
            weight = weights_of(faulty.model)[name]
            shuffled = np.roll(np.random.default_rng(0).permutation(weight.ravel()), 1)
            weight[...] = shuffled.reshape(weight.shape) if weight.size > 2 else -weight
            if self.differs_from(faulty):
                yield name, faulty

    def with_a_faulty_preprocessor(self, fault: str) -> "Specimen":
        inputs = self.architecture.inputs
        return replace(self.copy(), preprocessor=inputs.preprocessor(**inputs.faults[fault]))


def weights_of(model: Any) -> dict[str, np.ndarray]:
    """Return views of all that a model has learnt, with a batch norm's statistics."""
    if isinstance(model, torch.nn.Module):
        tensors = {x.data_ptr(): (name, x) for name, x in model.state_dict().items()}
        return {name: x.numpy() for name, x in tensors.values() if x.is_floating_point()}
    found = {}
    for step, estimator in getattr(model, "steps", [("", model)]):
        for name in ("mean_", "scale_", "components_", "coef_", "intercept_"):
            if isinstance(value := getattr(estimator, name, None), np.ndarray):
                found[f"{step}.{name}"] = value
        for at, tree in enumerate(getattr(estimator, "estimators_", ())):
            found[f"{step}.tree {at}"] = tree.tree_.threshold
    return found


def _randomise(model: torch.nn.Module) -> None:
    """Fresh weights are often all 0 or all 1, or too small for a later layer to notice."""
    for name, weight in model.state_dict().items():
        if not weight.is_floating_point():
            continue
        if weight.ndim > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif name.endswith("running_var"):
            weight.uniform_(0.5, 1.5)
        else:
            weight.add_(0.2 * torch.randn_like(weight))
