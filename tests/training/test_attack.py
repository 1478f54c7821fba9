import pytest
import torch
from torch import nn

from repdiff.datasets.labelled import LabelledSplit
from repdiff.models.architectures.classifier import Classifier
from repdiff.training.attack import measure_robust_accuracy, pgd


def random():
    return torch.Generator().manual_seed(0)


def test_on_a_linear_model_pgd_finds_the_worst_corner_within_the_pixel_range():
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
    images, labels = torch.rand(20, 3, 4, 4, generator=random()), torch.arange(20) % 2
    moved = pgd(model, images, labels, random(), epsilon=0.1, steps=8, step_size=0.025)
    weight = model[1].weight
    uphill = (weight[1 - labels] - weight[labels]).sign().view_as(images)
    torch.testing.assert_close(moved, (images + 0.1 * uphill).clamp(0, 1))


def test_pgd_leaves_the_models_mode_statistics_and_gradients_alone():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(48, 2))
    images, labels = torch.rand(20, 3, 4, 4, generator=random()), torch.arange(20) % 2
    pgd(model, images, labels, random(), epsilon=0.1, steps=2, step_size=0.1)
    assert model.training
    assert model[0].num_batches_tracked == 0
    assert all(weight.grad is None for weight in model.parameters())


class Brightness(nn.Module):
    """Class 1 is brighter than the middle."""

    def forward(self, images):
        above = images.mean(dim=(1, 2, 3)) - 0.5
        return torch.stack([-above, above], dim=1)


@pytest.mark.parametrize(("levels", "survivors"), [(8, 240), (28, 200)])
def test_an_attack_turns_exactly_the_images_within_epsilon_of_the_boundary(levels, survivors):
    about = {"entry": f"{__name__}:Brightness", "arguments": {}, "mean": [0.0], "std": [1.0]}
    grey = torch.arange(256, dtype=torch.uint8)
    test = LabelledSplit(
        grey.view(-1, 1, 1, 1).repeat(1, 1, 2, 2).numpy(), (grey > 127).long().numpy()
    )
    attack = {"epsilon": levels / 255, "steps": 10, "step_size": levels / 1020}
    found = measure_robust_accuracy(Classifier(about), test, attack, torch.device("cpu"))
    assert found == {"clean_accuracy": 1, "attacked_accuracy": survivors / 256}
