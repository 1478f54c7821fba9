"""What an adapter declares is used as it is, and no fault passes for evidence about a network."""

import numpy as np
import pytest
import torch
from torch import nn

from repdiff import InputError, ReliabilityWarning
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.extractor import Extractor
from repdiff.extraction.modes import exact_float32
from repdiff.extraction.plan import Declaration

CPU = torch.device("cpu")
X = torch.randn(8, 4, 4, generator=torch.Generator().manual_seed(0))
REAL = torch.arange(4) < torch.tensor([4, 2, 3, 4, 2, 3, 4, 4])[:, None]


def extract(network, *batches, layer="output", mask=None, **declared):
    caller = BatchCaller(network, CPU, mask=mask)
    with Extractor(caller, Declaration(**declared)) as extractor, exact_float32(CPU):
        ids = [np.arange(caller.count_samples(batch)) for batch in batches]
        blocks = [extractor.extract(x, own, [layer]) for x, own in zip(batches, ids, strict=True)]
    return np.concatenate([block.layers[layer] for block in blocks])


def close(found, expected):
    np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


def test_a_declared_layout_holds_where_nothing_would_show_it_and_a_flag_overrides_it():
    close(extract(nn.Identity(), X), X.mean(1))
    close(extract(nn.Identity(), X, layouts={"out*": "ncl"}), X.mean(2))
    close(extract(nn.Identity(), X, layouts={"out*": "nchw"}), X.mean(1))
    close(extract(nn.Identity(), X, layer="output:ntd", layouts={"out*": "ncl"}), X.mean(1))


def test_a_declared_head_need_not_be_a_linear_layer():
    network = nn.Sequential(nn.Linear(4, 4), nn.Conv1d(4, 2, 1))
    with pytest.raises(InputError, match="does not end in a linear layer"):
        extract(network, X, layer="penultimate")
    close(extract(network, X, layer="penultimate", head="1"), network[0](X).mean(1))


def test_a_declared_mask_is_used_where_an_undeclared_one_only_gets_a_warning():
    batch = {"x": X, "valid": REAL}
    with pytest.warns(ReliabilityWarning, match="looks like a mask"):
        close(extract(lambda x: x, batch), X.mean(1))
    masked = (X * REAL[..., None]).sum(1) / REAL.sum(1, keepdim=True)
    close(extract(lambda x: x, batch, masks=["valid"]), masked)
    close(extract(lambda x: x, batch, masks=[]), X.mean(1))


def test_a_function_that_mixes_samples_is_refused_whatever_is_declared():
    with pytest.raises(InputError, match="mixes samples"):
        extract(lambda x: x - x.mean(0), X, layouts={"output": "ntd"}, masks=[])


FAULTS = [
    torch.OutOfMemoryError("CUDA out of memory"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory"),
    NotImplementedError("no kernel"),
    KeyError("a bug"),
    TypeError("another bug"),
]
VARIANTS = {
    "three samples": lambda x, mask: len(x) == 3,
    "one sample": lambda x, mask: len(x) == 1,
    "no padding": lambda x, mask: x.shape[1] == 2,
    "half a sample": lambda x, mask: x.shape[1] == 1,
}


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_fault_on_a_variant_of_the_batch_is_raised(variant, fault):
    def network(x, attention_mask):
        if VARIANTS[variant](x, attention_mask):
            raise fault
        return x[:, :1].expand(-1, 3, -1)

    with pytest.raises(type(fault)) as caught:
        extract(network, {"x": X, "attention_mask": REAL})
    assert caught.value is fault
    assert "in repdiff's dry run" in fault.__notes__[-1]


def test_a_fault_while_a_mask_is_tested_is_raised():
    def network(x, valid):
        if x.shape[1] == 4 and valid.all() and x[0].equal(X[1]):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return (x * valid[..., None]).sum(1)

    with pytest.raises(torch.OutOfMemoryError):
        extract(network, {"x": X, "valid": REAL})


def test_a_network_that_loses_a_batch_of_one_is_read_in_larger_ones():
    close(extract(lambda x: x[: len(x[:, 0, 0].squeeze())], X), X.mean(1))


def test_padding_that_the_first_batch_is_too_short_to_show_is_found_in_a_later_one():
    network, batches, expected = nn.Conv1d(2, 3, 8, stride=8), [], []
    for lengths in ([15, 14], [39, 9]):
        x = torch.randn(2, 2, lengths[0])
        batches.append((x, torch.arange(lengths[0]) < torch.tensor(lengths)[:, None]))
        expected += [network(own[:, :n]).mean(1) for own, n in zip(x, lengths, strict=True)]
    close(extract(network, *batches, mask=1), torch.stack(expected))
