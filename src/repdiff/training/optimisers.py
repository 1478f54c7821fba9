"""The optimisers of `torch.optim`, with their state as the named tensors that a checkpoint holds.

torch allocates an optimiser's state at its first step. Here it exists from the start, filled with
zeros, so that a checkpoint can be copied into it.
"""

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, Optimizer

# What checkpoint files call each part of torch's state.
_SAVED_AS = {
    "momentum_buffer": "velocity",
    "exp_avg": "mean",
    "exp_avg_sq": "square",
    "step": "steps",
}


def make_sgd(model: nn.Module, momentum: float, weight_decay: float) -> SGD:
    """Return SGD over the trainable parameters. `take_step` sets its learning rate."""
    named = _trainable(model)
    optimiser = SGD(named, momentum=momentum, weight_decay=weight_decay, foreach=True)
    for _, weight in named:
        optimiser.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
    return optimiser


def make_adam(model: nn.Module) -> Adam:
    """Return fused Adam over the trainable parameters. `take_step` sets its learning rate."""
    named = _trainable(model)
    optimiser = Adam(named, fused=True)
    for _, weight in named:
        optimiser.state[weight] = {
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
            "step": torch.zeros((), device=weight.device),
        }
    return optimiser


def take_step(optimiser: Optimizer, loss: Tensor, learning_rate: float) -> None:
    """Update the parameters once, down the gradient of `loss`."""
    (group,) = optimiser.param_groups
    group["lr"] = learning_rate
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()


def optimiser_state(optimiser: Optimizer) -> dict[str, Tensor]:
    """Return the state's own tensors, not copies, under names such as `velocity/conv1.weight`."""
    (group,) = optimiser.param_groups
    return {
        f"{_SAVED_AS[part]}/{name}": tensor
        for name, weight in zip(group["param_names"], group["params"], strict=True)
        for part, tensor in optimiser.state[weight].items()
    }


def _trainable(model: nn.Module) -> list[tuple[str, nn.Parameter]]:
    return [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
