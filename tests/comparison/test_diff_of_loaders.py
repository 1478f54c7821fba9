"""What a loader declares of its samples, beside their inputs."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import repdiff

_DRAW = torch.Generator().manual_seed(0)
INPUTS, LABELS = torch.randn(40, 3, generator=_DRAW), torch.randint(3, (40,), generator=_DRAW)
ROWS, MODEL = torch.arange(40), torch.nn.Sequential(torch.nn.Tanh())


def summary(old, data):
    return repdiff.diff(old, MODEL, DataLoader(data, 16), kind="classifier").summary["value"]


@pytest.mark.parametrize("parts", [(LABELS, ROWS), (ROWS, LABELS)])
def test_labels_beside_an_index_are_used(parts):
    right = np.mean((INPUTS.argmax(1) == LABELS).numpy())
    assert summary(MODEL, TensorDataset(INPUTS, *parts))["accuracy_new"] == right


def test_of_two_parts_that_may_be_labels_neither_is_used():
    with pytest.warns(repdiff.ReliabilityWarning, match="several parts that may be labels"):
        assert "accuracy_new" not in summary(MODEL, TensorDataset(INPUTS, LABELS, ROWS % 3))


def test_saved_outputs_are_matched_to_the_files_that_a_data_set_lists():
    data = TensorDataset(INPUTS, LABELS)
    data.samples = [(f"photos/{row}.png", label) for row, label in enumerate(LABELS.tolist())]
    saved = pd.DataFrame(INPUTS.numpy(), [path for path, _ in data.samples])
    assert summary(saved.sample(frac=1, random_state=0), data)["disagreement"] == 0
