"""Made-up scores of two classifiers, and their measures by SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

import repdiff


def two_models(classes=4, samples=300, spread=2.0):
    """Old and new logits, and labels that both mostly get right."""
    rng = np.random.default_rng(classes)
    old = spread * rng.normal(size=(samples, classes))
    new, noisy = old + rng.normal(size=(2, samples, classes))
    return old, new, noisy.argmax(1)


OLD, NEW, Y = two_models()
P, Q = softmax(OLD, 1), softmax(NEW, 1)
ANIMALS = np.array(["owl", "cat", "yak", "bee"])


def classifiers(old, new, **options):
    return repdiff.diff(old, new, kind="classifier", **options)


def assert_measures(found, p=P, q=Q, y=None):
    """`p` and `q` may have any unit, since SciPy rescales them."""
    right = {
        "disagreement": np.mean(p.argmax(1) != q.argmax(1)),
        "js": np.mean(jensenshannon(p.astype(float), q.astype(float), axis=1) ** 2),
    }
    if y is not None:
        right["accuracy_old"], right["accuracy_new"] = (np.mean(x.argmax(1) == y) for x in (p, q))
    assert found.summary["value"][list(right)].to_dict() == pytest.approx(right, rel=1e-5)
