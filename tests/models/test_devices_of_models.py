"""What a GPU, or a driver that cannot start one, asks of the way in which models are run."""

import pytest
import torch
from torch import nn

import repdiff
from repdiff import InputError
from repdiff.extraction.modes import LengthsOnCpu
from repdiff.models.architectures.cifar_resnet import CifarResNet

X = torch.randn(20, 5, 3, generator=torch.Generator().manual_seed(0))


class Elsewhere(torch.Tensor):
    """Stands for a tensor on a GPU, which neither NumPy nor a packed sequence can read."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function.__name__ in ("numpy", "__array__", "_pack_padded_sequence"):
            raise TypeError("It is not on the CPU.")
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor) if function.__name__ == "cpu" else result


def test_sequences_are_packed_by_lengths_that_went_to_the_gpu():
    lengths = torch.tensor([5, 3]).as_subclass(Elsewhere)
    with pytest.raises(TypeError, match="not on the CPU"):
        torch._pack_padded_sequence(X[:2], lengths, True)
    with LengthsOnCpu():
        _, sizes = torch._pack_padded_sequence(X[:2], lengths, True)
    assert sizes.tolist() == [2, 2, 2, 1, 1]


def test_a_list_of_rows_is_fetched_from_the_gpu():
    rows = X.flatten(0, 1)
    found = repdiff.compare([row.as_subclass(Elsewhere) for row in rows], rows, measures=["cka"])
    assert found["cka"] == pytest.approx(1)


def test_a_full_gpu_is_answered_with_the_batch_size():
    class Large(nn.Flatten):
        def forward(self, x):
            if len(x) > 4:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(x)

    with pytest.raises(InputError, match=r"ran out of memory .* batch_size="):
        repdiff.diff(Large(), Large(), X, kind="classifier")
    assert repdiff.diff(Large(), Large(), X, kind="classifier", batch_size=4).first_drift is None


def test_the_cpu_needs_no_driver_that_can_start_the_gpu(tmp_path, monkeypatch):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start)
    torch.save(CifarResNet(8, 3, 4).state_dict(), weights := tmp_path / "w.pt")
    word, images = f"cifar_resnet:8@{weights}", torch.randn(4, 3, 32, 32)
    assert repdiff.diff(word, word, images, device="cpu", mean=0.5, std=0.5).first_drift is None
