"""Of several outputs, the one named logits decides, and any other choice is the user's."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from exported_models import export
from torch import nn

import repdiff
from repdiff import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.scores import class_scores

X = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))


class Named(NamedTuple):
    features: torch.Tensor
    logits: torch.Tensor


@dataclass
class Fields:
    features: torch.Tensor
    logits: torch.Tensor


class Net(nn.Module):
    def __init__(self, pack):
        super().__init__()
        self.body, self.head, self.pack = nn.Linear(4, 6), nn.Linear(6, 3), pack

    def forward(self, x):
        return self.pack(features := self.body(x), self.head(features))


def two_heads(pack):
    """Two models that differ in their heads alone, and the share of decisions that this changes."""
    torch.manual_seed(0)
    new = copy.deepcopy(old := Net(pack))
    new.head.reset_parameters()
    before, after = (model.head(model.body(X)).argmax(1) for model in (old, new))
    return old, new, float((before != after).double().mean())


def disagreement(*given, **options):
    return repdiff.diff(*given, X, kind="classifier", **options).summary["value"]["disagreement"]


@pytest.mark.parametrize(
    ("pack", "output"),
    [
        (lambda f, z: {"features": f, "logits": z}, None),
        (Named, None),
        (Fields, None),
        (lambda f, z: (z.sum(), z.argmax(1), z), None),
        (lambda f, z: (f, z), 1),
        (lambda f, z: (f, z), "1"),
        (lambda f, z: {"logits": f, "scores": z}, "scores"),
        (lambda f, z: (f, {"class": z}), "1.class"),
    ],
)
def test_the_chosen_output_of_a_module_decides(pack, output):
    old, new, right = two_heads(pack)
    assert disagreement(old, new, output=output) == right > 0


def test_a_graph_is_chosen_from_in_the_same_way_and_meets_a_module_with_one_output(tmp_path):
    old, new, right = two_heads(lambda f, z: (f, z))
    old.pack = lambda f, z: z
    named = export(tmp_path / "a.onnx", new, {"x": X}, ("pooled", "logits"))
    unnamed = export(tmp_path / "b.onnx", new, {"x": X}, ("pooled", "scores"))
    assert disagreement(old, named) == disagreement(old, unnamed, output="scores") == right
    with pytest.raises(InputError, match=r"new model .* 2 outputs \(pooled, scores\).*output="):
        disagreement(old, unnamed)


def test_the_verdict_names_the_outputs_left_out_which_can_still_be_layers():
    old, new, _ = two_heads(lambda f, z: {"features": f, "logits": z})
    found = repdiff.diff(old, new, X, kind="classifier", layers=["output[features]", "output"])
    assert "output logits of the new model (Net) is compared, and not features" in str(found)
    assert found.first_drift == "output"


def test_an_embedding_is_not_taken_from_the_logits_unasked():
    old, new, _ = two_heads(Named)
    with pytest.raises(InputError, match="output='features'"):
        repdiff.diff(old, new, X, kind="embedding")
    assert (
        repdiff.diff(old, new, X, kind="embedding", output=0, layers="output").first_drift is None
    )


@pytest.mark.parametrize(
    ("pack", "output", "message"),
    [
        (lambda f, z: (f, z), None, "as in output=0"),
        (Named, "scores", "one of: features, logits"),
        (lambda f, z: z, "scores", "neither model has such an output"),
    ],
)
def test_an_open_or_wrong_choice_is_refused(pack, output, message):
    with pytest.raises(InputError, match=message):
        disagreement(*two_heads(pack)[:2], output=output)


def test_a_study_reads_the_output_that_is_named_logits_or_has_its_classes():
    call, read = ModelCall(print, X, len(X)), class_scores(4)
    for result in ({"features": -X, "logits": X}, (X[:, :2], X)):
        assert (read(result, call) == X.numpy()).all()
    with pytest.raises(InputError, match="of which 2 have a score for each"):
        read((-X, X), call)
