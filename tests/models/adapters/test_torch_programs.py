"""TorchScript and torch.export, as objects and as files."""

import copy
import zipfile

import pytest
import torch
from torch import nn

import repdiff
from repdiff import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
X = torch.randn(21, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def pair():
    """Two models, and the share of `X` on which they disagree."""
    torch.manual_seed(0)
    old = nn.Sequential(nn.Linear(4, 6), nn.Dropout(), nn.Tanh(), nn.Linear(6, 3)).eval()
    (new := copy.deepcopy(old))[3].reset_parameters()
    return old, new, float((old(X).argmax(1) != new(X).argmax(1)).double().mean())


def disagreement(old, new):
    return repdiff.diff(old, new, X, kind="classifier").summary.loc["disagreement", "value"]


def test_torchscript_runs_scripted_traced_frozen_and_from_its_file(pair, tmp_path):
    old, new, right = pair
    training, traced = torch.jit.script(copy.deepcopy(new).train()), torch.jit.trace(new, X[:2])
    traced.save(tmp_path / "model.pt")
    for each in (training, traced, torch.jit.freeze(traced), tmp_path / "model.pt"):
        assert 0 < disagreement(old, each) == pytest.approx(right)
    assert training.training


def test_a_module_with_a_scripted_part_is_compared(pair):
    old, new, right = pair
    assert disagreement(old, nn.Sequential(torch.jit.script(new[:3]), new[3])) == pytest.approx(
        right
    )


@pytest.mark.long
def test_an_exported_program_runs_whatever_sizes_of_batch_it_takes(pair, tmp_path):
    old, new, right = pair
    fixed = torch.export.export(new, (X[:4],))
    bounded = torch.export.export(new, (X[:4],), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}])
    torch.export.save(bounded, tmp_path / "model.pt2")
    for each in (fixed, fixed.module(), bounded, tmp_path / "model.pt2"):
        assert disagreement(old, each) == pytest.approx(right)


def test_a_program_that_holds_pickled_objects_is_not_loaded(pair, tmp_path):
    with zipfile.ZipFile(file := tmp_path / "model.pt2", "w") as archive:
        archive.writestr("model/data/constants/opaque_obj_0", b"")
    with pytest.raises(InputError, match="holds pickled objects"):
        disagreement(pair[0], file)


def test_a_gguf_file_is_called_one(pair, tmp_path):
    (file := tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(InputError, match="is a GGUF model"):
        disagreement(pair[0], file)


def test_a_traced_module_takes_a_mask_of_its_own_from_each_batch():
    class Masked(nn.Module):
        def forward(self, x, mask):
            return x * mask

    mask = X.flip(0).abs()
    traced = torch.jit.trace(Masked(), (X, mask))
    assert repdiff.diff(X * mask, traced, [(X, mask)], kind="classifier").first_drift is None
