"""A model that runs may rule a class out with −inf, as saved logits may."""

import pytest
import torch
from torch import nn

import repdiff
from repdiff import InputError

torch.manual_seed(0)
IDS = torch.randint(1, 9, (24, 6))


class Mask(nn.Module):
    def forward(self, x):
        return x.masked_fill(torch.arange(x.shape[-1]) == 0, -torch.inf)


def masking(*middle, width=5):
    return nn.Sequential(nn.Embedding(9, 5), *middle, nn.Linear(width, 9), Mask()).eval()


def kl(old, new):
    a, b = (x.detach()[..., 1:].log_softmax(-1) for x in (old, new))
    return pytest.approx(float((a.exp() * (a - b)).sum(-1).mean()), rel=1e-4)


@pytest.mark.parametrize("kind", ["classifier", "tagging", "language"])
def test_masked_logits_are_compared_in_every_layer_that_holds_them(kind):
    middle, width = ([nn.Flatten()], 30) if kind == "classifier" else ([], 5)
    old, new = masking(*middle, width=width), masking(*middle, width=width)
    found = repdiff.diff(old, new, IDS, kind=kind, layers=["*", "output"])
    scored = slice(-1 if kind == "language" else None)
    assert found.summary.loc["kl", "value"] == kl(old(IDS)[:, scored], new(IDS)[:, scored])
    assert found.layers["value"].notna().all()


def test_an_exported_language_model_may_suppress_a_token(tmp_path):
    pytest.importorskip("onnxruntime")
    from exported_models import export

    old, new = masking(), masking()
    file = export(tmp_path / "m.onnx", new, {"input_ids": IDS}, call=lambda model, x: model(x))
    found = repdiff.diff(old, file, IDS, kind="language")
    assert found.summary.loc["kl", "value"] == kl(old(IDS)[:, :-1], new(IDS)[:, :-1])


def test_infinity_in_an_embedding_or_a_hidden_layer_is_still_a_fault():
    with pytest.raises(InputError, match="NaN or infinity"):
        repdiff.diff(masking(), masking(), IDS, kind="embedding")
    hidden = masking(Mask(), nn.ReLU())
    with pytest.raises(InputError, match="1 gives NaN or infinity"):
        repdiff.diff(hidden, hidden, IDS, kind="tagging", layers="1")
