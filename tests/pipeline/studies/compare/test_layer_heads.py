"""A model's own scores in the compare study."""

from types import SimpleNamespace

import numpy as np
import pytest
from saved_scores import NEW, OLD, Y
from scipy.special import expit, log_softmax, logsumexp

from repdiff import InputError
from repdiff.pipeline.studies.compare.layer_heads import _own_outputs
from repdiff.pipeline.studies.compare.layers import SCORES
from repdiff.pipeline.studies.compare.measure import _measure_own_outputs
from repdiff.store.blocks import Block
from repdiff.store.features import write_blocks


def joined_in_pairs(folder, scores):
    folder.mkdir()
    write_blocks(folder / SCORES, [Block(np.arange(len(Y)), {"scores": scores})], {}, named=False)
    task = SimpleNamespace(groups=["ab", "cd"], labels={"test": Y // 2})
    return _own_outputs("net", folder, np.arange(4) // 2, task, None)


def test_joined_classes_of_huge_logits_have_a_finite_kl(tmp_path):
    logits = {"old": 500 * OLD, "new": 500 * NEW}
    found = _measure_own_outputs(*(joined_in_pairs(tmp_path / k, x) for k, x in logits.items()))
    p, q = (logsumexp(log_softmax(x, 1).reshape(-1, 2, 2), axis=2) for x in logits.values())
    assert found["kl"] == pytest.approx(np.sum(np.exp(p) * (p - q)) / len(Y))


def test_sigmoids_are_refused_as_the_scores_of_classes(tmp_path):
    with pytest.raises(InputError, match="Have it return its logits"):
        joined_in_pairs(tmp_path / "old", expit(OLD))
